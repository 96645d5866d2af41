//! The command behaves as it does alone, and its trace is true.

use crate::*;
use trtools_testkit::require;

#[test]
fn statuses_are_the_commands() {
    require!("gcc");
    let scratch = obedient();
    scratch
        .sh("tracex ordfile funcfile out ./obey exit=7")
        .fails(7, " 0 lost");
    scratch
        .sh("tracex -- ./obey raise=15")
        .fails(143, " 0 lost");
    scratch
        .sh("tracex -- ./missing")
        .fails(127, "cannot run ./missing");
    scratch
        .sh("tracex -- ./funcfile")
        .fails(126, "cannot run ./funcfile");
    assert_eq!(
        calls(&scratch, "trace", "main"),
        1,
        "a command that never started replaces nothing"
    );
}

#[test]
fn streams_and_signal_state_are_inherited() {
    let scratch = Scratch::new();
    let show = "sh -c 'cat; ls /proc/$$/fd; exec grep ^Sig[BI] /proc/self/status'";
    for before in [
        "echo in |",
        "trap '' PIPE HUP; echo in |",
        "echo in | env --block-signal=USR2,TERM",
    ] {
        let alone = scratch.sh(format!("{before} {show}")).ok().stdout;
        assert_eq!(
            scratch.sh(format!("{before} tracex -- {show}")).ok().stdout,
            alone
        );
    }
    let status = "env --ignore-signal=CHLD tracex -- grep -c . /nowhere";
    scratch.sh(status).fails(2, " 0 events");
    scratch.sh("tracex -- test ! -e /proc/self/fd/0 <&-").ok();
}

#[test]
fn a_signal_reaches_the_command_once_however_it_is_sent() {
    require!("gcc");
    let scratch = obedient();
    let mut running = Running::start(&scratch, "tracex -- ./obey");
    running.ask("catch=2");
    running.ask("catch=28");
    for count in 1..=6 {
        match count % 2 {
            0 => running.signal(Signal::INT),
            _ => running.signal_group(Signal::INT),
        }
        // tracex passes signals on in order, so a second delivery would come before this marker.
        running.signal(Signal::WINCH);
        wait_until("the marker arrives", || {
            running.ask("caught=28") == count.to_string()
        });
        assert_eq!(running.ask("caught=2"), count.to_string());
    }
    running.ask("work=5");
    running.signal_group(Signal::TERM);
    let (status, stderr) = running.finish();
    assert_eq!((status, summary(&stderr).1), (143, 0));
    assert_eq!(calls(&scratch, "trace", "work"), 5);
}

#[test]
fn a_funcfile_chooses_the_functions() {
    require!("gcc");
    let scratch = obedient();
    scratch.write(
        "some",
        "\u{feff}# two of them\r\n  work \r\n\r\nna?\r\nwrok\r\n",
    );
    let run = scratch.sh("tracex ordfile some out ./obey work=3 other=4 nap=0");
    let stderr = run.ok_saying("some:5").stderr;
    assert_eq!(summary(&stderr), (8, 0));
    assert_eq!(
        read(&scratch, "ordfile out").calls(),
        [("nap".into(), 1), ("work".into(), 3)].into()
    );
    scratch
        .sh("tracex -e '/^(work|other)$/' -x work -- ./obey work=3 other=4")
        .ok();
    assert_eq!(
        read(&scratch, "trace").calls(),
        [("other".into(), 4)].into()
    );
}

#[test]
fn times_agree_with_the_programs_own_clock() {
    require!("gcc");
    let scratch = obedient();
    // Each order comes with the microseconds in one unit of its answer.
    let nap = ("nap=20", 1000.0);
    for (clock, waits) in [
        ("counter", [nap, ("rollover", 1.0)]),
        ("monotonic", [nap, nap]),
    ] {
        let orders = format!("clock {} clock {} clock", waits[0].0, waits[1].0);
        let command = format!("tracex --clock {clock} -e nap -e await_rollover -- ./obey {orders}");
        let printed = scratch.sh(command).ok().stdout;
        let answers = Vec::from_iter(printed.lines().map(|line| line.parse::<f64>().unwrap()));
        let events = read(&scratch, "trace").events;
        assert_eq!(events.len(), 4);
        for (at, (_, unit)) in [0, 2].into_iter().zip(waits) {
            let took = events[at + 1].time - events[at].time;
            let (least, most) = (answers[at + 1] * unit, answers[at + 2] - answers[at] + 1.0);
            assert!(
                took > least * 0.9995 && took < most * 1.0005,
                "{least} {took} {most}"
            );
        }
    }
}

