//! What recording every call of one program costs, with each tracer.

use crate::programs::Program;
use crate::timing::{Timed, at_least, at_most, race, verdict};
use crate::{Settings, memory};
use std::collections::BTreeMap;
use trtools_testkit::Streams;

const FLOOR_CALLS: f64 = 20e6;
const MEMORY_LIMIT_MB: f64 = 64.0;

/// Records every event.
pub const LOSSLESS: &str = "tracex -o gcc/out -- gcc/traced/a.out";
/// The flight recorder as it is left running on a server, with a trigger that never fires.
pub const RING: &str = "tracex --ring 16M --slower RARE=100s -o gcc/ring -- gcc/traced/a.out";

/// One row of the table: the names of its commands, and where it records to.
struct Tracer {
    label: &'static str,
    plain: &'static str,
    off: &'static str,
    on: &'static str,
    files: &'static str,
}

const TRACERS: [Tracer; 6] = [
    Tracer {
        label: "trtools, gcc",
        plain: "gcc/plain/a.out",
        off: "gcc/traced/a.out",
        on: LOSSLESS,
        files: "gcc/out.cpu*",
    },
    Tracer {
        label: "  --ring 16M",
        plain: "gcc/plain/a.out",
        off: "gcc/traced/a.out",
        on: RING,
        files: "gcc/ring.cpu*",
    },
    Tracer {
        label: "  --clock coarse",
        plain: "gcc/plain/a.out",
        off: "gcc/traced/a.out",
        on: "tracex --clock coarse -o gcc/coarse -- gcc/traced/a.out",
        files: "gcc/coarse.cpu*",
    },
    Tracer {
        label: "trtools, clang",
        plain: "clang/plain/a.out",
        off: "clang/traced/a.out",
        on: "tracex -o clang/out -- clang/traced/a.out",
        files: "clang/out.cpu*",
    },
    Tracer {
        label: "uftrace, gcc",
        plain: "gcc/plain/a.out",
        off: "uftrace/a.out",
        on: "uftrace record --no-event -d uftrace/out uftrace/a.out",
        files: "uftrace/out",
    },
    Tracer {
        label: "XRay, clang",
        plain: "clang/plain/a.out",
        off: "xray/a.out",
        on: "env XRAY_OPTIONS=xray_logfile_base=xray/out. xray/a.out",
        files: "xray/out.*",
    },
];

