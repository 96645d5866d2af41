//! What `/proc` says about a thread. A thread that is gone gives zeros and
//! empty strings.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use trtools_procfs::{Stat, number, status_numbers};

fn read(pid: u32, tid: u32, file: &str) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/task/{tid}/{file}")).unwrap_or_default()
}

fn stat<T: Default>(pid: u32, tid: u32, field: impl Fn(&Stat) -> Option<T>) -> T {
    let text = read(pid, tid, "stat");
    (Stat::parse(&text).and_then(|stat| field(&stat))).unwrap_or_default()
}

pub fn parent(pid: u32) -> u32 {
    stat(pid, pid, |stat| stat.parent())
}

pub fn cpu(pid: u32, tid: u32) -> u32 {
    stat(pid, tid, |stat| stat.cpu())
}

/// The real and effective ids on the `Uid` or `Gid` line.
pub fn ids(tid: u32, name: &str) -> [u64; 2] {
    let all = status_numbers(tid, name);
    [0, 1].map(|index| all.get(index).map_or(0, |&id| id.into()))
}

pub fn argument_count(pid: u32, tid: u32) -> u64 {
    memchr::memchr_iter(0, &read(pid, tid, "cmdline")).count() as u64
}

/// Nanoseconds on a CPU. Never 0, which scripts take for "not started".
pub fn cpu_time(pid: u32, tid: u32) -> u64 {
    let in_ticks = |stat: &Stat| Some(stat.user_time()? + stat.system_time()?);
    let exact = number(&read(pid, tid, "schedstat"), 0).filter(|time| *time != 0);
    exact.unwrap_or_else(|| stat(pid, tid, in_ticks).as_nanos() as u64 + 1)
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
    let above = |&pid: &u32| Some(parent(pid)).filter(|pid| *pid != 0);
    std::iter::successors(Some(pid), above).any(|pid| pid == ancestor)
}
