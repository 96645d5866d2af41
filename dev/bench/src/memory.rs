//! The most memory that a command holds.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};
use trtools_testkit::Scratch;

/// The peak of a shell command that ends by `exec`, in bytes: its resident
/// pages, and all of its shared memory whether it has touched that or not.
pub fn peak(scratch: &Scratch, command: &str) -> u64 {
    // A brief command may end between two samples, so it runs several times.
    let (began, mut peak) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_millis(200) {
        peak = peak.max(peak_of_one_run(scratch, command));
    }
    peak
}

fn peak_of_one_run(scratch: &Scratch, command: &str) -> u64 {
    let mut shell = scratch.command("sh");
    shell
        .args(["-c", command])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = shell.spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        peak = peak.max(sample(child.id()).unwrap_or(0));
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{command} failed");
    peak
}

/// The same, so far, of a process that is running.
pub fn sample(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let bytes = |label: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(label))?;
        Some(1024 * value.trim_end_matches("kB").trim().parse::<u64>().ok()?)
    };
    let segments = fs::read_to_string("/proc/sysvipc/shm").ok()?;
    let mut rows = segments
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let heading = rows.next()?;
    let column = |name| heading.iter().position(|&label| label == name);
    let (creator, resident) = (column("cpid")?, column("rss")?);
    let shared: u64 = rows
        .filter(|row| row[creator] == pid.to_string())
        .filter_map(|row| row[resident].parse::<u64>().ok())
        .sum();
    Some(bytes("VmHWM:")? + shared.saturating_sub(bytes("RssShmem:")?))
}
