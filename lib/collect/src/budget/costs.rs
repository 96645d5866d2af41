//! What one event adds to its thread's time on this machine, in nanoseconds.

use crate::recording::Plan;
use crate::sys;
use std::hint::black_box;
use std::time::Instant;
use trtools_replay::monotonic_ns;
use trtools_runtime::layout::OPTION_NO_COUNTER;

// The rest of an event's cost is given in reads of the cycle counter, since it varies
// with the machine in about the same way. A read outside these bounds tells nothing of that.
const FASTEST_READ: f64 = 6.0;
const SLOWEST_READ: f64 = 40.0;
/// The hook's fast path, with what it does to the caches and branches of a real program.
const FAST_PATH: f64 = 0.6;
/// The slow path, in C.
const SLOW_PATH: f64 = 4.0;

#[derive(Clone, Copy)]
pub struct Costs {
    /// An event on the fast path.
    pub event: f64,
    /// One that is written as a record, in a lane or in the queue.
    pub record: f64,
    /// What the copy for the flight recorder adds to an event of a watched function.
    pub watching: f64,
}

impl Costs {
    /// Times the clock, which is most of the cost, and differs most between machines.
    pub fn measure(plan: &Plan) -> Self {
        let counter = time(sys::counter_unordered);
        let clock = match plan.options & OPTION_NO_COUNTER {
            _ if plan.is_coarse => 0.0,
            0 => counter,
            _ => time(monotonic_ns),
        };
        let read = counter.clamp(FASTEST_READ, SLOWEST_READ);
        Self {
            event: clock + FAST_PATH * read,
            record: clock + SLOW_PATH * read,
            watching: 2.0 * SLOW_PATH * read,
        }
    }
}

/// The fastest of a few tries, since this thread may be preempted.
fn time(read: impl Fn() -> u64) -> f64 {
    const READS: u32 = 500;
    let once = |_| {
        let began = Instant::now();
        (0..READS).for_each(|_| _ = black_box(read()));
        began.elapsed().as_nanos() as f64 / f64::from(READS)
    };
    (0..8).map(once).fold(f64::MAX, f64::min)
}
