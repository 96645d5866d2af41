//! The speed and memory of the Parquet export.

use crate::programs::Program;
use crate::recording::recorded_events;
use crate::timing::{at_most, race, verdict};
use crate::{Settings, memory};
use trtools_testkit::Workload;

const MEMORY_LIMIT_MB: f64 = 128.0;
const PARQUET: &str = "trview read -o - --format parquet";
const PERFETTO: &str = "trview read -o - --format pftrace";

/// Compares it with the Perfetto export on a Lua run, and takes its peak memory at a billion events.
pub fn run(settings: &Settings) {
    let lua = Program::new("lua", Workload::lua());
    let events = record(&lua, &format!("{} 50000", lua.workload.arguments));
    let commands = [PARQUET, PERFETTO, "trview read -o - --format pprof"];
    let silenced = commands.map(|command| (command, format!("{command} > /dev/null")));
    let times = race(&lua.scratch, settings, &silenced, |_| {});
    println!(
        "{events} events\n{:<36}{:>9}{:>14}",
        "", "seconds", "bytes/event"
    );
    for command in commands {
        let bytes = lua.scratch.sh(format!("{command} | wc -c")).ok().stdout;
        let each = bytes.trim().parse::<f64>().unwrap() / events;
        println!("{command:<36}{:>9.3}{each:>14.2}", times[command].seconds);
    }
    lua.scratch.sh("rm -f read.cpu*").ok();
    let ratio = times[PARQUET].seconds / times[PERFETTO].seconds;
    at_most("Parquet against Perfetto", ratio, 2.0);

    let empty = Program::empty();
    let events = record(&empty, "2 250000000");
    let peak = memory::peak(&empty.scratch, &format!("exec {PARQUET}")) as f64 / 1e6;
    empty.scratch.sh("rm -f read.cpu*").ok();
    let met = verdict(peak < MEMORY_LIMIT_MB);
    println!("Parquet's peak at {events} events: {peak:.1} MB ({met} {MEMORY_LIMIT_MB} MB)");
}

/// Traces the program as `read`, and returns the number of events.
fn record(program: &Program, arguments: &str) -> f64 {
    program.build_ours("gcc");
    let command = format!("tracex -o read -- gcc/traced/a.out {arguments}");
    recorded_events(&program.scratch.sh(command).ok()) as f64
}
