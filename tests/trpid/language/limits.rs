//! Memory caps, and input past the stated limits.

use super::{quietly, trpid, with_subject};
use trtools_testkit::{Scratch, require};

fn count_before(text: &str, label: &str) -> usize {
    let line = text.lines().find_map(|line| line.strip_suffix(label));
    let count = line.unwrap_or_else(|| panic!("no {label:?} in {text}"));
    count.trim_start_matches("trpid: ").parse().unwrap()
}

#[test]
fn what_does_not_fit_is_counted_exactly() {
    require!("gcc");
    let script = r#"
        pid$target::item:entry { seen[arg0] = 1; kept += seen[arg0]; @rows[arg0] = count(); }
        END { printf("%d kept\n", kept); printa("row\n", @rows); }"#;
    let arguments = ["-qc", "./subject", "-xdynvarsize=2k", "-xaggsize=4k"];
    let output = trpid(&with_subject(), script, &arguments).ok_saying("aggsize=4k is used up");
    let (kept, rows) = (
        count_before(&output.stdout, " kept"),
        output.stdout.matches("row").count(),
    );
    assert!(kept > 0 && rows > 0);
    assert_eq!(
        kept + count_before(&output.stderr, " dynamic variable drops"),
        100
    );
    assert_eq!(
        rows + count_before(&output.stderr, " aggregation drops"),
        100
    );
}

#[test]
fn zero_trunc_and_a_threads_end_give_memory_back() {
    require!("gcc");
    let script = r#"
        self long mine[string];
        pid$target::item:entry {
            fresh += self->mine["a"] == 0; self->mine["a"] = arg0;
            seen[arg0] = "yes"; seen[arg0 - 1] = 0;
            @rows[arg0] = quantize(arg0); trunc(@rows);
        }
        END { trace(fresh); }"#;
    let arguments = ["-qc", "./subject", "-xdynvarsize=2k", "-xaggsize=1k"];
    let output = trpid(&with_subject(), script, &arguments).ok();
    assert_eq!(
        (output.stdout.as_str(), output.stderr.as_str()),
        ("100\n", "")
    );
}

#[test]
fn scratch_memory_has_a_cap() {
    let script = "BEGIN { p = alloca(-1); } BEGIN { p = copyin(0, 1L << 40); } BEGIN { exit(0); }";
    let output = trpid(&Scratch::new(), script, &["-q"]).ok();
    assert_eq!(output.stderr.matches("out of scratch space").count(), 2);
}

/// Scripts that nest `depth` deep in each way that the grammar allows. Each prints 1.
fn nestings(depth: usize) -> Vec<String> {
    let around = |open: &str, inner: &str, close: &str| {
        format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
    };
    let expressions = [
        around("(", "1", ")"),
        around("+ ", "1", ""),
        around("(int)", "1", ""),
        around("", "x", " * x"),
        around("x = ", "1", ""),
        around("!x ? 0 : ", "1", ""),
        around("a[", "1", "]"),
        around("htonll(", "0", ")") + " + 1",
        around("sizeof ", "1", "") + " / 8",
    ];
    let trace = |value| format!("BEGIN {{ x = 1; a[1] = 1; trace({value}); }}");
    let inlines = (0..depth).map(|n| format!("inline int i{} = i{n};", n + 1));
    let others = [
        format!("BEGIN {{ {} }}", around("if (pid) { ", "trace(1);", " }")),
        format!(
            "BEGIN {{ {} trace(1); }}",
            around("if (!pid) ; else ", "", "")
        ),
        format!(
            "{} v; BEGIN {{ trace(sizeof v); }}",
            around("struct { ", "char", " m; }")
        ),
        format!(
            "char {}; BEGIN {{ trace(sizeof v); }}",
            around("(", "v", ")")
        ),
        format!(
            "inline int i0 = 1; {} BEGIN {{ trace(i{depth}); }}",
            String::from_iter(inlines)
        ),
    ];
    expressions.map(trace).into_iter().chain(others).collect()
}

#[test]
fn nesting_works_up_to_the_limit_and_is_refused_past_it() {
    for script in nestings(490) {
        assert_eq!(quietly(&script), "1\n", "{script:.60}");
    }
    for script in nestings(20_000) {
        let output = trpid(&Scratch::new(), &script, &[]).fails(1, "more than 500 levels deep");
        assert!(output.stderr.len() < 500);
    }
}

#[test]
fn scripts_that_would_take_all_memory_are_refused() {
    let doubling = (0..60).map(|n| format!("inline int i{} = i{n} + i{n};", n + 1));
    for (script, message) in [
        (
            format!("inline int i0 = pid; {}", String::from_iter(doubling)),
            "inlines expanded",
        ),
        ("long a[1L << 61];".to_owned(), "limit of 16 MiB"),
        (
            "typedef char big[1 << 24]; big a, b, c, d, e;".to_owned(),
            "limit of 64 MiB",
        ),
        (
            "BEGIN { @ = lquantize(1, 0, 1L << 40); }".to_owned(),
            "65535 buckets",
        ),
        (
            r#"BEGIN { printf("%9999999999d", 1); }"#.to_owned(),
            "65536 at most",
        ),
    ] {
        trpid(&Scratch::new(), &script, &[]).fails(1, message);
    }
}

#[test]
fn a_full_cap_is_named_as_the_script_set_it() {
    require!("gcc");
    let script =
        r#"BEGIN { setopt("aggsize", "2k"); } pid$target::item:entry { @[arg0] = count(); }"#;
    trpid(&with_subject(), script, &["-qc", "./subject"]).ok_saying("aggsize=2k is used up");
}

#[test]
fn a_long_report_is_whole_and_is_never_all_in_memory() {
    require!("/usr/bin/python3");
    const ROWS: usize = 3000;
    let scratch = Scratch::new();
    let rows = (0..ROWS)
        .map(|key| format!("@[{key}] = quantize(1L << 62); @[{key}] = quantize(-1L << 62);"));
    let rows = format!("BEGIN {{ {} exit(0); }}", rows.collect::<String>());
    scratch.write(
        "peak.py",
        "import os, sys\nprint(os.wait4(os.spawnvp(os.P_NOWAIT, 'trpid', sys.argv), 0)[2].ru_maxrss)",
    );
    let run = |end: &str| {
        scratch.write("s.d", format!("{rows} END {{ {end} }}"));
        let peak = scratch
            .sh("rm -f out; /usr/bin/python3 peak.py -s s.d -o out")
            .ok()
            .stdout;
        (
            peak.trim().parse::<usize>().unwrap() << 10,
            scratch.read("out"),
        )
    };
    let (least, _) = run("trunc(@);");
    for end in ["", r#"printf("<"); printa(@); printf(">");"#] {
        let (peak, report) = run(end);
        assert_eq!(report.matches("Distribution").count(), ROWS);
        assert_eq!(report.matches(":END").count(), 1);
        assert!(peak < least + report.len() / 2, "{peak} against {least}");
    }
}
