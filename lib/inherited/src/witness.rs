//! Tells a signal to this process from one to its whole group.

use crate::release_inherited_files;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::ptr;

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
    /// Starts it. This must be the only thread.
    pub fn start() -> io::Result<Self> {
        let ((mut asked, questions), (answers, mut answering)) = (io::pipe()?, io::pipe()?);
        let command_line_bytes = std::env::args_os().map(|word| word.len() + 1).sum();
        // SAFETY: the sets are valid, and with no other thread the child's memory is in order.
        let forked = unsafe {
            let (mut all, mut before) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            let forked = libc::fork();
            if forked != 0 {
                libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            }
            forked
        };
        match forked {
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
            // SAFETY: zeros are the empty set and a time limit of nothing.
            let taken = unsafe {
                let mut set = std::mem::zeroed();
                libc::sigaddset(&mut set, signal[0].into());
                libc::sigtimedwait(&set, ptr::null_mut(), &std::mem::zeroed())
            };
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
        // SAFETY: a null status is allowed.
        unsafe {
            // Unless a tracer's wait has reaped it, and its id may be another's.
            if libc::waitpid(self.pid, ptr::null_mut(), libc::WNOHANG) == 0 {
                libc::kill(self.pid, libc::SIGKILL);
                libc::waitpid(self.pid, ptr::null_mut(), 0);
            }
        }
    }
}
