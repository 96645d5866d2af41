//! What entry and return probes report.

use crate::{built, counts, traced};
use std::collections::BTreeMap;
use trtools_testkit::{Scratch, require};

#[test]
fn arguments_results_and_offsets_are_the_programs() {
    require!("gcc", "objdump");
    let scratch = built("gcc", "calls.c");
    let clauses = r#"
        pid$target:a.out:ten:entry {
            printf("%s %d %d %d %d %d %d %d %d %d %d\n", probemod,
                   arg0, arg1, arg2, arg3, arg4, arg5, arg6, arg7, arg8, arg9);
        }
        pid$target:a.out:ten:return { printf("%d at %d\n", arg1, arg0); }
        pid$target::hidden:return { printf("%s %d\n", probemod, (int)arg1); }"#;
    let listing = scratch.sh("objdump --disassemble=ten prog").ok().stdout;
    let address = |line: Option<&str>| {
        let digits = line.unwrap().trim().split([' ', ':']).next().unwrap();
        u64::from_str_radix(digits, 16).unwrap()
    };
    let find = |end| address(listing.lines().find(|line| line.trim_end().ends_with(end)));
    let offset = find("ret") - find("<ten>:");
    assert_eq!(
        traced(&scratch, "", clauses),
        format!("a.out 1 2 3 4 5 6 7 8 9 -10\n35 at {offset}\nprog -1\nprog -2")
    );
}

#[test]
fn every_shape_of_function_is_entered_and_left_once_a_call() {
    require!("gcc", "clang");
    for compiler in [
        "gcc",
        "gcc -O0 -fno-pie -no-pie",
        "gcc -fno-pie -static",
        "clang",
    ] {
        let mut counts = counts(&built(compiler, "shapes.c"), "", "a.out:*");
        assert_eq!(counts.remove("twice"), Some((82, 82)), "{compiler}");
        let shapes = "only_ret relative_load relative_with_immediate only_jump jump_by_register \
            jump_by_memory direct_call call_by_register call_by_memory call_by_stack \
            conditional_tail loop_at_entry data_inside table_inside data_after_call switches \
            computed_goto has_cold_part";
        for name in shapes.split(' ') {
            assert_eq!(counts[name], (10, 10), "{name} by {compiler}");
        }
    }
}

#[test]
fn a_stripped_functions_cold_part_is_no_tail_call() {
    require!("gcc");
    let scratch = built("gcc -rdynamic -s", "shapes.c");
    let clauses = r#"pid$target::has_cold_part:return { printf("%d ", arg1); }"#;
    assert_eq!(traced(&scratch, "", clauses), "0 1 2 143 4 5 6 7 8 9");
}

#[test]
fn exceptions_and_longjmp_pass_and_cpp_names_match() {
    require!("g++");
    let counts = counts(&built("g++", "unwinds.cc"), "", "a.out:game??*");
    let expected = [
        ("_ZN4game7catcherEi".into(), (10, 10)),
        ("_ZN4game7throwerEi".into(), (10, 5)),
        ("_ZN4game6jumperEi".into(), (10, 5)),
    ];
    assert_eq!(counts, BTreeMap::from(expected));
}

#[test]
fn a_stack_is_unwound_through_libc_and_a_signal_without_frame_pointers() {
    require!("gcc");
    let stack = |source, function| {
        let clauses = format!("int n; pid$target::{function}:entry /!n++/ {{ ustack(); }}");
        let text = traced(
            &built("gcc -fno-optimize-sibling-calls", source),
            "",
            &clauses,
        );
        let frames = text
            .split_whitespace()
            .filter_map(|it| it.strip_prefix("prog`"));
        Vec::from_iter(frames.map(|frame| frame.split('+').next().unwrap().to_owned()))
    };
    assert_eq!(
        stack("calls.c", "hidden"),
        ["hidden", "compare", "main", "_start"]
    );
    assert_eq!(
        stack("faults.c", "on_fault"),
        ["on_fault", "work", "main", "_start"]
    );
}

#[test]
fn system_calls_are_those_that_strace_sees() {
    require!("strace");
    let scratch = Scratch::new();
    scratch.write(
        "calls.d",
        r#"syscall:::entry { printf("%s\n", probefunc); }
           syscall::openat:entry { self->path = arg1; }
           syscall::openat:return /arg0 == -1/ { printf("errno %d %s\n", errno, copyinstr(self->path)); }"#,
    );
    scratch
        .sh("trpid -q -o ours -s calls.d -c 'cat absent'")
        .fails(1, "absent");
    scratch
        .sh("strace -qq -o theirs cat absent")
        .fails(1, "absent");
    let (ours, theirs) = (scratch.read("ours"), scratch.read("theirs"));
    let theirs = theirs
        .lines()
        .skip(1)
        .map(|line| line.split('(').next().unwrap());
    let calls = ours.lines().filter(|line| !line.starts_with("errno"));
    assert_eq!(Vec::from_iter(calls), Vec::from_iter(theirs));
    assert!(ours.contains("\nerrno 2 absent\n"), "{ours}");
}

#[test]
fn errno_in_a_function_is_that_of_the_last_system_call() {
    let script = r#"pid$target:libc:open:return /(int)arg1 < 0/ { printf("%d", errno); }"#;
    let command = format!("trpid -qn '{script}' -c 'cat absent'");
    assert_eq!(Scratch::new().sh(command).fails(1, "absent").stdout, "2\n");
}

#[test]
fn the_commands_own_exec_fires_and_ours_does_not() {
    let script = r#"syscall::execve:entry { trace(copyinstr(arg0)); }
                    syscall::execve:return { printf(" = %d", arg0); }"#;
    let command = format!(r#"trpid -qn '{script}' -c 'sh -c "exec /bin/true"'"#);
    assert_eq!(Scratch::new().sh(command).ok().stdout, "/bin/true = 0\n");
}
