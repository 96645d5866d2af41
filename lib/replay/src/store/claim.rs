//! Keeps two recorders from writing the same OUT.
//!
//! An OUT's files come and go, and a flight recorder's appear only at the end, so the lock is on
//! their folder. It covers a range that OUT's name chooses, and its length is the holder's
//! process id. It leaves nothing on the disk, and the kernel ends it however the holder ends.

use crate::range_lock;
use rustix::process::{Pid, test_kill_process};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

/// The room for each name; every process id is less.
const PLACE_BYTES: u64 = 1 << 23;
const SNAPSHOT: &[u8] = b".snap";

/// Claims `name` in `folder` until the result is dropped, or returns the process that has it.
/// Where there are no such locks, everybody's claim succeeds.
pub fn claim(folder: &Path, name: &[u8]) -> Result<Option<File>, u32> {
    let me = std::process::id();
    let mut tries = 0;
    loop {
        let holder = match try_claim(folder, name, me) {
            Err(holder) => holder,
            claimed => return claimed,
        };
        // Two that start together may both step back. And the helper
        // processes of a recorder that was killed keep its lock for a moment.
        let is_gone = Pid::from_raw(holder as i32)
            .is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH));
        tries += 1;
        if tries > if is_gone { 200 } else { 4 } {
            return Err(holder);
        }
        std::thread::sleep(Duration::from_millis(5 + u64::from(me % 8)));
    }
}

fn try_claim(folder: &Path, name: &[u8], me: u32) -> Result<Option<File>, u32> {
    let Ok(folder) = File::open(folder) else {
        return Ok(None);
    };
    // `out` and `out.snap1` would have files in common, but `out.snap1` and `out.snap2` would not.
    let mut claimed = vec![place(name)];
    let mut rivals = vec![place(name), place(&[name, b"/"].concat())];
    if let Some(parent) = out_of_snapshot(name) {
        claimed.push(place(&[parent, b"/"].concat()));
        rivals.push(place(parent));
    }
    let check = || {
        let holder = |place: &Range<u64>| range_lock::length_of_other(&folder, place.clone());
        (rivals.iter().find_map(holder)).map_or(Ok(()), |pid| Err(pid as u32))
    };
    // A folder can take only shared locks, so each claimant looks for others after it has locked.
    check()?;
    for Range { start, .. } in claimed {
        range_lock::share(&folder, start..start + u64::from(me));
    }
    check()?;
    Ok(Some(folder))
}

fn place(name: &[u8]) -> Range<u64> {
    let start = u64::from(crc32fast::hash(name)) * PLACE_BYTES;
    start..start + PLACE_BYTES
}

/// The OUT in a name like `OUT.snap<k>`.
fn out_of_snapshot(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|it| it.is_ascii_digit());
    match digits.count() {
        0 => None,
        digits => name[..name.len() - digits].strip_suffix(SNAPSHOT),
    }
}
