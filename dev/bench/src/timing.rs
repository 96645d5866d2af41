//! Times commands against each other.

use crate::Settings;
use crate::cpu_time::{self, CpuTime};
use rustix::thread::{CpuSet, sched_getaffinity};
use std::collections::BTreeMap;
use std::fs::File;
use std::process::Stdio;
use std::time::Instant;
use trtools_testkit::{Scratch, Streams};

/// The least times of one command, each from whichever run had it, and what its fastest run printed.
pub struct Timed {
    pub seconds: f64,
    pub cpu: CpuTime,
    pub streams: Streams,
}

/// A folder under `target/bench`, which keeps builds from one run to the next.
pub fn folder(name: &str) -> Scratch {
    let program = std::env::current_exe().unwrap();
    Scratch::at(&program.ancestors().nth(2).unwrap().join("bench").join(name))
}

/// Runs each named shell command in turn, round after round, so that a slow
/// spell of the machine hits them all. `before(name)` is not timed.
pub fn race<'a>(
    scratch: &Scratch,
    settings: &Settings,
    commands: &[(&'a str, String)],
    before: impl Fn(&str),
) -> BTreeMap<&'a str, Timed> {
    let mut fastest = BTreeMap::<&str, Timed>::new();
    for _ in 0..settings.repeat {
        for (name, command) in commands {
            before(name);
            let mut run = run_once(scratch, command);
            if let Some(best) = fastest.remove(name) {
                let cpu = CpuTime {
                    all: run.cpu.all.min(best.cpu.all),
                    own: run.cpu.own.min(best.cpu.own),
                };
                run = Timed {
                    cpu,
                    ..if run.seconds < best.seconds {
                        run
                    } else {
                        best
                    }
                };
            }
            fastest.insert(name, run);
        }
    }
    fastest
}

/// Runs a shell command, which must succeed. If it begins with `exec`, its own CPU time is that program's.
fn run_once(scratch: &Scratch, command: &str) -> Timed {
    let names = ["race.stdout", "race.stderr"];
    let [stdout, stderr] = names.map(|name| File::create(scratch.path(name)).unwrap());
    let mut shell = scratch.command("sh");
    shell
        .args(["-ec", command])
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(stderr);
    let start = Instant::now();
    let (status, cpu) = cpu_time::wait(shell.spawn().unwrap());
    let seconds = start.elapsed().as_secs_f64();
    let [stdout, stderr] = names.map(|name| {
        let text = scratch.read(name);
        std::fs::remove_file(scratch.path(name)).unwrap();
        text
    });
    assert!(status.success(), "{command}: {status}\n{stderr}");
    Timed {
        seconds,
        cpu,
        streams: Streams { stdout, stderr },
    }
}

/// Prints a figure that has a stated upper limit.
pub fn at_most(what: &str, ratio: f64, limit: f64) {
    let decimals = if limit < 0.1 { 3 } else { 2 };
    println!(
        "{what}: {ratio:.decimals$}x ({} {limit}x or less)",
        verdict(ratio <= limit)
    );
}

/// Prints a figure that has a stated lower limit.
pub fn at_least(what: &str, ratio: f64, limit: f64) {
    println!(
        "{what}: {ratio:.2}x ({} {limit}x or more)",
        verdict(ratio >= limit)
    );
}

pub fn verdict(met: bool) -> &'static str {
    if met {
        "meets the target of"
    } else {
        "MISSES the target of"
    }
}

/// The CPUs that this process may use.
pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU)
        .filter(|&cpu| allowed.is_set(cpu))
        .collect()
}
