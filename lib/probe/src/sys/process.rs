//! Starts, signals and reads other processes.

use super::seccomp::Filter;
use super::{checked, signals};
use std::ffi::{CStr, CString, c_char};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::ptr;

/// The arguments of `execve`.
pub struct Image {
    pub path: CString,
    pub words: Vec<CString>,
    pub variables: Vec<CString>,
}

/// A child that has not run its command yet, and ends if this is dropped.
pub struct Held {
    pub pid: u32,
    gate: PipeWriter,
}

impl Held {
    pub fn fork(image: &Image, filter: Option<&Filter>) -> io::Result<Self> {
        let pointers = |strings: &[CString]| -> Vec<*const c_char> {
            let strings = strings.iter().map(|string| string.as_ptr());
            strings.chain([ptr::null()]).collect()
        };
        let (words, variables) = (pointers(&image.words), pointers(&image.variables));
        let by_shell = [&[c"/bin/sh".as_ptr(), image.path.as_ptr()], &words[1..]].concat();
        let (mut far_end, gate) = io::pipe()?;
        // While SIGCHLD is ignored, the kernel throws a child's status away.
        if signals::is_ignored(libc::SIGCHLD) {
            signals::set_ignored(libc::SIGCHLD, false);
        }
        // None of our handlers may run in the child.
        let mask = signals::change_mask(libc::SIG_BLOCK, !0);
        // SAFETY: the child makes only calls that are safe after `fork`, and never returns.
        let forked = checked(unsafe { libc::fork() });
        if !matches!(forked, Ok(0)) {
            signals::change_mask(libc::SIG_SETMASK, mask);
            let pid = forked? as u32;
            return Ok(Self { pid, gate });
        }
        // SAFETY: the gate is not used again; the arrays end in null and their strings live.
        unsafe {
            libc::close(gate.as_raw_fd());
            trtools_inherited::restore_inherited_state();
            if far_end.read_exact(&mut [0]).is_ok() {
                filter.inspect(|filter| filter.install());
                libc::execve(image.path.as_ptr(), words.as_ptr(), variables.as_ptr());
                if *libc::__errno_location() == libc::ENOEXEC && is_text(&image.path) {
                    libc::execve(by_shell[0], by_shell.as_ptr(), variables.as_ptr());
                }
            }
            libc::_exit(126)
        }
    }

    /// Lets it run the command.
    pub fn release(mut self) -> io::Result<()> {
        self.gate.write_all(&[0])
    }
}

/// Whether a shell would take the file for a script. Safe to call after `fork`.
fn is_text(path: &CStr) -> bool {
    let mut start = [0u8; 80];
    // SAFETY: the path is a C string, and the buffer has the length that is passed.
    let count = unsafe {
        let fd = libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        libc::read(fd, start.as_mut_ptr().cast(), start.len())
    };
    usize::try_from(count).is_ok_and(|count| !start[..count].contains(&0))
}

pub fn send_signal(pid: u32, signal: i32) {
    // SAFETY: no pointers.
    unsafe { libc::kill(pid as i32, signal) };
}

pub fn signal_thread(tid: u32, signal: i32) {
    // SAFETY: no pointers.
    unsafe { libc::syscall(libc::SYS_tkill, tid, signal) };
}

pub fn is_thread_of(pid: u32, tid: u32) -> bool {
    // SAFETY: no pointers, and signal 0 is only a test.
    let result = checked(unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) });
    !result.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

pub fn exists(tid: u32) -> bool {
    // SAFETY: no pointers.
    unsafe { libc::getpgid(tid as i32) >= 0 }
}

pub fn own_tid() -> u32 {
    // SAFETY: no arguments.
    unsafe { libc::gettid() as u32 }
}

/// Reads up to the first bad page, and gives the number of bytes.
pub fn read_memory(tid: u32, address: u64, into: &mut [u8]) -> usize {
    let span = |iov_base| libc::iovec {
        iov_base,
        iov_len: into.len(),
    };
    let remote = span(ptr::without_provenance_mut(address as usize));
    let local = libc::iovec {
        iov_base: into.as_mut_ptr().cast(),
        ..remote
    };
    // SAFETY: the local span is `into`, and the kernel checks the remote one.
    unsafe { libc::process_vm_readv(tid as i32, &local, 1, &remote, 1, 0) }.max(0) as usize
}
