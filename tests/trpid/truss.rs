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
