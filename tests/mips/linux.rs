//! The fast path, on a real Linux. `make test-mips-linux` runs the tests that are ignored.

use crate::*;
use trtools_testkit::{Board, Pace, routes};

const RECORD: &str = "/work/trcollect -v -x untraced_*";

/// A folder with the programs, in which `script` has run with the board's compiler as `$CC`.
fn built(board: Board, script: &str) -> Option<Scratch> {
    board.have().then(|| {
        let (scratch, gcc) = (programs(), board.target.compiler("gcc"));
        let script = format!("mkdir work; CC='{gcc} -O2'; {script}");
        scratch.sh(script).ok();
        scratch
    })
}

fn numbers(text: &str) -> Vec<f64> {
    let words = text.split_whitespace();
    words.map(|word| word.parse().unwrap()).collect()
}

/// The microseconds of the first call of `function`.
fn length(events: &[trtools_testkit::Event], function: &str) -> f64 {
    let mut ends = events.iter().filter(|it| it.function == function);
    let began = ends.next().unwrap().time;
    ends.next().unwrap().time - began
}

fn check_threads(board: Board) {
    let Some(scratch) = built(board, "trcc -f ordfile $CC -pthread hops.c -o work/hops") else {
        return;
    };
    let job = ("hops", format!("{RECORD} -o hops.raw /work/hops"));
    board.run(&scratch, Pace::Real, &[job]);
    let said = Board::outcome(&scratch, "hops").ok_saying(" events, 0 lost");
    let [fast, in_lanes, _] = routes(&said.stderr);
    assert!(fast > 10 * in_lanes && in_lanes > 0, "{}", said.stderr);
    let trace = Board::trace(&scratch, "hops");
    assert_eq!(trace.count("unwind"), [].into());
    assert!(trace.calls()["on_alarm"] > 0);
    assert_eq!(said.stdout.lines().count(), 4);
    for line in said.stdout.lines() {
        let [tid, signals, inside, around] = numbers(line).try_into().unwrap();
        let mut events = trace.events.clone();
        events.retain(|it| it.tid == tid as u32);
        // An anchor and the counter's rate are each a little uncertain.
        let took = length(&events, "span");
        assert!(
            took > inside - 200.0 && took < around + 200.0,
            "{took}: {line}"
        );
        let cpus = std::collections::BTreeSet::from_iter(events.iter().map(|it| it.cpu));
        assert_eq!(cpus.len(), board.cpus() as usize);
        let handled = events.iter().filter(|it| it.function == "on_alarm").count();
        assert_eq!(handled, 2 * signals as usize);
        events.retain(|it| it.function != "on_alarm" && it.function != "span");
        let cycle = ["first", "second", "third"].map(|name| [(name, "enter"), (name, "exit")]);
        let expected = cycle.concat().repeat(1 + 21 * 500);
        assert!(
            events
                .iter()
                .map(|it| (&*it.function, &*it.kind))
                .eq(expected)
        );
    }
}

fn check_cost_and_times(board: Board) {
    let script = "$CC clocked.c -o work/plain
         trcc -f ordfile $CC clocked.c -o work/program
         trcc -f ordfile $CC -shared -fPIC clocked.c -o work/library.so
         $CC -L work -l:library.so -Wl,-rpath,/work -o work/in-library
         $CC unload.c -o work/unload";
    let Some(scratch) = built(board, script) else {
        return;
    };
    let record = |job, command| (job, format!("{RECORD} -o {job}.raw /work/{command}"));
    let jobs = [
        ("plain", "/work/plain".into()),
        record("program", "program"),
        record("library", "in-library"),
        record("times", "program times"),
        record("unload", "unload"),
    ];
    board.run(&scratch, Pace::Counted, &jobs);
    let printed = |job| numbers(&Board::outcome(&scratch, job).ok().stdout);
    for job in ["program", "library"] {
        let added = printed(job)[0] - printed("plain")[0];
        let site = added / 2.0 / f64::from(Board::NANOSECONDS_AN_INSTRUCTION);
        println!("{} {job}: {site:.1} instructions a site", board.target.name);
        assert!(site <= 70.0, "{site}");
        assert_eq!(Board::trace(&scratch, job).calls()["nothing"], 2500);
    }
    let events = Board::trace(&scratch, "times").events;
    for (function, inside) in ["brief", "lap"].into_iter().zip(printed("times")) {
        let took = length(&events, function);
        assert!(
            took > inside - 50.0 && took < inside + 10_000.0,
            "{took} {inside}"
        );
    }
    let said = Board::outcome(&scratch, "unload").ok_saying(" 600 events, 0 lost");
    assert!(routes(&said.stderr)[0] > 500, "{}", said.stderr);
}

#[test]
fn threads_that_migrate_and_take_signals_are_exact() {
    check_threads(Board::USUAL);
}

#[test]
fn a_site_takes_at_most_70_instructions_and_times_are_true() {
    check_cost_and_times(Board::USUAL);
}

#[test]
#[ignore = "make test-mips-linux runs it"]
fn threads_on_the_other_boards() {
    Board::OTHERS.into_iter().for_each(check_threads);
}

#[test]
#[ignore = "make test-mips-linux runs it"]
fn cost_and_times_on_the_other_boards() {
    Board::OTHERS.into_iter().for_each(check_cost_and_times);
}
