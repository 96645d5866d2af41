//! Lossless recording on several of `tracex`'s threads.

use crate::*;
use rustix::thread::{CpuSet, sched_getaffinity};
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
fn workers_start_when_two_cpus_are_far_ahead() {
    require!("gcc", "taskset");
    let allowed = sched_getaffinity(None).unwrap();
    let cpus = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)));
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("it needs two CPUs");
    }
    let scratch = obedient();
    let mut running = Running::start(&scratch, "tracex -e work -- ./obey");
    let (tracex, program) = (running.pid(), running.ask("pid"));
    running.signal(Signal::STOP);
    wait_until("tracex has stopped", || {
        scratch
            .read(format!("/proc/{tracex}/status"))
            .contains("(stopped)")
    });
    // Each lane is left three quarters full.
    for cpu in &cpus[..2] {
        scratch.sh(format!("taskset -p -c {cpu} {program}")).ok();
        running.ask("work=100000");
    }
    running.signal(Signal::CONT);
    wait_until("there are workers", || {
        let names = scratch.sh(format!("cat /proc/{tracex}/task/*/comm"));
        names.stdout.contains("worker")
    });
    assert_eq!(summary(&running.finish().1), (400_000, 0));
    assert_eq!(calls(&scratch, "trace", "work"), 200_000);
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
