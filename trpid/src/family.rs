//! With `--follow`, whose probes each child fires.

use rustc_hash::FxHashMap;

/// For each followed child, the traced process that it descends from.
#[derive(Default)]
pub struct Family(FxHashMap<u32, u32>);

impl Family {
    pub fn add(&mut self, child: u32, parent: u32) {
        self.0.insert(child, self.founder_of(parent));
    }

    /// Forgets a process that has ended, and says whether it was a followed child.
    pub fn remove(&mut self, pid: u32) -> bool {
        self.0.remove(&pid).is_some()
    }

    /// The process that descriptions name when they mean this one.
    pub fn founder_of(&self, pid: u32) -> u32 {
        self.0.get(&pid).copied().unwrap_or(pid)
    }
}
