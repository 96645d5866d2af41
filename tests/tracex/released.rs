//! A program that version 0.1.0 instrumented is still recorded exactly. It is built from
//! the frozen files in `layout-1/`, with none of today's tools.

use crate::attach::{attach, detach};
use crate::*;
use std::collections::BTreeMap;
use trtools_testkit::{Target, require};

/// The flags with which 0.1.0 compiled its runtime.
const RUNTIME_FLAGS: &str = "-O2 -std=gnu11 -fPIC -ffreestanding -fno-stack-protector \
    -fno-strict-aliasing -fasynchronous-unwind-tables -fno-lto -w";

/// Without restartable sequences, every event goes through the shared queue.
const NO_RSEQ: &str = "GLIBC_TUNABLES=glibc.pthread.rseq=0";

/// One call of `work`, which makes a tail call by name and one through a pointer.
const WORK: &str = "\
enter work
  enter by_name
    enter leaf
    exit leaf
  exit by_name
  enter by_pointer
    enter leaf
    exit leaf
  exit by_pointer
exit work
";
const EVENTS_IN_WORK: u64 = 10;

/// One call into the library, which calls back into the program.
const LIBRARY: &str = "\
enter library
  enter leaf
  exit leaf
  enter helper
  exit helper
exit library
";

/// A folder with the frozen files, in which `script` has run.
fn frozen(script: &str) -> Scratch {
    let scratch = Scratch::new();
    let folder = repository().join("tests/tracex/layout-1");
    let copy = format!("cp '{}'/* .", folder.display());
    scratch.sh(format!("{copy}; {script}")).ok();
    scratch
}

/// A folder with `./program` and `./library.so`, each linked with the released runtime.
fn released() -> Scratch {
    frozen(&format!(
        "gcc {RUNTIME_FLAGS} -c runtime.c -o shared.o
         gcc {RUNTIME_FLAGS} -DTRTOOLS_EXECUTABLE -c runtime.c -o executable.o
         gcc -shared library.s shared.o -o library.so
         gcc -Wall -Wextra -Werror -pthread driver.c program.s executable.o -o program"
    ))
}

/// Asserts the outline of each thread's calls. The threads may be in any order.
#[track_caller]
fn assert_threads(trace: Trace, mut expected: Vec<String>) {
    let mut threads = BTreeMap::<u32, Vec<_>>::new();
    for event in trace.events {
        threads.entry(event.tid).or_default().push(event);
    }
    let outline = |events| Trace { events }.outline();
    let mut found: Vec<_> = threads.into_values().map(outline).collect();
    found.sort();
    expected.sort();
    assert_eq!(found.len(), expected.len(), "the number of threads");
    for (found, expected) in found.iter().zip(&expected) {
        // An outline is too long to print whole.
        let mut lines = found.lines().zip(expected.lines()).enumerate();
        assert_eq!(lines.find(|(_, (found, expected))| found != expected), None);
        assert_eq!(found.lines().count(), expected.lines().count());
    }
}

#[test]
fn threads_are_exact_in_the_lanes_and_in_the_queue() {
    require!("gcc");
    let scratch = released();
    // That is enough events to go round a lane, and round the queue.
    for environment in ["", NO_RSEQ] {
        let command = format!("{environment} tracex -- ./program threads=15000");
        scratch.sh(command).ok_saying(" 600000 events, 0 lost");
        assert_threads(read(&scratch, "trace"), vec![WORK.repeat(15_000); 4]);
    }
}

#[test]
fn children_libraries_and_pauses_are_exact_with_every_recorder() {
    require!("gcc");
    let scratch = released();
    scratch.sh("trinsert --collector trcollect -- gcc").ok();
    let orders = "work=1 fork=500 vfork library pause work=9 resume library work=2";
    let parent = [
        &WORK.repeat(501),
        "enter spawn\nexit spawn\n",
        LIBRARY,
        // A pause leaves a gap.
        "lost 0\n",
        LIBRARY,
        &WORK.repeat(2),
    ];
    for (recorder, trace) in [
        ("tracex --", "trace"),
        (&format!("{NO_RSEQ} tracex --"), "trace"),
        ("tracex --clock monotonic --", "trace"),
        ("tracex --clock coarse --", "trace"),
        ("tracex --ring 1M --", "trace"),
        (&format!("{NO_RSEQ} tracex --ring 1M --"), "trace"),
        ("./trcollect", "trace.raw"),
    ] {
        let command = format!("{recorder} ./program {orders}");
        scratch.sh(command).ok_saying(" 0 lost");
        let children = [WORK.repeat(500), "enter leaf\nexit leaf\n".into()];
        let expected = children.into_iter().chain([parent.concat()]).collect();
        assert_threads(read(&scratch, trace), expected);
    }
}

