//! Facts about the thread that fired, in the form that D gives them: for a thread
//! that is gone, numbers are 0 and strings are empty.

use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use trtools_procfs::{Mount, Thread, status_numbers};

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

/// The mount that a descriptor's file is on. A file that was opened outside the thread's container
/// may be on one that only we can see.
fn mount(thread: Thread, fd: i32) -> Option<Mount> {
    let (id, us) = (thread.open_file(fd)?.mount, std::process::id());
    thread.mount(id).or_else(|| Thread::new(us, us).mount(id))
}

pub fn mount_point(thread: Thread, fd: i32) -> Option<Vec<u8>> {
    mount(thread, fd).map(|it| path_bytes(it.point))
}

/// The type of the file system that a descriptor's file is on.
pub fn file_system(thread: Thread, fd: i32) -> Option<Vec<u8>> {
    /// The file systems that the kernel mounts for itself, by how their files' names begin.
    const UNMOUNTED: [(&str, &str); 4] = [
        ("socket:", "sockfs"),
        ("pipe:", "pipefs"),
        ("anon_inode:", "anon_inodefs"),
        ("/memfd:", "tmpfs"),
    ];
    let name = path_bytes(thread.descriptor_target(fd)?);
    let kind = match (UNMOUNTED.iter()).find(|(start, _)| name.starts_with(start.as_bytes())) {
        Some(&(_, kind)) => kind.into(),
        None => mount(thread, fd).map_or("<unknown>".into(), |it| it.kind),
    };
    Some(kind.into_bytes())
}

/// A path, as the bytes of a D string.
pub fn path_bytes(path: PathBuf) -> Vec<u8> {
    path.into_os_string().into_vec()
}
