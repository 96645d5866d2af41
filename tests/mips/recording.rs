//! `tracex` and `trcollect` with an emulated program.

use crate::*;

#[test]
fn threads_cpus_and_times_are_the_programs_own() {
    for target in Target::HOSTED {
        let Some(scratch) = workshop(target, "gcc") else {
            continue;
        };
        let build = format!(
            "trcc -f ordfile {} -O2 -pthread waits.c -o prog",
            target.compiler("gcc")
        );
        let run = format!(
            "{build}; echo nap >funcfile; tracex ordfile funcfile out {} ./prog",
            target.runner()
        );
        let printed = scratch.sh(run).ok_saying("tracex: 4 events, 0 lost").stdout;
        assert_eq!(printed.lines().count(), 2);
        for line in printed.lines() {
            let words: Vec<f64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
            let (tid, cpu, measured) = (words[0] as u32, words[1] as u32, words[2]);
            let mut events = read(&scratch, &format!("out.cpu{cpu}")).events;
            events.retain(|event| event.tid == tid);
            let took = events[1].time - events[0].time;
            assert!(
                (20_000.0..=measured).contains(&took),
                "{took} against {line}"
            );
        }
    }
}

/// The count is in memory that the two sides read in opposite byte orders.
#[test]
fn dropped_events_are_counted() {
    let target = Target::O32;
    let Some(scratch) = workshop(target, "gcc") else {
        return;
    };
    scratch.write(
        "a.c",
        r#"#include <signal.h>
           #include <unistd.h>
           __attribute__((noinline)) void work(void) { __asm__(""); }
           int main(void) {
               kill(getppid(), SIGSTOP);
               for (int i = 0; i < 100000; i++) work();
               return kill(getppid(), SIGCONT);
           }"#,
    );
    let (cc, runner) = (target.compiler("gcc"), target.runner());
    let run = format!("trcc -f ordfile {cc} -O2 a.c; tracex --drop -e work -- {runner} ./a.out");
    let summary = scratch.sh(run).ok().stderr;
    let words: Vec<_> = summary.lines().last().unwrap().split(' ').collect();
    let [events, lost] = [1, 3].map(|at| words[at].parse::<u64>().unwrap());
    assert!(lost > 0 && events + lost == 200_000, "{summary}");
}

#[test]
fn the_board_collector_records_what_tracex_does() {
    for target in [Target::O32, Target::N64] {
        let Some(scratch) = workshop(target, "gcc") else {
            continue;
        };
        let (cc, runner) = (target.compiler("gcc"), target.runner());
        scratch
            .sh(format!(
                "trinsert --collector trcollect -- {cc} -Wall -Wextra -Werror -static"
            ))
            .ok();
        for case in ["tail_indirect", "longjmp_out", "coroutines"] {
            let script = format!(
                "trcc -f ordfile {cc} -O2 {case}.c -o prog; {runner} ./trcollect {runner} ./prog"
            );
            scratch.sh(script).ok_saying(" 0 lost");
            assert_eq!(
                read(&scratch, "trace.raw").outline(),
                record(&scratch, target).outline(),
                "{case}"
            );
        }
    }
}

/// qemu-user has no robust futexes to tell the program.
#[test]
fn the_program_outlives_a_killed_board_collector() {
    let Some(scratch) = workshop(Target::O32, "gcc") else {
        return;
    };
    scratch.write(
        "orphan.c",
        "#include <signal.h>
         #include <stdio.h>
         #include <unistd.h>
         void tick(void) {}
         int main(void) {
             kill(getppid(), SIGKILL);
             for (int i = 0; i < 100000; i++) tick();
             puts(\"done\");
         }",
    );
    let (cc, runner) = (Target::O32.compiler("gcc"), Target::O32.runner());
    let script = format!(
        "trinsert --collector trcollect -- {cc} -static; trcc -f ordfile {cc} orphan.c
         {runner} ./trcollect {runner} ./a.out | cat"
    );
    assert_eq!(scratch.sh(script).fails(137, "").stdout, "done\n");
}

/// qemu-user has no vDSO, so the search for it is tried on this machine.
#[test]
fn the_monotonic_clock_takes_no_more_system_calls_than_the_c_librarys() {
    trtools_testkit::require!("gcc", "strace");
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "#include <time.h>
         void tick(void) { struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now); }
         int main(void) { for (int i = 0; i < 100; i++) tick(); return 0; }",
    );
    let script = "trcc -f ordfile gcc a.c
         strace -o alone -e clock_gettime ./a.out
         tracex --clock monotonic -e tick -- strace -o traced -e clock_gettime ./a.out";
    scratch.sh(script).ok_saying(" 200 events, 0 lost");
    let [alone, traced] =
        ["alone", "traced"].map(|log| scratch.read(log).matches("clock_gettime(").count());
    assert!(traced <= 4 * alone, "{traced} against {alone}");
}
