//! `truss -u`, which has the same breakpoints.

use crate::built;
use trtools_testkit::{Scratch, Trace, require};

/// The listing, without the arguments.
fn listing(scratch: &Scratch, options: &str) -> Vec<String> {
    let output = scratch.sh(format!("truss -o out {options} ./prog")).ok();
    assert_eq!((&*output.stdout, &*output.stderr), ("ok\n", ""));
    let brief = |line: &str| match line.contains("<-") {
        true => line.to_owned(),
        false => line.split('(').next().unwrap().to_owned(),
    };
    scratch.read("out").lines().map(brief).collect()
}

#[test]
fn calls_nest_with_their_results_among_system_calls() {
    require!("gcc");
    let scratch = built("gcc", "calls.c");
    let options = "-t write -u a.out:main,ten,hidden -u libc:qsort,qsort_r,puts,malloc";
    let mut lines = listing(&scratch, options);
    assert!(
        scratch
            .read("out")
            .contains("-> a.out:ten(0x1, 0x2, 0x3, 0x4)")
    );
    assert!(lines.remove(8).starts_with("  <- libc:qsort() = "));
    let expected = [
        "-> a.out:main",
        "  -> a.out:ten",
        "  <- a.out:ten() = 35",
        "  -> libc:qsort",
        "    -> a.out:hidden",
        "    <- a.out:hidden() = -1",
        "    -> a.out:hidden",
        "    <- a.out:hidden() = -2",
        "  -> libc:puts",
        "  <- libc:puts() = 3",
        "<- a.out:main() = 0",
        "write",
    ];
    assert_eq!(lines, expected);
    assert_eq!(
        listing(&scratch, "-t !all -u libc::malloc")[0],
        "-> libc:malloc"
    );
    // A rule that a later one covers has matched all the same, and draws no warning.
    let lines = listing(&scratch, "-t !all -u libc:puts -u 'libc:put*'");
    assert_eq!(lines[0], "-> libc:puts");
    scratch
        .sh("truss -t !all -u libc:absent ./prog")
        .ok_saying("matched no function");
}

#[test]
fn calls_that_a_longjmp_leaves_end_there() {
    require!("gcc");
    let scratch = Scratch::new();
    // `after` is called from the same place as `fails`, and `deep` from further down the stack.
    scratch.write(
        "prog.c",
        "#include <setjmp.h>\n#include <stdio.h>
         jmp_buf place;
         void fails(void) { longjmp(place, 1); }
         void deep(void) {}
         void after(void) { volatile char room[500] = {0}; deep(); }
         void call(void (*function)(void)) { function(); }
         int main(void) { if (!setjmp(place)) call(fails); call(after); puts(\"ok\"); }",
    );
    scratch.sh("gcc prog.c -o prog").ok();
    for method in ["", "--fast"] {
        let lines = listing(
            &scratch,
            &format!("{method} -t '!all' -u a.out::fails,deep"),
        );
        let left = "<- a.out:fails() (abandoned)";
        assert_eq!(lines[..3], ["-> a.out:fails", left, "-> a.out:deep"]);
        assert_eq!(lines.len(), 4);
    }
}

#[test]
fn a_tail_call_has_its_real_result_and_an_abandoned_call_has_none() {
    require!("gcc", "g++");
    let lines = listing(&built("gcc", "shapes.c"), "-t !all -u a.out:only_jump");
    assert_eq!(lines[19], "<- a.out:only_jump() = 18");
    let lines = listing(&built("g++", "unwinds.cc"), "-t !all -u 'a.out:game::*'");
    let count = |end: &str| lines.iter().filter(|line| line.contains(end)).count();
    assert_eq!(count("  <- a.out:game::thrower() (abandoned)"), 5);
    assert_eq!(count("<- a.out:game::catcher() = 111"), 5);
    assert_eq!(count("    "), 0, "{lines:#?}");
}

#[test]
fn children_are_followed_only_with_f() {
    require!("gcc");
    let scratch = built("gcc", "children.c");
    scratch.write("followed", "");
    for (options, calls) in [("", 7), ("-f", 12), ("-f -t openat", 12)] {
        let lines = listing(&scratch, &format!("{options} -u a.out:work"));
        let count = |text: &str| lines.iter().filter(|line| line.contains(text)).count();
        assert_eq!(
            (count("-> a.out:work"), count("work() = 42")),
            (calls, calls),
            "{options}"
        );
    }
}

#[test]
fn counts_json_and_trace_files_have_the_functions() {
    require!("gcc");
    let scratch = built("gcc", "calls.c");
    let summary = listing(&scratch, "-c -u a.out:fib");
    assert_eq!(
        Vec::from_iter(summary[1].split_whitespace()),
        ["a.out:", "fib", "177"]
    );
    listing(&scratch, "--json -t !all -u a.out:ten");
    let returned: serde_json::Value = scratch.read("out").lines().nth(1).unwrap().parse().unwrap();
    assert_eq!(
        (&returned["name"], &returned["result"]),
        (&"ten".into(), &35.into())
    );
    scratch.sh("truss --trace calls -u a.out ./prog").ok();
    let calls = Trace::parse(&scratch.sh("trascii calls").ok().stdout).calls();
    assert_eq!((calls["fib"], calls["write"]), (177, 1));
}

#[test]
fn functions_and_libraries_that_share_a_name_are_told_apart() {
    require!("gcc");
    let scratch = Scratch::new();
    scratch.write(
        "versions",
        "V1 { global: twice; inner; }; V2 { global: twice; } V1;",
    );
    scratch.write("last.c", "int last(int x) { return x + 1; }");
    scratch.write(
        "first.c",
        r#"int last(int);
           __attribute__((noipa)) int new(int x) { return 2 * last(x); }
           int old(int x) { return new(x + 1); }
           __asm__(".symver old, twice@V1, remove; .symver new, twice@@V2, remove");"#,
    );
    scratch.write(
        "prog.c",
        r#"int puts(const char *), old(int), twice(int);
           __asm__(".symver old, twice@V1");
           int main(void) { return old(1) + twice(1) != 10 || puts("ok") < 0; }"#,
    );
    let shared = "gcc -O2 -shared -fPIC -fno-semantic-interposition";
    scratch
        .sh(format!(
            "{shared} last.c -o libpair.so.2 &&
             {shared} first.c ./libpair.so.2 -Wl,--version-script=versions -o libpair.so.1 &&
             gcc prog.c ./libpair.so.1 ./libpair.so.2 -o prog"
        ))
        .ok();
    let calls = |options: &str| {
        listing(&scratch, &format!("-t !all {options}"))
            .join(";")
            .replace("libpair:", "")
    };
    assert_eq!(
        calls("-u libpair:twice,last"),
        "-> twice;  -> last;  <- last() = 3;<- twice() = 6;\
         -> twice;  -> last;  <- last() = 2;<- twice() = 4"
    );
    assert_eq!(
        calls("-u libpair::twice"),
        "-> twice;  -> twice;  <- twice() = 6;<- twice() = 6;-> twice;<- twice() = 4"
    );
}

#[test]
fn a_stripped_program_is_said_to_have_no_functions() {
    require!("gcc", "strip");
    let scratch = built("gcc", "calls.c");
    scratch.sh("strip prog").ok();
    for rule in ["a.out", "a.out:main"] {
        let said = scratch.sh(format!("truss -t !all -u {rule} ./prog"));
        let said =
            said.ok_saying("found no functions in prog, which is stripped; install its debug");
        assert_eq!(said.stderr.lines().count(), 1);
    }
    assert_eq!(listing(&scratch, "-t !all -u libc:puts").len(), 2);
}
