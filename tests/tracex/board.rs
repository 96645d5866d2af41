//! `trcollect`, the recorder for boards, built for this machine. `tests/mips` runs it on MIPS.

use crate::*;
use trtools_testkit::{require, routes};

fn with_collector(script: &str) -> Scratch {
    let collector = "trinsert --collector trcollect -- gcc -Wall -Wextra -Werror";
    built(&format!("{collector}; $CC obey.c -o obey; {script}"))
}

/// The events and losses that its last line gives.
fn totals(stderr: &str) -> (u64, u64) {
    summary(&stderr.replace("trcollect:", "tracex:"))
}

#[test]
fn it_records_what_tracex_does() {
    require!("gcc", "clang", "musl-gcc");
    let scratch = with_collector(
        "$CC -shared -fPIC plugin.c -o libplugin.so
         trinsert --collector trcollect.c
         clang -Wall -Wextra -Werror -fsyntax-only trcollect.c
         musl-gcc -Wall -Wextra -Werror -fsyntax-only trcollect.c",
    );
    let cases = repository().join("tests/cases");
    let mut commands = vec![
        "./obey work=3 load plugin=2 pause other=5 resume work=1".to_owned(),
        "sh -c './obey work=1; ./obey other=2'".to_owned(),
    ];
    for case in [
        "tail_indirect",
        "tail_nested",
        "longjmp_out",
        "coroutines",
        "exec_self",
    ] {
        let source = cases.join(format!("{case}.c"));
        let build = format!("trcc -f ordfile gcc -O2 '{}' -o {case}", source.display());
        scratch.sh(build).ok();
        commands.push(format!("./{case}"));
    }
    for command in commands {
        let theirs = scratch
            .sh(format!("tracex -- {command}"))
            .ok_saying(" 0 lost");
        let ours = scratch
            .sh(format!("./trcollect {command}"))
            .ok_saying(" 0 lost");
        assert_eq!(ours.stdout, theirs.stdout);
        // When an ended thread's calls are closed depends on when it is noticed.
        let outline = |name| {
            let mut trace = read(&scratch, name);
            let unwinds = trace.count("unwind");
            trace.events.retain(|event| event.kind != "unwind");
            (trace.outline(), unwinds)
        };
        assert_eq!(outline("trace.raw"), outline("trace"), "{command}");
    }
}

#[test]
fn every_reader_opens_its_file_and_times_are_true() {
    require!("gcc");
    let scratch = with_collector("");
    let printed = (scratch.sh("./trcollect -o run ./obey clock nap=20 clock work=100000 exit=7"))
        .fails(7, " 0 lost");
    let clocks: Vec<f64> = printed.stdout.lines().map(|n| n.parse().unwrap()).collect();
    let naps = Trace::parse(&scratch.sh("trascii ordfile run --func nap").ok().stdout).events;
    let took = naps[1].time - naps[0].time;
    assert!(took >= 20_000.0 && took <= clocks[2] - clocks[0], "{took}");
    assert_eq!(calls(&scratch, "run", "work"), 100_000);
    scratch
        .sh("mkdir tmp; TMPDIR=tmp trview run -o run.folded; rmdir tmp")
        .ok();
    assert!(scratch.read("run.folded").contains(";nap "));
    for name in ["-", "/dev/stdout"] {
        let piped = format!("./trcollect -o {name} ./obey work=12345 | cat >piped");
        scratch.sh(piped).ok_saying("12345\n");
        assert_eq!(calls(&scratch, "piped", "work"), 12345);
    }
    scratch.sh("trascii run run").fails(1, "name it alone");
}

#[test]
fn patterns_choose_as_they_do_for_tracex() {
    require!("gcc");
    let scratch = with_collector("");
    for funcfile in [
        "\u{feff} work # the busy one\r\n\r\nnap\r\n",
        "!o*\n",
        "ALL\n!/^(main|work)$/\nwor?",
        "obey.c:ALL",
    ] {
        scratch.write("funcfile", funcfile);
        let orders = "./obey work=2 other=3 nap=0";
        (scratch.sh(format!("tracex ordfile funcfile out {orders}"))).ok_saying(" 0 lost");
        (scratch.sh(format!("./trcollect -f funcfile {orders}"))).ok_saying(" 0 lost");
        let expected = read(&scratch, "out").calls();
        assert!(!expected.is_empty());
        assert_eq!(read(&scratch, "trace.raw").calls(), expected, "{funcfile}");
    }
    (scratch.sh("./trcollect -x work -e 'w*' -e wrok ./obey work=1"))
        .ok_saying("`wrok` matches no function (C++ names are mangled here)\ntrcollect: 0 events");
}

