//! `hist`.

use crate::model::{self, Script, body, folder_with};
use crate::oracle::{self, Call, json, nanoseconds, row};
use serde_json::{Value, json};

#[track_caller]
fn assert_distribution(found: &Value, mut durations: Vec<u64>) {
    durations.sort_unstable();
    let rank = |percent: usize| durations[(durations.len() * percent).div_ceil(100) - 1];
    assert_eq!(nanoseconds(&found["min_us"]), durations[0]);
    assert_eq!(nanoseconds(&found["max_us"]), rank(100));
    for (key, exact) in [("p50_us", rank(50)), ("p99_us", rank(99))] {
        assert!(
            nanoseconds(&found[key]).abs_diff(exact) <= exact / 100,
            "{key} of {found}"
        );
    }
    for bucket in found["buckets"].as_array().into_iter().flatten() {
        let span = nanoseconds(&bucket["from_us"])..nanoseconds(&bucket["to_us"]);
        assert_eq!(
            bucket["count"],
            durations.iter().filter(|each| span.contains(each)).count()
        );
    }
}

#[track_caller]
fn assert_row(found: &Value, calls: &[&Call]) {
    let is_outermost = |call: &&&Call| {
        call.path
            .iter()
            .filter(|&name| *name == call.end.name)
            .count()
            == 1
    };
    let total: u64 = calls
        .iter()
        .filter(is_outermost)
        .map(|call| call.duration())
        .sum();
    assert_eq!(found["calls"], calls.len());
    assert_eq!(nanoseconds(&found["total_us"]), total);
    assert_eq!(
        nanoseconds(&found["self_us"]),
        calls.iter().map(|call| call.own()).sum::<u64>()
    );
    for kind in ["tail", "unwind"] {
        assert_eq!(
            found[kind],
            calls.iter().filter(|call| call.end.kind == kind).count()
        );
    }
    assert_distribution(found, calls.iter().map(|call| call.duration()).collect());
}

#[test]
fn tables_and_histograms_agree_with_a_slow_count() {
    for (seed, steps) in [(8, 300), (17, 20_000), (30, 20_000)] {
        let lines = model::random(seed, steps, false);
        let (calls, scratch) = (oracle::calls(&lines), folder_with(&lines));
        let of = |name: &Value, tid: &Value| -> Vec<&Call> {
            let fits =
                |call: &&Call| *name == call.end.name && (tid.is_null() || tid == call.end.tid);
            calls.values().filter(fits).collect()
        };
        for command in ["hist out --json", "hist out --json --per-thread"] {
            let (table, mut count) = (json(&scratch, command), 0);
            for found in table["functions"].as_array().unwrap() {
                assert_row(found, &of(&found["name"], &found["tid"]));
                count += found["calls"].as_u64().unwrap();
            }
            assert_eq!(count, calls.len() as u64);
        }
        let histogram = json(&scratch, "hist out --json --func f2");
        let durations = Vec::from_iter(
            of(&json!("f2"), &Value::Null)
                .iter()
                .map(|call| call.duration()),
        );
        assert_eq!(histogram["count"], durations.len());
        assert_distribution(&histogram, durations);
    }
}

#[test]
fn text_and_files_give_the_same_output() {
    for seed in [11, 22, 33] {
        let scratch = folder_with(&model::random(seed, 20_000, true));
        for flags in [
            "--json",
            "--per-thread",
            "--func f1 --worst 3",
            "--from enter:f1 --to exit:f2",
            "--csv --tid 8 --since 100us",
        ] {
            let direct = scratch.sh(format!("hist out {flags}")).ok();
            for text in ["trascii out", "trascii out --lines 2>&- | tdiff 2>&-"] {
                assert_eq!(scratch.sh(format!("{text} | hist {flags}")).ok(), direct);
            }
        }
    }
}

