//! The cost of a recorded kernel call beside ftrace's, in one emulated guest.

use crate::Settings;
use crate::timing::{at_least, folder};
use std::time::Duration;
use trtools_testkit::{Run, repository};

const ROUNDS: u32 = 10_000;

/// One run of the loop.
struct Lap {
    nanoseconds: f64,
    events: f64,
}

pub fn run(settings: &Settings) {
    let (scratch, repository) = (folder("kernel"), repository());
    let script = |name| scratch.command(repository.join("examples/kernel").join(name));
    let mut build = script("build");
    build
        .arg(".")
        .arg(repository.join("dev/bench/ftrace.config"));
    build.run_within(Duration::from_secs(3600)).ok();
    let (repeat, job) = (settings.repeat, include_str!("../../kernel.job"));
    scratch.write("job", format!("ROUNDS={ROUNDS} REPEAT={repeat}\n{job}"));
    scratch.write("loop.c", include_str!("../../c/pipe_loop.c"));
    scratch
        .sh("mkdir -p files; gcc -O2 -static -o files/loop loop.c")
        .ok();
    script("static-tracex").arg("files/tracex").run().ok();
    // Mitigations are off because retpolines are very slow under emulation, and would
    // count against ftrace alone.
    let mut boot = script("boot");
    boot.args([".", "."])
        .env("KERNEL_OPTIONS", "mitigations=off");
    let output = boot.run().ok().stdout;

    let fastest = |tracer: &str, rounds: u32| {
        let start = format!("{tracer} {rounds} ");
        let laps = output.lines().filter_map(|line| {
            let (time, events) = line.strip_prefix(&start)?.split_once(' ')?;
            Some(Lap {
                nanoseconds: time.parse().ok()?,
                events: events.parse().expect("tracex should lose no event"),
            })
        });
        laps.min_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds))
            .expect(&output)
    };
    println!(
        "A pipe's write and read, {ROUNDS} times, in QEMU's emulator: only the ratio means much"
    );
    println!(
        "{:16}{:>15}{:>10}{:>8}",
        "", "calls a round", "added ns", "all on"
    );
    let plain = fastest("none", ROUNDS).nanoseconds;
    let [ours, theirs] =
        [("ours", "tracex"), ("ftrace", "function_graph")].map(|(tracer, label)| {
            let lap = fastest(tracer, ROUNDS);
            let calls = (lap.events - fastest(tracer, 0).events) / 2.0;
            let added = (lap.nanoseconds - plain) / calls;
            let (each, slowdown) = (calls / f64::from(ROUNDS), lap.nanoseconds / plain);
            println!("{label:16}{each:15.1}{added:10.0}{slowdown:7.1}x");
            added
        });
    at_least(
        "a call is cheaper than function_graph's by",
        theirs / ours,
        2.0,
    );
}
