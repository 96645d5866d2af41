//! What `tracex --patch` tells an *agent*: the copy of the runtime that it puts beside a patched module.
//!
//! An agent's [`Module`] is set up from outside, as under `tracex -p`. Its table is not
//! one of names, but has the word of each function's events by the function's bit.

use super::*;

layout! {
    /// System calls with this number or a higher one count as one.
    const LAST_SYSCALL: u32 = 511;
    /// Entries of [`Agent::auxiliary`].
    const AUXILIARY_WORDS: u32 = 128;
    /// Entries of [`Agent::stretches`].
    const STRETCHES: u32 = 1024;
    /// What a stub passes to `_trnotice` for `_dl_debug_state`.
    const NOTICE_LOADER: u32 = 0;
    /// The same for `_dl_find_object`.
    const NOTICE_FIND_OBJECT: u32 = 1;

    ---

    /// Code that belongs to no file, and its unwind tables.
    struct Stretch {
        /// Its first address.
        start: AtomicU64,
        /// Its end; 0 ends the list.
        end: AtomicU64,
        /// The address of its `.eh_frame_hdr`.
        frames: AtomicU64,
    }

    /// The agent's variable `_tragent`.
    struct Agent {
        /// A null, and then a copy of the process's auxiliary vector.
        auxiliary: [AtomicU64; AUXILIARY_WORDS as usize],
        /// The process that must be named before it may use `ptrace`; 0 if there is no such rule.
        ptracer: AtomicU32,
        /// The word for the end of whichever system call is open; 0 unless they are recorded.
        any_syscall: AtomicU32,
        /// By number, the word of a system call's events; 0 if it is not recorded.
        syscalls: [AtomicU32; LAST_SYSCALL as usize + 1],
        /// The process's stubs and agents, if this module has `_dl_find_object`.
        stretches: [Stretch; STRETCHES as usize],
    }
}
