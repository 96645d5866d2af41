//! Sets a module up for a recording from outside, by writing its process's memory.

mod memory;
mod rival;
mod search;

pub use memory::{Hold, Memory};
pub use rival::check_free;
pub use search::Search;

use trtools_procfs as procfs;
use trtools_runtime::layout::desk::{
    CAUTION_LOCKS_MEMORY, CAUTION_OUTSIDE, CAUTION_SANDBOXED, PARTS, TROUBLE_NO_FILES,
};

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

/// Why a process could not join, and the cure, if the cause is a lack of descriptors. It then can't say so itself.
pub fn lack_of_descriptors(pid: u32) -> Option<&'static str> {
    (procfs::free_descriptors(pid)? <= PARTS.into())
        .then_some(crate::reception::describe(TROUBLE_NO_FILES))
}

/// The same for any process that was set up from outside, and has given up. It follows "process 12".
pub fn why_shut_out(pid: u32) -> &'static str {
    lack_of_descriptors(pid).unwrap_or(
        "is not traced, since it could not map the recording; allow it System V shared memory or \
         AF_UNIX sockets, and raise its `ulimit -v` or lower --buffer",
    )
}
