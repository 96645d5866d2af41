//! A cycle counter that jumps, resets or changes its rate, and programs in other time namespaces.

use crate::*;
use trtools_testkit::{can_unshare, require};

/// How many calls `./fickle` times for each line.
const ROUND: usize = 8;
const CHANGED: &str = "the cycle counter jumped or changed its rate";
/// Jumps of hours and of milliseconds, each way, and other rates.
const CHANGES: [&str; 8] = [
    "30000000000000 100",
    "-30000000000000 100",
    "10000000 100",
    "-10000000 100",
    "0 200",
    "0 50",
    "reset 100",
    "reset 130",
];

fn fickle() -> Scratch {
    built(
        "$CC fickle.c -o fickle; gcc -O2 -shared -fPIC fickle_library.c -o counter.so
         gcc -O2 -shared -fPIC -DIN_VDSO fickle_library.c -o vdso.so",
    )
}

/// A call's duration in the trace, if it has one, and its bounds by the program's own clock.
type Timed = (Option<f64>, [f64; 2]);

/// `./fickle` under `tracex`.
struct Session<'a> {
    scratch: &'a Scratch,
    running: Running,
    /// How many snapshots the flight recorder has saved.
    snapshots: Option<u32>,
    /// The least and the most that each call can have taken, in microseconds.
    bounds: Vec<[f64; 2]>,
}

impl<'a> Session<'a> {
    fn start(scratch: &'a Scratch, command: &str) -> Self {
        scratch.sh("rm -f counter trace.*").ok();
        Self {
            scratch,
            running: Running::start(scratch, command),
            snapshots: command.contains("--ring").then_some(0),
            bounds: Vec::new(),
        }
    }

    /// Has a round of calls made, and waits until `tracex` has seen them.
    fn round(&mut self, change: &str) {
        let answer = self.running.ask(change);
        let numbers = Vec::from_iter(answer.split(' ').map(|it| it.parse::<f64>().unwrap()));
        self.bounds.extend(numbers.as_chunks().0);
        if let Some(count) = &mut self.snapshots {
            *count += 1;
            self.running.signal(Signal::USR1);
            wait_until_whole(self.scratch, &format!("trace.snap{count}"));
        } else {
            wait_until("the calls are written", || {
                exits_so_far(self.scratch, "wait_a_while") == self.bounds.len() as u64
            });
        }
    }

    /// Returns what `tracex` said, and each call's duration with its bounds.
    fn finish(self) -> (String, Vec<Timed>) {
        let (status, said) = self.running.finish();
        assert_eq!((status, summary(&said).1), (0, 0), "{said}");
        let exits = "trascii trace | grep -v tiny | tdiff | grep ' exit .*wait_a_while'";
        let text = self.scratch.sh(exits).ok().stdout;
        assert_eq!(text.lines().count(), self.bounds.len());
        let duration = |line: &str| line.split_whitespace().nth(2).unwrap().parse().ok();
        (said, text.lines().map(duration).zip(self.bounds).collect())
    }
}

/// Checks every duration that there is, and returns how many each round has. The mock
/// counter is slow to read, so its rate is known less well than a real one's.
#[track_caller]
fn timed_by_round(calls: &[Timed]) -> Vec<usize> {
    for (index, &(duration, [least, most])) in calls.iter().enumerate() {
        let range = least * 0.97 - 500.0..most * 1.03 + 500.0;
        assert!(
            duration.is_none_or(|it| range.contains(&it)),
            "call {index} of {calls:?}"
        );
    }
    let timed = |round: &[Timed]| round.iter().filter(|it| it.0.is_some()).count();
    calls.chunks(ROUND).map(timed).collect()
}

/// Records each of [`CHANGES`] between calm rounds, and returns the fewest durations in such a round.
fn least_timed_between_changes(options: &str) -> usize {
    let scratch = fickle();
    let command = format!("env LD_PRELOAD=./counter.so tracex {options} -- ./fickle");
    let began = std::time::Instant::now();
    let mut session = Session::start(&scratch, &command);
    session.round("");
    let first_round_ended = began.elapsed();
    for change in CHANGES {
        session.round(change);
        session.round("");
    }
    let least = began.elapsed() - first_round_ended;
    let (said, calls) = session.finish();
    assert_eq!(said.matches("warning").count(), 1, "{said}");
    assert!(said.contains(CHANGED), "{said}");

    // `main` spans all the changes, and keeps its length.
    let trace = read(&scratch, "trace");
    let seconds = (trace.events.last().unwrap().time - trace.events[0].time) / 1e6;
    let range = least.as_secs_f64() * 0.97..began.elapsed().as_secs_f64() * 1.03;
    assert!(range.contains(&seconds), "{seconds} {range:?}");
    timed_by_round(&calls).into_iter().step_by(2).min().unwrap()
}

#[test]
fn times_are_right_again_after_each_change_of_the_counter() {
    require!("gcc");
    assert_eq!(least_timed_between_changes(""), ROUND);
}

