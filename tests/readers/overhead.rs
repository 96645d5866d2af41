//! Waits for the recorder, and the flight recorder's gaps: every reader shows them, and
//! none charges them to a function.

use crate::model::{Script, body, folder_with};
use crate::oracle::{json, row};
use crate::viewer::{items, name, saved};
use crate::views::{bars, perfetto_edges};
use serde_json::{Value, json};
use trtools_testkit::{Scratch, require};

const HISTS: [&str; 3] = [
    "hist out",
    "trascii out | hist",
    "trascii out | tdiff | hist",
];

/// A `request` of 100 us. It waits for 30 us in `parse`, and for 60 us on its own, after
/// which it is on another CPU. Another thread runs meanwhile.
fn waited() -> Scratch {
    let mut script = Script::new();
    script.tid = 8;
    let other = std::mem::take(&mut script.enter("other").stack);
    script.tid = 7;
    script.enter("request").wait(1000).enter("parse").wait(2000);
    script.wait_for_tracex(30_000).exit().wait(3000).cpu = 1;
    script.wait_for_tracex(60_000).leaf("reply", 4000).exit();
    (script.tid, script.stack) = (8, other);
    script.exit();
    folder_with(&script.lines)
}

/// A `request` of 100 us, 80 of which were overwritten while it was in `parse` and `lex`.
/// The events begin again inside another call of `parse`.
fn overwritten() -> Scratch {
    let mut script = Script::new();
    script.enter("main").enter("request").wait(1000);
    script.enter("parse").wait(2000).leaf("lex", 3000);
    script.enter("lex").gap(80_000, 2).leaf("lex", 4000);
    script.add("exit", 0, "parse").wait(5000);
    script.leaf("reply", 5000).exit().exit();
    folder_with(&script.lines)
}

/// Each line of the slowest call's tree, as `NAME CALLS TOTAL SELF` indented by its depth.
fn worst_tree(scratch: &Scratch, hist: &str) -> Vec<String> {
    let found = json(scratch, &format!("{hist} --func request --worst 1 --json"));
    let line = |path: &Value| {
        let indent = " ".repeat(path["depth"].as_u64().unwrap() as usize);
        let [calls, total, own] = ["calls", "total_us", "self_us"].map(|key| &path[key]);
        let name = path["name"].as_str().unwrap();
        format!("{indent}{name} {calls} {total} {own}")
    };
    let tree = found["worst"][0]["tree"].as_array().unwrap();
    tree.iter().map(line).collect()
}

fn total_and_self(table: &Value, name: &str) -> Value {
    json!(["total_us", "self_us"].map(|key| &row(table, name)[key]))
}

fn folded(scratch: &Scratch, flags: &str) -> String {
    let command = format!("trview out -o - --format folded {flags}");
    scratch.sh(command).ok().stdout
}

#[test]
fn text_has_each_wait_before_its_threads_next_event() {
    let scratch = waited();
    for command in ["trascii out", "trascii out | tdiff"] {
        let text = scratch.sh(command).ok().stdout;
        let lines = Vec::from_iter(text.lines());
        let after = |comment| lines[lines.iter().position(|it| *it == comment).unwrap() + 1];
        assert!(after("# wait 7 3.000 33.000").ends_with("exit      parse"));
        assert!(after("# wait 7 36.000 96.000").ends_with("enter     reply"));
    }
    let other = scratch.sh("trascii out --tid 8").ok().stdout;
    assert!(!other.contains("wait"));
}

