//! A lossless recording with no program: tests and benchmarks fill any number of
//! lanes themselves, and have them drained as `tracex` would.

mod capture;
mod lanes;
#[cfg(test)]
mod tests;

pub use capture::capture;
pub use lanes::{Lanes, Route, Stamped, Turn};

use crate::clock::Clock;
use crate::crew::Work;
use crate::drain::Drain;
use crate::lossless::Lossless;
use crate::recorder::{Recorder, Waits};
use crate::recording::{Plan, Recording};
use crate::sys;
use crate::syscalls::Syscalls;
use anyhow::Result;
use std::num::NonZeroUsize;
use std::path::Path;
use trtools_format::trace;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::store::{Destination, Notice, Store, Totals, new_header};

/// Such a recording. Its stamps are the trace's times, and must be less than the machine's uptime.
pub struct Rehearsal {
    /// Where the caller writes.
    pub lanes: Lanes,
    drain: Drain<'static>,
    recorder: Box<dyn Recorder>,
}

impl Rehearsal {
    /// Makes a lane of `buffers` for each of `cpus`, whose files are `out`'s.
    pub fn new(
        (cpus, buffers): (u32, usize),
        workers: Option<NonZeroUsize>,
        catalog: SlotCatalog,
        out: &Path,
    ) -> Result<Self> {
        let recording = Recording::open(Plan {
            workers,
            ..Plan::default()
        })?;
        let lanes = Lanes::new(recording, cpus, buffers)?;
        let (destination, header) = (
            Destination::check(out)?,
            new_header(trace::Clock::Monotonic, 0),
        );
        destination.clear();
        let store = Store::reporting_to(Notice::print, destination, header, cpus as usize, None)?;
        let syscalls = Syscalls::new(|number| number.to_string());
        let recorder = Lossless::new(
            recording,
            Clock::since_boot(),
            catalog,
            store,
            syscalls,
            None,
        );
        Ok(Self {
            drain: lanes.drain(),
            lanes,
            recorder: Box::new(recorder),
        })
    }

    /// Drains all that has been written.
    pub fn pass(&mut self) {
        self.recorder.pass(&mut self.drain);
    }

    /// Does what the collector does a few times a second, at the same cost, but ends no thread.
    pub fn do_chores(&mut self) {
        self.recorder.find_ended(&|id, _| {
            sys::thread_exists(id.pid, id.tid);
            true
        });
        self.recorder.do_chores();
    }

    /// What the workers have done so far.
    pub fn work(&self) -> Work {
        self.recorder.work()
    }

    /// Ends every thread, and then the files.
    pub fn finish(mut self) -> (Totals, Waits) {
        self.recorder.find_ended(&|_, _| false);
        self.pass();
        let (mut totals, _, waits) = self.recorder.finish();
        totals.lost += self.drain.garbage;
        (totals, waits)
    }
}
