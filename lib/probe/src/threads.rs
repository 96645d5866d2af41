//! What `/proc` says about the thread of an [`Event`], quickly enough to ask at every stop.

use crate::Event;
use trtools_procfs::Thread;

pub use trtools_procfs::{Stat, is_asleep, number, user_time};

/// One of the files that every thread has, kept open for the busiest threads.
pub struct ThreadFiles(trtools_procfs::ThreadFiles);

impl ThreadFiles {
    /// For the file of this name, such as `stat`.
    pub fn new(name: &'static str) -> Self {
        Self(trtools_procfs::ThreadFiles::new(name))
    }

    /// The start of the file, for the event's thread.
    pub fn read(&mut self, event: &Event) -> Option<&[u8]> {
        self.read_thread(event.pid, event.tid)
    }

    /// The start of the file, for any thread.
    pub fn read_thread(&mut self, pid: u32, tid: u32) -> Option<&[u8]> {
        self.0.read(Thread::new(pid, tid))
    }

    /// Closes a thread's file. Call it when the id ends, or passes to another thread.
    pub fn forget(&mut self, tid: u32) {
        self.0.forget(tid);
    }
}
