//! Each task's calls, across switches, migrations and interrupts.

use crate::guest::{Guest, checked, kernel};
use std::collections::{BTreeMap, BTreeSet};
use trtools_testkit::{Event, Trace};

const IDLE_TID: u32 = 9_000_000;

/// Pairs the calls by a stack for each task, and returns each entry with its callers,
/// outermost first. A frame may be abandoned only by a task that is ending.
fn entries(trace: &Trace) -> Vec<(&Event, Vec<&str>)> {
    let mut stacks: BTreeMap<u32, Vec<&Event>> = BTreeMap::new();
    let mut ending = BTreeSet::new();
    let mut entries = Vec::new();
    for event in &trace.events {
        let stack = stacks.entry(event.tid).or_default();
        assert!(
            event.kind == "unwind" || !ending.contains(&event.tid),
            "{event:?}"
        );
        match (event.kind.as_str(), event.call) {
            ("lost", _) => stack.clear(),
            ("enter", _) => {
                let callers = stack.iter().map(|caller| caller.function.as_str());
                entries.push((event, callers.collect()));
                stack.push(event);
            }
            (_, None) => assert!(stack.is_empty(), "{event:?} inside {stack:?}"),
            (kind, _) => {
                let open = stack.pop().map(|open| (open.call, &open.function));
                assert_eq!(open, Some((event.call, &event.function)), "{event:?}");
                if kind == "unwind" && ending.insert(event.tid) {
                    let last_calls = ["__schedule", "load_elf_binary"];
                    assert!(last_calls.contains(&&*event.function), "{event:?}");
                }
                if stack.is_empty() {
                    ending.remove(&event.tid);
                }
            }
        }
    }
    entries
}

/// The direct callers of `function`; "" where it has none.
fn callers_of<'a>(entries: &[(&Event, Vec<&'a str>)], function: &str) -> BTreeSet<&'a str> {
    let calls = entries.iter().filter(|(call, _)| call.function == function);
    calls
        .map(|(_, callers)| callers.last().copied().unwrap_or_default())
        .collect()
}

#[test]
fn a_task_keeps_its_stack_across_switches_and_migrations() {
    let Some(guest) = checked() else { return };
    for check in ["family", "volley", "monotonic"] {
        let trace = guest.trace(check);
        let entries = entries(&trace);
        // A new task, or one that slept before the recording, is switched to with no caller.
        assert_eq!(
            callers_of(&entries, "__switch_to"),
            ["", "__schedule"].into()
        );
        assert_eq!(callers_of(&entries, "schedule_tail"), [""].into());
        let unwound = trace.count("unwind");
        assert_eq!(unwound["do_exit"], trace.calls()["do_task_dead"], "{check}");
    }
    let trace = guest.trace("family");
    let began_on: BTreeMap<_, _> = (trace.events.iter().rev())
        .map(|e| (e.call, e.cpu))
        .collect();
    let moves = trace.events.iter().filter(|event| {
        event.function == "__x64_sys_sched_setaffinity" && began_on[&event.call] != event.cpu
    });
    // Three tasks move nine times each, and may have started on the wrong CPU.
    assert!((27..=30).contains(&moves.count()));
}

#[test]
fn each_cpu_has_an_idle_task_of_its_own() {
    let Some(guest) = checked() else { return };
    let text = guest.text("asleep");
    let trace = Trace::parse(&text);
    let idle = trace
        .events
        .iter()
        .filter(|event| event.function == "do_idle");
    let places: BTreeSet<_> = idle.map(|event| (event.tid, event.cpu)).collect();
    assert_eq!(places, [(IDLE_TID, 0), (IDLE_TID + 1, 1)].into());
    assert!(text.contains("# thread 9000001 pid 0 swapper/1\n"));
}

#[test]
fn interrupts_nest_where_they_struck() {
    let Some(guest) = checked() else { return };
    let trace = guest.trace("nmis");
    let entries = entries(&trace);
    let inside_a_read = |function: &str| {
        let calls = entries.iter().filter(|(call, _)| call.function == function);
        calls
            .filter(|(_, callers)| callers.contains(&"ksys_read"))
            .count()
    };
    for function in ["nmi_handle", "update_process_times", "irq_exit_rcu"] {
        assert!(inside_a_read(function) > 0, "{function}");
    }
    // Each NMI is whole, though many strike a hook: it asks for the reason, and prints twice.
    let calls = trace.calls();
    assert_eq!(
        (calls["default_get_nmi_reason"], calls["_printk"]),
        (30, 60)
    );
    assert_eq!(
        callers_of(&entries, "nmi_cpu_backtrace_handler"),
        ["nmi_handle"].into()
    );
    assert_eq!(
        callers_of(&entries, "rcu_core_si"),
        ["handle_softirqs"].into()
    );
}

#[test]
fn a_thread_that_calls_exec_goes_on_under_its_leaders_id() {
    let Some(guest) = checked() else { return };
    let text = guest.text("exec");
    let trace = Trace::parse(&text);
    let entries = entries(&trace);
    let rare = entries
        .iter()
        .filter(|(call, _)| call.function == crate::recording::RARE);
    let tids: Vec<_> = rare.map(|(call, _)| call.tid).collect();
    assert_eq!(tids, [tids[0]; 7]);
    assert!(text.contains(&format!("# thread {0} pid {0} work\n", tids[0])));
}

#[test]
fn the_guest_survives_a_minute_of_forks_pipes_and_signals() {
    let Some(kernel) = kernel() else { return };
    let job = "echo ALL >all; tracex --ring 4M ordfile all /results/out vmlinux ./work load 60";
    let guest = Guest::new("kernel-load", job);
    let output = guest.boot(kernel);
    assert_eq!(output.matches(" rounds\n").count(), 4, "{output}");
    assert!(output.contains(" older events left the ring"), "{output}");
    let trace = Trace::parse(&guest.0.sh("trascii out").ok().stdout);
    assert!(trace.calls()["pipe_read"] > 0);
}
