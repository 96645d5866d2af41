//! `--syscalls`.

use crate::*;
use std::collections::{BTreeMap, HashMap};
use trtools_testkit::require;

/// How often each system call was made under each stack of functions, as `main>ask>sys:read`.
fn stacks(trace: &Trace) -> BTreeMap<String, u64> {
    let (mut open, mut counts) = (HashMap::<u32, Vec<&str>>::new(), BTreeMap::new());
    for event in &trace.events {
        let stack = open.entry(event.tid).or_default();
        if event.kind == "enter" {
            assert_eq!(event.depth, stack.len(), "{event:?}");
            stack.push(&event.function);
            if event.function.starts_with("sys:") {
                *counts.entry(stack.join(">")).or_default() += 1;
            }
        } else if event.call.is_some() {
            assert_eq!(stack.pop(), Some(&*event.function), "{event:?}");
        }
    }
    counts
}

#[test]
fn system_calls_nest_under_their_callers_and_are_those_that_strace_sees() {
    require!("gcc", "strace");
    let scratch = built("$CC calls.c -o calls");
    scratch.sh("strace -f -o listed ./calls").fails(3, "");
    let mut expected = BTreeMap::new();
    for line in scratch.read("listed").lines() {
        let name = line.split_whitespace().nth(1).unwrap().split_once('(');
        if let Some((name, _)) = name {
            *expected.entry(format!("sys:{name}")).or_insert(0) += 1;
        }
    }
    // The first is the tracer's own.
    *expected.get_mut("sys:execve").unwrap() -= 1;

    for tracex in [
        "tracex",
        "tracex --clock monotonic",
        "tracex --clock coarse",
        "GLIBC_TUNABLES=glibc.pthread.rseq=0 tracex",
    ] {
        scratch
            .sh(format!("{tracex} --syscalls -- ./calls"))
            .fails(3, " 0 lost");
        let trace = read(&scratch, "trace");
        let stacks = stacks(&trace);
        for (stack, count) in [
            ("worker>ask>sys:getpgid", 1500),
            ("main>raiser>sys:tkill", 1),
            ("main>raiser>handler>sys:getsid", 1),
            ("main>sys:getppid", 1),
            ("ask>sys:getpgid", 1),
            ("main>replace>sys:execve", 1),
            ("main>ask>sys:getpgid", 1),
        ] {
            assert_eq!(stacks.get(stack), Some(&count), "{stack}: {stacks:#?}");
        }
        let mut calls = trace.calls();
        assert_eq!(calls["quiet"], 1501);
        // Those that depend on timing or on the tunable.
        let is_steady = |name: &String| {
            let unsteady = [
                "sys:futex",
                "sys:rseq",
                "sys:mmap",
                "sys:munmap",
                "sys:mprotect",
            ];
            name.starts_with("sys:") && !unsteady.contains(&&**name)
        };
        calls.retain(|name, _| is_steady(name));
        expected.retain(|name, _| is_steady(name));
        assert_eq!(calls, expected, "{tracex}");
    }
}

#[test]
fn a_sleep_has_its_length_and_untraced_programs_have_their_names() {
    require!("gcc");
    let scratch = obedient();
    (scratch.sh("tracex --syscalls -- sh -c 'ls >/dev/null; ./obey nap=20; exit 4'"))
        .fails(4, " 0 lost");
    let text = scratch.sh("trascii trace").ok().stdout;
    assert!(
        text.lines()
            .any(|line| line.starts_with("# thread") && line.ends_with(" ls"))
    );
    let sleep = scratch
        .sh("hist --json --func sys:clock_nanosleep trace")
        .ok()
        .stdout;
    let sleep: serde_json::Value = serde_json::from_str(&sleep).unwrap();
    assert_eq!(sleep["count"], 1);
    assert!(sleep["min_us"].as_f64().unwrap() >= 20_000.0);
    scratch
        .sh("tracex --syscalls -- ./missing")
        .fails(127, "cannot run ./missing");
}

#[test]
fn patterns_and_limits_can_name_system_calls() {
    require!("gcc");
    let scratch = obedient();
    let recorded = |options: &str| {
        let printed = scratch
            .sh(format!("tracex --syscalls {options} -- ./obey nap=2 pid"))
            .ok();
        assert!(!printed.stderr.contains("warning"), "{}", printed.stderr);
        Vec::from_iter(read(&scratch, "trace").calls().into_keys()).join(" ")
    };
    assert_eq!(
        recorded("-e nap -e 'sys:*sleep'"),
        "nap sys:clock_nanosleep"
    );
    let most = recorded("-e nap -x sys:mmap");
    assert!(
        most.contains("sys:getpid") && !most.contains("sys:mmap"),
        "{most}"
    );
    recorded("--slower sys:clock_nanosleep=1ms");
    assert_eq!(calls(&scratch, "trace.snap1", "sys:clock_nanosleep"), 1);
}

#[test]
fn the_program_is_let_go_however_the_recording_ends() {
    require!("gcc");
    let scratch = obedient();
    let is_free = |pid: &str| {
        scratch
            .read(format!("/proc/{pid}/status"))
            .contains("TracerPid:\t0\n")
    };
    let mut running = Running::start(&scratch, "tracex --syscalls -- ./obey");
    let pid = running.ask("pid");
    assert!(!is_free(&pid));
    running.signal(Signal::KILL);
    wait_until("it is let go", || is_free(&pid));
    assert_eq!(running.ask("work=3000000"), "3000000");
    running.finish();

    let mut target = Running::start(&scratch, "./obey");
    let pid = target.ask("pid");
    let mut tracex = Running::start(&scratch, &format!("tracex --syscalls -p {pid} 2>&1"));
    assert!(tracex.line().contains("recording process"));
    scratch.sh(format!("truss -p {pid}")).fails(1, "");
    target.ask("nap=1");
    tracex.signal(Signal::INT);
    assert_eq!(tracex.finish().0, 0);
    assert!(is_free(&pid));
    let stacks = stacks(&read(&scratch, "trace"));
    assert_eq!(stacks["answer>nap>sys:clock_nanosleep"], 1);
    assert_eq!(target.ask("work=1"), "1");
    assert_eq!(target.finish().0, 0);
}

#[test]
fn a_command_that_cannot_be_followed_is_not_run() {
    require!("strace");
    let scratch = Scratch::new();
    (scratch.sh("strace -f -o /dev/null tracex --syscalls -- touch ran"))
        .fails(1, "the command was not run");
    assert!(!scratch.path("ran").exists());
}
