//! Finds the runtime's state in the data of a process's executable and libraries.

use super::Memory;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::PathBuf;
use trtools_procfs::Mapping;
use trtools_runtime::layout::MAGIC;

/// The writable mappings that have been searched, by address and file, and the module found in each.
#[derive(Default)]
pub struct Search(FxHashMap<(u64, PathBuf), Option<u64>>);

impl Search {
    /// All the modules that have been found.
    pub fn modules(&self) -> impl Iterator<Item = u64> {
        self.0.values().flatten().copied()
    }

    /// The address and path of each module that was not there before, or names no recording.
    pub fn new_modules(&mut self, memory: &Memory, mappings: &[Mapping]) -> Vec<(u64, String)> {
        let code = FxHashSet::from_iter(
            mappings
                .iter()
                .filter(|it| it.is_code())
                .map(|it| it.path.as_os_str()),
        );
        let data = (mappings.iter()).filter(|it| {
            it.is_data() && it.path.is_absolute() && code.contains(it.path.as_os_str())
        });
        let (mut before, mut found) = (std::mem::take(&mut self.0), Vec::new());
        for mapping in data {
            let start = mapping.range.start;
            let key = (start, mapping.path.clone());
            // A library that was loaded again at the same address has a fresh state.
            let is_unchanged =
                |module: &Option<u64>| module.is_none_or(|at| memory.cookie(at) != 0);
            if let Some(module) = before.remove(&key).filter(is_unchanged) {
                self.0.insert(key, module);
                continue;
            }
            let Ok(bytes) = memory.read(start, mapping.range.end - start) else {
                continue;
            };
            let magic = MAGIC.to_ne_bytes();
            let mut candidates = memchr::memmem::find_iter(&bytes, &magic)
                .map(|at| start + at as u64)
                .peekable();
            let has_candidate = candidates.peek().is_some();
            let module = candidates.find(|&at| memory.is_module(at));
            // One whose start-up has not run yet is looked at again.
            if module.is_some() || !has_candidate {
                self.0.insert(key, module);
            }
            found.extend(module.map(|at| (at, mapping.path.to_string_lossy().into_owned())));
        }
        found
    }
}
