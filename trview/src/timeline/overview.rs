//! A tree of sketches, from which any window is drawn with bounded work.
//!
//! The trace is cut into *tiles* of about equally many events, which are the leaves. Each bar
//! belongs to the smallest node that contains it, and each node has a sketch of all that is under
//! it. A window takes a node's sketch if that is fine enough, and otherwise opens the node. Only a
//! node that is hundreds of pixels wide is opened, so a window opens a few at each level.
//!
//! A tile doesn't store the calls that its events give again. Those are all of them, up to the
//! first thing in it that [upsets](Sink::upset) the plain order of calls.

use super::replay::{Tile, replay};
use super::shelf::{Shelf, Spot};
use super::{Bar, Detail, Sink, Sketch};
use anyhow::Result;
use std::ops::{Range, RangeInclusive};
use trtools_format::trace::Index;

/// A node has this many children, as a power of two.
const FAN_BITS: u32 = 2;
const FAN: usize = 1 << FAN_BITS;
/// A node's sketch has between half this many grains and this many.
const GRAINS: u64 = 256;
/// The grain that a tile begins with. It gets coarser as the tile gets longer.
const FIRST_GRAIN: u64 = 64;

struct Node {
    times: Range<u64>,
    grain: u64,
    sketch: Spot,
    /// The bars that lie in it and in none of its children.
    own: Spot,
    /// How many of a tile's first calls are not among those, and must be replayed.
    replayed: usize,
}

/// It can answer while it grows.
pub struct Overview {
    /// The finished nodes of each level, from the tiles up.
    levels: Vec<Vec<Node>>,
    /// For each level, the bars of its next node.
    unfinished: Vec<Vec<Bar>>,
    /// When the next tile begins.
    pub time: u64,
    /// That tile's sketch so far, and the time at which it needs a coarser grain.
    sketch: Sketch,
    outgrown_at: u64,
    /// How many of its calls have not been stored, and whether the next need not be either.
    replayed: usize,
    is_plain: bool,
    /// Whether the trace's events are the ones that it is given, so that they can be replayed.
    is_unfiltered: bool,
    shelf: Shelf,
}

/// What is to be drawn.
pub struct Window {
    pub times: RangeInclusive<u64>,
    /// Shorter bars may be merged.
    pub grain: u64,
    /// By track, the rows that are wanted.
    pub rows: Vec<Range<u32>>,
    /// With a call's number, only that call is wanted.
    pub call: Option<u64>,
}

impl Window {
    #[inline(always)]
    fn has_track(&self, track: u32) -> bool {
        (self.rows.get(track as usize)).is_some_and(|rows| !rows.is_empty())
    }

    #[inline(always)]
    pub fn has(&self, bar: &Bar) -> bool {
        let Some(rows) = self.rows.get(bar.track as usize) else {
            return false;
        };
        let is_level = bar.row < rows.end && bar.row.saturating_add(bar.height.max(1)) > rows.start;
        (bar.start <= *self.times.end() && bar.end >= *self.times.start())
            && (is_level || bar.is_mark() && !rows.is_empty() && bar.covers_lane())
            && self.call.is_none_or(|it| it == bar.call && !bar.is_mark())
    }
}

impl Sink for Overview {
    #[inline(always)]
    fn add(&mut self, bar: &Bar, _: Detail) {
        if bar.start < self.time {
            return self.add_crossing(bar);
        }
        if bar.end >= self.outgrown_at {
            self.coarsen(bar.end);
        }
        self.sketch.add(bar);
        match self.is_plain && !bar.is_mark() {
            true => self.replayed += 1,
            false => self.unfinished[0].push(*bar),
        }
    }

    fn upset(&mut self) {
        self.is_plain = false;
    }
}

impl Overview {
    pub fn new(is_unfiltered: bool) -> Self {
        let height = (usize::BITS / FAN_BITS) as usize;
        Self {
            levels: Vec::from_iter((0..=height).map(|_| Vec::new())),
            unfinished: vec![Vec::new(); height + 1],
            time: 0,
            sketch: Sketch::new(FIRST_GRAIN),
            outgrown_at: 0,
            replayed: 0,
            is_plain: is_unfiltered,
            is_unfiltered,
            shelf: Shelf::new(),
        }
    }

