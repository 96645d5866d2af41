//! What `/proc` says about a thread. A thread that is gone gives zeros and
//! empty strings.

use std::fs;
use std::os::unix::ffi::OsStringExt;

/// Fields of `stat`, numbered as in proc(5).
pub const PARENT: usize = 4;
pub const CPU: usize = 39;
const USER_TIME: usize = 14;
const SYSTEM_TIME: usize = 15;

fn read(pid: u32, tid: u32, file: &str) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/task/{tid}/{file}")).unwrap_or_default()
}

fn number(text: &[u8], index: usize) -> Option<u64> {
    str::from_utf8(text)
        .ok()?
        .split_whitespace()
        .nth(index)?
        .parse()
        .ok()
}

pub fn stat(pid: u32, tid: u32, field: usize) -> u64 {
    let text = read(pid, tid, "stat");
    // The second field, the name, may hold anything.
    let third = memchr::memrchr(b')', &text).map_or(0, |at| at + 1);
    number(&text[third..], field - 3).unwrap_or(0)
}

/// The real and effective ids on the `Uid:` or `Gid:` line.
pub fn ids(pid: u32, tid: u32, label: &str) -> [u64; 2] {
    let text = read(pid, tid, "status");
    let mut lines = text.split(|&byte| byte == b'\n');
    let line = lines.find_map(|line| line.strip_prefix(label.as_bytes()));
    [0, 1].map(|index| number(line.unwrap_or_default(), index).unwrap_or(0))
}

pub fn argument_count(pid: u32, tid: u32) -> u64 {
    memchr::memchr_iter(0, &read(pid, tid, "cmdline")).count() as u64
}

/// Nanoseconds on a CPU. Never 0, which scripts take for "not started".
pub fn cpu_time(pid: u32, tid: u32) -> u64 {
    const TICK: u64 = 10_000_000;
    let exact = number(&read(pid, tid, "schedstat"), 0).filter(|time| *time != 0);
    exact.unwrap_or_else(|| (stat(pid, tid, USER_TIME) + stat(pid, tid, SYSTEM_TIME)) * TICK + 1)
}

pub fn name(pid: u32) -> Vec<u8> {
    let mut name = read(pid, pid, "comm");
    name.pop();
    name
}

pub fn command_line(pid: u32, tid: u32) -> Vec<u8> {
    let mut line = read(pid, tid, "cmdline");
    line.pop();
    line.split(|&byte| byte == 0)
        .collect::<Vec<_>>()
        .join(&b' ')
}

pub fn link(pid: u32, tid: u32, name: &str) -> Option<Vec<u8>> {
    let path = fs::read_link(format!("/proc/{pid}/task/{tid}/{name}")).ok()?;
    Some(path.into_os_string().into_vec())
}

/// Whether `pid` is `ancestor`, or descends from it.
pub fn descends(pid: u32, ancestor: u32) -> bool {
    let parent = |&pid: &u32| Some(stat(pid, pid, PARENT) as u32).filter(|pid| *pid != 0);
    std::iter::successors(Some(pid), parent).any(|pid| pid == ancestor)
}
