//! A second recorder on an OUT that is being written is refused.

use crate::*;
use trtools_testkit::require;

const REFUSAL: &str = "is being written by process";

#[test]
fn the_second_is_refused_and_the_first_keeps_its_files() {
    require!("gcc");
    let scratch = obedient();
    scratch.sh("mkdir folder; ln -s . here").ok();
    for first in ["tracex --", "tracex --ring 1M --"] {
        let mut running = Running::start(&scratch, &format!("{first} ./obey"));
        let pid = running.ask("pid");
        running.ask("work=7");
        for second in [
            "tracex -- touch ran",
            "tracex --ring 1M -o here/trace -- touch ran",
            "tracex -o trace.snap1 -- touch ran",
            "tracex ordfile funcfile folder/../trace touch ran",
            "tracex --kernel obey -- touch ran",
            &format!("tracex -p {pid} --for 0.01"),
            "truss --trace trace touch ran",
            "tracer listen 127.0.0.1:0 --trace trace",
        ] {
            let message = format!("{REFUSAL} {}", running.pid());
            scratch.sh(second).fails(1, &message);
        }
        for other in ["trace2", "folder/trace"] {
            let command = format!("tracex -o {other} -- ./obey work=1");
            scratch.sh(command).ok_saying(" 0 lost");
        }
        assert_eq!(running.finish().0, 0);
        assert_eq!(calls(&scratch, "trace", "work"), 7);
        assert!(!scratch.path("ran").exists());
    }
}

#[test]
fn the_lock_leaves_no_file_and_the_command_does_not_inherit_it() {
    require!("gcc");
    let scratch = obedient();
    let before = scratch.list();
    let mut running = Running::start(&scratch, "tracex --ring 1M -- ./obey");
    running.ask("work=1");
    assert_eq!(scratch.list(), before);
    running.signal(Signal::KILL);
    let second = scratch.sh("tracex -- ./obey work=2");
    second.ok_saying(" 0 lost");
    // The first command was still running.
    assert_eq!(running.ask("other=3"), "3");
    running.finish();
}

#[test]
fn of_many_that_start_together_one_runs() {
    let scratch = Scratch::new();
    // The one that runs waits until all the others have been refused.
    let script = "for i in 1 2 3 4 5 6; do
            { tracex -- sh -c 'echo ran; until [ $(ls refused.* | wc -l) = 5 ]; do sleep 0.01; done' ||
                touch refused.$i; } 2>/dev/null &
        done; wait";
    scratch.write("race", script);
    assert_eq!(scratch.sh("timeout 60 sh race").ok().stdout, "ran\n");
}

#[test]
fn a_device_takes_any_number_of_recorders() {
    require!("gcc");
    let scratch = obedient();
    let mut running = Running::start(&scratch, "tracex -o /dev/null -- ./obey");
    running.ask("work=1");
    let second = scratch.sh("tracex -o /dev/null -- ./obey work=1");
    second.ok_saying(" 0 lost");
    assert_eq!(running.finish().0, 0);
}

#[test]
fn the_recorder_for_boards_refuses_too() {
    require!("gcc");
    let scratch = built("trinsert --collector trcollect -- gcc; $CC obey.c -o obey");
    let mut running = Running::start(&scratch, "./trcollect ./obey");
    running.ask("work=7");
    scratch.sh("./trcollect touch ran").fails(1, REFUSAL);
    assert_eq!(running.finish().0, 0);
    assert_eq!(calls(&scratch, "trace.raw", "work"), 7);
    assert!(!scratch.path("ran").exists());
}
