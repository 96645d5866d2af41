//! Signals.

use std::ptr;
use trtools_inherited::set_ignored;
pub use trtools_inherited::{Witness, shares_group};

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: zeros are the empty set, and the pointer is valid for each call.
    unsafe {
        let mut set = std::mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Signals that this process takes in its own time.
#[derive(Clone, Copy)]
pub struct Blocked {
    set: libc::sigset_t,
}

impl Blocked {
    /// Blocks `signals` in this thread and those that it will start.
    pub fn new(signals: &[i32]) -> Self {
        let blocked = Self {
            set: set_of(signals),
        };
        // SAFETY: the set is valid for the call.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &blocked.set, ptr::null_mut()) };
        // While it is ignored, a child's status is thrown away.
        set_ignored(libc::SIGCHLD, false);
        blocked
    }

    /// Waits for one of them; gives it and the process that sent it, 0 for the kernel.
    pub fn next(&self) -> (i32, u32) {
        loop {
            // SAFETY: zeros are a valid `siginfo_t`, and the call fills it in.
            let (signal, sender) = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                (libc::sigwaitinfo(&self.set, &mut info), info.si_pid())
            };
            if signal > 0 {
                return (signal, sender as u32);
            }
        }
    }
}

/// Sends a signal to a child that has not been waited for.
pub fn send(pid: u32, signal: i32) {
    // SAFETY: no pointers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// The signal that has stopped a child, if one has since this was last asked.
pub fn stopped_by(child: u32) -> Option<i32> {
    // SAFETY: zeros are a valid `siginfo_t`, and stay if there is nothing to report.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(
            libc::P_PID,
            child,
            &mut info,
            libc::WSTOPPED | libc::WNOHANG,
        );
        (info.si_pid() != 0).then(|| info.si_status())
    }
}

/// Has a blocked signal take its usual effect on this process, now.
pub fn suffer(signal: i32) {
    let set = set_of(&[signal]);
    // SAFETY: the set is valid for both calls.
    unsafe {
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
    }
}
