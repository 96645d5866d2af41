//! `--clock coarse`.

use crate::*;
use trtools_testkit::require;

/// Records `command`, and returns how many of its 100 long calls have a duration.
/// Each has either the length that the program measured, or an end in a stall.
fn timed_calls(scratch: &Scratch, command: &str) -> usize {
    let printed = scratch.sh(command).ok_saying(" 0 lost").stdout;
    assert_eq!(calls(scratch, "trace", "tiny"), 100 * 20_000);
    let lines = "trascii trace | grep -E 'wait_a_while|^# (time|stall)' > long && tdiff < long";
    let text = scratch.sh(lines).ok().stdout;
    let number = |line: &str, column| line.split_whitespace().nth(column)?.parse::<f64>().ok();
    let lines_with = |word| text.lines().filter(move |line| line.contains(word));
    let stalls = lines_with("# stall").map(|it| number(it, 2).unwrap()..number(it, 3).unwrap());
    let stalls = Vec::from_iter(stalls);
    let is_stalled = |line| (stalls.iter()).any(|it| it.contains(&number(line, 0).unwrap()));

    assert_eq!(lines_with(" exit ").count(), 100);
    let ends = lines_with(" enter ").zip(lines_with(" exit "));
    let mut timed = 0;
    for ((enter, exit), own) in ends.zip(printed.lines()) {
        let allowed = number(own, 0).unwrap() - 50.0..number(own, 1).unwrap() + 50.0;
        match number(exit, 2) {
            Some(traced) => assert!(allowed.contains(&traced), "{traced} {allowed:?}"),
            None => assert!(is_stalled(enter) || is_stalled(exit), "{enter}\n{exit}"),
        }
        timed += usize::from(number(exit, 2).is_some());
    }
    timed
}

#[test]
fn counts_are_exact_and_long_calls_have_their_length_outside_stalls() {
    require!("gcc", "taskset");
    let scratch = built("$CC paced.c -o paced");
    // With no CPU to spare, times come from the counter, which never stalls.
    let pinned = "taskset -c 0 tracex --clock coarse -- ./paced";
    assert_eq!(timed_calls(&scratch, pinned), 100);
    // With an argument, the collector loses its CPU during every tenth call.
    for argument in ["", "interrupt"] {
        let command = format!("tracex --clock coarse -- ./paced {argument}");
        // How often it stalls by chance depends on the machine, so the bound is loose.
        let timed = timed_calls(&scratch, &command);
        assert!(timed >= 10, "{command} timed only {timed} of 100 calls");
    }
}
