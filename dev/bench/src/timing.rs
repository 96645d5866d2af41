//! Times commands against each other.

use crate::Settings;
use rustix::thread::{CpuSet, sched_getaffinity};
use std::collections::BTreeMap;
use std::time::Instant;
use trtools_testkit::{Run, Scratch, Streams};

/// The fastest run of one command.
pub struct Timed {
    pub seconds: f64,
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
            let mut shell = scratch.command("sh");
            shell.args(["-ec", command]);
            let start = Instant::now();
            let outcome = shell.run();
            let (seconds, streams) = (start.elapsed().as_secs_f64(), outcome.ok());
            if fastest.get(name).is_none_or(|best| seconds < best.seconds) {
                fastest.insert(name, Timed { seconds, streams });
            }
        }
    }
    fastest
}

/// Prints a figure that has a stated upper limit.
pub fn at_most(what: &str, ratio: f64, limit: f64) {
    println!(
        "{what}: {ratio:.2}x ({} {limit}x or less)",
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
