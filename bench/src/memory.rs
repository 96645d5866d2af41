//! The most memory that a command holds.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::Duration;
use trtools_testkit::Scratch;

/// The peak of a shell command that ends by `exec`, in bytes: its resident
/// pages, and all of its shared memory whether it has touched that or not.
pub fn peak(scratch: &Scratch, command: &str) -> u64 {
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

fn sample(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let bytes = |label: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(label))?;
        Some(1024 * value.trim_end_matches("kB").trim().parse::<u64>().ok()?)
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))
        .ok()?
        .flatten()
        .map(|fd| fd.path());
    let shared: u64 = descriptors
        .filter(|fd| {
            fs::read_link(fd).is_ok_and(|file| file.to_string_lossy().starts_with("/memfd:"))
        })
        .filter_map(|fd| Some(512 * fs::metadata(fd).ok()?.blocks()))
        .sum();
    Some(bytes("VmHWM:")? + shared.saturating_sub(bytes("RssShmem:")?))
}
