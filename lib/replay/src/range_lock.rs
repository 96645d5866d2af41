//! Shared locks on ranges of an open file or folder. They end when it is closed.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// Locks `range`, if the kernel and the file system can.
pub fn share(file: &File, range: Range<u64>) {
    control(file, libc::F_OFD_SETLK, libc::F_RDLCK, range);
}

/// The length of a lock that someone else holds within `range`.
pub fn length_of_other(file: &File, range: Range<u64>) -> Option<u64> {
    let found = control(file, libc::F_OFD_GETLK, libc::F_WRLCK, range)?;
    (i32::from(found.l_type) != libc::F_UNLCK).then_some(found.l_len as u64)
}

fn control(file: &File, command: i32, kind: i32, range: Range<u64>) -> Option<libc::flock> {
    // SAFETY: the structure is all integers.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind as _;
    lock.l_start = range.start.try_into().ok()?;
    lock.l_len = (range.end - range.start).try_into().ok()?;
    // SAFETY: the pointer is valid for the call.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } == 0).then_some(lock)
}
