//! The threads that help to drain a lossless recording, and how many of them a pass needs.

use crate::coarse::Publisher;
use crate::recorder::Tally;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Duration;
use trtools_format::trace::Packer;

/// A worker is given this much of a lane in one pass. Writers fill the rest meanwhile.
const LANE_SHARE: f32 = 0.5;
/// A lane with less than this share waiting, about a buffer, is not worth a worker.
const BUSY_SHARE: f32 = 0.015;

/// What the workers have done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// The events that they took.
    pub events: u64,
    /// For how long they were at work.
    pub time: Duration,
    /// The part of that time for which one of them held the lock that they share.
    pub time_locked: Duration,
}

/// The workers. The collector's own thread is one of them, and the others start when first needed.
pub struct Crew {
    fixed: Option<NonZeroUsize>,
    /// The most that there may be.
    limit: Option<usize>,
    pub(crate) pool: Option<ThreadPool>,
    /// One for each worker.
    pub(crate) packers: Vec<Packer>,
    pub(crate) publisher: Option<Rc<Publisher>>,
    /// The waits for room that workers have written to the trace.
    pub(crate) waits: Tally,
    pub(crate) work: Work,
}

impl Crew {
    /// One that always has a `fixed` number of workers, or else as many as the load needs.
    pub(crate) fn new(fixed: Option<NonZeroUsize>, publisher: Option<Rc<Publisher>>) -> Self {
        Self {
            fixed,
            limit: fixed.map(usize::from),
            pool: None,
            packers: Vec::new(),
            publisher,
            waits: Tally::default(),
            work: Work::default(),
        }
    }

    /// Gets workers ready for lanes of which these shares are waiting, and returns how many.
    pub(crate) fn muster(&mut self, shares: &[f32]) -> usize {
        let wanted = match self.fixed {
            Some(fixed) => shares.len().min(fixed.get()),
            None => workers_for(shares),
        };
        if wanted < 2 {
            return 1;
        }
        let cpus = || std::thread::available_parallelism().map_or(1, usize::from);
        let limit = self.limit.get_or_insert_with(cpus);
        let wanted = wanted.min(*limit);
        if wanted > self.packers.len().max(1) {
            // A pool can't grow, so it is replaced by one with room to spare.
            let size = wanted.next_power_of_two().min(*limit).min(shares.len());
            if let Err(error) = self.grow(size) {
                trtools_cli::warn(format_args!(
                    "cannot start {size} workers, so programs may wait more: {error}; check `ulimit -u`"
                ));
                self.limit = Some(self.packers.len());
            }
        }
        wanted.min(self.packers.len()).max(1)
    }

    fn grow(&mut self, size: usize) -> anyhow::Result<()> {
        self.publisher.iter().for_each(|it| it.withdraw());
        let packers = (self.packers.len()..size).map(|_| Packer::new());
        let packers = packers.collect::<Result<Vec<_>, _>>()?;
        // The collector's thread has to wait for the others once it runs out of lanes, so
        // there is a thread to take its place.
        let builder = ThreadPoolBuilder::new().num_threads(size);
        self.pool = Some(builder.thread_name(|_| "worker".into()).build()?);
        self.packers.extend(packers);
        Ok(())
    }
}

fn workers_for(shares: &[f32]) -> usize {
    let busy = shares.iter().filter(|&&share| share >= BUSY_SHARE).count();
    busy.min((shares.iter().sum::<f32>() / LANE_SHARE).ceil() as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_start_only_for_several_lanes_that_one_thread_would_fall_behind() {
        let mut crew = Crew::new(None, None);
        crew.limit = Some(8);
        for light in [&[0.001; 64][..], &[0.1; 4], &[1.0, 0.001, 0.0]] {
            assert_eq!(crew.muster(light), 1, "{light:?}");
        }
        assert!(crew.pool.is_none());
        assert_eq!(crew.muster(&[0.1; 12]), 3);
        assert_eq!(crew.muster(&[1.0, 1.0, 0.0, 0.0]), 2);
        assert_eq!(crew.muster(&[0.9; 64]), 8);
        assert_eq!(crew.muster(&[0.001; 64]), 1);
    }
}
