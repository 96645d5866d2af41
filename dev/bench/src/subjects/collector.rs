//! The CPU time that `tracex` itself spends on a call.
//!
//! It also takes some time to start, and a flight recorder to save its ring at the end.
//! Neither grows with the calls, so a short run is subtracted from a long one.

use super::calls::{LUA_SCALE, SQLITE_SCALE};
use crate::Settings;
use crate::programs::Program;
use crate::recording::{LOSSLESS, RING, floor_commands, floor_of, recorded_calls};
use crate::timing::{at_most, race};

/// How many times as much work the long run does.
const LONGER: u64 = 4;

pub fn run(settings: &Settings) {
    for (name, program, scale) in [
        ("lua", Program::lua(), LUA_SCALE),
        ("sqlite", Program::sqlite(), SQLITE_SCALE),
    ] {
        program.build_ours("gcc");
        let command = |tracer, scale: u64| {
            let arguments = format!("{} {scale}", program.workload.arguments);
            format!("exec {}", program.command(tracer, &arguments))
        };
        let mut commands = vec![
            ("lossless", command(LOSSLESS, scale)),
            ("lossless, long", command(LOSSLESS, LONGER * scale)),
            ("--ring", command(RING, scale)),
            ("--ring, long", command(RING, LONGER * scale)),
        ];
        commands.extend(floor_commands());
        let clear = |_: &str| drop(program.scratch.sh("rm -f gcc/*.cpu*").ok());
        let times = race(&program.scratch, settings, &commands, clear);
        let floor = floor_of(&times, |run| run.cpu.all);
        let calls = ["lossless", "lossless, long"].map(|run| recorded_calls(&times[run]));
        println!(
            "{name}: runs of {} and {} calls; the floor is {floor:.1} ns",
            calls[0], calls[1]
        );
        for (mode, limit) in [("lossless", 0.5), ("--ring", 0.03)] {
            let [short, long] = [mode, &format!("{mode}, long")].map(|run| times[run].cpu.own);
            let each = (long - short) / (calls[1] - calls[0]) * 1e9;
            println!(
                "  {mode}: tracex took {:.1} and {:.1} ms of CPU, so {each:.2} ns for each further call",
                short * 1e3,
                long * 1e3,
            );
            at_most(&format!("  {mode} against the floor"), each / floor, limit);
        }
    }
}