#[test]
fn bad_input_is_refused_and_the_old_recording_stays() {
    require!("gcc");
    let scratch = with_collector("./trcollect ./obey work=1 2>/dev/null");
    let before = std::fs::read(scratch.path("trace.raw")).unwrap();
    scratch.write("broken", "work\r\n/(/\r\n");
    scratch.write("wide", b"\xff\xfeA\0L\0L\0");
    for (arguments, status, message) in [
        ("", 2, "--help"),
        ("--bad ./obey", 2, "--help"),
        ("--ring 1000 ./obey", 2, "at least 1K"),
        ("--ring 2X ./obey", 2, "like 16M"),
        ("-f missing ./obey", 1, "cannot read missing"),
        ("-f broken ./obey", 1, "broken:2: `/(/` is no pattern"),
        ("-f wide ./obey", 1, "wide:1: this is not UTF-8"),
        ("-o obey.c ./obey", 1, "obey.c is not a raw recording"),
        ("-o no/where ./obey", 1, "cannot write no/where"),
        ("obey", 127, "./NAME"),
        ("-o fresh ./obey.c", 126, "cannot run ./obey.c"),
    ] {
        (scratch.sh(format!("./trcollect {arguments}"))).fails(status, message);
    }
    assert_eq!(std::fs::read(scratch.path("trace.raw")).unwrap(), before);
    assert!(!scratch.path("fresh").exists());
    (scratch.sh("./trcollect true")).ok_saying("nothing that ran had trace points");
}

#[test]
fn a_damaged_file_gives_what_came_before() {
    require!("gcc");
    let scratch = with_collector("./trcollect -e work ./obey work=100000 2>/dev/null");
    let whole = std::fs::read(scratch.path("trace.raw")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, message) in [
        (&whole[..whole.len() / 2], "truncated"),
        (&flipped, "damaged"),
    ] {
        scratch.write("hurt", bytes);
        let calls = Trace::parse(&scratch.sh("trascii hurt").ok_saying(message).stdout).calls();
        assert!((30_000..70_000).contains(&calls["work"]), "{calls:?}");
    }
    scratch.write("hurt", &whole[..20]);
    scratch.sh("trascii hurt").fails(1, "damaged at its start");
}

#[test]
fn drops_are_counted_and_the_program_outlives_it() {
    require!("gcc");
    let scratch = with_collector("");
    let mut running = Running::start(&scratch, "./trcollect --drop -e work ./obey");
    running.ask("work=10");
    running.signal(Signal::STOP);
    running.ask("work=100000");
    running.signal(Signal::CONT);
    let (events, lost) = totals(&running.finish().1);
    assert!(lost > 0 && events + lost == 200_020, "{events} {lost}");
    let gaps = read(&scratch, "trace.raw").count("lost");
    let marked = gaps
        .iter()
        .map(|(count, times)| count.parse::<u64>().unwrap() * times);
    assert_eq!(marked.sum::<u64>(), lost);

    let mut running = Running::start(&scratch, "./trcollect -e work ./obey");
    running.ask("work=10");
    running.signal(Signal::KILL);
    assert_eq!(running.ask("work=1000000"), "1000000");
    assert_eq!(running.finish().0, -9);

    let mut running = Running::start(&scratch, "./trcollect -e work ./obey");
    running.ask("work=10");
    running.signal(Signal::TERM);
    running.line();
    let (status, stderr) = running.finish();
    assert_eq!((status, totals(&stderr)), (128 + 15, (20, 0)));

    for seed in 1..=4 {
        let command = format!("./trcollect ./obey work=9 scribble={seed} work=50000 exit=3");
        scratch.sh(command).fails(3, " lost");
        scratch.sh("hist trace.raw").ok();
    }
}

#[test]
fn threads_and_coroutines_are_exact_in_lanes_and_in_the_queue() {
    require!("gcc");
    let scratch = with_collector("");
    for case in [
        "thread_migrate",
        "coroutines_migrate",
        "signal_storm",
        "children_any_route",
    ] {
        let source = repository().join(format!("tests/cases/{case}.c"));
        let build = format!("trcc -f ordfile gcc -O2 -pthread '{}'", source.display());
        (scratch.sh(format!("{build}; tracex -- ./a.out"))).ok_saying(" 0 lost");
        let counts = |name| {
            let (trace, mut by_thread) = (read(&scratch, name), std::collections::HashMap::new());
            for event in trace.events.iter().filter(|it| it.function == "work") {
                *by_thread.entry(event.tid).or_insert(0) += 1;
            }
            let mut shares = Vec::from_iter(by_thread.into_values());
            shares.sort();
            (
                ["enter", "exit", "unwind"].map(|it| trace.count(it)),
                shares,
            )
        };
        let expected = counts("trace");
        for rseq in [1, 0] {
            let command =
                format!("GLIBC_TUNABLES=glibc.pthread.rseq={rseq} ./trcollect -v ./a.out");
            let said = scratch.sh(command).ok_saying(" 0 lost").stderr;
            assert_eq!(routes(&said)[0] > 0, rseq == 1, "{said}");
            assert_eq!(counts("trace.raw"), expected, "{case}");
        }
    }
}

