//! The flight recorder under strain: it never holds the program up, and a snapshot explains its trigger.

use crate::*;
use trtools_testkit::require;

/// With and without restartable sequences, so in the lanes and in the spill ring.
const PATHS: [&str; 2] = ["env", "env GLIBC_TUNABLES=glibc.pthread.rseq=0"];
const TRACEX: &str = "tracex -e leaf -e noise -e last -e rest";
/// Far longer than a quick call takes, even on a busy machine.
const WATCH: &str = "--slower handle=250ms";
const WHOLE_CALL: &str = "\
enter handle
  enter leaf
  exit leaf
  enter leaf
  exit leaf
  enter leaf
  exit leaf
  enter last
  exit last
exit handle
";

fn watched() -> Scratch {
    built("$CC watched.c -o watched")
}

/// A CPU that the tests may run on.
fn one_cpu() -> &'static str {
    "taskset -c $(grep -Po 'Cpus_allowed_list:\\s*\\K[0-9]+' /proc/self/status)"
}

/// The slow call that `tracex` announced for a snapshot.
struct Slow {
    /// Its events, and those inside it.
    inside: Trace,
    /// The gaps in it, in microseconds.
    gaps: Vec<(f64, f64)>,
}

/// Checks that a snapshot has the call that was announced for it, with the length that was announced.
#[track_caller]
fn slow_call(scratch: &Scratch, said: &str, number: u32, function: &str) -> Slow {
    let pattern = format!(
        r"{function} took ([0-9.]+) ms \(call (\d+)\): saved \d+ events as trace.snap{number}\."
    );
    let found = regex::Regex::new(&pattern)
        .unwrap()
        .captures_iter(said)
        .last()
        .expect(said);
    let (took, call): (f64, u64) = (found[1].parse().unwrap(), found[2].parse().unwrap());
    let text = scratch
        .sh(format!("trascii trace.snap{number}"))
        .ok()
        .stdout;
    let mut events = Trace::parse(&text).events;
    let entry = events.iter().position(|it| it.call == Some(call)).unwrap();
    let end = events.iter().rposition(|it| it.call == Some(call)).unwrap();
    let (tid, began, ended) = (events[entry].tid, events[entry].time, events[end].time);
    assert_eq!(events[entry].function, function);
    assert!(
        (ended - began - took * 1000.0).abs() < 2.0,
        "{began} {ended} {took}"
    );
    let events = events
        .drain(entry..=end)
        .filter(|it| it.tid == tid)
        .collect();
    let gap = |line: &str| {
        let (from, to) = line
            .strip_prefix(&format!("# gap {tid} "))?
            .split_once(' ')?;
        Some((from.parse().unwrap(), to.parse().unwrap()))
    };
    Slow {
        inside: Trace { events },
        gaps: text
            .lines()
            .filter_map(gap)
            .filter(|&(from, _)| from >= began)
            .collect(),
    }
}

#[test]
fn a_program_never_sleeps_for_a_stopped_tracex_and_every_event_is_accounted_for() {
    require!("gcc");
    let scratch = watched();
    for path in PATHS {
        let command = format!("{path} {TRACEX} --ring 1M {WATCH} -- ./watched");
        let mut running = Running::start(&scratch, &command);
        running.ask("quick=1");
        running.signal(Signal::STOP);
        let slept: u64 = running.ask("quick=200000").parse().unwrap();
        // A page fault may sleep, but waiting for room would never end.
        assert!(slept < 10, "{slept}");
        running.signal(Signal::CONT);
        let (_, said) = running.finish();
        let (events, lost) = summary(&said);
        let left = 200_001 * 10 - events;
        assert!(events >= 65_536 && lost == 0, "{said}");
        assert!(
            said.contains(&format!("; {left} older events left")),
            "{said}"
        );
        let text = scratch.sh("trascii trace").ok().stdout;
        assert_eq!(text.matches("# gap ").count(), 1);
        assert!(
            Trace::parse(&text)
                .outline()
                .ends_with(&WHOLE_CALL.repeat(6000))
        );
    }
}

#[test]
fn a_call_that_outgrows_the_ring_has_its_length_a_gap_and_the_size_that_would_serve() {
    require!("gcc");
    let scratch = watched();
    for path in PATHS {
        let record = |size: &str| {
            let command = format!(
                "{path} {} {TRACEX} --ring {size} {WATCH} -- ./watched",
                one_cpu()
            );
            let mut running = Running::start(&scratch, &command);
            running.ask("quick=1");
            running.signal(Signal::STOP);
            running.ask("busy=200000");
            running.signal(Signal::CONT);
            running.finish().1
        };
        let said = record("1M");
        let slow = slow_call(&scratch, &said, 1, "handle");
        assert_eq!(slow.gaps.len(), 1, "{said}");
        assert!(slow.inside.calls()["leaf"] < 200_000);
        assert_eq!(summary(&said).1, 0);

        let size = said
            .split_once("; --ring ")
            .expect(&said)
            .1
            .split(' ')
            .next()
            .unwrap();
        assert!(["7M", "8M"].contains(&size), "{said}");
        let said = record(size);
        let slow = slow_call(&scratch, &said, 1, "handle");
        assert!(
            slow.gaps.is_empty() && warnings(&said).iter().all(|it| it.contains("slower path")),
            "{said}"
        );
        assert_eq!(slow.inside.calls()["leaf"], 200_003);
    }
}

