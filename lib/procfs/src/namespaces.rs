//! Which namespaces a thread is in, and the ids that it has there.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;

/// What a thread calls itself and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OwnIds {
    /// Its process, as `/proc` numbers it.
    pub process: u32,
    /// What `getpid` tells it.
    pub pid: u32,
    /// What `gettid` tells it.
    pub tid: u32,
    /// Whether it is in the PID namespace of `/proc`.
    pub is_native: bool,
}

/// The ids that a thread has in its own PID namespace.
pub fn own_ids(tid: u32) -> Option<OwnIds> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let ids = |name: &str| -> Option<Vec<u32>> {
        let line = status.lines().find_map(|line| line.strip_prefix(name))?;
        Some(line.split_whitespace().flat_map(str::parse).collect())
    };
    // A kernel without PID namespaces lacks the longer lines.
    let pids = ids("NStgid:").or_else(|| ids("Tgid:"))?;
    let tids = ids("NSpid:").or_else(|| ids("Pid:"))?;
    Some(OwnIds {
        process: *pids.first()?,
        pid: *pids.last()?,
        tid: *tids.last()?,
        is_native: pids.len() == 1,
    })
}

/// Whether `/proc` is that of our own PID namespace.
pub fn shows_our_ids() -> bool {
    let me = std::process::id();
    fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == me.to_string().as_str())
        && own_ids(me).is_some_and(|ids| ids.is_native)
}

/// The number of a thread's namespace of this `kind`, such as `net`.
pub fn namespace(tid: u32, kind: &str) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{tid}/ns/{kind}")).ok()?.ino())
}

/// Opens that namespace.
pub fn open_namespace(tid: u32, kind: &str) -> io::Result<File> {
    File::open(format!("/proc/{tid}/ns/{kind}"))
}

/// Whether a thread is in our own namespace of this `kind`, such as `ipc`.
pub fn shares_namespace(tid: u32, kind: &str) -> bool {
    let namespace = |who: &str| fs::read_link(format!("/proc/{who}/ns/{kind}")).ok();
    namespace("self") == namespace(&tid.to_string())
}
