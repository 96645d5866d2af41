//! What `/proc` says about a thread, quickly enough to ask at every stop.

use crate::Event;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::os::unix::fs::FileExt;

pub use trtools_procfs::{Stat, is_asleep, number, user_time};

/// Well below the usual limit on open files.
const MAX_OPEN: usize = 256;

/// One of the files that every thread has, kept open for the busiest threads.
pub struct ThreadFiles {
    name: &'static str,
    open: FxHashMap<u32, File>,
    text: [u8; 1024],
}

impl ThreadFiles {
    /// For the file of this name, such as `stat`.
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            open: FxHashMap::default(),
            text: [0; 1024],
        }
    }

    /// The start of the file, for the event's thread.
    pub fn read(&mut self, event: &Event) -> Option<&[u8]> {
        self.read_thread(event.pid, event.tid)
    }

    /// The same, for any thread.
    pub fn read_thread(&mut self, pid: u32, tid: u32) -> Option<&[u8]> {
        if self.open.len() >= MAX_OPEN {
            self.open.clear();
        }
        let file = match self.open.entry(tid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(File::open(format!("/proc/{pid}/task/{tid}/{}", self.name)).ok()?)
            }
        };
        let length = file.read_at(&mut self.text, 0).ok()?;
        Some(&self.text[..length])
    }

    /// Call when the id ends, or passes to another thread.
    pub fn forget(&mut self, tid: u32) {
        self.open.remove(&tid);
    }
}
