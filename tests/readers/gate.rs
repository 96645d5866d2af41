//! `hist --compare` as a gate: saved tables, tails and `--fail-if`.

use crate::model::{self, Script, body, folder_with};
use crate::oracle::{json, row};
use serde_json::json;
use trtools_testkit::Scratch;

/// The traces `before` and `out`. In the second, one `handle` in fifty takes five times as
/// long, and those call `ns::grow(int)`, which is new; `malloc` has one call more.
fn runs() -> Scratch {
    let run = |is_after: bool| {
        let mut script = Script::new();
        for request in 1..=1000 {
            script.enter("handle").wait(99_000).leaf("malloc", 1000);
            if is_after && request % 50 == 0 {
                script.leaf("_ZN2ns4growEi", 400_000);
            }
            script.exit();
        }
        script.leaf(if is_after { "malloc" } else { "old" }, 1000);
        script.lines
    };
    let scratch = folder_with(&run(true));
    model::save(&scratch, "before", &model::encode(&run(false), 700, 2));
    scratch.sh("hist before --json > base.json").ok();
    scratch
}

#[test]
fn a_tail_that_grows_is_noticed_and_shown() {
    let scratch = runs();
    let verdict = |runs: &str| {
        let found = json(&scratch, &format!("hist --compare {runs} --json"));
        row(&found, "handle")["verdict"].clone()
    };
    assert_eq!(verdict("before out"), "slower tail");
    assert_eq!(verdict("out before"), "faster tail");
    assert_eq!(verdict("out out"), "same");
    for sort in ["p99", "max"] {
        let command = format!("hist --compare before out --func handle --sort {sort}");
        let text = scratch.sh(command).ok().stdout;
        let words = Vec::from_iter(body(&text).iter().flat_map(|it| it.split_whitespace()));
        assert_eq!(words[6..], ["100us", "500us", "slower", "tail", "handle"]);
        assert!(text.contains(&format!("- {sort} -")), "{text}");
    }
    scratch.sh("hist --compare before out --func old").ok();
    (scratch.sh("hist --compare before out --func handel")).fails(1, "nearest: handle");
}

