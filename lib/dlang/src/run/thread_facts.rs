//! Facts about the thread that fired, in the form that D gives them: for a thread
//! that is gone, numbers are 0 and strings are empty.

use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use trtools_procfs::{Thread, status_numbers};

/// The real and effective ids on the `Uid` or `Gid` line of its status.
pub fn ids(tid: u32, line: &str) -> [u64; 2] {
    let all = status_numbers(tid, line);
    [0, 1].map(|index| all.get(index).map_or(0, |&id| id.into()))
}

pub fn argument_count(thread: Thread) -> u64 {
    memchr::memchr_iter(0, &thread.command_line().unwrap_or_default()).count() as u64
}

/// The arguments of its process, with spaces between them.
pub fn arguments(thread: Thread) -> Vec<u8> {
    let mut line = thread.command_line().unwrap_or_default();
    line.pop();
    let words: Vec<_> = line.split(|&byte| byte == 0).collect();
    words.join(&b' ')
}

/// Nanoseconds on a CPU. Never 0, which scripts take for "not started".
pub fn cpu_time(thread: Thread) -> u64 {
    match thread.exact_cpu_time() {
        Some(time) => time.as_nanos() as u64,
        None => thread.rough_cpu_time().unwrap_or_default().as_nanos() as u64 + 1,
    }
}

/// A path, as the bytes of a D string.
pub fn path_bytes(path: PathBuf) -> Vec<u8> {
    path.into_os_string().into_vec()
}
