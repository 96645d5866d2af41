//! Says what a traced process's socket is connected to.
//!
//! It asks the socket itself, which works in any network namespace, and takes no longer on a
//! machine with many connections.

use crate::sys::descriptors;
use crate::syscalls::Bytes;
use std::fs::File;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{self, UnixStream};

/// The protocol and addresses of the socket that has this inode and descriptor, such as
/// `TCP:[127.0.0.1:4000->127.0.0.1:80]`. It needs Linux 5.6.
pub fn describe_socket(pid: u32, fd: RawFd, inode: u64) -> Option<String> {
    let socket = File::from(descriptors::copy(pid, fd).ok()?);
    // Another thread may have replaced it.
    (socket.metadata().ok()?.ino() == inode).then_some(())?;
    let protocol = descriptors::protocol(socket.as_fd()).ok()?;
    let ends = match protocol.starts_with("UNIX") {
        true => unix_ends(socket.into(), inode),
        false => internet_ends(socket.into()),
    };
    Some(format!(
        "{protocol}:[{}]",
        ends.unwrap_or(inode.to_string())
    ))
}

fn internet_ends(socket: OwnedFd) -> Option<String> {
    // The questions are the same for any protocol.
    let socket = TcpStream::from(socket);
    let own = socket.local_addr().ok().filter(|own| own.port() != 0)?;
    Some((socket.peer_addr()).map_or(own.to_string(), |peer| format!("{own}->{peer}")))
}

fn unix_ends(socket: OwnedFd, inode: u64) -> Option<String> {
    let socket = UnixStream::from(socket);
    let mut ends = inode.to_string();
    for (mark, address) in [(",", socket.local_addr()), ("->", socket.peer_addr())] {
        if let Some((prefix, name)) = address.as_ref().ok().and_then(unix_name) {
            ends.extend([mark, prefix]);
            Bytes::quote(name, false, &mut ends).ok()?;
        }
    }
    Some(ends)
}

fn unix_name(address: &net::SocketAddr) -> Option<(&'static str, &[u8])> {
    match address.as_pathname() {
        Some(path) => Some(("", path.as_os_str().as_bytes())),
        None => Some(("@", address.as_abstract_name()?)),
    }
}
