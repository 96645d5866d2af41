//! Signals, and the state that a command should inherit as if we weren't there.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Bit N for closed descriptor N, and [`IGNORED_SIGPIPE`].
static AT_START: AtomicU32 = AtomicU32::new(0);
const IGNORED_SIGPIPE: u32 = 1 << 3;

/// Before `main`, Rust ignores SIGPIPE and opens any closed standard stream.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_START: extern "C" fn() = {
    extern "C" fn note_start() {
        // SAFETY: the command takes no pointer.
        let closed = (0..3).filter(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0);
        let pipe = if is_ignored(libc::SIGPIPE) {
            IGNORED_SIGPIPE
        } else {
            0
        };
        AT_START.store(closed.fold(pipe, |bits, fd| bits | 1 << fd), Relaxed);
    }
    note_start
};

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid action, and a null new action only reads the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(signal: i32, ignored: bool) {
    // SAFETY: neither disposition runs code of ours.
    unsafe {
        libc::signal(
            signal,
            if ignored {
                libc::SIG_IGN
            } else {
                libc::SIG_DFL
            },
        )
    };
}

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
    mask_before: libc::sigset_t,
    ignored_children: bool,
}

impl Blocked {
    /// Blocks `signals` in this thread and those that it will start.
    pub fn new(signals: &[i32]) -> Self {
        let mut blocked = Self {
            set: set_of(signals),
            mask_before: set_of(&[]),
            ignored_children: is_ignored(libc::SIGCHLD),
        };
        // SAFETY: both pointers are valid for the call.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &blocked.set, &mut blocked.mask_before) };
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

    /// Makes `command` start with the signal state and streams that we were given.
    pub fn restore_for(self, command: &mut Command) {
        let at_start = AT_START.load(Relaxed);
        let restore = move || {
            set_ignored(libc::SIGPIPE, at_start & IGNORED_SIGPIPE != 0);
            set_ignored(libc::SIGCHLD, self.ignored_children);
            // SAFETY: the mask is valid, and the child has no use for these descriptors.
            unsafe {
                libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, ptr::null_mut());
                for fd in (0..3).filter(|fd| at_start & 1 << fd != 0) {
                    libc::close(fd);
                }
            }
            Ok(())
        };
        // SAFETY: the closure makes only calls that are safe after `fork`.
        unsafe { command.pre_exec(restore) };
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

/// Lets go of the files that we were given, but for standard error, so that the
/// other end of a pipe sees the command close it.
pub fn release_inherited_files() {
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else {
        return;
    };
    let entries = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let open: Vec<i32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|&fd| fd != 2) {
        // SAFETY: all that this process opened is close-on-exec, so nothing owns the rest.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), fd);
            }
        }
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
            for fd in [2, questions.as_raw_fd()] {
                libc::close(fd);
            }
        }
        release_inherited_files();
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
