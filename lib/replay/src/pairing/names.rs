//! What threads are called, and how that changes while they run.

use super::{Replay, ThreadId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Names for threads that have had no event yet, and may never have one.
#[derive(Default)]
pub struct GivenNames {
    newer: FxHashMap<ThreadId, Arc<str>>,
    older: FxHashMap<ThreadId, Arc<str>>,
}

impl GivenNames {
    /// At least this many of the latest are kept. A thread that loses its name gets the kernel's.
    const KEPT: usize = 50_000;

    fn insert(&mut self, id: ThreadId, name: &str) {
        if self.newer.len() == Self::KEPT {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(id, name.into());
    }

    pub fn remove(&mut self, id: &ThreadId) -> Option<Arc<str>> {
        let older = self.older.remove(id);
        self.newer.remove(id).or(older)
    }
}

/// How a thread's name stands.
#[derive(Default)]
pub struct NameState {
    /// Whether the trace has yet to show it.
    pub is_unwritten: bool,
    /// Whether the thread chose it. The kernel's name then counts only when that changes.
    is_chosen: bool,
    /// The kernel's name when it was last asked, since the thread chose one.
    polled: Option<Arc<str>>,
}

impl NameState {
    pub fn new(is_chosen: bool) -> Self {
        Self {
            is_chosen,
            ..Self::default()
        }
    }

    /// Whether the kernel's `name` should replace the thread's.
    fn yields_to(&mut self, name: &Arc<str>) -> bool {
        let before = self.polled.replace(name.clone());
        !self.is_chosen || before.is_some_and(|before| before != *name)
    }
}

impl Replay {
    /// Gives a thread a name of its own, before its first event.
    pub fn name_thread(&mut self, id: ThreadId, name: &str) {
        self.roster.given_names.insert(id, name);
    }

    /// Gives a thread a new name from now on, whether or not it has had an event.
    pub fn rename_thread(&mut self, id: ThreadId, name: &str) {
        let index = self.roster.indexes.get(&id);
        let Some(thread) = index.and_then(|&index| self.roster.threads[index].as_mut()) else {
            return self.name_thread(id, name);
        };
        (thread.name.is_chosen, thread.name.polled) = (true, None);
        if *thread.identity.name != *name {
            thread.identity.name = name.into();
            (thread.name.is_unwritten, thread.in_run) = (true, false);
        }
    }

    /// Looks again at the names of the threads that are running now; threads often name themselves late.
    pub fn refresh_names(&mut self) {
        for &index in self.roster.latest.iter().flatten() {
            if let Some(id) = self.roster.threads[index].as_ref().map(|thread| thread.id)
                && let Some(name) = self.naming().kernel_name(id)
                && let Some(thread) = &mut self.roster.threads[index]
                && thread.name.yields_to(&name)
                && thread.identity.name != name
            {
                thread.identity.name = name;
                thread.in_run = false;
            }
        }
    }

    /// Shows a new name that no event has shown, in a run with no events.
    pub(super) fn write_name(&mut self, index: usize) {
        if (self.roster.threads[index].as_ref()).is_some_and(|thread| thread.name.is_unwritten)
            && let Some(mut replayer) = self.reclaim_cpu(index)
        {
            replayer.decide_jump(None);
            replayer.make_room(0);
        }
    }
}
