//! Processes in namespaces of their own.

use crate::attach::{detach, start_attached};
use crate::*;
use std::collections::BTreeSet;
use trtools_testkit::{can_unshare, require};

/// The ways to run `tracex`: as whoever runs the tests, and as one for whom the recording has to move.
const USERS: [&str; 2] = ["", PLAIN_USER];

fn can_contain() -> bool {
    can_unshare("--pid --fork --ipc --net --uts --mount")
}

/// The process that descends from `pid` and has no child itself.
fn innermost(scratch: &Scratch, pid: u32) -> u32 {
    let children = scratch.read(format!("/proc/{pid}/task/{pid}/children"));
    let last = children.split_whitespace().next_back();
    last.map_or(pid, |child| innermost(scratch, child.parse().unwrap()))
}

fn threads_of(trace: &Trace, function: &str) -> BTreeSet<u32> {
    let calls = trace.events.iter().filter(|it| it.function == function);
    calls.map(|it| it.tid).collect()
}

#[test]
fn a_container_is_attached_to_from_outside() {
    require!("gcc");
    if !can_contain() {
        return;
    }
    let scratch = service();
    for user in USERS {
        let mut outer = Running::start(&scratch, &format!("{user} sh -c 'sh container.sh; true'"));
        assert_eq!(outer.ask("pid"), "1");
        let pid = innermost(&scratch, outer.pid());
        let enter = match user {
            "" => String::new(),
            _ => format!("nsenter -U --preserve-credentials -t {}", outer.pid()),
        };
        for options in ["", "--ring 1M", "--syscalls"] {
            let tracex = start_attached(&scratch, &format!("{enter} tracex -p {pid} {options}"));
            outer.ask("spin=1");
            let tasks = scratch.sh(format!("ls /proc/{pid}/task")).ok().stdout;
            outer.ask("spin=0");
            // This outlasts two rounds of looking for threads that have ended.
            outer.ask("nap=600");
            outer.ask("load");
            outer.ask("plugin=1");
            outer.ask("unload");
            outer.ask("fork");
            assert_eq!(detach(tracex).1, 0);
            let script = "trascii trace | grep -v ' spin$'";
            let trace = Trace::parse(&scratch.sh(script).ok().stdout);
            let nap = Vec::from_iter(trace.events.iter().filter(|it| it.function == "nap"));
            assert!(
                matches!(nap[..], [enter, exit] if exit.kind == "exit" && exit.time - enter.time >= 600_000.0)
            );
            assert_eq!(threads_of(&trace, "plugin"), [pid].into());
            let child = threads_of(&trace, "work").pop_first().unwrap();
            assert!(child > 100 && child != pid, "{child}");
            let busy = threads_of(&trace, "keep_busy");
            assert!(
                busy.iter()
                    .all(|tid| tasks.lines().any(|it| it == tid.to_string()))
            );
            assert!(!busy.is_empty() || options.contains("ring"));
            if options == "--syscalls" {
                assert!(
                    trace
                        .outline()
                        .contains("  enter nap\n    enter sys:clock_nanosleep")
                );
            }
        }
        assert_eq!(outer.finish().0, 0);
    }
}

#[test]
fn containers_that_a_command_starts_keep_apart() {
    require!("gcc");
    if !can_contain() {
        return;
    }
    let scratch = service();
    let both =
        "for i in 1 2; do sh container.sh work=1000 nap=300 threads=3 exec work=10 & done; wait";
    for user in USERS {
        for options in [
            "",
            "--ring 1M",
            "--syscalls",
            "--buffer 256K --budget 1000%",
        ] {
            let said = scratch
                .sh(format!("{user} tracex {options} -- sh -c '{both}'"))
                .ok()
                .stderr;
            assert_eq!((warnings(&said), summary(&said).1), (vec![], 0));
            let trace = read(&scratch, "trace");
            let (calls, exits) = (trace.calls(), trace.count("exit"));
            assert_eq!(
                (calls["work"], exits["nap"], calls["main"]),
                (2020, 2, 4),
                "{user} {options}"
            );
            let firsts = threads_of(&trace, "main");
            assert!(
                firsts.len() == 2 && firsts.first() > Some(&100),
                "{firsts:?}"
            );
            assert_eq!(threads_of(&trace, "brief").difference(&firsts).count(), 6);
            if options == "--syscalls" {
                let paths = scratch.sh("trview trace --format folded -o -").ok().stdout;
                assert!(paths.contains(";nap;sys:clock_nanosleep "), "{paths}");
                assert!(
                    !paths.contains("sys:recvmsg"),
                    "the runtime's own calls show"
                );
            }
        }
    }
}

#[test]
fn a_busy_process_loses_nothing_when_the_recording_moves() {
    require!("gcc");
    if !can_contain() {
        return;
    }
    let scratch = service();
    scratch.write(
        "script",
        "mkfifo orders answers; ./service <orders >answers & exec 3>orders 4<answers; rm orders answers
         echo spin=1 >&3; read answer <&4
         unshare --map-root-user --ipc ./service work=7 >/dev/null
         echo spin=0 >&3; read answer <&4; echo $answer; exec 3>&-; wait",
    );
    for options in ["", "--syscalls", "--clock monotonic"] {
        let run = scratch
            .sh(format!("{PLAIN_USER} tracex {options} -- sh script"))
            .ok();
        assert_eq!((warnings(&run.stderr), summary(&run.stderr).1), (vec![], 0));
        let counts = ["spin", "work"].map(|function| calls(&scratch, "trace", function));
        assert_eq!(counts, [run.stdout.trim().parse().unwrap(), 7]);
    }
}

#[test]
fn threads_that_have_ended_are_forgotten() {
    require!("gcc");
    if !can_contain() {
        return;
    }
    let scratch = service();
    // The desk has room for 32,768 threads at once.
    let said = scratch
        .sh("tracex -e brief -- sh container.sh threads=40000")
        .ok()
        .stderr;
    assert_eq!((warnings(&said), summary(&said)), (vec![], (80_000, 0)));
}

#[test]
fn a_process_whose_memory_is_closed_is_still_identified() {
    require!("gcc");
    if !can_contain() {
        return;
    }
    let scratch = service();
    let command = "unshare --map-current-user --pid --fork ./service";
    let mut tracex = Running::start(
        &scratch,
        &format!("{PLAIN_USER} tracex -- {command} 2>said"),
    );
    tracex.ask("hide");
    tracex.ask("fork");
    tracex.ask("threads=1");
    assert_eq!(tracex.finish().0, 0);
    let trace = read(&scratch, "trace");
    let ids =
        ["main", "work", "brief"].map(|function| threads_of(&trace, function).pop_first().unwrap());
    assert!(
        ids.iter().all(|id| (100..1_000_000_000).contains(id)),
        "{ids:?}"
    );
    assert_eq!(BTreeSet::from(ids).len(), 3);
}

#[test]
fn a_container_that_outlives_the_command_is_named_or_waited_for() {
    require!("gcc");
    if !can_contain() {
        return;
    }
    let scratch = service();
    for user in USERS {
        let command = "unshare --map-root-user --ipc --net ./service daemon";
        scratch
            .sh(format!(
                "{user} tracex --wait-all -- {command} nap=300 work=5"
            ))
            .ok();
        assert_eq!(calls(&scratch, "trace", "work"), 5);
        scratch
            .sh(format!("{user} tracex -- {command} nap=1500"))
            .ok_saying("still running");
    }
}
