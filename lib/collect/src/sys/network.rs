//! Sockets and network namespaces.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// The number that tells the network namespace of a socket from all others; 0 before Linux 5.14.
pub fn namespace_cookie(socket: &OwnedFd) -> u64 {
    const SO_NETNS_COOKIE: i32 = 71;
    let (mut cookie, mut size) = (0_u64, size_of::<u64>() as libc::socklen_t);
    let (socket, place) = (socket.as_raw_fd(), (&raw mut cookie).cast());
    // SAFETY: the pointers are valid for the call.
    unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, SO_NETNS_COOKIE, place, &mut size) };
    cookie
}

/// Makes a Unix socket of this `kind` in another network namespace.
///
/// Without privilege that means entering the user namespace that owns it, which only a process
/// with one thread may do, and for good. So a child makes it, in descriptors that it shares with us.
pub fn socket_in(namespace: &File, kind: i32) -> io::Result<OwnedFd> {
    let (result, network) = (OwnedFd::from(namespace.try_clone()?), namespace.as_raw_fd());
    // SAFETY: the request takes no argument, and gives a new descriptor.
    let owner = unsafe {
        let owner = libc::ioctl(network, libc::NS_GET_USERNS);
        (owner >= 0).then(|| OwnedFd::from_raw_fd(owner))
    };
    // SAFETY: the child has a copy of our memory, and makes only system calls. Of our descriptors
    // it changes only `result`. It sends no signal when it ends, so nobody else waits for it.
    let status = unsafe {
        let child = libc::syscall(libc::SYS_clone, libc::CLONE_FILES, 0, 0, 0, 0) as i32;
        if child == 0 {
            let enter = || libc::setns(network, libc::CLONE_NEWNET) == 0;
            let become_owner = |it: &OwnedFd| libc::setns(it.as_raw_fd(), libc::CLONE_NEWUSER) == 0;
            if enter() || owner.as_ref().is_some_and(become_owner) && enter() {
                let socket = libc::socket(libc::AF_UNIX, kind, 0);
                if socket >= 0 && libc::dup3(socket, result.as_raw_fd(), libc::O_CLOEXEC) >= 0 {
                    libc::close(socket);
                    libc::_exit(0);
                }
            }
            libc::_exit(*libc::__errno_location());
        }
        let mut status = 0;
        if child < 0 || libc::waitpid(child, &mut status, libc::__WALL) < 0 {
            return Err(io::Error::last_os_error());
        }
        status
    };
    match (status, libc::WEXITSTATUS(status)) {
        (0, _) => Ok(result),
        (_, 0) => Err(io::ErrorKind::Interrupted.into()),
        (_, number) => Err(io::Error::from_raw_os_error(number)),
    }
}
