//! What kind of recording to make, and how much memory that takes.

use rustix::process::{Resource, getrlimit};
use std::num::NonZeroUsize;
use trtools_cli::note;
use trtools_runtime::layout::desk::Desk;
use trtools_runtime::layout::pool::PAGE_BYTES;
use trtools_runtime::layout::*;

/// A writer keeps one buffer free, and wakes the collector when two are full.
const FEWEST_BUFFERS: usize = 4;
const USUAL_BUFFERS: usize = (LANE_BYTES / BUFFER_BYTES) as usize;

/// What kind of recording to make.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// The `OPTION_` constants.
    pub options: u32,
    /// Whether the collector publishes the time.
    pub is_coarse: bool,
    /// The time that tracing may add, as a share of the programs' own, if there is a limit.
    pub budget: Option<f64>,
    /// Whether values, switches or faults are to be recorded.
    pub has_annex: bool,
    /// For the flight recorder: how many of the newest events it keeps.
    pub ring_events: Option<u64>,
    /// For a lossless recording: how many workers drain it, if not as many as the load needs.
    pub workers: Option<NonZeroUsize>,
    /// The size of each CPU's buffers, if the user chose one. A ring may need more.
    pub buffer_bytes: Option<u32>,
}

/// The sizes of a recording's segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// How many CPUs have a lane. Threads on any later one use the queue.
    pub cpus: usize,
    /// How many buffers each has in the pool.
    pub lane_buffers: usize,
    /// Whether the buffers that only release 0.1.0 uses are left out.
    pub is_compact: bool,
}

impl Shape {
    /// The distance between two lanes in the first segment.
    pub fn stride(self) -> usize {
        match self.is_compact {
            true => PAGE_BYTES as usize,
            false => size_of::<Lane>(),
        }
    }

    pub fn first_bytes(self) -> usize {
        size_of::<Shared>() + self.cpus * self.stride()
    }

    pub fn lane_bytes(self) -> usize {
        self.lane_buffers * BUFFER_BYTES as usize
    }

    fn bytes(self) -> usize {
        self.first_bytes() + size_of::<Desk>() + self.cpus * self.lane_bytes()
    }

    /// A shape that leaves the program most of an address space of `limit` bytes.
    fn within(mut self, limit: usize, fewest_buffers: usize) -> Self {
        self.is_compact |= self.first_bytes() > limit / 2;
        while self.bytes() > limit / 4 && self.lane_buffers > fewest_buffers {
            self.lane_buffers = (self.lane_buffers / 2).max(fewest_buffers);
        }
        self
    }
}

impl Plan {
    /// The shape for this machine, and for the `ulimit -v` that the command will inherit.
    pub(super) fn shape(&self) -> Shape {
        let asked = (self.buffer_bytes).map(|bytes| (bytes / BUFFER_BYTES) as usize);
        let wanted = Shape {
            cpus: trtools_procfs::online_cpus(),
            lane_buffers: asked.unwrap_or(USUAL_BUFFERS).max(self.fewest_buffers()),
            is_compact: asked.is_some_and(|buffers| buffers < USUAL_BUFFERS),
        };
        let (None, Some(limit)) = (asked, getrlimit(Resource::As).current) else {
            return wanted;
        };
        let shape = wanted.within(limit as usize, self.fewest_buffers());
        if shape.lane_buffers < wanted.lane_buffers {
            note(format_args!(
                "each CPU gets {}K of buffers, to fit `ulimit -v`",
                shape.lane_bytes() >> 10
            ));
        }
        shape
    }

    fn fewest_buffers(&self) -> usize {
        // The spare room is for records, and for what is written while a snapshot is being copied.
        let bytes = (self.ring_events.unwrap_or(0)).saturating_mul(size_of::<Event>() as u64);
        let buffers = bytes.saturating_add(bytes / 32) / u64::from(BUFFER_BYTES) + 2;
        buffers.clamp(FEWEST_BUFFERS as u64, u32::MAX.into()) as usize
    }

    pub(super) fn spill_records(&self) -> Option<usize> {
        const MOST: u64 = 1 << 28;
        let events = self.ring_events?;
        Some((events.saturating_add(events / 32)).clamp(QUEUE_RECORDS.into(), MOST) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pool_shrinks_first_and_the_old_buffers_go_only_if_they_must() {
        let usual = Shape {
            cpus: 64,
            lane_buffers: USUAL_BUFFERS,
            is_compact: false,
        };
        let within = |megabytes: usize| usual.within(megabytes << 20, FEWEST_BUFFERS);
        assert_eq!(within(4000), usual);
        assert_eq!(
            (within(1400).lane_buffers, within(1400).is_compact),
            (16, false)
        );
        assert_eq!(
            (within(200).lane_buffers, within(200).is_compact),
            (8, true)
        );
        assert_eq!(within(10).lane_buffers, FEWEST_BUFFERS);
    }
}