#[test]
fn its_ordfile_and_a_funcfile_choose_the_functions() {
    require!("gcc");
    let scratch = released();
    scratch.write("funcfile", "work\nspawn\n");
    let printed = scratch.sh("tracex program.ord funcfile out ./program work=3");
    assert_eq!(summary(&printed.ok().stderr), (6, 0));
    assert_eq!(
        read(&scratch, "program.ord out").outline(),
        "enter work\nexit work\n".repeat(3)
    );
}

#[test]
fn it_shares_a_recording_with_a_program_of_today() {
    require!("gcc");
    let (scratch, today) = (released(), obedient());
    let both = format!(
        "./program work=300 & {} other=200; wait",
        today.path("obey").display()
    );
    let command = format!("tracex -e work -e 'by_*' -e leaf -e other -- sh -c '{both}'");
    scratch.sh(command).ok_saying(" 0 lost");
    let expected = vec![WORK.repeat(300), "enter other\nexit other\n".repeat(200)];
    assert_threads(read(&scratch, "trace"), expected);
}

/// The released runtime knows nothing of the lanes that `trcollect` has.
#[test]
fn it_shares_a_thread_with_a_runtime_of_today_under_trcollect() {
    require!("gcc");
    for (program, library) in [("executable.o", "today.o"), ("today.o", "shared.o")] {
        let scratch = released();
        scratch
            .sh(format!(
                "trinsert --collector trcollect -- gcc; trinsert --runtime today.o -- gcc
             gcc -shared library.s {library} -o library.so
             gcc -pthread driver.c program.s {program} -o program
             ./trcollect ./program work=200 library work=200 library fork=3 library"
            ))
            .ok_saying(" 0 lost");
        let parent =
            [WORK.repeat(200), LIBRARY.into()].concat().repeat(2) + &WORK.repeat(3) + LIBRARY;
        assert_threads(read(&scratch, "trace.raw"), vec![parent, WORK.repeat(3)]);
    }
}

#[test]
fn it_shares_a_thread_with_a_library_of_today() {
    require!("gcc");
    let scratch = released();
    scratch
        .sh("trcc -f new.ord gcc -O2 -shared -fPIC library.c -o library.so")
        .ok();
    let orders = "work=2 library work=1 library fork=3 library";
    let parent = [
        &WORK.repeat(2),
        LIBRARY,
        WORK,
        LIBRARY,
        &WORK.repeat(3),
        LIBRARY,
    ]
    .concat();
    for environment in ["", NO_RSEQ] {
        for options in ["", "--ring 1M", "--slower library=1000s"] {
            let command = format!("{environment} tracex {options} -- ./program {orders}");
            scratch.sh(command).ok_saying(" 0 lost");
            assert_threads(
                read(&scratch, "trace"),
                vec![parent.clone(), WORK.repeat(3)],
            );
        }
    }
}

#[test]
fn its_slow_calls_get_snapshots_and_it_is_told_what_relinking_would_gain() {
    require!("gcc");
    let scratch = released();
    let command = "tracex --slower work=1ns --max-snapshots 1 -- ./program work=3";
    let said = scratch.sh(command).ok_saying("relink it").stderr;
    assert!(said.contains("2 more snapshots"), "{said}");
    assert!(read(&scratch, "trace.snap1").outline().starts_with(WORK));
}

#[test]
fn it_can_be_attached_to_again_and_again() {
    require!("gcc");
    let scratch = released();
    for environment in ["", NO_RSEQ] {
        let mut target = Running::start(&scratch, &format!("env {environment} ./program"));
        for times in [100, 2000] {
            // These calls come outside any recording.
            assert_eq!(target.ask("work=50"), "done");
            let tracex = attach(&scratch, &target, "");
            assert_eq!(target.ask(&format!("threads={times}")), "done");
            assert_eq!(detach(tracex), (4 * times * EVENTS_IN_WORK, 0));
            let expected = vec![WORK.repeat(times as usize); 4];
            assert_threads(read(&scratch, "trace"), expected);
        }
        assert_eq!(target.finish().0, 0);
    }
}

