//! Lossless recording on several of `tracex`'s threads.

use crate::*;
use trtools_testkit::{require, skip};

/// Records `./a.out ROUNDS`, and checks the trace against the program's own counts.
/// Returns how many workers the program saw.
fn record(scratch: &Scratch, options: &str, rounds: u32) -> u32 {
    let run = scratch.sh(format!("tracex {options} -- ./a.out {rounds}"));
    let printed = run.ok_saying(" 0 lost").stdout;
    let table = scratch.sh("hist --json trace").ok().stdout;
    let table: serde_json::Value = serde_json::from_str(&table).unwrap();
    assert_eq!(table["unpaired"], 0, "{options}");
    let rows = table["functions"].as_array().unwrap();
    let (counts, workers) = printed.trim_end().rsplit_once('\n').unwrap();
    for (name, count) in counts.lines().map(|line| line.split_once(' ').unwrap()) {
        let row = rows.iter().find(|row| row["name"] == name);
        let calls = row.map_or(0, |row| row["calls"].as_u64().unwrap());
        assert_eq!(calls.to_string(), count, "{options}: {name}");
        assert!(
            row.is_none_or(|row| row["unwind"] == 0),
            "{options}: {row:?}"
        );
    }
    workers.parse().unwrap()
}

#[test]
fn threads_and_coroutines_that_move_are_exact_with_workers() {
    require!("gcc");
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("it needs two CPUs");
    }
    let scratch = built("$CC wanderers.c");
    assert_eq!(record(&scratch, "--workers 1", 60), 0);
    for options in ["", "--clock monotonic", "--syscalls"] {
        assert_eq!(record(&scratch, &format!("--workers 2 {options}"), 60), 2);
    }
}

#[test]
fn a_light_recording_starts_no_worker() {
    require!("gcc");
    assert_eq!(record(&built("$CC wanderers.c"), "", 2), 0);
}

#[test]
fn the_number_of_workers_is_checked() {
    let scratch = Scratch::new();
    scratch
        .sh("tracex --workers 0 -- true")
        .fails(2, "--workers");
    scratch
        .sh("tracex --workers 2 --ring 1M -- true")
        .fails(2, "cannot be used with");
}
