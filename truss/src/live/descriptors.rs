//! `--fds`: what a call's descriptors are open on.

use crate::selection::decode;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use trtools_probe::procfs::Thread;
use trtools_probe::syscalls::Bytes;
use trtools_probe::{Event, Kind, describe_socket};

#[derive(Clone)]
pub struct Descriptor {
    pub role: Role,
    pub fd: RawFd,
    /// A path, or a name such as `pipe:[7]`.
    pub name: Bytes,
    /// Whether the name is a socket's description, in which any path is quoted already.
    pub is_socket: bool,
}

/// Where in a call a descriptor appears. Positions count from 0.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Argument(usize),
    /// Among those that `poll` or `select` waits for.
    Polled,
    /// One of the two that the call has put in this argument.
    Pair(usize),
    Result,
}

/// What a descriptor of the event's thread is open on now. `AT_FDCWD` is its working directory.
pub fn target(event: &Event, fd: RawFd) -> Option<PathBuf> {
    let thread = Thread::new(event.pid, event.tid);
    match fd {
        libc::AT_FDCWD => thread.working_directory(),
        _ => thread.descriptor_target(fd),
    }
}

/// At a call's entry, the open descriptors that it is given; at its exit, those that it has made.
pub fn of(event: &Event) -> Vec<Descriptor> {
    let mut all = Vec::new();
    match event.kind {
        Kind::SyscallEntry(call) => {
            if let Some(call) = decode(event, &call) {
                all.extend(
                    call.descriptors()
                        .map(|(index, fd)| (Role::Argument(index), fd)),
                );
                all.extend(
                    call.polled(event.memory())
                        .iter()
                        .map(|&fd| (Role::Polled, fd)),
                );
            }
        }
        Kind::SyscallExit {
            call,
            result: result @ 0..,
        } => {
            if let Some(call) = decode(event, &call) {
                all.extend(
                    call.returns_descriptor()
                        .then_some((Role::Result, result as RawFd)),
                );
                if let Some((index, pair)) = call.pair(event.memory()) {
                    all.extend(pair.map(|fd| (Role::Pair(index), fd)));
                }
            }
        }
        _ => {}
    }
    all.into_iter()
        .filter_map(|(role, fd)| look_up(event, role, fd))
        .collect()
}

fn look_up(event: &Event, role: Role, fd: RawFd) -> Option<Descriptor> {
    let target = target(event, fd)?.into_os_string();
    let inode = (target.to_str()).and_then(|name| {
        name.strip_prefix("socket:[")?
            .strip_suffix(']')?
            .parse()
            .ok()
    });
    let socket = inode.and_then(|inode| describe_socket(event.pid, fd, inode));
    Some(Descriptor {
        role,
        fd,
        is_socket: socket.is_some(),
        name: Bytes {
            bytes: socket.map_or(target.into_vec(), String::into_bytes),
            cut: false,
        },
    })
}
