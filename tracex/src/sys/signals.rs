//! Signals.

use std::ptr;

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
    // SAFETY: zeros are the empty set, and it is valid for each call.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
    }
}
