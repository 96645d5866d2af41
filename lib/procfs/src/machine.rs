//! What holds for the whole machine.

use std::{fs, io};

/// The ids of all processes.
pub fn processes() -> Vec<u32> {
    crate::numbers_in("/proc")
}

/// One more than the highest number of a CPU that is running.
pub fn online_cpus() -> usize {
    const IF_UNKNOWN: usize = 64;
    let cpus = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let last = cpus.trim().rsplit([',', '-']).next();
    (last.and_then(|last| last.parse::<usize>().ok())).map_or(IF_UNKNOWN, |last| last + 1)
}

/// The id of the thread or process that was made last.
pub fn latest_id() -> Option<u32> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split_whitespace().next_back()?.parse().ok()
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

/// Whether the cycle counter can be trusted. Linux stops offering it as a clock once it finds
/// that it drifts, or differs between CPUs.
pub fn counter_is_steady() -> bool {
    let offered = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    std::fs::read_to_string(offered)
        .is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"))
}