#[test]
fn a_busy_child_does_not_push_out_the_inside_of_a_slow_call() {
    require!("gcc");
    let scratch = watched();
    for path in PATHS {
        let command = format!(
            "{path} {} {TRACEX} --ring 4M {WATCH} -- ./watched quick=5 crowded",
            one_cpu()
        );
        let said = scratch.sh(command).ok().stderr;
        let slow = slow_call(&scratch, &said, 1, "handle");
        assert_eq!(
            (slow.inside.outline().as_str(), slow.gaps),
            (WHOLE_CALL, vec![])
        );
        let noise = calls(&scratch, "trace.snap1", "noise");
        assert!((130_000..250_000).contains(&noise), "{noise}");
    }
}

#[test]
fn no_children_leaves_the_child_out() {
    require!("gcc");
    let scratch = watched();
    for options in ["", WATCH] {
        scratch
            .sh(format!(
                "{TRACEX} -e handle --no-children {options} -- ./watched crowded"
            ))
            .ok();
        assert_eq!(read(&scratch, "trace").outline(), WHOLE_CALL);
    }
    scratch
        .sh("tracex --no-children -- sh -c './watched quick=1; true'")
        .ok_saying("leave out --no-children");
}

#[test]
fn a_slow_call_is_saved_though_tracex_was_stopped_until_it_had_left_the_ring() {
    require!("gcc");
    let scratch = watched();
    for path in PATHS {
        let command = format!(
            "{path} {} {TRACEX} --ring 1M {WATCH} -- ./watched",
            one_cpu()
        );
        let mut running = Running::start(&scratch, &command);
        running.ask("quick=1");
        running.signal(Signal::STOP);
        for order in ["sleep=300", "noise=300000"] {
            running.ask(order);
        }
        running.signal(Signal::CONT);
        let slow = slow_call(&scratch, &running.finish().1, 1, "handle");
        assert_eq!(slow.inside.outline(), "enter handle\nexit handle\n");
        assert_eq!(
            slow.gaps,
            [(slow.inside.events[0].time, slow.inside.events[1].time)]
        );
    }
}

#[test]
fn slow_calls_that_a_stopped_tracex_missed_are_counted() {
    require!("gcc");
    let scratch = watched();
    let mut running = Running::start(&scratch, &format!("{TRACEX} {WATCH} -- ./watched"));
    running.ask("quick=1");
    running.signal(Signal::STOP);
    for order in ["sleep=300", "sleep=300", "quick=40000", "sleep=300"] {
        running.ask(order);
    }
    running.signal(Signal::CONT);
    let (_, said) = running.finish();
    assert!(said.contains("counted 2 slow calls"), "{said}");
    assert_eq!(
        slow_call(&scratch, &said, 1, "handle").inside.outline(),
        WHOLE_CALL
    );
}

#[test]
fn a_call_that_never_returns_is_timed_to_its_unwinding_or_its_end() {
    require!("gcc");
    let scratch = watched();
    for path in PATHS {
        // Neither a quick unwinding nor an exit in a pause may pass for a slow call.
        let orders = "thrown nap=300 thrown=300 pause resume nap=300 noise=1 crash=300";
        let command = format!("{path} {TRACEX} {WATCH} -- ./watched {orders}");
        let said = scratch.sh(command).ends_with(137, "0 lost").stderr;
        for number in [1, 2] {
            let outline = slow_call(&scratch, &said, number, "handle")
                .inside
                .outline();
            assert!(outline.ends_with("exit leaf\nunwind handle\n"), "{outline}");
        }
        assert!(!said.contains("snap3"), "{said}");
        assert_eq!(said.matches("an upper bound").count(), 2, "{said}");
    }
}

#[test]
fn calls_that_may_only_have_been_unwound_late_leave_snapshots_for_the_others() {
    require!("gcc");
    let scratch = watched();
    // With only `handle` enabled, nothing shows that the sleep comes after the unwinding.
    let orders = "thrown nap=300 ".repeat(3) + "sleep=300";
    let command = format!("tracex -e handle {WATCH} --max-snapshots 2 -- ./watched {orders}");
    let said = scratch
        .sh(command)
        .ok_saying("2 more watched calls never returned")
        .stderr;
    let slow = slow_call(&scratch, &said, 2, "handle");
    assert_eq!(slow.inside.outline(), "enter handle\nexit handle\n");
}