#[test]
fn a_saved_table_compares_as_its_trace_does() {
    let scratch = runs();
    scratch.sh("hist out --short --json > short.json").ok();
    let saved = scratch.read("base.json").replace('\n', "\r\n");
    scratch.write("windows.json", format!("\u{feff}\r\n{saved}"));
    let wide = format!("\u{feff}{saved}");
    scratch.write(
        "wide.json",
        Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    let expected = json(&scratch, "hist --compare before out --json");
    for runs in [
        "base.json out",
        "before short.json",
        "windows.json out",
        "wide.json out",
        "- out < base.json",
    ] {
        let found = json(&scratch, &format!("hist --json --compare {runs}"));
        assert_eq!(found, expected, "{runs}");
    }
    for (save, complaint) in [
        ("hist before --json --top 1", "--top"),
        ("hist before --json --per-thread", "--per-thread"),
        ("hist before --json --func handle", "no list of `functions`"),
        ("hist --json --compare before out", "`calls`"),
        ("head -c 200 base.json", "line 2"),
        (
            "sed 's/\"p99_us\":[0-9.]*/\"p99_us\":\"x\"/' base.json",
            "`p99_us`",
        ),
    ] {
        let command = format!("{save} > bad.json; hist --compare bad.json out");
        let message = scratch.sh(command).fails(1, complaint).stderr;
        assert!(message.contains("bad.json") && message.contains("--json >"));
    }
    let lossy = "sed 's/\"lost\":0/\"lost\":2/' base.json | hist --compare - out";
    scratch.sh(lossy).ok_saying("2 events were lost");
    scratch.sh(format!("{lossy} --strict")).fails(1, "--strict");
}

#[test]
fn a_limit_passes_or_fails_or_is_an_error() {
    let scratch = runs();
    for (rule, status, message) in [
        (
            "handle:p99>+20%",
            3,
            "handle grew in p99 from 100us to 500us (+400%)",
        ),
        ("handle:p99>+400%", 0, ""),
        ("handle:median>+20%", 0, ""),
        ("handle : MAX > 0.4ms", 3, "handle has max 500us"),
        ("handle:max>500", 0, ""),
        ("handle:total>+7ms", 3, "handle"),
        ("handle:total>+8ms", 0, ""),
        ("malloc:calls>+0%", 3, "from 1000 to 1001 (+0.10%)"),
        ("malloc:calls>+1", 0, ""),
        ("malloc:calls>1000", 3, "1001"),
        ("malloc:calls>1001", 0, ""),
        (
            "ns::*:calls>+50%",
            3,
            "ns::grow(int) grew in calls from 0 to 20",
        ),
        ("ALL:min>+0%", 0, ""),
        ("ns::grow:p99>+20%", 1, "no such call to compare with"),
        ("old:calls>+0%", 1, "in out, `old` matches no function"),
        ("handel:p99>5ms", 1, "nearest: handle"),
        ("handle", 2, "PATTERN:COLUMN>LIMIT"),
        ("handle:p99", 2, "PATTERN:COLUMN>LIMIT"),
        ("handle:p99<5ms", 2, "PATTERN:COLUMN>LIMIT"),
        ("handle:p98>5ms", 2, "`p98` is not"),
        ("handle:name>5", 2, "`name` is not"),
        ("handle:p99>20%", 2, "`+20%`"),
        ("handle:calls>-5%", 2, "can't be negative"),
        ("handle:p99>+nan%", 2, "not a percentage"),
        ("handle:p99>=5ms", 2, "not a time"),
        ("handle:calls>5ms", 2, "not a number of calls"),
        (":calls>5", 2, "bad pattern"),
    ] {
        let command = format!("hist --compare base.json out --top 0 --fail-if '{rule}'");
        scratch.sh(command).ends_with(status, message);
    }
    let both = "--fail-if 'malloc:calls>+0%' --fail-if 'handle:min>1s'";
    let text = (scratch.sh(format!("hist --compare before out {both}"))).fails(3, "malloc");
    assert!(text.stdout.contains("# Failed 'malloc:") && text.stdout.contains("# Passed 'handle:"));
    let found = json(
        &scratch,
        &format!("hist --compare before out {both} --json || true"),
    );
    assert_eq!(
        found["offenders"],
        json!([{"name": "malloc", "rule": "malloc:calls>+0%", "column": "calls", "before": 1000, "after": 1001}])
    );
    (scratch.sh("hist out --fail-if 'malloc:calls>1000' > /dev/full")).fails(3, "1001");
    (scratch.sh("hist out --fail-if 'malloc:calls>+1'")).fails(2, "needs --compare");
}

#[test]
fn what_cannot_be_judged_never_passes() {
    let scratch = Scratch::new();
    let call = "1 0 7 1 enter f\n2 0 7 1 exit f\n";
    scratch.write("sound", call);
    for (text, message) in [
        (format!("{call}# off 3 f\n"), "--budget"),
        (format!("# stall 0 9\n{call}"), "stalled"),
        ("1 0 7 1 enter f\n".to_owned(), "both began and ended"),
        (String::new(), "matches no function"),
    ] {
        scratch.write("after", text);
        (scratch.sh("hist --compare sound after --fail-if 'f:total>+5%'")).fails(1, message);
    }
}

#[test]
fn damage_is_carried_through_text_and_json() {
    let scratch = runs();
    let save = "head -c -30 out.cpu0 > torn.cpu0; hist torn --json > torn.json
        trascii torn > torn.txt; tdiff torn.txt > timed.txt; hist torn.txt --json > again.json
        trascii out | head -c -12 | tdiff > cut.txt";
    scratch.sh(save).ok();
    for saved in [
        "torn.json",
        "torn.txt",
        "timed.txt",
        "again.json",
        "cut.txt",
    ] {
        let compare = format!("hist --compare before {saved}");
        scratch.sh(&compare).ok_saying("came from a damaged");
        (scratch.sh(format!("{compare} --strict"))).fails(1, "the trace is damaged");
    }
    (scratch.sh("tdiff --strict torn.txt")).fails(1, "the trace is damaged");
}

/// Text in which each function has so many calls.
fn text_of(functions: &[(&str, usize)]) -> String {
    let mut script = Script::new();
    for &(name, calls) in functions {
        (0..calls).for_each(|_| _ = script.leaf(name, 10));
    }
    String::from_iter(script.lines.iter().map(|line| line.text() + "\n"))
}

#[test]
fn functions_are_paired_across_changes_of_name() {
    let scratch = Scratch::new();
    let gate = |before: &str, after: &str, more: usize| {
        // Each has a count of its own, so a wrong pair shows.
        let counted =
            |names: &str, more| text_of(&Vec::from_iter(names.split('|').zip(1 + more..)));
        scratch.write("before", counted(before, 0));
        scratch.write("after", counted(after, more));
        scratch.sh("hist --compare before after --fail-if 'ALL:calls>+0%'")
    };
    for (one, other) in [
        ("v::inner.llvm.14", "v::inner.llvm.99"),
        ("v::inner", "v::inner.llvm.99"),
        (
            "f|f.constprop.0|f.part.0",
            "f|f.constprop.3.isra.0|f.part.1",
        ),
        (
            "f.constprop.0|f.isra.0|g.lto_priv.0",
            "f.constprop.1|f.isra.2|g",
        ),
        ("helper", "n1.c:helper"),
        (
            "_ZN2ns1fEi|_ZN2ns1fEc.isra.0",
            "ns::f(int)|ns::f(char).isra.1",
        ),
        (
            "ns::f|g.isra.0<A>|g.isra.0<B>",
            "ns::f(int)|void g<A>().isra.0|void g<B>().isra.0",
        ),
    ] {
        for (before, after) in [(one, other), (other, one)] {
            assert_eq!(gate(before, after, 0).ok().stderr, "", "{before}");
            gate(before, after, 1).fails(3, "from 1 to 2");
        }
    }
    for (before, after) in [
        ("helper", "a.c:helper|b.c:helper"),
        ("f", "f|f.constprop.0"),
        ("f", "f.part.0"),
        ("f.isra.0|f.isra.1", "f.isra.1|f.isra.2"),
        ("ns::f", "ns::f(int)|ns::f(char)"),
    ] {
        gate(before, after, 0).fails(1, "save a new baseline");
    }
    for (before, after) in [
        ("f(int)", "f(long)"),
        ("a.c:f", "b.c:f"),
        ("f", "f|f.part.0"),
        ("read", "sys:read"),
        ("libc.so.6+0x10", "libc.so.6+0x20"),
    ] {
        gate(before, after, 0).fails(3, "from 0 to");
    }
}

#[test]
fn a_file_in_a_pattern_is_not_trusted_on_text() {
    let scratch = Scratch::new();
    scratch.write(
        "text",
        text_of(&[("a.c:f", 1), ("f", 9), ("unique", 5), ("sys:read", 1)]),
    );
    for reader in ["hist", "tdiff"] {
        let hiding = |pattern| scratch.sh(format!("{reader} text --hide '{pattern}'"));
        hiding("a.c:ALL").ok_saying("`a.c:ALL` may miss functions");
        for exact in ["a.c:f", "sys:ALL"] {
            assert_eq!(hiding(exact).ok().stderr, "");
        }
    }
    (scratch.sh("hist text --fail-if 'a.c:ALL:calls>4'")).fails(1, "file of `unique` is unknown");
    scratch.sh("hist text --fail-if 'a.c:ALL:calls>5'").ok();
}
