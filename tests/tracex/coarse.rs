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

#[test]
fn counts_are_exact_and_a_long_call_has_its_length_or_none() {
    require!("gcc", "taskset");
    let scratch = built("$CC paced.c -o paced");
    for (command, least_timed) in [
        ("tracex --clock coarse -- ./paced", 1),
        ("taskset -c 0 tracex --clock coarse -- ./paced", 100),
        // The collector loses its CPU again and again.
        ("tracex --clock coarse -- ./paced interrupt", 1),
    ] {
        let printed = scratch.sh(command).ok_saying(" 0 lost").stdout;
        assert_eq!(calls(&scratch, "trace", "tiny"), 100 * 20_000);
        let mut timed = 0;
        for (traced, least, most) in lengths(&scratch, &printed) {
            if let Some(traced) = traced {
                assert!(
                    traced > least - 50.0 && traced < most + 50.0,
                    "{traced} {least} {most}"
                );
                timed += 1;
            }
        }
        assert!(timed >= least_timed, "{command}: {timed}");
    }
}
