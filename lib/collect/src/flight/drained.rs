//! The newest events of programs that have the runtime of release 0.1.0. That runtime
//! waits for room, so its lanes and its queue are drained, and the ring is kept here.

use super::run::{Run, RunId, ThreadKey};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

pub struct Drained {
    runs: VecDeque<Run>,
    /// How many events it must keep.
    capacity: u64,
    held: u64,
    /// The latest run of each thread.
    latest: FxHashMap<ThreadKey, RunId>,
    /// How many runs it has ever had.
    pub count: u64,
    /// How many events those had.
    pub events: u64,
    /// How many events their threads had dropped.
    pub lost: u64,
    /// It has every event from this time on.
    pub horizon: u64,
}

impl Drained {
    pub fn new(capacity: u64) -> Self {
        Self {
            runs: VecDeque::new(),
            capacity,
            held: 0,
            latest: FxHashMap::default(),
            count: 0,
            events: 0,
            lost: 0,
            horizon: 0,
        }
    }

    /// Keeps a run, and forgets the oldest if it can spare them.
    pub fn push(&mut self, mut run: Run) {
        run.id.part = self.count;
        run.previous = self.latest.insert(run.thread(), run.id);
        self.count += 1;
        self.events += run.len() as u64;
        self.held += run.len() as u64;
        self.lost += u64::from(run.heading.lost);
        self.runs.push_back(run);
        while (self.runs.front()).is_some_and(|old| self.held - old.len() as u64 >= self.capacity)
            && let Some(old) = self.runs.pop_front()
        {
            self.held -= old.len() as u64;
            self.horizon = self.horizon.max(old.ended() + 1);
        }
    }

    /// Call when a thread has ended.
    pub fn forget(&mut self, thread: ThreadKey) {
        self.latest.remove(&thread);
    }

    /// The runs that came after the first `count`, and whether any of those are gone.
    pub fn since(&self, count: u64) -> (impl Iterator<Item = &Run>, bool) {
        let gone = self.count - self.runs.len() as u64;
        (
            self.runs.range(count.saturating_sub(gone) as usize..),
            count < gone,
        )
    }
}
