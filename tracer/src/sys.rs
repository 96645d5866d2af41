//! The system calls that the standard library lacks.

#![allow(unsafe_code)]

use std::io;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

/// The process and user at the other end.
pub fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: !0,
        gid: !0,
    };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let (fd, into) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the structure has the size that is passed.
    match unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut size) } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn own_user() -> u32 {
    // SAFETY: no arguments.
    unsafe { libc::geteuid() }
}

/// Gets out of reach of the terminal's signals.
pub fn leave_session() {
    // SAFETY: no arguments.
    unsafe { libc::setsid() };
}

/// Asks for a receive buffer of `bytes`; the kernel may grant less.
pub fn enlarge_receive_buffer(socket: &UdpSocket, bytes: i32) {
    let (fd, value) = (socket.as_raw_fd(), (&raw const bytes).cast());
    // Only a privileged process may pass the system's limit.
    for option in [libc::SO_RCVBUF, libc::SO_RCVBUFFORCE] {
        // SAFETY: the value has the size that is passed.
        unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, option, value, 4) };
    }
}

/// Signals that are kept until they are waited for, even if they were ignored.
pub struct Blocked(libc::sigset_t);

impl Blocked {
    /// Blocks them in this thread and in those that it starts.
    pub fn new(signals: &[i32]) -> Self {
        // SAFETY: zeros are the empty set, and the old mask is not asked for.
        unsafe {
            let mut set = std::mem::zeroed();
            signals
                .iter()
                .for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            Self(set)
        }
    }

    pub fn wait(&self) {
        // SAFETY: the set and the place for the signal are valid.
        unsafe { libc::sigwait(&self.0, &mut 0) };
    }
}