    #[inline(never)]
    fn add_crossing(&mut self, bar: &Bar) {
        let tiles = &self.levels[0];
        let first = tiles.partition_point(|tile| tile.times.end <= bar.start);
        let level = (first ^ tiles.len()).ilog2() / FAN_BITS + 1;
        self.unfinished[level as usize].push(*bar);
    }

    #[cold]
    fn coarsen(&mut self, now: u64) {
        self.sketch.coarsen((now - self.time) / GRAINS + 1);
        self.outgrown_at = (self.time).saturating_add(self.sketch.grain().saturating_mul(GRAINS));
    }

    /// Ends a tile, which has had all the events before `end` and no others.
    pub fn end_tile(&mut self, end: u64) -> Result<()> {
        self.coarsen(end);
        let sketch = std::mem::replace(&mut self.sketch, Sketch::new(FIRST_GRAIN));
        self.add_node(0, self.time..end, sketch)?;
        (self.time, self.outgrown_at, self.is_plain) = (end, end, self.is_unfiltered);
        let mut level = 0;
        while self.levels[level].len().is_multiple_of(FAN) {
            let children = &self.levels[level][self.levels[level].len() - FAN..];
            let start = children[0].times.start;
            let grains = children.iter().map(|child| child.grain);
            let mut sketch = Sketch::new(grains.fold((end - start) / GRAINS + 1, u64::max));
            for child in children {
                (self.shelf).load(child.sketch, |_| true, |bar| sketch.add(bar))?;
            }
            level += 1;
            self.unfinished[level]
                .iter()
                .for_each(|bar| sketch.add(bar));
            self.add_node(level, start..end, sketch)?;
        }
        Ok(())
    }

    fn add_node(&mut self, level: usize, times: Range<u64>, mut sketch: Sketch) -> Result<()> {
        self.levels[level].push(Node {
            times,
            grain: sketch.grain(),
            sketch: self.shelf.store(&mut sketch.bars)?,
            own: self.shelf.store(&mut self.unfinished[level])?,
            replayed: std::mem::take(&mut self.replayed),
        });
        self.unfinished[level].clear();
        Ok(())
    }

    /// The bars of the finished tiles that lie in a window.
    pub fn sketch(&self, window: &Window, index: &Index) -> Result<Sketch> {
        let mut sketch = Sketch::new(window.grain);
        let grain = sketch.grain();
        let mut add = |bar: &Bar| {
            if window.has(bar) {
                sketch.add(bar);
            }
        };
        let has_track = |track| window.has_track(track);
        self.unfinished[1..].iter().flatten().for_each(&mut add);
        // The latest nodes have no parents yet. The earliest node is the last of the list.
        let orphans = self.levels.iter().enumerate().flat_map(|(level, nodes)| {
            (nodes.len() / FAN * FAN..nodes.len())
                .rev()
                .map(move |at| (level, at))
        });
        let (mut pending, mut plain) = (Vec::from_iter(orphans), Vec::new());
        while let Some((level, at)) = pending.pop() {
            let node = &self.levels[level][at];
            if node.times.start > *window.times.end() || node.times.end <= *window.times.start() {
                continue;
            }
            if node.grain <= grain {
                self.shelf.load(node.sketch, has_track, &mut add)?;
                continue;
            }
            self.shelf.load(node.own, has_track, &mut add)?;
            if level > 0 {
                pending.extend((at * FAN..(at + 1) * FAN).rev().map(|at| (level - 1, at)));
            } else if node.replayed > 0 {
                let (times, calls) = (node.times.clone(), node.replayed);
                plain.push(Tile { times, calls });
            }
        }
        for tiles in plain.chunk_by(|one, next| one.times.end == next.times.start) {
            replay(index, tiles, &mut add)?;
        }
        Ok(sketch)
    }
}
