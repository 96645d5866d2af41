//! The CPU time of the processes that have had events.

use crate::sys;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct CpuTime {
    /// By process: its CPU time when last asked, if it could be read.
    latest: FxHashMap<u32, Option<u64>>,
}

impl CpuTime {
    /// Counts the time of these processes too, from now on.
    pub fn follow(&mut self, processes: &FxHashSet<u32>) {
        for &pid in processes {
            self.latest.entry(pid).or_insert_with(|| sys::cpu_time(pid));
        }
    }

    /// The nanoseconds that they have used since the last call. That is not known if one has ended.
    pub fn take(&mut self) -> Option<u64> {
        let mut total = Some(0);
        self.latest.retain(|&pid, latest| {
            let before = std::mem::replace(latest, sys::cpu_time(pid));
            let used = latest
                .zip(before)
                .and_then(|(now, then)| now.checked_sub(then));
            total = total.zip(used).map(|(total, used)| total + used);
            latest.is_some()
        });
        total
    }
}
