//! Two busy threads against one, on two CPUs that they share with `tracex`.

use crate::Settings;
use crate::programs::Program;
use crate::recording::recorded_calls;
use crate::timing::{at_most, race};

const CALLS_EACH: u32 = 20_000_000;

pub fn run(settings: &Settings) {
    let program = Program::empty();
    program.build_ours("gcc");
    let Some(cpus) = two_cpus() else {
        return println!("not measured: it needs two CPUs");
    };
    let rounds = [(1, "plain 1", "traced 1"), (2, "plain 2", "traced 2")];
    let commands = rounds.map(|(threads, plain, traced)| {
        let command = |name| format!("exec taskset -c {cpus} {name} {threads} {CALLS_EACH}");
        [
            (plain, command("gcc/plain/a.out")),
            (traced, command("tracex -o gcc/out -- gcc/traced/a.out")),
        ]
    });
    let clear = |_: &str| drop(program.scratch.sh("rm -f gcc/out.cpu*").ok());
    let times = race(&program.scratch, settings, commands.as_flattened(), clear);
    let [one, two] = rounds.map(|(threads, plain, traced)| {
        let calls_each = recorded_calls(&times[traced]) / f64::from(threads);
        (times[traced].seconds - times[plain].seconds) / calls_each * 1e9
    });
    println!("added to a thread's call: {one:.1} ns with one thread, {two:.1} ns with two");
    at_most("two threads against one", two / one, 1.5);
}

/// The first two CPUs that this process may use, as `taskset` takes them.
fn two_cpus() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let list = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    let mut cpus = list.trim().split(',').flat_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse::<u32>().unwrap()..=last.parse().unwrap()
    });
    Some(format!("{},{}", cpus.next()?, cpus.next()?))
}