#[test]
fn a_suspended_coroutine_earns_no_self_time() {
    let (mut script, mut other) = (Script::new(), Vec::new());
    let mut switch = |script: &mut Script| std::mem::swap(&mut script.stack, &mut other);
    switch(script.enter("main").enter("resume").wait(1));
    switch(script.enter("body").wait(20).enter("yield").wait(300));
    switch(script.exit().wait(4000).enter("resume").wait(1));
    switch(script.exit().wait(50_000).exit());
    script.wait(1).exit().exit();
    let table = json(&folder_with(&script.lines), "hist out --json");
    let times = |name| ["self_us", "total_us"].map(|key| nanoseconds(&row(&table, name)[key]));
    assert_eq!(times("main"), [4000, 54_323]);
    assert_eq!(times("resume"), [3, 50_323]);
    assert_eq!(times("body"), [50_020, 54_321]);
    assert_eq!(times("yield"), [300, 4301]);
    assert_eq!(table["unpaired"], 0);
}

#[test]
fn every_call_that_can_be_paired_is() {
    let lines = model::random(15, 20_000, true);
    let lines = Vec::from_iter(lines.into_iter().filter(|line| line.kind != "lost"));
    let ends = lines
        .iter()
        .filter(|line| line.kind != "enter" && line.call != 0)
        .count();
    let histogram = json(&folder_with(&lines), "hist out --json --func ALL");
    assert_eq!(histogram["count"], ends);
    assert_eq!(histogram["unpaired"], lines.len() - 2 * ends);
}

#[test]
fn calls_that_never_end_use_bounded_memory() {
    let scratch = trtools_testkit::Scratch::new();
    let text = "{ seq -f '%.0f 0 7' 4000000 | awk '{ print $0, $1, \"enter f\" }'
        echo 4000001 0 7 3999990 exit f; }";
    for tool in ["tdiff | tail -n 1", "hist"] {
        let command = format!("{text} | (ulimit -d 128000; {tool})");
        let streams = scratch.sh(command).ok_saying("3999999 calls have no end");
        assert!(streams.stdout.contains("11.0"), "{}", streams.stdout);
    }
}

#[test]
fn from_and_to_pair_by_thread_or_oldest_first() {
    let mut script = Script::new();
    script
        .leaf("send", 1)
        .wait(9)
        .leaf("send", 1)
        .wait(9)
        .leaf("send", 1);
    script.wait(78).enter("ack").wait(1).end("unwind").tid = 8;
    script.wait(900).leaf("ack", 0);
    let scratch = folder_with(&script.lines);
    let summary = |flags: &str| {
        let found = json(
            &scratch,
            &format!("hist out --json --from enter:send {flags}"),
        );
        json!(["count", "min_us", "max_us", "unpaired_from", "unpaired_to"].map(|key| &found[key]))
    };
    assert_eq!(summary("--to exit:ack"), json!([1, 0.08, 0.08, 2, 1]));
    assert_eq!(
        summary("--to exit:ack --any-thread"),
        json!([2, 0.1, 0.99, 1, 0])
    );
    assert_eq!(summary("--to enter:send"), json!([2, 0.01, 0.01, 1, 1]));
    scratch
        .sh("hist out --from enter:send --to exit:ack")
        .ok_saying("2 enter:send, and 1 exit:ack");
    scratch
        .sh("hist out --from send --to ack")
        .fails(2, "enter:NAME");
    scratch.sh("hist out --func sned").fails(1, "nearest: send");
}

/// A thousand requests: one stalls in a call of its own, one loops, and one is slow in place.
pub fn requests() -> Script {
    let mut script = Script::new();
    script.enter("main");
    for request in 0..1000 {
        script
            .enter("handle")
            .leaf("parse", if request == 700 { 300_000 } else { 1000 });
        script.enter("store");
        for _ in 0..if request == 500 { 8000 } else { 2 } {
            script.leaf("probe", 100);
        }
        if request == 300 {
            script.enter("flush").leaf("sync", 20_000_000).exit();
        }
        script.exit().exit().wait(500);
    }
    script.exit();
    script
}

