//! The oracle: the same assembly, with a counter after each function's label.
//! It shares nothing with trinsert, and unlike a simulator's call graph it has
//! no need to guess which jumps are calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use trtools_testkit::{Board, Event, Pace, Scratch, Target, Trace, Workload, routes};

const REPORT: &str = r#"
#include <stdio.h>
extern struct counter { unsigned long calls; const char *name; } __start_counters[], __stop_counters[];
__attribute__((destructor)) static void report(void) {
    FILE *file = fopen("counts", "w");
    for (struct counter *c = __start_counters; c < __stop_counters; c++)
        if (c->calls) fprintf(file, "%s %lu\n", c->name, c->calls);
    fclose(file);
}"#;

/// Adds one to the counter of the function whose label came just before `rest`.
fn increment(name: &str, rest: std::str::Lines, target: Option<Target>) -> String {
    let Some(target) = target else {
        return format!("\tincq .Lcalls.{name}(%rip)");
    };
    let (d, w) = if target.is_wide() {
        ("d", "d")
    } else {
        ("", "w")
    };
    // o32 finds $gp from $25, which must be the address of the code that does so.
    let mut body = rest.take_while(|line| !line.starts_with("\t.end"));
    let finds_gp = body.any(|line| line.contains(".cpload") || line.contains("_gp_disp"));
    format!(
        ".set push; .set noreorder; .set noat
         {d}addiu $sp, $sp, -16; s{w} $31, 0($sp)
         bal 1f; nop; .word .Lcalls.{name} - .
         1: lw $1, 0($31); {d}addu $1, $1, $31
         l{w} $31, 0($1); {d}addiu $31, $31, 1; s{w} $31, 0($1)
         l{w} $31, 0($sp); {d}addiu $sp, $sp, 16
         {}
         .set pop",
        if finds_gp {
            "addiu $25, $25, 13 * 4"
        } else {
            ""
        }
    )
}

fn add_counters(assembly: &str, target: Option<Target>) -> String {
    let is_narrow = target.is_some_and(|target| !target.is_wide());
    let pointer = if is_narrow { ".4byte" } else { ".8byte" };
    let types = assembly
        .lines()
        .filter_map(|line| line.strip_prefix("\t.type\t"));
    let functions: BTreeSet<&str> = types
        .filter_map(|operands| operands.split_once("@function")?.0.split(',').next())
        .filter(|name| !name.contains(".cold"))
        .collect();
    let (mut code, mut counters) = (
        String::new(),
        String::from("\t.section counters,\"aw\"\n\t.balign 8\n"),
    );
    let mut names = String::from("\t.section .rodata\n");
    let mut lines = assembly.lines();
    while let Some(line) = lines.next() {
        writeln!(code, "{line}").unwrap();
        if let Some((name, _)) = line
            .split_once(':')
            .filter(|(name, _)| functions.contains(name) && has_code(lines.clone()))
        {
            writeln!(code, "{}", increment(name, lines.clone(), target)).unwrap();
            writeln!(counters, ".Lcalls.{name}: {pointer} 0, .Lname.{name}").unwrap();
            writeln!(names, ".Lname.{name}: .string \"{name}\"").unwrap();
        }
    }
    code + &counters + &names
}

/// clang 14 leaves some functions empty and still calls them; there is nothing to trace in those.
fn has_code(rest: std::str::Lines) -> bool {
    let mut body = rest.take_while(|line| !line.starts_with("\t.size"));
    body.any(|line| line.starts_with('\t') && !line.starts_with("\t."))
}

/// Sums by name, since statics of different files may share one.
fn by_name<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> BTreeMap<&'a str, u64> {
    let mut sums = BTreeMap::new();
    for (name, count) in counts {
        *sums.entry(name.rsplit(':').next().unwrap()).or_default() += count;
    }
    sums
}

