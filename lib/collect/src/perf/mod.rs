//! Context switches and page faults, from `perf_event_open`.
//!
//! The kernel writes them to a buffer for each CPU, which a thread of ours empties whenever one
//! is filling. Each pass then takes them as [`Sighting`]s, less those that the recorder [caused](own).

mod buffers;
mod events;
mod own;

pub use own::Hold;

use crate::clock::Clock;
use crate::recording::Recording;
use anyhow::Result;
use buffers::Buffers;
use own::Footprint;
use perf_event::Counter;
use std::sync::Arc;
use trtools_cli::warn;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::monotonic_ns;
use trtools_replay::pairing::{Sighted, Sighting};

/// What the kernel is to report.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    /// Time off the CPU.
    pub switches: bool,
    /// Page faults in user mode.
    pub faults: bool,
}

/// The kernel's reports on a process, and on the threads and children that it starts.
pub struct Perf {
    wanted: Wanted,
    buffers: Arc<Buffers>,
    /// The kernel reports for as long as these are open.
    events: Vec<Counter>,
    footprint: Footprint,
    /// `CLOCK_MONOTONIC` and the trace's time at the latest look.
    latest: Option<(u64, u64)>,
    /// How many records are known to be missing.
    lost: u64,
    has_been_full: bool,
}

impl Perf {
    /// Begins to watch all the threads of a process. An error says what the cure is.
    pub fn open(wanted: Wanted, pid: u32, recording: Recording) -> Result<Self> {
        let buffers = Buffers::open(recording.pool.len())?;
        Ok(Self {
            wanted,
            events: events::watch_process(wanted, pid, &buffers)?,
            buffers: buffers.start_emptying()?,
            footprint: Footprint::new(recording),
            latest: None,
            lost: 0,
            has_been_full: false,
        })
    }

    /// Adds the functions whose calls it reports.
    pub(crate) fn introduce(&self, catalog: &mut SlotCatalog) {
        if self.wanted.switches {
            catalog.add_switches();
        }
        if self.wanted.faults {
            catalog.add_faults();
        }
    }

    /// All that has happened since the last call. Each CPU's sightings are in order.
    pub(crate) fn take(&mut self, clock: &Clock) -> Vec<Sighting> {
        let mut sightings = self.buffers.take();
        // The counter's measured rate is a little off, so times are converted between two fresh readings.
        let now = read_both(clock);
        let then = self.latest.replace(now).unwrap_or(now);
        let rate = match now.0.saturating_sub(then.0) {
            ..100_000 => 1.0,
            span => now.1.saturating_sub(then.1) as f64 / span as f64,
        };
        let convert =
            |time: u64| (now.1).saturating_sub((now.0.saturating_sub(time) as f64 * rate) as u64);
        for sighting in &mut sightings {
            sighting.time = convert(sighting.time);
            match &mut sighting.what {
                Sighted::MissingUntil(end) => (*end, self.has_been_full) = (convert(*end), true),
                Sighted::Lost(count) => {
                    (self.lost, self.has_been_full) = (self.lost + *count, true)
                }
                _ => {}
            }
        }
        self.footprint.erase_from(&mut sightings, clock);
        sightings
    }

    /// Says what the kernel lost, and returns how many records that is known to be.
    pub(crate) fn finish(mut self) -> u64 {
        self.events.clear();
        if self.has_been_full {
            let count = match self.lost {
                0 => "some".to_owned(),
                count => count.to_string(),
            };
            warn(format_args!(
                "the kernel lost {count} records of switches and faults, because tracex was stopped or had no CPU; \
                 the trace's `# unseen` comments say when"
            ));
        }
        self.lost
    }
}

/// `CLOCK_MONOTONIC` and the trace's time, at one moment.
fn read_both(clock: &Clock) -> (u64, u64) {
    let readings = (0..3).map(|_| {
        let (before, time) = (monotonic_ns(), clock.now());
        let took = monotonic_ns() - before;
        (took, (before + took / 2, time))
    });
    readings.min().map_or((0, 0), |(_, both)| both)
}
