//! What a recording holds, against what the guest's programs are known to do.

use crate::guest::{checked, kernel, more_options, of_pipes, script};
use std::collections::{BTreeMap, BTreeSet};
use trtools_testkit::{Run, Scratch, Trace};

/// The system call that `work` makes, and nothing else does.
pub const RARE: &str = "__x64_sys_sched_get_priority_min";

fn rare_calls_by_task(trace: &Trace) -> BTreeMap<u32, u64> {
    let mut counts = BTreeMap::new();
    for event in trace
        .events
        .iter()
        .filter(|e| e.function == RARE && e.kind == "exit")
    {
        *counts.entry(event.tid).or_default() += u64::from(event.call.is_some());
    }
    counts
}

#[test]
fn each_task_shows_exactly_the_rare_calls_that_it_made() {
    let Some(guest) = checked() else { return };
    for check in ["family", "listed", "monotonic"] {
        let parse = |line: &str| {
            let (tid, count) = line.strip_prefix("task ")?.split_once(" made ")?;
            Some((tid.parse().ok()?, count.parse().ok()?))
        };
        let said = guest.0.read(format!("{check}.out"));
        let made: BTreeMap<u32, u64> = said.lines().filter_map(parse).collect();
        assert_eq!(made.len(), 3);
        assert_eq!(rare_calls_by_task(&guest.trace(check)), made, "{check}");
    }
}

#[test]
fn only_the_listed_functions_are_recorded() {
    let Some(guest) = checked() else { return };
    assert_eq!(guest.trace("listed").calls(), [(RARE.into(), 3003)].into());
    let calls = guest.trace("patterns").calls();
    let [write, read] = ["write", "read"].map(of_pipes);
    assert_eq!((calls[&write], calls.get(&read)), (10, None));
    assert!(calls.keys().all(|name| name.contains("pipe_")));
}

#[test]
fn hist_times_every_read() {
    let Some(guest) = checked() else { return };
    let query = "trascii volley | hist --json --from enter:ksys_read --to exit:ksys_read";
    let histogram: serde_json::Value =
        serde_json::from_str(&guest.0.sh(query).ok().stdout).unwrap();
    // One more, if the command was not yet asleep at the gate where tracex holds it.
    assert!(
        matches!(histogram["count"].as_u64(), Some(100 | 101)),
        "{histogram}"
    );
}

#[test]
fn only_cmd_keeps_the_commands_descendants_and_nothing_else() {
    let Some(guest) = checked() else { return };
    let text = guest.text("only");
    let counts: Vec<_> = rare_calls_by_task(&Trace::parse(&text))
        .into_values()
        .collect();
    assert_eq!(BTreeSet::from_iter(counts), [4, 30].into());
    let threads = text.lines().filter(|line| line.starts_with("# thread"));
    let names: BTreeSet<_> = threads.filter_map(|line| line.rsplit(' ').next()).collect();
    assert!(
        names.is_subset(&["tracex", "sh", "exe", "sleep", "work"].into()),
        "{names:?}"
    );
}

#[test]
fn the_recorders_own_work_is_left_out() {
    let Some(guest) = checked() else { return };
    let calls = guest.trace("nmis").calls();
    for own in [
        "__x64_sys_ioctl",
        "__x64_sys_rt_sigtimedwait",
        "generic_perform_write",
    ] {
        assert_eq!(calls.get(own).filter(|&&count| count > 1), None, "{own}");
    }
    // Its sleeps cause little in other tasks: an idle second is mostly the timer's ticks.
    let calls = guest.trace("asleep").calls();
    assert!(calls["__switch_to"] < calls["update_process_times"].max(200));
}

#[test]
fn overflow_is_counted_exactly_and_marked() {
    let Some(guest) = checked() else { return };
    let messages = guest.messages("overflow", 0);
    let trace = Trace::parse(&guest.0.sh("trascii overflow").ok().stdout);
    let (gaps, kept): (Vec<_>, Vec<_>) =
        trace.events.iter().partition(|event| event.kind == "lost");
    let lost: usize = gaps
        .iter()
        .map(|gap| gap.function.parse::<usize>().unwrap())
        .sum();
    assert!(lost > 0 && gaps.iter().all(|gap| gap.tid == kept[0].tid));
    assert_eq!(kept.len() + lost, 2 * 200_000);
    assert!(messages.contains(&format!("tracex: {} events, {lost} lost", kept.len())));
}

#[test]
fn a_slow_call_saves_a_snapshot() {
    let Some(guest) = checked() else { return };
    assert!(guest.messages("slower", 0).contains("do_nanosleep took"));
    let trace = Trace::parse(&guest.0.sh("trascii slower.snap1").ok().stdout);
    assert_eq!(trace.count("exit")["do_nanosleep"], 1);
    let table = guest.0.sh("hist --snapshots slower --json").ok().stdout;
    let row = &serde_json::from_str::<serde_json::Value>(&table).unwrap()["snapshots"][0];
    assert!(
        row["trigger"] == "do_nanosleep" && row["guessed"] == false,
        "{row}"
    );
    assert!(row["duration_us"].as_f64().unwrap() > 50_000.0, "{row}");
}

#[test]
fn a_killed_recorder_turns_tracing_off() {
    let Some(guest) = checked() else { return };
    guest.messages("killed", 128 + 9);
    let is_on = |name| std::fs::read(guest.0.path(name)).unwrap() != [0; 1024];
    assert_eq!((is_on("mask29"), is_on("mask30")), (true, false));
    assert_eq!(guest.trace("after-killed").calls()[RARE], 3);
}

#[test]
fn the_demo_leaves_a_trace_and_shows_it() {
    let Some(kernel) = kernel() else { return };
    let scratch = Scratch::new();
    let shown = scratch
        .command(script("demo"))
        .arg(kernel)
        .arg(".")
        .args(more_options())
        .run()
        .ok();
    assert!(shown.stdout.contains("pipe_write\n"), "{}", shown.stdout);
    let trace = Trace::parse(&scratch.sh("trascii ordfile out.cpu0 out.cpu1").ok().stdout);
    assert!(trace.calls()[&of_pipes("read")] > 0);
}
