//! What holds for the whole machine.

use std::{fs, io};

/// The ids of all processes.
pub fn processes() -> Vec<u32> {
    crate::numbers_in("/proc")
}

/// One more than the highest CPU number that this machine can have.
pub fn possible_cpus() -> usize {
    const IF_UNKNOWN: usize = 64;
    let possible = fs::read_to_string("/sys/devices/system/cpu/possible").unwrap_or_default();
    let last = possible.trim().rsplit([',', '-']).next();
    (last.and_then(|last| last.parse::<usize>().ok())).map_or(IF_UNKNOWN, |last| last + 1)
}

/// The running kernel's banner: its release, compiler and time of building.
pub fn kernel_version() -> io::Result<String> {
    fs::read_to_string("/proc/version")
}

/// The names of the Unix sockets that have no file, without the `@` that marks them.
pub fn abstract_sockets() -> Vec<String> {
    let sockets = fs::read("/proc/net/unix").unwrap_or_default();
    (String::from_utf8_lossy(&sockets).split_whitespace())
        .filter_map(|word| Some(word.strip_prefix('@')?.to_owned()))
        .collect()
}