#[test]
fn hist_sums_the_waits_and_charges_them_to_no_function() {
    let scratch = waited();
    for hist in HISTS {
        let table = json(&scratch, &format!("{hist} --json"));
        assert_eq!(total_and_self(&table, "request"), json!([100.0, 4.0]));
        assert_eq!(total_and_self(&table, "parse"), json!([32.0, 2.0]));
        assert_eq!(total_and_self(&table, "other"), json!([100.0, 100.0]));
        for flags in ["", "--func reply", "--from enter:parse --to exit:reply"] {
            let found = json(&scratch, &format!("{hist} {flags} --json"));
            assert_eq!(found["waited_us"], 90.0);
            let text = scratch.sh(format!("{hist} {flags}")).ok().stdout;
            assert!(text.contains("# [waiting for tracex] 2 times, for 90.0us in all."));
        }
        assert_eq!(
            worst_tree(&scratch, hist),
            [
                "request 1 100.0 4.0",
                " [waiting for tracex] 1 60.0 60.0",
                " parse 1 32.0 2.0",
                "  [waiting for tracex] 1 30.0 30.0",
                " reply 1 4.0 4.0",
            ]
        );
    }
    let compare = "trascii out --since 50us > later; hist --compare out later --json";
    let found = json(&scratch, compare);
    assert_eq!(found["waited_before_us"], 90.0);
    assert_eq!(found["waited_after_us"], 60.0);
}

#[test]
fn the_shortest_wait_shows_in_the_largest_tree() {
    // The second tree has more paths than `hist` keeps.
    for paths in [100, 17_000] {
        let mut script = Script::new();
        script.enter("request");
        for number in 0..paths {
            script.leaf(&format!("f{number}"), 1000);
        }
        script.enter("tiny").wait_for_tracex(1).exit().exit();
        let tree = worst_tree(&folder_with(&script.lines), "hist out");
        assert_eq!(
            tree[0],
            format!("request 1 {paths}.001 {}.0", paths - paths.min(16_382))
        );
        assert_eq!(
            tree.last().unwrap().trim(),
            "[waiting for tracex] 1 0.001 0.001"
        );
    }
}

#[test]
fn flame_graphs_give_a_wait_a_bar_of_its_own() {
    let scratch = waited();
    assert_eq!(
        folded(&scratch, ""),
        "other 100000\nrequest 4000\nrequest;[waiting for tracex] 60000\nrequest;parse 2000\n\
         request;parse;[waiting for tracex] 30000\nrequest;reply 4000\n"
    );
    assert_eq!(
        folded(&scratch, "--func parse"),
        "parse 2000\nparse;[waiting for tracex] 30000\n"
    );
    let drawn = bars(&scratch.sh("trview out -o - --format svg").ok().stdout);
    assert!(drawn.contains_key("[waiting for tracex]\n60.0us (30.0%), self 60.0us, 1 times"));
}

#[test]
fn calls_pair_across_a_gap_only_if_they_are_known_to_span_it() {
    let scratch = overwritten();
    let text = scratch.sh("trascii out | tdiff").ok().stdout;
    assert!(text.contains("\n# unended 7 3 5\n# gap 7 6.000 86.000\n"));
    let request = body(&text).into_iter().rfind(|it| it.ends_with("request"));
    assert_eq!(request.unwrap().split_whitespace().nth(2), Some("100.000"));
    for hist in HISTS {
        let table = json(&scratch, &format!("{hist} --json"));
        let counts = json!(["lost", "unpaired", "waited_us"].map(|key| &table[key]));
        assert_eq!(counts, json!([0, 3, 0.0]));
        assert_eq!(total_and_self(&table, "request"), json!([100.0, 6.0]));
        assert_eq!(total_and_self(&table, "lex"), json!([7.0, 7.0]));
        assert_eq!(
            worst_tree(&scratch, hist),
            [
                "request 1 100.0 6.0",
                " [overwritten] 1 80.0 80.0",
                " parse 2 9.0 2.0",
                "  lex 3 7.0 7.0",
                " reply 1 5.0 5.0",
            ]
        );
        for (from, to, count, longest) in [
            ("request", "request", 1, 100.0),
            ("parse", "parse", 0, 0.0),
            ("parse", "reply", 0, 0.0),
            ("lex", "lex", 2, 4.0),
        ] {
            let command = format!("{hist} --from enter:{from} --to exit:{to} --json");
            let found = json(&scratch, &command);
            assert_eq!(
                json!([found["count"], found["max_us"]]),
                json!([count, longest])
            );
        }
    }
    // Without the list, the calls that never end are known only once their caller has.
    let table = json(&scratch, "trascii out | grep -v unended | hist --json");
    assert_eq!(json!([table["lost"], table["unpaired"]]), json!([0, 3]));
    assert_eq!(total_and_self(&table, "request"), json!([100.0, 1.0]));
}

