//! What arguments, results, notes and `--sched` add.

use crate::Settings;
use crate::recording::{floor_commands, floor_of};
use crate::timing::{allowed_cpus, at_least, at_most, folder, race, verdict};
use trtools_testkit::{Scratch, repository};

const CALLS: f64 = 10e6;
const FEWER_CALLS: f64 = 1e6;

pub fn run(settings: &Settings) {
    let scratch = folder("values");
    let source = repository().join("dev/bench/c/values.c");
    let build = format!(
        "cp '{}' .; rm -f ordfile; flags='-O2 -g -pthread'; gcc $flags values.c -o plain
         trcc -f ordfile gcc $flags values.c -o traced; gcc $flags -pg -c values.c; gcc $flags values.o -o profiled",
        source.display()
    );
    scratch.sh(build).ok();
    integers(&scratch, settings);
    strings(&scratch, settings);
    switches(&scratch, settings);
}

/// Prints the nanoseconds that each command adds to a call, over the first. Returns them, and the floor.
fn compare(
    scratch: &Scratch,
    settings: &Settings,
    work: &str,
    calls: f64,
    rows: &[(&'static str, &str)],
) -> (Vec<f64>, f64) {
    let is_wanted = |(name, _): &&(&str, _)| !settings.no_peers || !name.starts_with("uftrace");
    let command = |&(name, command): &(_, _)| (name, format!("exec {command} {work} {calls}"));
    let commands = Vec::from_iter(rows.iter().filter(is_wanted).map(command));
    let clear = |_: &str| drop(scratch.sh("rm -rf uftrace.data* trace.cpu*").ok());
    let times = race(
        scratch,
        settings,
        &[&commands[..], &floor_commands()].concat(),
        clear,
    );
    clear("");
    let (floor, first) = (floor_of(&times, |run| run.seconds), &times[rows[0].0]);
    println!("{work}, with a floor of {floor:.1} ns");
    let cost = |(name, _): &(&str, String)| {
        let run = &times[name];
        let [wall, cpu] =
            [run.seconds - first.seconds, run.cpu.all - first.cpu.all].map(|it| it / calls * 1e9);
        println!("  {name:<24}{wall:>8.1} ns wall{cpu:>8.1} ns CPU");
        wall
    };
    (commands[1..].iter().map(cost).collect(), floor)
}

fn integers(scratch: &Scratch, settings: &Settings) {
    let rows = [
        ("plain", "./plain"),
        ("no values", "tracex -- ./traced"),
        ("another's values", "tracex -A look_up -- ./traced"),
        ("-A", "tracex -A add -- ./traced"),
        ("-A --ring 16M", "tracex -A add --ring 16M -- ./traced"),
        ("-A, patched", "tracex -A add -- ./plain"),
        (
            "uftrace -A -R",
            "uftrace record --no-event -A add@arg1/i32,arg2/i32 -R add@retval/i32 ./profiled",
        ),
    ];
    let (costs, floor) = compare(scratch, settings, "integers", CALLS, &rows);
    at_most(
        "  two integers and a result against the floor",
        costs[2] / floor,
        1.6,
    );
    if let Some(uftrace) = costs.get(5) {
        at_least("  uftrace against -A", uftrace / costs[2], 4.0);
    }
}

fn strings(scratch: &Scratch, settings: &Settings) {
    let rows = [
        ("plain", "./plain"),
        ("-A", "tracex -A look_up -- ./traced"),
        (
            "uftrace -A",
            "uftrace record --no-event -A look_up@arg1/s ./profiled",
        ),
    ];
    compare(scratch, settings, "strings", FEWER_CALLS, &rows);
    let rows = [
        ("plain", "./plain"),
        ("not recorded", "./traced"),
        ("recorded", "tracex -- ./traced"),
    ];
    compare(scratch, settings, "notes", 5.0 * FEWER_CALLS, &rows);
}

fn switches(scratch: &Scratch, settings: &Settings) {
    let pinned = format!("-- taskset -c {} ./traced", allowed_cpus()[0]);
    let rows = [
        ("no --sched", &*format!("tracex {pinned}")),
        ("--sched", &format!("tracex --sched {pinned}")),
    ];
    let added = compare(scratch, settings, "switches", FEWER_CALLS, &rows).0[0];
    println!(
        "  --sched adds {added:.0} ns a switch ({} 1000 ns or less)",
        verdict(added <= 1000.0)
    );
}
