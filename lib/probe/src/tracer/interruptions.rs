//! Hides the interruptions of system calls that only tracing causes.

use super::init::is_init;
use crate::procfs::{self, Disposition};
use crate::sys::ptrace;

/// The calls that fail with EINTR when their thread is merely stopped. None has
/// done anything by then; the reads and writes are those on sockets with a timeout.
const NEVER_RESTARTED: [i64; 15] = [
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_io_getevents,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_read,
    libc::SYS_write,
];

/// Has a call that our attaching or detaching cut short begin again, unless a
/// signal's handler is about to run.
pub(crate) fn undo(tid: u32) {
    const ERESTARTNOHAND: i64 = 514;
    if let Some(mut registers) = ptrace::registers(tid)
        && registers.is_64_bit()
        && registers.result() as i64 == -i64::from(libc::EINTR)
        && NEVER_RESTARTED.contains(&registers.syscall_number())
    {
        registers.set_result(-ERESTARTNOHAND as u64);
        ptrace::set_registers(tid, &registers);
    }
}

/// Whether the kernel would throw the signal away if the thread were not traced.
pub(super) fn would_discard(tid: u32, signal: i32) -> bool {
    match procfs::disposition(tid, signal) {
        Disposition::Default => {
            matches!(signal, libc::SIGCHLD | libc::SIGURG | libc::SIGWINCH)
                || signal != libc::SIGSTOP && is_init(tid)
        }
        disposition => disposition == Disposition::Ignored,
    }
}
