//! How much slower a program runs with every function enabled, under `--budget`.

use crate::Settings;
use crate::programs::Program;
use crate::recording::recorded_events;
use crate::timing::{at_most, race};

const WAYS: [(&str, &str); 5] = [
    ("tracing off", ""),
    ("no budget", "tracex -o gcc/budget --"),
    ("--budget 10%", "tracex --budget 10% -o gcc/budget --"),
    (
        "  with --ring 16M",
        "tracex --budget 10% --ring 16M -o gcc/budget --",
    ),
    ("--budget 2%", "tracex --budget 2% -o gcc/budget --"),
];

/// The runs are longer than those of other subjects, so that starting `tracex` is a small part.
pub fn run(settings: &Settings) {
    for (name, program, scale) in [
        ("lua", Program::lua(), 256_000),
        ("sqlite", Program::sqlite(), 120_000),
    ] {
        program.build_ours("gcc");
        let arguments = &program.workload.arguments;
        let command = |tracer| format!("exec {tracer} gcc/traced/a.out {arguments} {scale}");
        let commands = WAYS.map(|(label, tracer)| (label, command(tracer)));
        let clear = |_: &str| drop(program.scratch.sh("rm -f gcc/budget.cpu*").ok());
        let times = race(&program.scratch, settings, &commands, clear);
        clear("");

        let off = &times[WAYS[0].0];
        println!(
            "{name:<18}{:>9}{:>9}{:>14}{:>12}{:>15}",
            "seconds", "x off", "tracex CPU s", "events", "turned off"
        );
        println!("{:<18}{:>9.3}", WAYS[0].0, off.seconds);
        for (label, _) in &WAYS[1..] {
            let run = &times[label];
            assert_eq!(
                run.streams.stdout, off.streams.stdout,
                "{label} changed the output"
            );
            let summary = run.streams.stderr.split_once("--budget turned off ");
            let functions = summary.and_then(|(_, rest)| rest.split(' ').next());
            println!(
                "{label:<18}{:>9.3}{:>9.2}{:>14.3}{:>12}{:>15}",
                run.seconds,
                run.seconds / off.seconds,
                run.cpu.own,
                recorded_events(&run.streams),
                functions.unwrap_or("0"),
            );
        }
        let slowdown = times[WAYS[2].0].seconds / off.seconds;
        at_most(
            &format!("{name}: --budget 10% against tracing off"),
            slowdown,
            1.2,
        );
    }
}
