//! `/proc/TID/status`.

/// The value of one of its lines, such as `State`.
pub fn status_field(tid: u32, name: &str) -> Option<String> {
    let status = std::fs::read(format!("/proc/{tid}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().into()))
}

/// The number on a line that holds one, such as `Tgid`.
pub fn status_number(tid: u32, name: &str) -> Option<u32> {
    status_field(tid, name)?.parse().ok()
}

/// The numbers on a line that holds several, such as `Uid`.
pub fn status_numbers(tid: u32, name: &str) -> Vec<u32> {
    let field = status_field(tid, name).unwrap_or_default();
    field.split_whitespace().flat_map(str::parse).collect()
}

/// The bits on a line that holds a mask, such as `SigBlk`.
pub fn status_bits(tid: u32, name: &str) -> u64 {
    status_field(tid, name)
        .and_then(|hex| u64::from_str_radix(&hex, 16).ok())
        .unwrap_or(0)
}

/// Whether the thread is gone, or only waits to be reaped.
pub fn has_ended(tid: u32) -> bool {
    status_field(tid, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

/// Whether the thread waits for something other than a CPU or its tracer.
pub fn is_asleep(tid: u32) -> bool {
    status_field(tid, "State").is_some_and(|state| state.starts_with(['S', 'D', 'I']))
}

/// The process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    status_number(tid, "Tgid")
}

/// The thread that traces this one.
pub fn tracer_of(tid: u32) -> Option<u32> {
    status_number(tid, "TracerPid").filter(|&tracer| tracer != 0)
}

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
pub const fn signal_bit(signal: i32) -> u64 {
    1 << (signal - 1)
}
