//! The first process of a PID namespace, which gets only the signals that it handles.

use crate::procfs::{self, Disposition};
use crate::sys::ptrace::SignalInfo;
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV};

/// Whether the thread belongs to such a process.
pub(super) fn is_init(tid: u32) -> bool {
    procfs::status_numbers(tid, "NStgid").last() == Some(&1)
}

/// Whether the thread has stopped at a fault that would kill it if it were not traced. While it
/// is, the kernel drops the signal, and the instruction faults again for ever.
pub(super) fn cannot_crash(tid: u32, signal: i32) -> bool {
    matches!(signal, SIGBUS | SIGFPE | SIGILL | SIGSEGV)
        && is_init(tid)
        && procfs::disposition(tid, signal) == Disposition::Default
        && SignalInfo::of(tid).is_some_and(|info| info.decode().code > 0)
}