#[test]
fn a_slow_call_that_is_still_open_at_the_end_is_reported() {
    require!("gcc");
    let scratch = watched();
    let mut target = Running::start(&scratch, "./watched");
    target.ask("quick=1");
    let mut tracex =
        crate::attach::attach(&scratch, &target, "-e handle --slower handle=1ms --for 2");
    target.say("sleep=4000");
    let said = tracex.line();
    assert!(
        said.contains("still open") && said.contains("handle had taken"),
        "{said}"
    );
}

#[test]
fn a_tail_call_is_timed_through_traced_code_and_draws_a_warning_otherwise() {
    require!("gcc");
    let scratch = watched();
    let command = format!("{TRACEX} --slower 'jump_*=250ms' -- ./watched jumps=300 noise=1");
    let said = scratch
        .sh(command)
        .ok_saying("-fno-optimize-sibling-calls")
        .stderr;
    for (number, function) in [(1, "jump_to_traced"), (2, "jump_to_traced_pointer")] {
        assert_eq!(
            slow_call(&scratch, &said, number, function).inside.calls()["rest"],
            1
        );
    }
    let warned: Vec<_> = (said
        .lines()
        .filter_map(|line| line.split_once(" ended in a tail call")))
    .map(|(start, _)| start.rsplit(' ').next().unwrap())
    .collect();
    assert_eq!(warned, ["jump_to_libc", "jump_to_libc_pointer"]);
}

#[test]
fn a_slow_call_is_saved_with_every_clock_with_system_calls_and_in_an_attached_process() {
    require!("gcc");
    let scratch = watched();
    let check = |said: &str, expected: &str| {
        assert_eq!(
            slow_call(&scratch, said, 1, "handle").inside.outline(),
            expected
        );
    };
    let with_sleep = WHOLE_CALL.replace(
        "  enter last",
        "  enter sys:clock_nanosleep\n  exit sys:clock_nanosleep\n  enter last",
    );
    for (options, expected) in [
        ("--clock monotonic", WHOLE_CALL),
        ("--clock coarse", WHOLE_CALL),
        ("--syscalls", &with_sleep),
    ] {
        let command =
            format!("{TRACEX} {WATCH} {options} -- ./watched noise=900000 nap=1 sleep=300");
        check(&scratch.sh(command).ok().stderr, expected);
    }
    let mut target = Running::start(&scratch, "./watched");
    target.ask("quick=1");
    let options = format!("{} {WATCH}", &TRACEX["tracex".len()..]);
    let mut tracex = crate::attach::attach(&scratch, &target, &options);
    target.ask("sleep=300");
    check(&tracex.line(), WHOLE_CALL);
    crate::attach::detach(tracex);
}

#[test]
fn a_big_endian_program_under_an_emulator_has_its_slow_calls_saved() {
    require!("mips-linux-gnu-gcc", "qemu-mips");
    let scratch =
        built("trcc -f ordfile mips-linux-gnu-gcc -O2 -static -pthread watched.c -o watched");
    let command =
        format!("{TRACEX} --ring 1M {WATCH} -- qemu-mips ./watched noise=50000 sleep=300");
    let said = scratch.sh(command).ok().stderr;
    assert_eq!(
        slow_call(&scratch, &said, 1, "handle").inside.outline(),
        WHOLE_CALL
    );
    let left = 100_010 - summary(&said).0;
    assert!(said.contains(&format!("; {left} older")), "{said}");
}

#[test]
fn keep_worst_replaces_the_mildest_snapshot() {
    require!("gcc");
    let scratch = watched();
    let orders = "sleep=600 sleep=20 sleep=900 sleep=20";
    let command = format!(
        "{TRACEX} --slower handle=10ms --max-snapshots 2 --keep-worst -- ./watched {orders}"
    );
    let said = scratch.sh(command).ok().stderr;
    assert!(said.contains("left out 2 others"), "{said}");
    for (number, at_least) in [(1, 600e3), (2, 900e3)] {
        let events = slow_call(&scratch, &said, number, "handle").inside.events;
        assert!(events[events.len() - 1].time - events[0].time >= at_least);
    }
}

#[test]
fn threads_that_move_between_a_busy_cpu_and_a_quiet_one_have_no_holes() {
    require!("gcc");
    let scratch = watched();
    for path in PATHS {
        let outcome = scratch
            .sh(format!("{path} {TRACEX} --ring 1M -- ./watched wander=40"))
            .ok();
        let made: u64 = outcome.stdout.trim().parse().unwrap();
        let trace = read(&scratch, "trace");
        let left = 2 * made - trace.events.len() as u64;
        assert!(
            outcome.stderr.contains(&format!("; {left} older")),
            "{}",
            outcome.stderr
        );
        // A hole would leave the quiet CPU with more than its share.
        let busy = trace.events.iter().filter(|it| it.cpu == 0).count();
        let cpus = std::thread::available_parallelism().unwrap().get();
        let turns = busy / 10_000 + 4;
        assert!(busy == 0 || trace.events.len() - busy <= turns * 20 * cpus);
        assert!(trace.events.iter().filter(|it| it.call.is_none()).count() <= 2);
    }
}