#[test]
fn calls_that_began_in_a_gap_get_their_time_since_in_the_worst_tree() {
    let scratch = Scratch::new();
    scratch.write(
        "text",
        "0 0 7 1 enter request\n# gap 7 1.000 50.000\n50 0 7 2 enter lex\n52 0 7 2 exit lex\n\
         60 0 7 - exit scan\n65 0 7 - exit parse\n66 0 7 3 enter lex\n67 0 7 3 exit lex\n\
         70 0 7 1 exit request\n",
    );
    assert_eq!(
        worst_tree(&scratch, "hist text"),
        [
            "request 1 70.0 5.0",
            " [overwritten] 1 49.0 49.0",
            " parse 1 15.0 5.0",
            "  scan 1 10.0 8.0",
            "   lex 1 2.0 2.0",
            " lex 1 1.0 1.0",
        ]
    );
}

#[test]
fn a_call_that_a_gap_cut_adopts_nothing_after_it() {
    let scratch = overwritten();
    assert_eq!(
        folded(&scratch, ""),
        "main;request 6000\nmain;request;[overwritten] 80000\nmain;request;lex 4000\n\
         main;request;parse 2000\nmain;request;parse;lex 3000\nmain;request;reply 5000\n"
    );
    assert_eq!(
        folded(&scratch, "--func parse"),
        "parse 2000\nparse;lex 3000\n"
    );
    assert_eq!(
        folded(&scratch, "--slower 50us"),
        "main;request 20000\nmain;request;[overwritten] 80000\n"
    );
}

#[test]
fn timelines_have_a_slice_for_each_wait_and_gap() {
    require!("protoc");
    for (scratch, expected) in [
        (
            waited(),
            "0 request, 1 parse, 3 [waiting for tracex], 33, 33, 36 [waiting for tracex], 96, 96 reply, 100, 100",
        ),
        (
            overwritten(),
            "0 main, 0 request, 1 parse, 3 lex, 6, 6 lex, 6, 6, 6 [overwritten], 86, 86 lex, 90, 95 reply, 100, 100, 100",
        ),
    ] {
        let spell = |time: u64, name: Option<&str>| {
            format!("{time} {}", name.unwrap_or("")).trim().to_owned()
        };
        let perfetto = perfetto_edges(&scratch)
            .into_iter()
            .filter(|edge| edge.1 == 7);
        let perfetto = perfetto.map(|(time, _, name)| spell(time / 1000, name.as_deref()));
        assert_eq!(Vec::from_iter(perfetto).join(", "), expected);

        let found = json(&scratch, "trview out -o - --format json --tid 7");
        let chrome = found["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|event| {
                let time = |key: &str| event[key].as_f64().unwrap() as u64;
                let begins = || spell(time("ts"), event["name"].as_str());
                match event["ph"].as_str().unwrap() {
                    "B" => vec![begins()],
                    "E" => vec![spell(time("ts"), None)],
                    "X" => vec![begins(), spell(time("ts") + time("dur"), None)],
                    _ => vec![],
                }
            });
        assert_eq!(Vec::from_iter(chrome).join(", "), expected);
    }
}

#[test]
fn the_report_draws_them_in_both_charts_and_not_in_the_table() {
    for (scratch, title, count, notice) in [
        (waited(), "[waiting for tracex]", 2, "2 times, for 90.0us"),
        (overwritten(), "[overwritten]", 1, "Once, for 80.0us"),
    ] {
        let report = saved(&scratch, "");
        let remark = report["head"]["about"]["remarks"][0].as_str().unwrap();
        assert!(remark.starts_with(&format!("{title} {notice}")));
        let is_it = |function: &&Value| name(&report, function) == title;
        let firsts = |list| items(list).iter().map(|it| &it[0]).filter(is_it).count();
        let bars = items(&report["bars"]).chunks(8).map(|bar| &bar[4]);
        assert_eq!(bars.filter(is_it).count(), count);
        assert_eq!(
            [&report["tally"]["flame"], &report["rows"]].map(firsts),
            [count, 0]
        );
    }
}
