//! What `/proc` and `/sys` tell of processes and CPUs.

use std::fs;
use std::io;
use std::ops::Range;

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
    let stat = String::from_utf8_lossy(&stat);
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    // A zombie whose other threads run on has not ended.
    let threads = rest.split(' ').nth(17)?;
    (!rest.starts_with(['Z', 'X']) || threads != "1").then(|| name.to_owned())
}

/// The processes whose environment began with `entry`, which is `NAME=value`.
pub fn processes_with_variable(entry: &str) -> Vec<u32> {
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    pids.filter_map(|found| found.file_name().to_str()?.parse().ok())
        .filter(|pid| {
            fs::read(format!("/proc/{pid}/environ")).is_ok_and(|all| {
                all.split(|&byte| byte == 0)
                    .any(|one| one == entry.as_bytes())
            })
        })
        .collect()
}

/// A number from a line of `/proc/PID/status`: the one at `index`, or else the last.
pub fn status_number(pid: u32, label: &str, index: usize) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(label))?;
    let numbers = line.split_whitespace().take(index.saturating_add(1));
    numbers.last()?.parse().ok()
}

/// Whether a process has an address space, which it gives up as it ends.
pub fn has_memory(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

/// A thread through which a process's memory can be reached; the first may have ended.
pub fn living_thread(pid: u32) -> u32 {
    let tasks = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let mut tids = tasks.filter_map(|task| task.file_name().to_str()?.parse().ok());
    tids.find(|&tid| has_memory(tid)).unwrap_or(pid)
}

/// A line of `/proc/PID/maps`.
pub struct Mapping {
    /// Its addresses.
    pub range: Range<u64>,
    /// Such as `rw-p`.
    pub rights: String,
    /// Its file's inode, or its System V segment.
    pub inode: u64,
    /// Its file; empty for none.
    pub path: String,
}

/// A process's mappings.
pub fn mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    let parse = |line: &str| {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Mapping {
            range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            rights: fields.next()?.into(),
            inode: fields.nth(2)?.parse().ok()?,
            path: fields.next().unwrap_or_default().trim_start().into(),
        })
    };
    let maps = fs::read(format!("/proc/{}/maps", living_thread(pid)))?;
    Ok(String::from_utf8_lossy(&maps)
        .lines()
        .filter_map(parse)
        .collect())
}

/// Whether a process has a System V segment attached.
pub fn maps_segment(pid: u32, segment: u32) -> bool {
    segment_start(pid, segment).is_some()
}

/// Where it has, if so.
pub fn segment_start(pid: u32, segment: u32) -> Option<u64> {
    let mut all = mappings(pid).unwrap_or_default().into_iter();
    all.find(|mapping| mapping.path.starts_with("/SYSV") && mapping.inode == segment.into())
        .map(|mapping| mapping.range.start)
}

/// The file that a process has mapped at `address`; empty if unknown.
pub fn file_at(pid: u32, address: u64) -> String {
    let mut all = mappings(pid).unwrap_or_default().into_iter();
    all.find(|mapping| mapping.range.contains(&address))
        .map(|mapping| mapping.path)
        .unwrap_or_default()
}
