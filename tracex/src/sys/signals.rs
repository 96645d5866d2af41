//! Signals.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::ptr;
use trtools_inherited::{release_inherited_files, set_ignored};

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

/// Whether a process is in our process group.
pub fn shares_group(pid: u32) -> bool {
    // SAFETY: no pointers.
    unsafe { libc::getpgid(pid as i32) == libc::getpgrp() }
}

/// An idle process in our group. A signal that it got too was sent to the whole
/// group, which nothing in the signal itself tells.
pub struct Witness {
    pid: i32,
    questions: PipeWriter,
    answers: PipeReader,
}

unsafe extern "C" {
    static program_invocation_name: *mut u8;
}

impl Witness {
    /// Starts it. This must be the only thread, with the signals already blocked.
    pub fn start() -> io::Result<Self> {
        let ((mut asked, questions), (answers, mut answering)) = (io::pipe()?, io::pipe()?);
        let command_line_bytes = std::env::args_os().map(|word| word.len() + 1).sum();
        // SAFETY: with no other thread, the child's memory is in order.
        match unsafe { libc::fork() } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => {}
            pid => {
                return Ok(Self {
                    pid,
                    questions,
                    answers,
                });
            }
        }
        const NAME: &[u8] = b"witness\0";
        // SAFETY: the kernel laid the arguments end to end from the first, and
        // this process never reads them or uses these descriptors again.
        unsafe {
            // Under another name, so that `pkill tracex` misses it.
            let words = std::slice::from_raw_parts_mut(program_invocation_name, command_line_bytes);
            for (byte, new) in words
                .iter_mut()
                .zip(NAME.iter().chain(std::iter::repeat(&0)))
            {
                *byte = *new;
            }
            libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
            libc::close(questions.as_raw_fd());
        }
        release_inherited_files(&[]);
        let mut signal = [0];
        while asked.read_exact(&mut signal).is_ok() {
            let set = set_of(&[signal[0].into()]);
            // SAFETY: zeros are a time limit of nothing, and the pointers are valid for the call.
            let taken = unsafe { libc::sigtimedwait(&set, ptr::null_mut(), &std::mem::zeroed()) };
            let _ = answering.write_all(&[u8::from(taken > 0)]);
        }
        // SAFETY: it ends the process, without the parent's destructors.
        unsafe { libc::_exit(0) }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.pid as u32
    }

    /// Whether it has had `signal` since it was last asked.
    pub fn saw(&self, signal: i32) -> bool {
        let mut answer = [0];
        (&self.questions)
            .write_all(&[signal as u8])
            .and_then(|()| (&self.answers).read_exact(&mut answer))
            .is_ok()
            && answer[0] != 0
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        send(self.pid as u32, libc::SIGKILL);
        // SAFETY: a null status is allowed.
        unsafe { libc::waitpid(self.pid, ptr::null_mut(), 0) };
    }
}
