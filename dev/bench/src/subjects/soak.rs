//! A billion events from 64 threads, with forks and signals, against the program's own count.

use crate::Settings;
use crate::programs::Program;
use crate::recording::recorded_events;
use std::collections::BTreeMap;
use std::time::Instant;
use trtools_testkit::{Workload, repository};

const ROUNDS: u32 = 650_000;
const THREADS: u64 = 64;

pub fn run(_: &Settings) {
    let workload = Workload {
        sources: vec![repository().join("dev/bench/c/soak.c")],
        flags: String::new(),
        arguments: String::new(),
    };
    let program = Program::new("soak", workload);
    program.build_ours("gcc");
    let scratch = &program.scratch;
    for clock in ["counter", "coarse"] {
        let began = Instant::now();
        let command = format!("tracex --clock {clock} -- gcc/traced/a.out {ROUNDS}");
        let run = scratch.sh(command).ok();
        let seconds = began.elapsed().as_secs_f64();
        let counted = (run.stdout.lines().filter_map(|line| line.split_once(' ')))
            .map(|(name, calls)| (name, calls.parse().unwrap()));
        let counted: BTreeMap<&str, u64> =
            counted.chain([("main", 1), ("work", THREADS)]).collect();
        let events = 2 * counted.values().sum::<u64>();
        assert_eq!(recorded_events(&run), events);

        let table = scratch.sh("hist --json trace; rm trace.cpu*").ok().stdout;
        let table: serde_json::Value = serde_json::from_str(&table).unwrap();
        assert_eq!(table["unpaired"], 0);
        let rows = table["functions"].as_array().unwrap().iter().map(|row| {
            assert!(row["tail"] == 0 && row["unwind"] == 0, "{row}");
            (
                row["name"].as_str().unwrap(),
                row["calls"].as_u64().unwrap(),
            )
        });
        assert_eq!(rows.collect::<BTreeMap<_, _>>(), counted);
        println!(
            "--clock {clock}: {events} events, {} forks and {} signals in {seconds:.0} s; every count is exact",
            counted["child"], counted["handler"]
        );
    }
}
