//! What the replay is told about events, besides the events themselves.

use crate::scale::Epoch;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use trtools_runtime::layout::Event;

/// A thread, among all that ever were in the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId {
    /// Tells apart the programs that one process runs in turn.
    pub image: u32,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
}

/// Whose events come next, and where.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    /// The thread.
    pub id: ThreadId,
    /// The CPU.
    pub cpu: u32,
    /// As in the runtime's record.
    pub thread_pointer: u64,
    /// How often its process has resumed recording.
    pub resumes: u32,
}

/// How to read the times of some events.
#[derive(Clone, Copy, Debug)]
pub struct Stamps {
    /// The clock.
    pub epoch: Epoch,
    /// No event is later; one that says so is garbage.
    pub now: u64,
    /// Other threads' events have been taken up to this time.
    pub switch_until: u64,
}

impl Stamps {
    /// Whether an event is too late to take if it is on a stack that another thread could have used.
    pub fn must_wait(self, event: &Event) -> bool {
        let time = self.time(event);
        time > self.switch_until && time < self.now
    }

    /// An event's time in the trace.
    #[inline]
    pub fn time(self, event: &Event) -> u64 {
        (self.epoch.time(event.time.load(Relaxed)) as i64).clamp(0, self.now as i64) as u64
    }
}

/// What is known of a program from its modules.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// The kernel's name for its process.
    pub name: Arc<str>,
    /// Whether it makes coroutines.
    pub switches_stacks: bool,
    /// Whether its ids are those of another PID namespace.
    pub foreign: bool,
}
