//! The speed and memory of the commands that read traces.

use crate::programs::Program;
use crate::recording::recorded_events;
use crate::timing::{at_least, at_most, race, verdict};
use crate::{Settings, memory};
use std::collections::BTreeMap;
use trtools_testkit::{Scratch, Workload};

const MEMORY_LIMIT_MB: f64 = 128.0;
/// A command keeps up in a pipe if the pipeline is at most this much slower than one into `cat`.
const KEEPING_UP: f64 = 1.25;
/// Time is linear if ten times the events cost at most this much more each.
const LINEAR: f64 = 1.25;

/// `uftrace graph` prints both a function's callers and its tree. Under `main` it takes many
/// minutes, so the tree is the garbage collector's. `luaH_get` calls little and has many callers.
const TREE: &str = "hist read --func luaC_step --tree";
const PEER_TREE: &str = "uftrace graph -d peer luaC_step";
const CALLERS: &str = "hist read --func luaH_get --callers";
const PEER_CALLERS: &str = "uftrace graph -d peer luaH_get";

/// Compares our readers with uftrace's. Each reads its own trace of the same Lua run.
pub fn speed(settings: &Settings) {
    let program = Program::new("lua", Workload::lua());
    let (scratch, arguments) = (&program.scratch, &program.workload.arguments);
    program.build_ours("gcc");
    let events = record(
        scratch,
        "read",
        &format!("gcc/traced/a.out {arguments} 50000"),
    );
    let mut commands = vec![
        "trascii read",
        "hist read",
        TREE,
        CALLERS,
        "trascii read | cat",
        "trascii read | tdiff",
        "trascii read | hist",
        "trview read -o - --format html",
        "trview read -o - --format pftrace",
    ];
    if !settings.no_peers {
        program.build_for_uftrace();
        let record = format!("uftrace record --no-event -d peer uftrace/a.out {arguments} 50000");
        scratch.sh(record).ok();
        commands.extend([
            "uftrace replay -d peer",
            "uftrace report -d peer",
            PEER_TREE,
            PEER_CALLERS,
        ]);
    }
    let silenced = (commands.iter()).map(|&command| (command, format!("{command} > /dev/null")));
    let times = race(scratch, settings, &Vec::from_iter(silenced), |_| {});
    scratch.sh("rm -rf read.cpu* peer peer.old").ok();

    let seconds = |command| times[command].seconds;
    println!(
        "{events} events\n{:<36}{:>9}{:>14}",
        "", "seconds", "M events/s"
    );
    for command in commands {
        let rate = events / seconds(command) / 1e6;
        println!("{command:<36}{:>9.3}{rate:>14.1}", seconds(command));
    }
    if !settings.no_peers {
        let replay = seconds("uftrace replay -d peer") / seconds("trascii read");
        at_least("trascii against uftrace replay", replay, 10.0);
        let report = seconds("uftrace report -d peer") / seconds("hist read");
        at_least("hist against uftrace report", report, 10.0);
        for (flag, ours, peer) in [
            ("--tree", TREE, PEER_TREE),
            ("--callers", CALLERS, PEER_CALLERS),
        ] {
            let ratio = seconds(peer) / seconds(ours);
            at_least(&format!("hist {flag} against uftrace graph"), ratio, 10.0);
        }
    }
    for command in ["trascii read | tdiff", "trascii read | hist"] {
        let ratio = seconds(command) / seconds("trascii read | cat");
        at_most(&format!("`{command}` against `| cat`"), ratio, KEEPING_UP);
    }
}

/// Measures time and memory on traces of a hundred million and a billion events,
/// which two busy threads make.
pub fn scale(_: &Settings) {
    let program = Program::empty();
    let scratch = &program.scratch;
    program.build_ours("gcc");
    println!(
        "{:<36}{:>12}{:>10}{:>14}{:>9}",
        "one run each", "events", "ns/event", "CPU ns/event", "peak MB"
    );
    let (mut highest, mut growth, mut smaller) = (0f64, 0f64, BTreeMap::new());
    for calls in [25_000_000, 250_000_000] {
        let events = record(scratch, "read", &format!("gcc/traced/a.out 2 {calls}"));
        for command in [
            "trascii read",
            "hist read",
            "hist read --func nothing --worst 3",
            "hist read --func nothing --tree",
            "hist read --func nothing --callers",
            "hist read --hide nothing --strict",
            "trview read -o - --format html",
            "tdiff text",
            "hist text",
        ] {
            let feed = "rm -f text; mkfifo text; trascii read > text &";
            let feed = if command.ends_with(" text") { feed } else { "" };
            let (start, used) = (std::time::Instant::now(), cpu_seconds_of_children());
            let peak = memory::peak(scratch, &format!("{feed} exec {command}")) as f64 / 1e6;
            let each = start.elapsed().as_secs_f64() / events * 1e9;
            let cpu = (cpu_seconds_of_children() - used) / events * 1e9;
            println!("{command:<36}{events:>12}{each:>10.1}{cpu:>14.1}{peak:>9.1}");
            growth = growth.max(cpu / *smaller.entry(command).or_insert(cpu));
            highest = highest.max(peak);
        }
    }
    scratch.sh("rm -f read.cpu* text").ok();
    let met = verdict(highest < MEMORY_LIMIT_MB);
    println!("the highest peak: {highest:.1} MB ({met} {MEMORY_LIMIT_MB} MB)");
    at_most("the most that CPU time an event grew", growth, LINEAR);
}

/// The user and system time of the children that have ended.
fn cpu_seconds_of_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let after_name = stat.rsplit_once(") ").unwrap().1.split(' ');
    let hundredths = after_name
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap());
    hundredths.sum::<f64>() / 100.0
}

/// Traces a command, and returns the number of events.
fn record(scratch: &Scratch, out: &str, command: &str) -> f64 {
    recorded_events(&scratch.sh(format!("tracex -o {out} -- {command}")).ok()) as f64
}