#[test]
fn the_ring_reads_old_events_by_the_counter_of_their_time() {
    require!("gcc");
    let options = "--ring 1M --max-snapshots 100";
    assert_eq!(least_timed_between_changes(options), ROUND);
}

#[test]
fn the_coarse_clock_follows_the_counter() {
    require!("gcc");
    // It may stall by chance as well.
    assert!(least_timed_between_changes("--clock coarse") > 0);
}

#[test]
fn a_jump_is_not_taken_for_a_slow_call() {
    require!("gcc");
    let scratch = fickle();
    let options = "--ring 1M --slower wait_a_while=100s";
    let command = format!("env LD_PRELOAD=./counter.so tracex {options} -- ./fickle");
    let mut running = Running::start(&scratch, &command);
    for change in ["", CHANGES[0], "", CHANGES[1], ""] {
        running.ask(change);
    }
    let (status, said) = running.finish();
    assert!(status == 0 && said.contains(CHANGED), "{said}");
    assert!(
        !scratch.list().iter().any(|it| it.contains("snap")),
        "{said}"
    );
}

#[test]
fn busy_threads_stay_exact_across_jumps_with_any_recorder() {
    require!("gcc");
    const TINY: u64 = 50_000;
    let scratch = fickle();
    for options in ["--workers 1", "--workers 2", "--clock coarse", "--ring 64M"] {
        let command = format!("env LD_PRELOAD=./vdso.so tracex {options} -- ./fickle {TINY}");
        let mut session = Session::start(&scratch, &command);
        for change in ["", "100000000 100", "", "100000000 100", ""] {
            session.round(change);
        }
        let (said, mut timed) = session.finish();
        assert!(said.contains(CHANGED), "{options}: {said}");
        assert_eq!(calls(&scratch, "trace", "tiny"), 5 * 2 * TINY, "{options}");
        // Only tracex's clock jumped, so the program's own figure for a call that spans a jump is less.
        for round in [1, 3] {
            timed[round * ROUND + 3].0 = None;
        }
        let least = timed_by_round(&timed).into_iter().step_by(2).min().unwrap();
        assert!(least == ROUND || least > 0 && options.contains("coarse"));
    }
}

#[test]
fn a_program_whose_counter_is_not_that_of_tracex_gets_no_false_times() {
    require!("gcc");
    let scratch = fickle();
    for options in ["", "--ring 1M"] {
        for change in [CHANGES[0], CHANGES[1], "reset 100"] {
            let command = format!("tracex {options} -- env LD_PRELOAD=./counter.so ./fickle");
            let mut session = Session::start(&scratch, &command);
            for change in ["", change, ""] {
                session.round(change);
            }
            let (said, calls) = session.finish();
            assert!(said.contains("read differently in process"), "{said}");
            let timed = timed_by_round(&calls);
            assert_eq!([timed[0], timed[2]], [ROUND, 0], "{options} {change}");
        }
    }
}

#[test]
fn a_counter_that_falls_behind_shows_even_in_events_that_come_one_at_a_time() {
    require!("gcc");
    let scratch = fickle();
    let sparse = "trcc -f ordfile gcc -O2 -pthread -DPAUSE=30000 fickle.c -o fickle";
    scratch.sh(sparse).ok();
    for rseq in [1, 0] {
        let settings = format!("LD_PRELOAD=./counter.so GLIBC_TUNABLES=glibc.pthread.rseq={rseq}");
        let command = format!("tracex -e wait_a_while -- env {settings} ./fickle");
        let mut session = Session::start(&scratch, &command);
        session.round("0 20");
        session.round("");
        let (said, calls) = session.finish();
        assert!(said.contains("read differently in process"), "{said}");
        assert_eq!(timed_by_round(&calls[ROUND..]), [0]);
    }
}

#[test]
fn a_program_in_another_time_namespace_has_right_times() {
    require!("gcc", "unshare");
    if !can_unshare("--time") {
        return;
    }
    let scratch = fickle();
    let enter = |offset| format!("unshare --map-root-user --time --monotonic {offset}");
    let (ahead, behind) = (enter(100_000), enter(-2));
    for command in [
        format!("tracex --clock monotonic -- {ahead} ./fickle"),
        format!("tracex --clock monotonic -- {behind} --pid --fork ./fickle"),
        format!("tracex --clock monotonic --ring 1M -- {ahead} ./fickle"),
        format!("tracex --clock monotonic --syscalls -- {ahead} ./fickle"),
        format!("{ahead} tracex --clock monotonic -- {behind} ./fickle"),
        format!("tracex -- {ahead} ./fickle"),
    ] {
        let mut session = Session::start(&scratch, &command);
        session.round("");
        session.round("");
        let (said, calls) = session.finish();
        assert!(!said.contains("warning"), "{command}: {said}");
        assert_eq!(timed_by_round(&calls), [ROUND; 2], "{command}");
    }
}
