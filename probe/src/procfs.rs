//! What `/proc` says about a process.

use std::fs;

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

/// The ids of a process's threads.
pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter();
    (entries.flatten().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}
