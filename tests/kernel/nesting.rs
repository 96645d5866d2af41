//! Each task's calls, across switches, migrations and interrupts.

use crate::calls::{callers_of, count_inside, walk};
use crate::guest::{Guest, checked, kernel, of_pipes};
use std::collections::{BTreeMap, BTreeSet};
use trtools_testkit::Trace;

const IDLE_TID: u32 = 9_000_000;

#[test]
fn a_task_keeps_its_stack_across_switches_and_migrations() {
    let Some(guest) = checked() else { return };
    for check in ["family", "volley", "monotonic"] {
        let trace = guest.trace(check);
        // A new task, or one that slept before the recording, is switched to with no caller.
        assert_eq!(callers_of(&trace, "__switch_to"), ["", "__schedule"].into());
        // `ret_from_fork` is C from Linux 6.5 on.
        let is_c = trace.calls().contains_key("ret_from_fork");
        let starter = if is_c { "ret_from_fork" } else { "" };
        assert_eq!(callers_of(&trace, "schedule_tail"), [starter].into());
        assert!(trace.count("unwind")["do_exit"] > 0, "{check}");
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
    for function in ["nmi_handle", "update_process_times", "irq_exit_rcu"] {
        assert!(
            count_inside(&trace, function, "ksys_read") > 0,
            "{function}"
        );
    }
    // Each NMI is whole, though many strike a hook: it tries two lists of handlers.
    let calls = trace.calls();
    let counts = (calls["default_get_nmi_reason"], calls["nmi_handle"]);
    assert_eq!(counts, (30, 60));
    assert_eq!(
        callers_of(&trace, "nmi_cpu_backtrace_handler"),
        ["nmi_handle"].into()
    );
    assert_eq!(
        callers_of(&trace, "rcu_core_si"),
        ["handle_softirqs"].into()
    );
}

#[test]
fn a_thread_that_calls_exec_goes_on_under_its_leaders_id() {
    let Some(guest) = checked() else { return };
    let text = guest.text("exec");
    let trace = Trace::parse(&text);
    let mut tids = Vec::new();
    walk(&trace, |call, _| {
        tids.extend((call.function == crate::recording::RARE).then_some(call.tid));
    });
    assert_eq!(tids, [tids[0]; 7]);
    assert!(text.contains(&format!("# thread {0} pid {0} work\n", tids[0])));
}

#[test]
fn the_guest_survives_a_minute_of_forks_pipes_and_signals() {
    let Some(kernel) = kernel() else { return };
    let job = "echo ALL >all; tracex --ring 16M --buffer 2M ordfile all /results/out vmlinux ./work load 60";
    let guest = Guest::new("kernel-load", job);
    let output = guest.boot(kernel);
    assert_eq!(output.matches(" rounds\n").count(), 4, "{output}");
    let trace = Trace::parse(&guest.0.sh("trascii out").ok().stdout);
    assert!(count_inside(&trace, "__switch_to", &of_pipes("read")) > 0);
}