#[test]
fn a_counter_that_leaves_the_clock_is_given_up() {
    require!("gcc");
    let scratch = with_collector("");
    // Once there is a file `hurry`, the collector's clock runs twice as fast.
    scratch.write(
        "hurry.c",
        r#"#include <sys/syscall.h>
           #include <time.h>
           #include <unistd.h>
           int clock_gettime(clockid_t clock, struct timespec *now) {
               static long since;
               syscall(SYS_clock_gettime, clock, now);
               long time = now->tv_sec * 1000000000 + now->tv_nsec;
               if (clock != CLOCK_MONOTONIC || access("hurry", F_OK)) return 0;
               time += time - (since = since ? since : time);
               *now = (struct timespec){time / 1000000000, time % 1000000000};
               return 0;
           }"#,
    );
    let build = "trinsert --collector hurried -- gcc hurry.c";
    scratch.sh(build).ok();
    let mut running = Running::start(&scratch, "./hurried -v -e work -e other ./obey");
    running.ask("work=1000");
    scratch.write("hurry", "");
    // It looks at the clocks at least once between two writes of its file.
    for _ in 0..4 {
        let size = || std::fs::metadata(scratch.path("trace.raw")).unwrap().len();
        let before = size();
        running.ask("other=1");
        trtools_testkit::wait_until("a write", || size() > before);
    }
    running.ask("work=1000");
    let said = running.finish().1;
    assert!(said.contains("counter stopped keeping time"), "{said}");
    assert!(routes(&said)[1] >= 2000, "{said}");
    assert_eq!(calls(&scratch, "trace.raw", "work"), 2000);
}

#[test]
fn a_ring_keeps_the_newest_events_and_gives_snapshots() {
    require!("gcc");
    let scratch = with_collector("$CC -shared -fPIC plugin.c -o libplugin.so");
    let command = "./trcollect --ring 64K -e work -e other -e nap -e plugin ./obey";
    let mut running = Running::start(&scratch, command);
    for order in [
        "load",
        "other=5",
        "snapshot",
        "other=1",
        "work=200000",
        "plugin=1",
    ] {
        running.ask(order);
    }
    running.signal(Signal::USR1);
    trtools_testkit::wait_until("a snapshot", || scratch.path("trace.raw.snap2").exists());
    let before: f64 = running.ask("clock").parse().unwrap();
    running.ask("nap=20");
    let after: f64 = running.ask("clock").parse().unwrap();
    running.say("raise=9");
    let (status, said) = running.finish();
    assert_eq!(status, 128 + 9);
    assert!(said.contains("older events left the ring"), "{said}");
    let table = scratch.sh("hist --snapshots trace.raw").ok().stdout;
    assert!(
        table.contains("snap1") && table.contains("snap2"),
        "{table}"
    );

    let first = read(&scratch, "trace.raw.snap1").calls();
    assert!(first["other"] >= 5, "{first:?}");
    let size = std::fs::metadata(scratch.path("trace.raw")).unwrap().len();
    assert!((64 << 10..80 << 10).contains(&size), "{size}");
    for (name, ending) in [
        ("trace.raw.snap2", "exit work\nenter plugin\nexit plugin\n"),
        ("trace.raw", "exit plugin\nenter nap\nexit nap\n"),
    ] {
        let trace = read(&scratch, name);
        assert!(trace.outline().ends_with(ending), "{name}");
        assert!(trace.calls()["work"] > 3000 && !trace.calls().contains_key("other"));
    }
    let events = read(&scratch, "trace.raw").events;
    assert_eq!(totals(&said), (events.len() as u64, 0));
    let took = events[events.len() - 1].time - events[events.len() - 2].time;
    assert!(took >= 20_000.0 && took <= after - before, "{took}");
    // Times still count from the start of the recording.
    assert!(events[0].time > read(&scratch, "trace.raw.snap1").events[0].time);
}

#[test]
fn the_first_raw_format_still_reads() {
    let folder = repository().join("tests/readers/raw-format-1");
    let scratch = Scratch::new();
    let printed = scratch
        .sh(format!("trascii '{}/trace.raw'", folder.display()))
        .ok();
    assert_eq!(printed.stdout, scratch.read(folder.join("trace.txt")));
}