/// Prints the table for `program`, whose last argument is `scale`.
pub fn measure(program: &Program, scale: u64, settings: &Settings) {
    let scratch = &program.scratch;
    let tracers = &TRACERS[..if settings.no_peers { 3 } else { TRACERS.len() }];
    if settings.no_peers {
        program.build_ours("gcc");
    } else {
        program.build_all();
    }
    let arguments = format!("{} {scale}", program.workload.arguments);
    let with_arguments = |name: &str| format!("exec {}", program.command(name, &arguments));
    let names = tracers
        .iter()
        .flat_map(|tracer| [tracer.plain, tracer.off, tracer.on]);
    let commands: BTreeMap<_, _> = names.map(|name| (name, with_arguments(name))).collect();
    let commands: Vec<_> = commands.into_iter().chain(floor_commands()).collect();
    let remove = |tracer: &Tracer| drop(scratch.sh(format!("rm -rf {}", tracer.files)).ok());
    let times = race(scratch, settings, &commands, |name| {
        tracers
            .iter()
            .filter(|tracer| tracer.on == name)
            .for_each(remove);
    });
    let floor = floor_of(&times, |run| run.seconds);

    println!(
        "{:<16}{:>11}{:>9}{:>9}{:>9}{:>8}{:>8}{:>8}{:>7}{:>9}",
        "", "calls", "plain s", "wall ns", "x floor", "CPU ns", "all on", "off", "text", "B/event"
    );
    println!(
        "{:<16}{:>20}{floor:>9.1}{:>9.2}",
        "two rdtsc reads", "", 1.0
    );
    let mut costs = Vec::new();
    for tracer in tracers {
        let [plain, off, on] = [tracer.plain, tracer.off, tracer.on].map(|name| &times[name]);
        assert_eq!(
            on.streams.stdout, plain.streams.stdout,
            "{} changed the output",
            tracer.label
        );
        let number = |script: String| {
            scratch
                .sh(script)
                .ok()
                .stdout
                .trim()
                .parse::<f64>()
                .unwrap()
        };
        let calls = match tracer.off {
            "uftrace/a.out" => number(format!(
                "uftrace report -d {} -f call | awk '{{ n += $1 }} END {{ print n }}'",
                tracer.files
            )),
            // XRay records the functions that clang did not inline, so it has the count of our clang build.
            "xray/a.out" => recorded_calls(&times[TRACERS[3].on]),
            "gcc/traced/a.out" => recorded_calls(&times[TRACERS[0].on]),
            _ => recorded_calls(on),
        };
        let bytes = number(format!("du -cb {} | tail -n 1 | cut -f 1", tracer.files));
        let added = (on.seconds - plain.seconds) / calls * 1e9;
        let added_cpu = (on.cpu.all - plain.cpu.all) / calls * 1e9;
        let percent = |after: f64, before: f64| format!("{:+.0}%", 100.0 * (after / before - 1.0));
        println!(
            "{:<16}{calls:>11}{:>9.3}{added:>9.1}{:>9.2}{added_cpu:>8.1}{:>7.1}x{:>8}{:>7}{:>9.2}",
            tracer.label,
            plain.seconds,
            added / floor,
            on.seconds / plain.seconds,
            percent(off.seconds, plain.seconds),
            percent(
                program.text_bytes(tracer.off),
                program.text_bytes(tracer.plain)
            ),
            bytes / (2.0 * calls),
        );
        costs.push(added);
        remove(tracer);
    }

    at_most(
        "trtools against the floor",
        costs[0] / floor,
        if is_intel() { 1.45 } else { 1.15 },
    );
    println!("--ring against lossless: {:.2}x", costs[1] / costs[0]);
    at_most("--clock coarse against the floor", costs[2] / floor, 0.6);
    if let [ours, _, _, ours_clang, uftrace, xray] = costs[..] {
        at_least("uftrace against trtools", uftrace / ours, 4.0);
        println!("XRay against trtools: {:.2}x", xray / ours_clang);
    }
    let peak = memory::peak(scratch, &with_arguments(tracers[0].on)) as f64 / 1e6;
    let met = verdict(peak < MEMORY_LIMIT_MB);
    println!(
        "tracex's peak memory, shared included: {peak:.1} MB ({met} {MEMORY_LIMIT_MB} MB on two CPUs)"
    );
}

/// Intel's processors have targets of their own.
pub fn is_intel() -> bool {
    std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains("GenuineIntel"))
}

/// The nanoseconds that two reads of the counter take, from a race that had the [`floor_commands`].
pub fn floor_of(times: &BTreeMap<&str, Timed>, seconds: fn(&Timed) -> f64) -> f64 {
    (seconds(&times["floor"]) - seconds(&times["no floor"])) / FLOOR_CALLS * 1e9
}

/// A loop of empty calls, with and without two reads of the counter in each.
pub fn floor_commands() -> [(&'static str, String); 2] {
    let empty = Program::empty();
    [("floor", "-DFLOOR"), ("no floor", "-UFLOOR")].map(|(name, flag)| {
        let into = name.replace(' ', "-");
        empty.compile(&into, &format!("gcc -pthread {flag}"));
        let program = empty.scratch.path(into).join("a.out");
        (
            name,
            format!("exec '{}' 1 {FLOOR_CALLS}", program.display()),
        )
    })
}

/// How many calls a run of `tracex` recorded.
pub fn recorded_calls(run: &Timed) -> f64 {
    (recorded_events(&run.streams) / 2) as f64
}

/// How many events a run of `tracex` recorded. It must have lost none.
pub fn recorded_events(run: &Streams) -> u64 {
    let summary = run.stderr.lines().last().unwrap_or_default();
    let events = summary
        .strip_prefix("tracex: ")
        .and_then(|rest| rest.split_once(" events, 0 lost"));
    events
        .and_then(|(count, _)| count.parse().ok())
        .expect(summary)
}