#[test]
fn each_cpu_gets_a_file_and_an_earlier_runs_files_all_go() {
    require!("gcc", "taskset");
    let scratch = obedient();
    let allowed = scratch.sh("taskset -cp $$ | sed 's/.*[ ,-]//'").ok().stdout;
    let cpu = allowed.trim();
    scratch.sh("tracex -o out -- ./obey work; for name in cpu999 snap3.cpu0 cpux; do cp $(ls out.cpu* | head -1) out.$name; done").ok();
    scratch
        .sh(format!("tracex -o out -- taskset -c {cpu} ./obey work=2"))
        .ok();
    let mut names = scratch.list();
    names.retain(|name| name.starts_with("out"));
    assert_eq!(names, [format!("out.cpu{cpu}"), "out.cpux".into()]);
    assert!(
        read(&scratch, "out")
            .events
            .iter()
            .all(|event| event.cpu.to_string() == cpu)
    );
}

#[test]
fn nothing_is_lost_when_the_collector_falls_behind() {
    require!("gcc");
    let scratch = obedient();
    for rseq in [1, 0] {
        let command =
            format!("env GLIBC_TUNABLES=glibc.pthread.rseq={rseq} tracex -e work -- ./obey");
        let mut running = Running::start(&scratch, &command);
        let pid = running.ask("pid");
        running.signal(Signal::STOP);
        running.say("work=1500000");
        let state = format!("/proc/{pid}/syscall");
        wait_until("it waits for room", || {
            scratch.read(&state).starts_with("202 ")
        });
        running.signal(Signal::CONT);
        assert_eq!(running.line(), "1500000");
        assert_eq!(summary(&running.finish().1), (3_000_000, 0));
        assert_eq!(calls(&scratch, "trace", "work"), 1_500_000);
    }
}

#[test]
fn without_tracex_the_runtime_makes_no_system_call() {
    require!("gcc", "strace");
    let scratch = built("$CC stepping.c -o traced; gcc -O2 stepping.c -o plain");
    let names = |program| {
        let listing = format!("strace -o calls ./{program}; cut -d'(' -f1 calls | grep -v mmap");
        scratch.sh(listing).ok().stdout
    };
    assert_eq!(names("traced"), names("plain"));
}

#[test]
fn any_signal_is_the_commands_and_so_are_its_pipes() {
    require!("gcc");
    let scratch = obedient();
    let mut running = Running::start(&scratch, "tracex -- ./obey");
    for signal in [Signal::WINCH, Signal::ABORT, Signal::POWER] {
        let number = signal.as_raw();
        running.ask(&format!("catch={number}"));
        running.signal(signal);
        wait_until("it arrives", || {
            running.ask(&format!("caught={number}")) == "1"
        });
    }
    assert_eq!(
        running.ask("close=1"),
        "",
        "the end of its output shows while it runs"
    );
    assert_eq!(running.finish().0, 0);
}

#[test]
fn job_control_and_ctrl_c_work_in_a_terminal() {
    require!("gcc", "script");
    let scratch = obedient();
    let mut shell = Running::start(&scratch, "script -qec 'bash --norc -i' /dev/null");
    let read_until = |shell: &mut Running, text: &str| {
        let mut seen = String::new();
        while !seen.contains(text) {
            assert!(
                shell.output.read_line(&mut seen).unwrap() > 0,
                "no {text} in {seen}"
            );
        }
        seen
    };
    shell.say("tracex -- ./obey raise=20 work=41");
    read_until(&mut shell, "Stopped");
    shell.say("fg");
    read_until(&mut shell, " 0 lost");
    assert_eq!(calls(&scratch, "trace", "work"), 41);

    shell.say("bash -c 'tracex -- ./obey work=0077 nap=60000; echo went on $?'");
    read_until(&mut shell, "77\r");
    shell.say("\x03");
    let mut seen = read_until(&mut shell, " 0 lost");
    shell.say("echo status $?; exit");
    seen += &read_until(&mut shell, "status 130");
    assert!(!seen.contains("went on 130"), "{seen}");
    shell.finish();
}
