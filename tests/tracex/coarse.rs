//! `--clock coarse`.

use crate::*;
use trtools_testkit::require;

/// Each call of `wait_a_while`, as the trace and as the program itself timed it, in microseconds.
fn lengths(scratch: &Scratch, printed: &str) -> Vec<(Option<f64>, f64, f64)> {
    let text = scratch
        .sh("trascii trace | tdiff | grep -v enter | grep wait_a_while")
        .ok()
        .stdout;
    assert_eq!(text.lines().count(), printed.lines().count());
    let pair = |(line, own): (&str, &str)| {
        let (least, most) = own.split_once(' ').unwrap();
        let duration = line.split_whitespace().nth(2).unwrap();
        (
            duration.parse().ok(),
            least.parse().unwrap(),
            most.parse().unwrap(),
        )
    };
    text.lines().zip(printed.lines()).map(pair).collect()
}

/// Records `command`, checks every count and duration, and returns how many of
/// the 100 long calls have a duration.
fn timed_calls(scratch: &Scratch, command: &str) -> usize {
    let printed = scratch.sh(command).ok_saying(" 0 lost").stdout;
    assert_eq!(calls(scratch, "trace", "tiny"), 100 * 20_000);
    let mut timed = 0;
    for (traced, least, most) in lengths(scratch, &printed) {
        if let Some(traced) = traced {
            assert!(
                traced > least - 50.0 && traced < most + 50.0,
                "{traced} {least} {most}"
            );
            timed += 1;
        }
    }
    timed
}

#[test]
fn counts_are_exact_and_most_long_calls_have_their_length() {
    require!("gcc", "taskset");
    let scratch = built("$CC paced.c -o paced");
    for (command, least_timed) in [
        ("tracex --clock coarse -- ./paced", 90),
        // With no CPU to spare, times come from the counter, which never stalls.
        ("taskset -c 0 tracex --clock coarse -- ./paced", 100),
        // The collector loses its CPU during every tenth call.
        ("tracex --clock coarse -- ./paced interrupt", 80),
    ] {
        // A busy machine stalls the collector by chance, so a run may fall short of the figure.
        // No run may give a wrong duration.
        let mut runs = Vec::new();
        while runs.last().is_none_or(|&timed| timed < least_timed) {
            assert!(
                runs.len() < 10,
                "{command} timed only {runs:?} of 100 calls"
            );
            runs.push(timed_calls(&scratch, command));
        }
    }
}
