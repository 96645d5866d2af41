//! What `/proc` says about a process.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What a process does with a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// The signal's default action.
    Default,
    /// Nothing.
    Ignored,
    /// It runs a handler.
    Caught,
}

/// What the thread's process would do with `signal` now.
pub fn disposition(tid: u32, signal: i32) -> Disposition {
    let has = |field| status_bits(tid, field) & signal_bit(signal) != 0;
    if has("SigCgt") {
        Disposition::Caught
    } else if has("SigIgn") {
        Disposition::Ignored
    } else {
        Disposition::Default
    }
}

/// Whether the kernel would throw the signal away if the thread were not traced.
pub(crate) fn would_discard(tid: u32, signal: i32) -> bool {
    match disposition(tid, signal) {
        Disposition::Default => matches!(signal, libc::SIGCHLD | libc::SIGURG | libc::SIGWINCH),
        disposition => disposition == Disposition::Ignored,
    }
}

/// A signal's place in the kernel's masks.
pub(crate) const fn signal_bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// The value of a line of `/proc/TID/status`.
pub fn status_field(tid: u32, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().into()))
}

pub(crate) fn status_number(tid: u32, name: &str) -> Option<u32> {
    status_field(tid, name)?.parse().ok()
}

pub(crate) fn status_bits(tid: u32, name: &str) -> u64 {
    status_field(tid, name)
        .and_then(|hex| u64::from_str_radix(&hex, 16).ok())
        .unwrap_or(0)
}

/// Whether the thread is gone, or only waits to be reaped.
pub(crate) fn has_ended(tid: u32) -> bool {
    status_field(tid, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

/// The process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    status_number(tid, "Tgid")
}

/// The ids of a process's threads.
pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter();
    (entries.flatten().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// A line of `/proc/TID/maps`.
pub(crate) struct Mapping {
    pub range: Range<u64>,
    /// Executable, and private, so that writing to it changes no file.
    pub is_code: bool,
    pub offset: u64,
    pub inode: u64,
    pub path: PathBuf,
}

/// The thread's mappings, in order of address.
pub(crate) fn mappings(tid: u32) -> Vec<Mapping> {
    let parse = |line: &[u8]| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        Some(Mapping {
            range: hex(start)?..hex(end)?,
            is_code: text()?.ends_with("xp"),
            offset: hex(text()?)?,
            inode: text().and(text())?.parse().ok()?,
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    };
    let maps = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n')
        .filter_map(parse)
        .collect()
}

/// An entry of the auxiliary vector of a 64-bit process, unless it is absent or 0.
pub(crate) fn auxiliary_value(tid: u32, kind: u64) -> Option<u64> {
    let vector = fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let (entries, _) = vector.as_chunks::<8>().0.as_chunks::<2>();
    (entries.iter().map(|entry| entry.map(u64::from_ne_bytes)))
        .find_map(|[key, value]| (key == kind && value != 0).then_some(value))
}
