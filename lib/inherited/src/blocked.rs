//! Signals that are taken by waiting for them.

use std::ptr;

/// Signals that are kept until they are waited for, even if they were ignored.
#[derive(Clone, Copy)]
pub struct Blocked(libc::sigset_t);

impl Blocked {
    /// Blocks them in this thread and in those that it starts.
    pub fn new(signals: &[i32]) -> Self {
        // SAFETY: zeros are the empty set, and the old mask is not asked for.
        unsafe {
            let mut set = std::mem::zeroed();
            for &signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            Self(set)
        }
    }

    /// Gives the next of them, and the process that sent it: 0 for the kernel.
    pub fn wait(&self) -> (i32, u32) {
        loop {
            // SAFETY: zeros are a valid `siginfo_t`, and the call fills it in.
            let (signal, sender) = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                (libc::sigwaitinfo(&self.0, &mut info), info.si_pid())
            };
            if signal > 0 {
                return (signal, sender as u32);
            }
        }
    }
}
