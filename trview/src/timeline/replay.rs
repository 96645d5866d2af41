//! Gets the bars of tiles from the trace itself.

use super::Bar;
use super::slicer::{bar_of, flags_of};
use anyhow::Result;
use std::ops::Range;
use trtools_format::events::{Kind, Source};
use trtools_format::trace::{Index, Start};

pub struct Tile {
    pub times: Range<u64>,
    /// How many of the calls that lie within it are wanted, in the order of their ends.
    pub calls: usize,
}

/// Shows `visit` the calls of some adjoining tiles. It needs no earlier state,
/// since a call that began before its tile is in the overview.
pub fn replay(index: &Index, tiles: &[Tile], mut visit: impl FnMut(&Bar)) -> Result<()> {
    let Some((mut tile, mut later)) = tiles.split_first() else {
        return Ok(());
    };
    let (mut reader, catalog) = (index.reader(Start::At(tile.times.start))?, index.catalog());
    let (mut wanted, mut events, mut has_more) = (tile.calls, Vec::new(), true);
    let mut stacks: Vec<Vec<Bar>> = vec![Vec::new(); catalog.threads.len()];
    while has_more && (wanted > 0 || !later.is_empty()) {
        events.clear();
        // Damage was reported when the overview was made.
        has_more = reader.read(&mut events, &mut Vec::new())?;
        let early = events.partition_point(|event| event.time < tile.times.start);
        for event in &events[early..] {
            while event.time >= tile.times.end {
                let Some(next) = later.split_off_first() else {
                    return Ok(());
                };
                (tile, wanted) = (next, next.calls);
            }
            let track = catalog.track(event.thread);
            let stack = &mut stacks[track];
            if event.kind == Kind::Enter {
                stack.push(bar_of(event, track, catalog));
            } else if let Some(bar) = stack.last_mut().filter(|bar| bar.call == event.call) {
                if bar.start >= tile.times.start && wanted > 0 {
                    (bar.end, bar.flags) = (event.time, bar.flags | flags_of(event));
                    visit(bar);
                    wanted -= 1;
                }
                stack.pop();
            }
        }
    }
    Ok(())
}