/// Compiles `workload` to assembly once, and links that as `plain`, `counted`
/// and `traced`. `compiler` is a command with its flags.
pub fn build(scratch: &Scratch, workload: &Workload, compiler: &str, target: Option<Target>) {
    build_untraced(scratch, workload, compiler, target);
    let script = format!(
        "mkdir t
         trord ordfile plain 2>&1
         for file in *.s; do trinsert -f ordfile $file t/$file 2>&1; done
         trinsert --runtime trace.o -- {compiler}
         {compiler} -g0 -w t/*.s trace.o -lm -o traced"
    );
    assert_eq!(scratch.sh(script).ok().stdout, "", "warnings");
}

/// The same, without `traced`.
pub fn build_untraced(
    scratch: &Scratch,
    workload: &Workload,
    compiler: &str,
    target: Option<Target>,
) {
    let sources = workload
        .sources
        .iter()
        .map(|source| format!("'{}' ", source.display()));
    let sources: String = sources.collect();
    scratch
        .sh(format!("{compiler} {} -w -S {sources}", workload.flags))
        .ok();
    for file in scratch.list().iter().filter(|file| file.ends_with(".s")) {
        scratch.write(
            format!("c/{file}"),
            add_counters(&scratch.read(file), target),
        );
    }
    scratch.write("c/report.c", REPORT);
    let link = format!("{compiler} -g0 -w");
    scratch
        .sh(format!(
            "{link} *.s -lm -o plain; {link} c/*.s c/report.c -lm -o counted"
        ))
        .ok();
}

/// Runs the three programs, compares them, and returns the output and the trace.
pub fn compare(scratch: &Scratch, arguments: &str, target: Option<Target>) -> (String, Trace) {
    let runner = target.map(Target::runner).unwrap_or_default();
    let plain = scratch.sh(format!("{runner} ./plain {arguments}")).ok();
    assert_eq!(
        scratch.sh(format!("{runner} ./counted {arguments}")).ok(),
        plain
    );
    assert_eq!(
        scratch.sh(format!("{runner} ./traced {arguments}")).ok(),
        plain
    );
    let record =
        format!("echo ALL >funcfile; tracex ordfile funcfile out {runner} ./traced {arguments}");
    let recorded = scratch.sh(record).ok_saying(" events, 0 lost");
    assert_eq!(recorded.stdout, plain.stdout);
    let trace = Trace::parse(&scratch.sh("trascii --mangled ordfile out").ok().stdout);
    assert_counted(scratch, &trace, &[]);
    if target.is_none() {
        compare_patched(scratch, arguments, &plain.stdout);
    }
    (plain.stdout, trace)
}

/// Compares `counted` with `traced` on a real Linux. `script` is their first argument.
pub fn compare_on_board(scratch: &Scratch, board: Board, script: &str, size: u64) {
    let copy = format!("mkdir work; cp counted traced work/; cp {script} work/script");
    scratch.sh(copy).ok();
    let record = "/work/trcollect -v -o traced.raw /work/traced";
    let jobs = [("counted", "/work/counted"), ("traced", record)];
    let jobs = jobs.map(|(job, program)| (job, format!("{program} /work/script {size}")));
    board.run(scratch, Pace::Real, &jobs);
    let recorded = Board::outcome(scratch, "traced").ok_saying(" events, 0 lost");
    let counted = Board::outcome(scratch, "counted").ok();
    assert_eq!(recorded.stdout, counted.stdout);
    let [fast, in_lanes, queued] = routes(&recorded.stderr);
    assert!(fast > 10 * (in_lanes + queued), "{}", recorded.stderr);
    scratch.write("counts", scratch.read("results/counts"));
    assert_counted(scratch, &Board::trace(scratch, "traced"), &[]);
}

/// Patches `plain`. Each function must have all its calls, or be reported as left out.
pub fn compare_patched(scratch: &Scratch, arguments: &str, output: &str) {
    const START_FILES: &str =
        "-x _init -x _fini -x frame_dummy -x '*register_tm_clones' -x __do_global_dtors_aux";
    let record = format!("tracex -v --patch a.out {START_FILES} -o patched -- ./plain {arguments}");
    let recorded = scratch.sh(record).ok_saying(" events, 0 lost");
    assert_eq!(recorded.stdout, output);
    let lines = recorded.stderr.lines();
    let left_out = Vec::from_iter(
        lines.filter_map(|it| it.strip_prefix("tracex: left out ")?.split(' ').next()),
    );
    let trace = Trace::parse(&scratch.sh("trascii --mangled patched").ok().stdout);
    assert!(
        left_out.len() <= 5.max(trace.calls().len() / 10),
        "{}",
        recorded.stderr
    );
    assert_counted(scratch, &trace, &left_out);
}

fn assert_counted(scratch: &Scratch, trace: &Trace, left_out: &[&str]) {
    let (calls, counts) = (trace.calls(), scratch.read("counts"));
    let found = by_name(calls.iter().map(|(name, &count)| (name.as_str(), count)));
    let lines = counts.lines().map(|line| line.split_once(' ').unwrap());
    let expected = by_name(lines.map(|(name, count)| (name, count.parse().unwrap())));
    let wrong: Vec<_> = (expected.keys().chain(found.keys()))
        .map(|name| (name, expected.get(name), found.get(name)))
        .filter(|(name, expected, found)| expected != found && !left_out.contains(name))
        .collect();
    assert!(wrong.is_empty(), "(function, counted, traced): {wrong:?}");
    assert_nested(trace);
}

/// Records `traced` under a budget. Every function that stays on must have all its calls.
pub fn compare_under_budget(scratch: &Scratch, arguments: &str) {
    let counted = scratch.sh(format!("./counted {arguments}")).ok();
    let recorded = scratch.sh(format!(
        "tracex --budget 10% -o out -- ./traced {arguments}"
    ));
    assert_eq!(recorded.ok_saying("turned off").stdout, counted.stdout);
    let printed = scratch.sh("trascii --mangled out").ok().stdout;
    let marks = printed
        .lines()
        .filter_map(|line| line.strip_prefix("# off "));
    let off = by_name(marks.map(|mark| (mark.split_once(' ').unwrap().1, 1)));
    let (trace, counts) = (Trace::parse(&printed), scratch.read("counts"));
    let lines = counts.lines().map(|line| line.split_once(' ').unwrap());
    let mut expected = by_name(lines.map(|(name, count)| (name, count.parse().unwrap())));
    expected.retain(|name, _| !off.contains_key(name));
    assert!(!off.is_empty() && expected.len() > off.len(), "{off:?}");

    let is_on = |event: &Event| !off.contains_key(event.function.rsplit(':').next().unwrap());
    let events = trace.events.into_iter().filter(is_on).collect();
    let trace = Trace { events };
    let calls = trace.calls();
    assert_eq!(
        by_name(calls.iter().map(|(name, &count)| (name.as_str(), count))),
        expected
    );
    assert_nested(&trace);
}

/// In a program with one stack, every call ends, and before its caller does.
fn assert_nested(trace: &Trace) {
    let mut open: HashMap<u32, Vec<&Event>> = HashMap::new();
    for event in &trace.events {
        let stack = open.entry(event.tid).or_default();
        if event.kind == "enter" {
            stack.push(event);
        } else {
            let began = stack.pop().map(|entry| (entry.call, &entry.function));
            assert_eq!(began, Some((event.call, &event.function)), "{event:?}");
        }
    }
    assert!(open.values().all(Vec::is_empty), "{open:?}");
}
