//! Whatever goes wrong, the program runs on and the trace says what it lacks.

use crate::*;
use trtools_testkit::{require, skip};

/// The lines of `/proc/sysvipc/shm` for the segments with these ids.
fn segments(ids: &[String]) -> Vec<Vec<String>> {
    let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
    let rows = table.lines().map(|line| {
        line.split_whitespace()
            .map(String::from)
            .collect::<Vec<_>>()
    });
    rows.filter(|row| ids.contains(&row[1])).collect()
}

#[test]
fn the_program_outlives_a_killed_tracex_and_nothing_is_left() {
    require!("gcc");
    let scratch = obedient();
    let mut running = Running::start(&scratch, "tracex -e work -- ./obey");
    let pids = [running.pid().to_string(), running.ask("pid")];
    let mapped = scratch.sh(format!(
        "awk '/SYSV/ {{ print $5 }}' /proc/{}/maps",
        pids[1]
    ));
    let ids = Vec::from_iter(mapped.ok().stdout.lines().map(String::from));
    let rights: Vec<_> = segments(&ids)
        .into_iter()
        .map(|row| row[2].clone())
        .collect();
    assert_eq!(
        rights, ["1600"; 3],
        "the first segment, the desk and the pool, all private, and to go with their last user"
    );
    running.ask("work=1000");
    wait_until("the events are written", || {
        exits_so_far(&scratch, "work") == 1000
    });

    // It dies while the program waits for it.
    running.signal(Signal::STOP);
    running.say("work=3000000");
    let state = format!("/proc/{}/syscall", pids[1]);
    wait_until("it waits for room", || {
        scratch.read(&state).starts_with("202 ")
    });
    running.signal(Signal::KILL);
    assert_eq!(running.line(), "3000000");
    wait_until("the memory is freed", || segments(&ids).is_empty());
    assert_eq!(running.finish().0, -9);
    let printed = scratch.sh("trascii trace").ok_saying("warning");
    assert_eq!(Trace::parse(&printed.stdout).calls()["work"], 1000);
}

#[test]
fn a_full_disk_ends_the_trace_and_not_the_program() {
    require!("gcc");
    let scratch = obedient();
    let command = "bash -c 'ulimit -f 200; exec tracex -e work -- ./obey'";
    let mut running = Running::start(&scratch, command);
    running.ask("work=1000");
    wait_until("the events are written", || {
        exits_so_far(&scratch, "work") == 1000
    });
    assert_eq!(running.ask("work=4000000"), "4000000");
    running.say("exit=5");
    let (status, stderr) = running.finish();
    assert!(
        status == 5 && stderr.contains("cannot write trace.cpu"),
        "{stderr}"
    );
    let (events, lost) = summary(&stderr);
    assert!(
        events >= 2000 && lost > 0 && events + lost == 8_002_000,
        "{events} {lost}"
    );
    let lines = scratch
        .sh("trascii trace | grep -vc '^#'")
        .ok_saying("warning")
        .stdout;
    assert_eq!(lines.trim(), events.to_string());
}

#[test]
fn drops_are_counted_exactly_and_marked() {
    require!("gcc");
    let scratch = obedient();
    for (rseq, resumes) in [(1, true), (0, true), (1, false)] {
        let tunable = format!("GLIBC_TUNABLES=glibc.pthread.rseq={rseq}");
        let command = format!("env {tunable} tracex --drop -e work -e other -e nap -- ./obey");
        let mut running = Running::start(&scratch, &command);
        running.ask("pid");
        running.signal(Signal::STOP);
        assert_eq!(running.ask("work=1000000"), "1000000");
        running.signal(Signal::CONT);
        let mut calls_made = 1_000_000;
        if resumes {
            // Calls are dropped until the collector has made room.
            wait_until("a later call is recorded", || {
                running.ask("nap=0");
                calls_made += 1;
                exits_so_far(&scratch, "nap") > 0
            });
            running.ask("other=10");
            calls_made += 10;
        }
        let (events, lost) = summary(&running.finish().1);
        assert!(
            lost > 0 && events + lost == 2 * calls_made,
            "{events} {lost}"
        );
        let marks = "trascii trace | awk '$5 == \"lost\" { sum += $6 } END { print sum }'";
        assert_eq!(scratch.sh(marks).ok().stdout.trim(), lost.to_string());
        assert_eq!(calls(&scratch, "trace", "other"), 10 * u64::from(resumes));
        scratch.sh("rm trace.*").ok();
    }
}

#[test]
fn a_program_that_scribbles_on_the_buffers_costs_only_events() {
    require!("gcc");
    let scratch = obedient();
    let mut noticed = 0;
    let modes = ["", "--ring 1M --slower main=1ms"];
    for (seed, mode) in (1..=8).flat_map(|seed| modes.map(|mode| (seed, mode))) {
        let orders = format!(
            "work=100000 scribble={seed} work=400000 scribble={} work=9 exit=4",
            seed + 10
        );
        let printed = scratch
            .sh(format!("tracex {mode} -- ./obey {orders}"))
            .ends_with(4, "events");
        noticed += u32::from(printed.stderr.contains("wrote over"));
        let (events, _) = summary(&printed.stderr);
        let lines = scratch
            .sh("trascii trace | sed '/^#/d; / lost /d' | wc -l")
            .ok()
            .stdout;
        assert_eq!(lines.trim(), events.to_string());
    }
    assert!(noticed > 0);
}

#[test]
fn a_set_uid_program_ignores_the_request_to_trace() {
    require!("gcc");
    if !rustix::process::geteuid().is_root() {
        return skip("making a set-uid program takes root");
    }
    // Set-gid, so that it is the runtime that declines, and not the segment's rights.
    let scratch = built("$CC obey.c -o obey; chgrp 65534 obey; chmod g+s obey");
    assert_eq!(
        summary(&scratch.sh("tracex -- ./obey work=3").ok().stderr),
        (0, 0)
    );
    let printed = scratch
        .sh("chown 65534 obey; chmod u+s obey; tracex -- ./obey uid")
        .ok();
    assert_eq!(
        (&*printed.stdout, summary(&printed.stderr)),
        ("65534\n", (0, 0))
    );
}

#[test]
fn a_variable_from_an_ended_recording_is_harmless() {
    require!("gcc");
    let scratch = obedient();
    let stale = scratch
        .sh("tracex -- printenv TRTOOLS_RECORDING")
        .ok()
        .stdout;
    for value in [stale.trim(), "", ":", "x", "99999999999999999999:1"] {
        assert_eq!(
            scratch
                .sh(format!("TRTOOLS_RECORDING='{value}' ./obey work=2"))
                .ok()
                .stdout,
            "2\n"
        );
    }
}

#[test]
fn the_soft_limit_of_open_files_binds_the_command_and_not_the_trace() {
    require!("gcc", "prlimit");
    let scratch = obedient();
    // As on a machine with more CPUs than that limit, no descriptor is left for the next file.
    scratch.write(
        "limited",
        "prlimit --pid $PPID --nofile=3:; ulimit -Sn; exec ./obey",
    );
    let command = "sh -c 'ulimit -Sn 77; exec tracex -e work -- sh limited'";
    let mut running = Running::start(&scratch, command);
    assert_eq!(running.line(), "77");
    running.ask("work=1000");
    wait_until("the events are written", || {
        exits_so_far(&scratch, "work") == 1000
    });
    let (status, stderr) = running.finish();
    assert_eq!((status, summary(&stderr)), (0, (2000, 0)));
}
