//! This process's own signal state.

use std::ffi::c_void;
use std::ptr;

pub use trtools_inherited::{is_ignored, set_ignored};

pub type Handler = extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void);

/// Installs a handler that interrupts system calls, and unblocks its signal in this thread.
pub fn handle(signal: i32, handler: Handler) {
    // SAFETY: the action is valid, and this crate's handlers are async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(signal, &action, ptr::null_mut());
    }
    change_mask(libc::SIG_UNBLOCK, crate::procfs::signal_bit(signal));
}

/// Changes this thread's mask, and gives the old one.
pub fn change_mask(how: i32, signals: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both sets have the size that is passed.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &signals, &mut old, 8) };
    old
}

/// Stops this process as `signal` would by default, until it is continued.
pub fn stop_self(signal: i32) {
    // SAFETY: zeros are the default action, and the old one is put back as it was.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, &std::mem::zeroed(), &mut old);
        libc::raise(signal);
        libc::sigaction(signal, &old, ptr::null_mut());
    }
}

/// Waits until a handler has run.
pub fn pause() {
    // SAFETY: no arguments.
    unsafe { libc::pause() };
}
