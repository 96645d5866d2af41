//! Calls as slices that nest on each thread, which is what timeline viewers need.
//!
//! A coroutine's slices close when it is suspended, and open again when it is
//! resumed. A call whose end is missing closes with the trace, or at a loss.

use anyhow::Result;
use std::io::Write;
use trtools_analysis::{Frame, Input, Observer, Step};
use trtools_format::events::{Catalog, Kind};
use trtools_format::trace::Thread;

/// Perfetto pairs the ends of slices wrongly once 512 are open, and an instant takes a level.
const MAX_LEVELS: u32 = 511;

/// One viewer's format. Each method appends to `out`.
pub trait Encoder {
    /// A larger file is unlikely to open in the viewer.
    const VIEWER_LIMIT: u64;
    /// What the file begins with.
    const HEADER: &[u8];
    /// What it ends with.
    const FOOTER: &[u8];

    /// Names a lane, before its first slice and whenever its thread is renamed.
    fn thread(&mut self, out: &mut Vec<u8>, lane: usize, thread: &Thread);
    fn open(&mut self, out: &mut Vec<u8>, at: At, function: u32, catalog: &Catalog);
    /// `how` is given unless the call returned.
    fn close(&mut self, out: &mut Vec<u8>, at: At, function: u32, how: Option<&str>);
    fn instant(&mut self, out: &mut Vec<u8>, at: At, text: &str);
}

/// A time on a lane.
#[derive(Clone, Copy)]
pub struct At {
    pub time: u64,
    pub lane: usize,
}

/// Writes the whole file, as the events come.
pub fn export<E: Encoder>(input: Input, encoder: E, out: &mut impl Write) -> Result<()> {
    let mut stacks = input.stacks(Slices {
        encoder,
        bytes: E::HEADER.to_vec(),
        named: Vec::new(),
        too_deep: false,
    });
    let mut size = 0;
    let catalog = input.read(|events, catalog| {
        stacks.feed(events, catalog);
        let bytes = &mut stacks.observer.bytes;
        size += bytes.len() as u64;
        out.write_all(bytes)?;
        bytes.clear();
        Ok(())
    })?;
    stacks.finish(&catalog).report();
    out.write_all(&stacks.observer.bytes)?;
    out.write_all(E::FOOTER)?;
    if stacks.observer.too_deep {
        trtools_cli::warn(format_args!(
            "calls over {MAX_LEVELS} deep are left out, since viewers cannot show them"
        ));
    }
    if size > E::VIEWER_LIMIT {
        trtools_cli::warn(format_args!(
            "at {} MB, the file may be too large for a browser; \
             cut it down with --slower, --func, --since or --until",
            size / 1_000_000
        ));
    }
    Ok(())
}

struct Slices<E> {
    encoder: E,
    bytes: Vec<u8>,
    /// For each lane, the thread that it was last named after.
    named: Vec<Option<u32>>,
    too_deep: bool,
}

impl<E: Encoder> Slices<E> {
    /// Where an event of the step's own thread goes.
    fn place(&mut self, step: &Step<u32>) -> At {
        let thread = step.event.thread;
        self.named.resize(step.catalog.threads.len(), None);
        if step.catalog.lane(thread) == step.lane
            && self.named[step.lane].replace(thread) != Some(thread)
        {
            (self.encoder).thread(&mut self.bytes, step.lane, step.catalog.thread(thread));
        }
        At {
            time: step.event.time,
            lane: step.lane,
        }
    }

    fn open(&mut self, step: Step<u32>, function: u32) {
        *step.state += 1;
        if *step.state <= MAX_LEVELS {
            let at = self.place(&step);
            self.encoder
                .open(&mut self.bytes, at, function, step.catalog);
        } else {
            self.too_deep = true;
        }
    }

    fn close(&mut self, step: Step<u32>, function: u32, how: Option<&str>) {
        *step.state -= 1;
        if *step.state < MAX_LEVELS {
            let at = self.place(&step);
            self.encoder.close(&mut self.bytes, at, function, how);
        }
    }
}

impl<E: Encoder> Observer for Slices<E> {
    type Data = ();
    /// How many calls are open.
    type State = u32;

    fn begin(&mut self, step: Step<u32>, _: Option<&Frame<()>>) {
        let function = step.catalog.identity(step.event.function);
        self.open(step, function);
    }

    fn end(&mut self, step: Step<u32>, frame: &Frame<()>) {
        let how = match (step.event.kind, frame.duration(step.event)) {
            (_, None) => Some("untimed, as the clock had stalled"),
            (Kind::Exit, _) => None,
            (kind, _) => Some(kind.word()),
        };
        self.close(step, frame.function, how);
    }

    fn suspend(&mut self, step: Step<u32>, frame: &mut Frame<()>) {
        self.close(step, frame.function, Some("unfinished"));
    }

    fn resume(&mut self, step: Step<u32>, frame: &mut Frame<()>) {
        self.open(step, frame.function);
    }

    fn stray(&mut self, step: Step<u32>, _: Option<&Frame<()>>) {
        let (at, event) = (self.place(&step), step.event);
        let text = match (event.kind, event.call) {
            (Kind::Lost, 0) => "recording paused".to_owned(),
            (Kind::Lost, count) => format!("{count} events lost"),
            (kind, _) => format!("{} {}", kind.word(), step.catalog.label(event.function)),
        };
        self.encoder.instant(&mut self.bytes, at, &text);
    }
}
