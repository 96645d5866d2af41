//! What the threads of a process share.

use crate::stat::read_stat;
use crate::{numbers_in, processes};
use byteorder::{ByteOrder, NativeEndian};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

/// The ids of a process's threads.
pub fn threads(pid: u32) -> Vec<u32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

/// The name of a process, unless it has ended.
pub fn name_if_running(pid: u32) -> Option<String> {
    read_stat(&format!("/proc/{pid}/stat"), |stat| {
        (!stat.has_process_ended()).then(|| String::from_utf8_lossy(stat.name).into_owned())
    })
}

/// The parent of a process, if it has one in this PID namespace.
pub fn parent(pid: u32) -> Option<u32> {
    read_stat(&format!("/proc/{pid}/task/{pid}/stat"), |stat| {
        stat.parent()
    })
    .filter(|&id| id != 0)
}

/// The children of a process's first thread.
pub fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_whitespace().flat_map(str::parse).collect()
}

/// A number that tells a process from a later one with the same id.
pub fn start_time(pid: u32) -> Option<u64> {
    read_stat(&format!("/proc/{pid}/task/{pid}/stat"), |stat| {
        stat.start_time()
    })
}

/// Whether `pid` is `ancestor`, or descends from it.
pub fn descends_from(pid: u32, ancestor: u32) -> bool {
    std::iter::successors(Some(pid), |&pid| parent(pid)).any(|pid| pid == ancestor)
}

/// The processes that started with `entry`, which is `NAME=value`, in their environment.
pub fn processes_with_variable(entry: &str) -> Vec<u32> {
    let has_entry = |&pid: &u32| {
        let all = environment(pid).unwrap_or_default();
        all.iter().any(|one| one == entry.as_bytes())
    };
    processes().into_iter().filter(has_entry).collect()
}

/// The `NAME=value` entries that a process started with, unless it is hidden from us, ending, or in `exec`.
pub fn environment(pid: u32) -> Option<Vec<Vec<u8>>> {
    let all = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let is_in_place = !all.is_empty()
        || read_stat(&format!("/proc/{pid}/stat"), |stat| {
            stat.environment_bytes()
        }) == Some(0);
    is_in_place.then(|| all.split(|&byte| byte == 0).map(Vec::from).collect())
}

/// The path of the program that a thread runs.
pub fn executable(tid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{tid}/exe")).ok()
}

/// Whether a thread has an address space, which it gives up as it ends.
pub fn has_memory(tid: u32) -> bool {
    executable(tid).is_some()
}

/// A thread through which a process's memory can be reached; the first may have ended.
pub fn living_thread(pid: u32) -> u32 {
    if has_memory(pid) {
        return pid;
    }
    let mut tids = threads(pid).into_iter();
    tids.find(|&tid| has_memory(tid)).unwrap_or(pid)
}

/// Opens a thread's memory. Through this file even code can be written, and while it runs.
pub fn open_memory(tid: u32) -> io::Result<File> {
    let path = format!("/proc/{tid}/mem");
    File::options().read(true).write(true).open(path)
}

/// The auxiliary vector that a thread's program was given.
pub fn auxiliary_vector(tid: u32) -> io::Result<Vec<u8>> {
    fs::read(format!("/proc/{tid}/auxv"))
}

/// The path by which we reach what a thread calls `path`, relative to its descriptor `folder` if it gives one.
pub fn path_seen_by(tid: u32, folder: Option<RawFd>, path: &Path) -> PathBuf {
    let (start, rest) = match (path.strip_prefix("/"), folder) {
        (Ok(rest), _) => ("root".into(), rest),
        (_, Some(folder)) => (format!("fd/{folder}"), path),
        (_, None) => ("cwd".into(), path),
    };
    let mut whole = PathBuf::from(format!("/proc/{tid}/{start}"));
    whole.extend(rest);
    whole
}

/// An entry of the auxiliary vector of a 64-bit process, unless it is absent or 0.
pub fn auxiliary_value(tid: u32, kind: u64) -> Option<u64> {
    let vector = auxiliary_vector(tid).ok()?;
    let (entries, _) = vector.as_chunks::<16>();
    (entries.iter().map(|entry| entry.split_at(8)))
        .filter(|(key, _)| NativeEndian::read_u64(key) == kind)
        .map(|(_, value)| NativeEndian::read_u64(value))
        .find(|&value| value != 0)
}

/// How many bytes a process may lock in memory, if there is a limit.
pub fn lock_limit(pid: u32) -> Option<u64> {
    limit(pid, "Max locked memory")
}

/// How many bytes a process may map, if there is a limit.
pub fn address_space_limit(pid: u32) -> Option<u64> {
    limit(pid, "Max address space")
}

/// How many more descriptors a process may open, if there is a limit.
pub fn free_descriptors(pid: u32) -> Option<u64> {
    let limit = limit(pid, "Max open files")?;
    let open = numbers_in::<u64>(&format!("/proc/{pid}/fd")).into_iter();
    Some(limit - open.filter(|&fd| fd < limit).count() as u64)
}

fn limit(pid: u32, name: &str) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    let line = limits.lines().find_map(|line| line.strip_prefix(name))?;
    line.split_whitespace().next()?.parse().ok()
}

/// The descriptors that this process has open.
pub fn own_descriptors() -> Vec<RawFd> {
    numbers_in("/proc/self/fd")
}

/// What one of this process's descriptors is open on: a path, or a name such as `pipe:[7]`.
pub fn own_descriptor_target(fd: RawFd) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{fd}")).ok()
}

/// Opens one of this process's files again, so that locks on the two are apart.
pub fn reopen(file: &File) -> io::Result<File> {
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    File::options().read(true).write(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shares_namespace;
    use std::process::{Command, Stdio};

    #[test]
    fn a_child_is_found_while_it_runs_and_not_after() {
        let me = std::process::id();
        let mut cat = Command::new("cat");
        cat.env("PROCFS_TEST", me.to_string());
        let mut child = (cat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()).unwrap();
        // Its echo shows that `exec` is complete.
        io::Write::write_all(child.stdin.as_mut().unwrap(), b"x").unwrap();
        io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let pid = child.id();

        assert_eq!(name_if_running(pid).as_deref(), Some("cat"));
        assert_eq!(processes_with_variable(&format!("PROCFS_TEST={me}")), [pid]);
        assert!(descends_from(pid, me) && !descends_from(me, pid));
        assert!(has_memory(pid) && shares_namespace(pid, "ipc"));

        child.wait().unwrap();
        assert_eq!(name_if_running(pid), None);
        assert!(!has_memory(pid));
    }
}
