//! The traced processes that outlive a recording.

use crate::recording::Recording;
use std::collections::BTreeMap;
use trtools_procfs as procfs;
use trtools_runtime::layout::VARIABLE;

/// Their names, by id.
pub type Survivors = BTreeMap<u32, String>;

/// The processes that have the recording in their environment, and so may yet join it.
pub fn descendants(recording: Recording) -> Vec<u32> {
    procfs::processes_with_variable(&format!("{VARIABLE}={}", recording.address()))
}

/// The descendants that map the recording. Nothing else shows a forked child that has had no event.
pub(crate) fn attached(recording: Recording) -> Vec<u32> {
    let mut found = descendants(recording);
    found.retain(|&pid| {
        let mappings = procfs::process_mappings(pid).unwrap_or_default();
        mappings.iter().any(|it| recording.is_mapped_at(it))
    });
    found
}

/// Those of `candidates` that are still running.
pub(crate) fn among(mut candidates: Vec<u32>) -> Survivors {
    candidates.sort_unstable();
    candidates.dedup();
    (candidates.into_iter())
        .filter_map(|pid| Some((pid, procfs::name_if_running(pid)?)))
        .collect()
}

/// Names them, if there are any.
pub fn warn_of(survivors: &Survivors) {
    if !survivors.is_empty() {
        let names: Vec<_> = (survivors.iter())
            .map(|(pid, name)| format!("{pid} ({})", name.escape_debug()))
            .collect();
        trtools_cli::warn(format_args!(
            "still running, and untraced from here on: {}; --wait-all waits for them",
            names.join(", ")
        ));
    }
}
