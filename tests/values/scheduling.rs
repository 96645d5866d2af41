//! `--sched` and `--faults`, beside what `getrusage` counts.

use crate::*;
use std::collections::HashMap;
use trtools_testkit::{Running, Trace, require};

/// The lengths of the calls of `name` that are directly inside a call of `caller`, or anywhere below if `is_deep`.
fn lengths_under(trace: &Trace, caller: &str, name: &str, is_deep: bool) -> Vec<f64> {
    let (mut stacks, mut lengths) = (HashMap::<u32, Vec<(&str, f64)>>::new(), Vec::new());
    for event in &trace.events {
        let function = event.function.split("  # ").next().unwrap();
        let stack = stacks.entry(event.tid).or_default();
        if event.kind == "enter" {
            stack.push((function, event.time));
        } else if let Some((entered, began)) = stack.pop_if(|_| event.call.is_some()) {
            assert_eq!(entered, function);
            let mut callers = stack
                .iter()
                .rev()
                .take(if is_deep { usize::MAX } else { 1 });
            if function == name && callers.any(|it| it.0 == caller) {
                assert_eq!(event.kind, "exit");
                lengths.push(event.time - began);
            }
        }
    }
    lengths
}

fn read(scratch: &Scratch, filter: &str) -> Trace {
    Trace::parse(&scratch.sh(format!("trascii trace {filter}")).ok().stdout)
}

/// The program asks the kernel inside `count` and outside `measured`, so its numbers lie between theirs.
fn check_counts(trace: &Trace, printed: &str) {
    let numbers = printed
        .split_whitespace()
        .map(|it| it.parse::<usize>().unwrap());
    for (name, counted) in ["sched:blocked", "sched:preempted"]
        .into_iter()
        .zip(numbers)
    {
        let [least, most] =
            ["measured", "count"].map(|it| lengths_under(trace, it, name, true).len());
        assert!(
            (least..=most).contains(&counted),
            "{name}: {least} {counted} {most}"
        );
    }
}

fn check_naps(trace: &Trace) {
    let naps = lengths_under(trace, "nap", "sched:blocked", false);
    // The timer starts a little before the thread leaves its CPU, which a rival may take in between.
    let long = naps.iter().filter(|&&length| length > 19_000.0).count();
    assert!(naps.len() <= 5 && long >= 3, "{naps:?}");
}

#[test]
fn sleeps_are_blocked_time_under_the_function_that_slept() {
    require!("gcc", "unshare");
    let scratch = built("$CC sleeper.c -o rebuilt; $PLAIN sleeper.c -o plain");
    for command in [
        "tracex --sched -- ./rebuilt nap",
        "tracex --sched --ring 1M -- ./rebuilt fork nap",
        "tracex --sched --clock monotonic -- sh -c './rebuilt nap; true'",
        "tracex --sched --patch a.out -- ./plain nap",
        "unshare --map-user=1000 --map-group=1000 tracex --sched -- ./rebuilt nap",
        "tracex --sched -- unshare -r -p -f ./rebuilt nap",
    ] {
        let printed = scratch.sh(command).ok_saying(" 0 lost").stdout;
        let trace = read(&scratch, "");
        check_naps(&trace);
        check_counts(&trace, &printed);
    }
}

#[test]
fn a_running_process_is_watched_in_all_its_threads() {
    require!("gcc");
    let scratch = built("$CC sleeper.c -o sleeper");
    let mut running = Running::start(&scratch, "./sleeper wait nap");
    assert_eq!(running.line(), "ready");
    let mut tracex = Running::start(
        &scratch,
        &format!("tracex --sched -p {} 2>&1", running.pid()),
    );
    wait_for_attach(&mut tracex);
    let printed = running.ask("go");
    assert_eq!((running.finish().0, tracex.finish().0), (0, 0));
    let trace = read(&scratch, "");
    check_naps(&trace);
    check_counts(&trace, &printed);
}

