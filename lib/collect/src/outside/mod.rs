//! Sets a module up for a recording from outside, by writing its process's memory.

mod memory;
mod rival;

pub use memory::{Hold, Memory};
pub use rival::check_free;

use trtools_procfs as procfs;
use trtools_runtime::layout::desk::{CAUTION_LOCKS_MEMORY, CAUTION_OUTSIDE, CAUTION_SANDBOXED};

/// The `CAUTION_` constants that a thread's surroundings call for.
pub fn cautions_of(tid: u32) -> u32 {
    let is_set = |field| {
        procfs::status_numbers(tid, field)
            .first()
            .is_some_and(|&it| it > 0)
    };
    (u32::from(!procfs::shares_namespace(tid, "ipc")) * CAUTION_OUTSIDE)
        | (u32::from(is_set("VmLck")) * CAUTION_LOCKS_MEMORY)
        | (u32::from(is_set("Seccomp")) * CAUTION_SANDBOXED)
}
