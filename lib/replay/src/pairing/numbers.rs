//! The numbers of calls and of runs, which all workers draw from the same two counters.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// It has cache lines to itself, since workers write it while they read its neighbours.
#[repr(align(128))]
pub struct Numbers {
    next_call: AtomicU64,
    next_run: AtomicU64,
}

impl Numbers {
    pub fn new() -> Self {
        Self {
            next_call: 1.into(),
            next_run: 1.into(),
        }
    }

    /// The order of a new run.
    pub fn run(&self) -> u64 {
        self.next_run.fetch_add(1, Relaxed)
    }

    /// Sets `count` call numbers aside.
    pub fn calls(&self, count: u64) -> Range<u64> {
        let start = self.next_call.fetch_add(count, Relaxed);
        start..start + count
    }

    /// Lengthens or shortens `calls`, unless later numbers have been set aside since.
    pub fn move_end(&self, calls: &mut Range<u64>, end: u64) -> bool {
        let is_moved = (self.next_call)
            .compare_exchange(calls.end, end, Relaxed, Relaxed)
            .is_ok();
        if is_moved {
            calls.end = end;
        }
        is_moved
    }
}