#[test]
fn a_thread_that_shares_its_cpu_is_preempted() {
    require!("gcc", "taskset");
    let scratch = built("$CC sleeper.c -o sleeper");
    let printed = record(
        &scratch,
        "--sched -x tiny -- taskset -c 0 ./sleeper compete",
    );
    let trace = read(&scratch, "");
    check_counts(&trace, &printed);
    assert!(lengths_under(&trace, "compete", "sched:preempted", false).len() >= 10);

    // The rival's events, on the same CPU, lie inside the time that the other thread is off it.
    record(&scratch, "--sched -- taskset -c 0 ./sleeper compete");
    let trace = read(&scratch, "--hide tiny");
    let preempted: f64 = lengths_under(&trace, "compete", "sched:preempted", false)
        .iter()
        .sum();
    let whole = lengths_under(&trace, "measured", "compete", false)[0];
    assert!(preempted > whole / 10.0, "{preempted} {whole}");
}

#[test]
fn faults_are_the_programs_own() {
    require!("gcc");
    let scratch = built("$CC sleeper.c -o sleeper");
    let printed = record(&scratch, "--faults -- ./sleeper touch");
    let trace = read(&scratch, "");
    let faults = lengths_under(&trace, "touch", "mem:fault", false);
    let counted: usize = printed.split_whitespace().nth(2).unwrap().parse().unwrap();
    assert!(
        (1000..=counted).contains(&faults.len()),
        "{} {counted}",
        faults.len()
    );
    assert!(faults.iter().all(|&length| length == 0.0));
    assert!(!trace.calls().contains_key("sched:blocked"));
}

#[test]
fn the_recorders_own_waits_and_faults_are_left_out() {
    require!("gcc", "taskset");
    let scratch = built("$CC sleeper.c -o sleeper");
    let said = scratch.sh("taskset -c 0 tracex --sched --faults --buffer 256K -- ./sleeper flood");
    let printed = said.ok_saying("for room in the buffers").stdout;
    assert!(!printed.starts_with("0 "), "{printed}");
    let trace = read(&scratch, "--hide tiny");
    assert_eq!(
        lengths_under(&trace, "flood", "sched:blocked", true).len(),
        0
    );
    // Some of the runtime's code may be run for the first time.
    assert!(lengths_under(&trace, "flood", "mem:fault", true).len() <= 3);
}

#[test]
fn records_that_the_kernel_lost_are_reported() {
    require!("gcc");
    let scratch = built("$CC sleeper.c -o sleeper");
    scratch
        .sh("tracex --faults -- ./sleeper overflow")
        .ok_saying("the kernel lost");
    let read = scratch
        .sh("trascii trace")
        .ok_saying("page faults are missing");
    assert!(read.stdout.contains("\n# unseen "));
    scratch
        .sh("tracex --sched --faults -- ./sleeper overflow")
        .ok();
    let worst = scratch
        .sh("hist trace --func measured --worst 1")
        .ok()
        .stdout;
    assert!(
        worst.contains("records are missing") && !worst.contains("Cause: work"),
        "{worst}"
    );
}

#[test]
fn a_refusal_names_its_cure_and_why_goes_on() {
    require!("gcc");
    let scratch = built("$CC sleeper.c -o sleeper; $PLAIN filter.c -o filter");
    let said = scratch.sh("./filter -e tracex --sched -- ./sleeper touch");
    assert_eq!(said.fails(1, "--cap-add PERFMON").stdout, "");
    let said = scratch.sh("./filter -e tracex --why -- ./sleeper touch");
    said.ok_saying("warning: --why goes without --sched and --faults");
    assert_eq!(read(&scratch, "").calls()["sys:munmap"].min(1), 1);
}

#[test]
fn the_tracers_stops_are_not_sleeps() {
    require!("gcc");
    let scratch = built("$CC sleeper.c -o sleeper");
    for options in ["--why --", "--sched --syscalls --", "--why -- env"] {
        scratch
            .sh(format!("tracex {options} ./sleeper touch"))
            .ok_saying(" 0 lost");
        let trace = read(&scratch, "");
        assert!(!trace.count("unwind").contains_key("sched:blocked"));
        // The program itself sleeps only to join its thread, but may also wait for a disk.
        let blocked = trace.calls().get("sched:blocked").copied().unwrap_or(0);
        assert!(
            blocked < 20 && trace.calls()["sys:mmap"] > 5,
            "{options}: {blocked}"
        );
    }
}
