//! Finds the threads or processes that call themselves by some id, without reading about all of them each time.

use rustc_hash::{FxHashMap, FxHashSet};
use trtools_procfs::{self as procfs, OwnIds};

/// What has been read of some tasks: all processes, or the threads of one.
#[derive(Default)]
pub struct Directory {
    read: FxHashSet<u32>,
    by_own_id: FxHashMap<u32, Vec<u32>>,
}

impl Directory {
    /// Offers `accept` each task that calls itself `own_id`, the likeliest first, until it takes one.
    /// `list` gives all the tasks. Others may be offered too, and one may be offered twice.
    pub fn search(
        &mut self,
        own_id: u32,
        list: impl Fn() -> Vec<u32>,
        mut accept: impl FnMut(u32, OwnIds) -> bool,
    ) -> Option<u32> {
        /// A task that asks has often just begun.
        const RECENT: u32 = 16;
        let mut is_it =
            |&id: &u32| procfs::own_ids(id).is_some_and(|ids| ids.tid == own_id && accept(id, ids));
        let recent = std::iter::once_with(procfs::latest_id)
            .flatten()
            .flat_map(|latest| (latest.saturating_sub(RECENT)..=latest).rev());
        let mut guesses = [own_id]
            .into_iter()
            .chain(self.known_as(own_id))
            .chain(recent);
        if let Some(id) = guesses.find(&mut is_it) {
            return Some(id);
        }
        drop(guesses);
        let all = list();
        self.update(&all);
        if let Some(id) = self.known_as(own_id).find(&mut is_it) {
            return Some(id);
        }
        // An id may have passed to another task since it was read.
        *self = Self::default();
        self.update(&all);
        self.known_as(own_id).find(is_it)
    }

    fn known_as(&self, own_id: u32) -> impl Iterator<Item = u32> {
        self.by_own_id
            .get(&own_id)
            .into_iter()
            .flatten()
            .rev()
            .copied()
    }

    fn update(&mut self, all: &[u32]) {
        // Most of what is known has then ended.
        if self.read.len() > 2 * all.len() {
            *self = Self::default();
        }
        for &id in all {
            if self.read.insert(id)
                && let Some(ids) = procfs::own_ids(id)
            {
                self.by_own_id.entry(ids.tid).or_default().push(id);
            }
        }
    }
}
