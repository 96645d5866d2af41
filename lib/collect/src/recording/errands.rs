//! Threads of patched programs that wait while the patcher deals with them.

use super::Recording;
use crate::sys;
use std::sync::atomic::Ordering::SeqCst;
use trtools_runtime::layout::desk::ERRANDS;

/// Gets a thread's id and one of the `ERRAND_` constants. Returns whether it will end the errand.
pub(super) type Runner = Box<dyn Fn(u32, u32) -> bool + Send + Sync>;

impl Recording {
    /// Has `runner` told of each errand, with the thread's id. If it returns true, it must end the errand.
    pub fn run_errands(&self, runner: impl Fn(u32, u32) -> bool + Send + Sync + 'static) {
        let _ = self.runner.set(Box::new(runner));
    }

    pub(crate) fn pass_on_errand(&self, tid: u32, errand: u32) {
        if !self.runner.get().is_some_and(|runner| runner(tid, errand)) {
            self.end_errand(tid);
        }
    }

    /// Lets a thread go on.
    pub fn end_errand(&self, tid: u32) {
        let waiter = &self.desk.errands[(tid % ERRANDS) as usize];
        if waiter.compare_exchange(tid, 0, SeqCst, SeqCst).is_ok() {
            sys::futex_wake(waiter);
        }
    }

    /// Lets all threads go on.
    pub fn end_all_errands(&self) {
        for waiter in &self.desk.errands {
            self.end_errand(waiter.load(SeqCst));
        }
    }
}
