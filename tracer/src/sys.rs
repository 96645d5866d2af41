//! The socket options that the standard library lacks.

#![allow(unsafe_code)]

use rustix::net::sockopt;
use std::io;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

/// The process and user at the other end. This uses libc because rustix can't represent the pid
/// 0 that a process in another namespace has.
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

/// Asks for a receive buffer of `bytes`; the kernel may grant less.
pub fn enlarge_receive_buffer(socket: &UdpSocket, bytes: usize) {
    let _ = sockopt::set_socket_recv_buffer_size(socket, bytes);
    // Only a privileged process may pass the system's limit.
    let _ = sockopt::set_socket_recv_buffer_size_force(socket, bytes);
}
