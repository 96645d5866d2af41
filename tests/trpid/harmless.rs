//! The target behaves as it does untraced, and counts stay exact.

use crate::{built, counts};
use trtools_testkit::require;

/// With the program's own functions probed, and again with every function, each by both methods.
fn work_is_counted(source: &str, expected: (u64, u64)) {
    require!("gcc");
    let scratch = built("gcc", source);
    for (method, functions) in [
        ("", "a.out:work"),
        ("", ":"),
        ("--stop", "a.out:work"),
        ("--stop", ":"),
    ] {
        assert_eq!(
            counts(&scratch, method, functions)["work"],
            expected,
            "{method} {functions}"
        );
    }
}

#[test]
fn many_threads_under_a_rain_of_signals() {
    require!("gcc");
    let scratch = built("gcc", "threads.c");
    for method in ["", "--stop"] {
        let counts = counts(&scratch, method, "a.out:");
        assert_eq!(counts["work"], (8000, 8000));
        assert_eq!(counts["in_handler"], (800, 800));
    }
}

#[test]
fn children_are_neither_counted_nor_killed_and_exec_is_followed() {
    work_is_counted("children.c", (7, 7));
}

#[test]
fn the_programs_own_sigtrap_keeps_its_handler_and_mask() {
    work_is_counted("own_traps.c", (12, 12));
}

#[test]
fn a_probed_instruction_faults_in_its_own_place_and_fires_once() {
    work_is_counted("faults.c", (6, 3));
}

#[test]
fn real_programs_give_the_same_output_with_every_function_probed() {
    let scratch = trtools_testkit::Scratch::new();
    scratch.write(
        "run.sh",
        "for n in 3 1 2; do echo $((n * 7)); done | sort -n; x=$(echo a); echo $x",
    );
    let all = "trpid -q -o /dev/null -n 'pid$target::: { @ = count(); }'";
    for command in ["sh run.sh", "sed s/o/0/g run.sh", "ls -l run.sh"] {
        let plain = scratch.sh(command).ok();
        assert_eq!(scratch.sh(format!("{all} -c '{command}'")).ok(), plain);
    }
}

#[test]
fn sigtrap_reaches_its_handler_while_threads_that_block_it_hit_breakpoints() {
    require!("gcc");
    let counts = counts(&built("gcc", "shared_traps.c"), "--stop", "a.out:");
    assert_eq!(counts["on_trap"], (200, 200));
}

#[test]
fn a_sandbox_sees_no_system_call_of_ours() {
    require!("gcc");
    let counts = counts(&built("gcc", "sandbox.c"), "", "a.out:work");
    assert_eq!(counts["work"], (1, 1));
}
