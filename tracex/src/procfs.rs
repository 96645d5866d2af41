//! What a recording needs to know of processes and CPUs.

use std::fs;
use std::io;
use trtools_procfs::{Mapping, Stat, processes, threads};

/// One more than the highest CPU number that this machine can have.
pub fn cpus() -> usize {
    const UNKNOWN: usize = 64;
    let possible = fs::read_to_string("/sys/devices/system/cpu/possible").unwrap_or_default();
    let last = possible
        .trim()
        .rsplit([',', '-'])
        .next()
        .and_then(|last| last.parse::<usize>().ok());
    last.map_or(UNKNOWN, |last| last + 1)
}

/// The name of a thread other than the first, whose name is its process's.
pub fn thread_name(pid: u32, tid: u32) -> Option<String> {
    // The first thread may already be another program.
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm"))
        .ok()
        .filter(|_| pid != tid)?;
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into_owned())
}

/// The name of a process that has not ended.
pub fn living_process(pid: u32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = Stat::parse(&stat).filter(|stat| !stat.has_process_ended())?;
    Some(String::from_utf8_lossy(stat.name).into_owned())
}

/// The processes whose environment began with `entry`, which is `NAME=value`.
pub fn processes_with_variable(entry: &str) -> Vec<u32> {
    let has_entry = |pid: &u32| {
        let all = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        (all.split(|&byte| byte == 0)).any(|one| one == entry.as_bytes())
    };
    processes().into_iter().filter(has_entry).collect()
}

/// Whether a process has an address space, which it gives up as it ends.
pub fn has_memory(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

/// A thread through which a process's memory can be reached; the first may have ended.
pub fn living_thread(pid: u32) -> u32 {
    let mut tids = threads(pid).into_iter();
    tids.find(|&tid| has_memory(tid)).unwrap_or(pid)
}

/// A process's mappings.
pub fn mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    trtools_procfs::mappings(living_thread(pid))
}

/// Whether a process has a System V segment attached.
pub fn maps_segment(pid: u32, segment: u32) -> bool {
    segment_start(pid, segment).is_some()
}

/// Where it has, if so.
pub fn segment_start(pid: u32, segment: u32) -> Option<u64> {
    let mut all = mappings(pid).unwrap_or_default().into_iter();
    all.find(|it| it.inode == segment.into() && it.path.to_string_lossy().starts_with("/SYSV"))
        .map(|mapping| mapping.range.start)
}

/// The file that a process has mapped at `address`; empty if unknown.
pub fn file_at(pid: u32, address: u64) -> String {
    let mut all = mappings(pid).unwrap_or_default().into_iter();
    all.find(|mapping| mapping.range.contains(&address))
        .map(|mapping| mapping.path.to_string_lossy().into_owned())
        .unwrap_or_default()
}
