//! Looks at another process's descriptors.

use super::checked;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

/// Our own descriptor for what a process has open as `fd`.
pub fn copy(pid: u32, fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: no pointers, and each call returns a new descriptor that nothing else owns.
    unsafe {
        let own = |result| checked(result).map(|fd: i64| OwnedFd::from_raw_fd(fd as RawFd));
        let process = own(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
        own(libc::syscall(
            libc::SYS_pidfd_getfd,
            process.as_raw_fd(),
            fd,
            0,
        ))
    }
}

/// The kernel's name for a socket's protocol, such as `TCPv6`.
pub fn protocol(socket: BorrowedFd) -> io::Result<String> {
    let (key, mut name) = (c"system.sockprotoname", [0u8; 64]);
    // SAFETY: the key is a C string, and the buffer has the length that is passed.
    let length = checked(unsafe {
        libc::fgetxattr(
            socket.as_raw_fd(),
            key.as_ptr(),
            name.as_mut_ptr().cast(),
            name.len(),
        )
    })?;
    Ok(String::from_utf8_lossy(&name[..length as usize])
        .trim_end_matches('\0')
        .into())
}
