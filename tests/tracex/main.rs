//! `tracex`, through the real binaries, on the small programs in `programs/`.

mod attach;
mod board;
mod budget;
mod clocks;
mod coarse;
mod command;
mod containers;
mod daemons;
mod debugger;
mod harmless;
mod mishaps;
mod processes;
mod refusals;
mod released;
mod ring;
mod same_out;
mod slower;
mod stacks;
mod syscalls;
mod thread_names;
mod waits;
mod workers;

use rustix::process::Signal;
use std::io::BufRead;
use trtools_testkit::{Running, Scratch, Trace, repository, wait_until};

/// A folder with all the programs' sources, in which `script` has run. `$CC` is gcc under trcc.
fn built(script: &str) -> Scratch {
    let scratch = Scratch::new();
    let programs = repository().join("tests/tracex/programs");
    let copy = format!("cp '{}'/* .", programs.display());
    let compiler = "CC='trcc -f ordfile gcc -O2 -pthread'";
    scratch
        .sh(format!("{copy}; echo ALL >funcfile; {compiler}; {script}"))
        .ok();
    scratch
}

/// A folder with `./obey`, which does as its arguments or its input say.
fn obedient() -> Scratch {
    built("$CC obey.c -o obey")
}

/// A folder with `./service`, which is like `./obey` but does what daemons do, and with its `./libplugin.so`.
fn service() -> Scratch {
    built(
        "$CC service.c -o service; trcc -f plugin.ord gcc -O2 -shared -fPIC plugin.c -o libplugin.so",
    )
}

/// Runs a command with no privilege, whoever runs the tests.
const PLAIN_USER: &str = "unshare --map-user=1000 --map-group=1000";

/// The lines in which `tracex` warns.
fn warnings(stderr: &str) -> Vec<&str> {
    stderr.lines().filter(|it| it.contains("warning")).collect()
}

fn read(scratch: &Scratch, trace: &str) -> Trace {
    Trace::parse(&scratch.sh(format!("trascii {trace}")).ok().stdout)
}

/// Waits until a trace that is being saved opens with no warning.
fn wait_until_whole(scratch: &Scratch, trace: &str) {
    wait_until(trace, || {
        let printed = scratch.sh(format!("trascii {trace}"));
        printed.status == 0 && printed.stderr.is_empty()
    });
}

/// How many calls of `function` have ended in the files that `tracex` has written so far.
fn exits_so_far(scratch: &Scratch, function: &str) -> u64 {
    // Until the first file exists, trascii fails and the count is 0.
    let count = scratch.sh(format!("trascii trace | grep -c ' exit .* {function}$'"));
    count.stdout.trim().parse().unwrap()
}

/// How often `function` was entered, for traces too long to parse.
fn calls(scratch: &Scratch, trace: &str, function: &str) -> u64 {
    let table = scratch.sh(format!("hist --json {trace}")).ok().stdout;
    let table: serde_json::Value = serde_json::from_str(&table).unwrap();
    let mut rows = table["functions"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == function)
        .map_or(0, |row| row["calls"].as_u64().unwrap())
}

/// The events and losses that the last line of `tracex` gives.
fn summary(stderr: &str) -> (u64, u64) {
    let words: Vec<_> = stderr.lines().last().unwrap().split([' ', ';']).collect();
    assert_eq!(
        [words[0], words[2], words[4]],
        ["tracex:", "events,", "lost"],
        "{stderr}"
    );
    (words[1].parse().unwrap(), words[3].parse().unwrap())
}