#[test]
fn a_ring_keeps_its_newest_events_and_saves_the_snapshot_that_it_asks_for() {
    require!("gcc");
    let scratch = released();
    let mut running = Running::start(&scratch, "tracex --ring 64K -- ./program");
    for order in ["work=7", "library", "snapshot"] {
        assert_eq!(running.ask(order), "done");
    }
    wait_until_whole(&scratch, "trace.snap1");
    assert_eq!(
        read(&scratch, "trace.snap1").outline(),
        WORK.repeat(7) + LIBRARY
    );

    for order in ["work=20000", "library"] {
        assert_eq!(running.ask(order), "done");
    }
    let (status, stderr) = running.finish();
    assert!(status == 0 && stderr.contains("left the ring"), "{stderr}");
    let newest = read(&scratch, "trace").outline();
    assert!(newest.ends_with(&(WORK.repeat(400) + LIBRARY)));
}

#[test]
fn the_events_that_it_drops_are_counted() {
    require!("gcc");
    let scratch = released();
    for environment in ["", NO_RSEQ] {
        let command = format!("env {environment} tracex --drop -e work -- ./program");
        let mut running = Running::start(&scratch, &command);
        assert_eq!(running.ask("work=0"), "done");
        running.signal(Signal::STOP);
        assert_eq!(running.ask("work=1000000"), "done");
        running.signal(Signal::CONT);
        let (events, lost) = summary(&running.finish().1);
        assert!(lost > 0);
        assert_eq!(events + lost, 2_000_000);
    }
}

#[test]
fn tracex_says_when_it_waited_although_the_trace_cannot() {
    require!("gcc");
    let scratch = released();
    for environment in ["", NO_RSEQ] {
        let command =
            format!("env {environment} tracex -e work -- sh -c 'echo $$; exec ./program'");
        let quiet = scratch.sh(format!("{environment} tracex -- ./program work=9"));
        assert_eq!(quiet.ok().stderr.lines().count(), 1);

        let mut running = Running::start(&scratch, &command);
        let pid = running.line();
        assert_eq!(running.ask("work=0"), "done");
        crate::waits::hold_up(&mut running, &pid, "work=1000000");
        assert_eq!(running.line(), "done");
        let (_, stderr) = running.finish();
        let cure =
            format!("process {pid} did, since it has the runtime of release 0.1.0; relink it");
        assert!(stderr.contains(&cure), "{stderr}");
        assert_eq!(summary(&stderr), (2_000_000, 0));
    }
}

#[test]
fn under_a_budget_it_stays_exact_and_is_said_to_need_relinking() {
    require!("gcc");
    let scratch = released();
    for environment in ["", NO_RSEQ] {
        let command = format!("{environment} tracex --budget 1% -- ./program threads=15000");
        let stderr = scratch
            .sh(command)
            .ok_saying(" 600000 events, 0 lost")
            .stderr;
        assert!(
            stderr.contains("program: it has the runtime of release 0.1.0; relink"),
            "{stderr}"
        );
    }
    let mut target = Running::start(&scratch, &format!("env {NO_RSEQ} ./program"));
    assert_eq!(target.ask("work=1"), "done");
    let mut tracex = attach(&scratch, &target, "--budget 1%");
    assert!(tracex.line().ends_with("relink it"));
    assert_eq!(target.ask("work=60000"), "done");
    assert_eq!(target.finish().0, 0);
    assert_eq!(tracex.finish().0, 0);
    assert_eq!(calls(&scratch, "trace", "leaf"), 120_000);
}

/// The released runtime swaps the bytes of all that it shares with a little-endian `tracex`.
#[test]
fn a_big_endian_mips_program_is_exact_under_an_emulator() {
    let target = Target::O32;
    if !target.have("gcc") {
        return;
    }
    let gcc = target.compiler("gcc");
    let scratch = frozen(&format!(
        "{gcc} {RUNTIME_FLAGS} -DTRTOOLS_EXECUTABLE -c runtime.c
         {gcc} -pthread driver.c program-mips.s runtime.o -o program"
    ));
    let command = format!(
        "tracex -- {} ./program threads=500 fork=30",
        target.runner()
    );
    scratch.sh(command).ok_saying(" 0 lost");
    let expected = [500, 500, 500, 500, 30, 30].map(|times| WORK.repeat(times));
    assert_threads(read(&scratch, "trace"), expected.into());
}