#[test]
fn worst_points_at_what_differs_from_a_typical_call() {
    let scratch = folder_with(&requests().lines);
    let found = json(&scratch, "hist out --func handle --worst 3 --json");
    let notes = |call: &Value| -> Vec<Value> {
        let noted = call["tree"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|path| !path["note"].is_null());
        noted
            .map(|path| json!([path["name"], path["calls"], path["note"]]))
            .collect()
    };
    assert_eq!(
        Vec::from_iter(found["worst"].as_array().unwrap().iter().flat_map(notes)),
        [
            json!(["flush", 1, "not in a typical call"]),
            json!(["sync", 1, "self +20.0ms"]),
            json!(["probe", 8000, "4000x the calls"]),
            json!(["parse", 1, "self +299us"]),
        ]
    );
    let text = scratch.sh("hist out --func handle --worst 1").ok().stdout;
    let hint = text
        .split_once("Its events: ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    assert_eq!(
        body(&scratch.sh(hint.replace("TRACE", "out")).ok().stdout).len(),
        14
    );
}

#[test]
fn worst_ranks_calls_that_lie_inside_each_other() {
    let lines = model::random(17, 4000, false);
    let (calls, scratch) = (oracle::calls(&lines), folder_with(&lines));
    let mut chosen = Vec::from_iter(calls.values().filter(|call| call.end.name == "f1"));
    chosen.sort_by_key(|call| std::cmp::Reverse(call.duration()));
    let found = json(&scratch, "hist out --func f1 --worst 100 --json");
    for (rank, call) in chosen[..100].iter().enumerate() {
        let found = &found["worst"][rank];
        assert_eq!(nanoseconds(&found["duration_us"]), call.duration());
        assert_eq!(nanoseconds(&found["tree"][0]["total_us"]), call.duration());
    }
}

#[test]
fn the_table_sorts_cuts_and_names_the_tiny_functions() {
    let mut script = requests();
    script.enter("jumper").end("tail");
    let scratch = folder_with(&script.lines);
    let names = |flags: &str| {
        let text = scratch
            .sh(format!("hist out --csv {flags} | cut -d, -f1"))
            .ok()
            .stdout;
        text.replace('"', "").replace('\n', " ")
    };
    assert_eq!(names("--top 2"), "name main handle ");
    assert_eq!(names("--sort self -n 2"), "name sync parse ");
    assert_eq!(names("--sort calls --top 1"), "name probe ");
    assert_eq!(names("--sort name --top 2"), "name flush handle ");
    let text = scratch.sh("hist out").ok().stdout;
    for part in [
        "20.0ms  sync\n",
        "jumper  [tail]\n",
        "-fno-optimize-sibling-calls",
        "\n!probe ",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    scratch.sh("hist out --tiny > funcfile").ok();
    let funcfile = trtools_format::pattern::Selection::load(&scratch.path("funcfile")).unwrap();
    assert!(!funcfile.matches("probe", "") && funcfile.matches("parse", ""));
}

#[test]
fn compare_says_what_changed_the_largest_first() {
    let (mut before, mut after) = (Script::new(), Script::new());
    before
        .leaf("slow", 100)
        .leaf("fast", 900)
        .leaf("more", 50)
        .leaf("old", 7)
        .leaf("same", 99);
    after
        .leaf("slow", 5000)
        .leaf("fast", 100)
        .leaf("more", 50)
        .leaf("more", 50);
    after.leaf("added", 9).leaf("same", 100);
    let scratch = folder_with(&after.lines);
    scratch.write(
        "before",
        String::from_iter(before.lines.iter().map(|line| line.text() + "\n")),
    );
    let found = json(&scratch, "hist --compare before out --json");
    let rows = found["functions"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(rows.flat_map(|row| [row["name"].clone(), row["verdict"].clone()])),
        json!([
            "slow",
            "slower",
            "fast",
            "faster",
            "more",
            "called more",
            "added",
            "new",
            "old",
            "gone",
            "same",
            "same"
        ])
    );
    assert!(
        scratch
            .sh("hist --compare before out")
            .ok()
            .stdout
            .contains("+4.90us")
    );
}

#[test]
fn csv_cells_stay_text() {
    let mut script = Script::new();
    script
        .leaf("=cmd()", 3)
        .leaf("operator\"\"s(a, b)", 2)
        .leaf("1e5", 1);
    let text = folder_with(&script.lines).sh("hist out --csv").ok().stdout;
    let cells = Vec::from_iter(
        text.lines()
            .skip(1)
            .map(|line| line.split(",1,").next().unwrap()),
    );
    assert_eq!(
        cells,
        [r#""'=cmd()""#, r#""operator""""s(a, b)""#, r#""'1e5""#]
    );
}
