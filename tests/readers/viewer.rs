//! `trview TRACE` and the saved report. `timeline` checks what is drawn, and `page` uses both in a browser.

pub mod browser;
mod page;
mod timeline;

use crate::model::{self, Script, folder_with};
use crate::oracle::{self, nanoseconds};
use crate::recorded::two_helpers;
use crate::snapshots::{HANDLE, snapshot};
use crate::statistics::requests;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use trtools_testkit::{Scratch, Viewer, require, wait_until};

fn serve(scratch: &Scratch, arguments: &str) -> Viewer {
    Viewer::ready(scratch, &format!("trview --no-open {arguments}"))
}

/// The data in a report of `out`.
pub fn saved(scratch: &Scratch, flags: &str) -> Value {
    let page = scratch
        .sh(format!("trview out -o - --format html {flags}"))
        .ok()
        .stdout;
    assert!(page.len() < 10_000_000);
    let data = page.split_once("type=\"application/json\">").unwrap().1;
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

/// The short name of a function that an answer mentions.
pub fn name<'a>(answer: &'a Value, function: &Value) -> &'a str {
    answer["names"][function.to_string()][0].as_str().unwrap()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// The rows of a table by name: the function, calls, total, self, min, median, p99 and max.
fn rows(table: &Value) -> BTreeMap<&str, &[Value]> {
    let rows = items(&table["rows"]).iter();
    rows.map(|row| (name(table, &row[0]), items(row))).collect()
}

#[test]
fn it_answers_only_at_its_own_address_with_its_token() {
    let scratch = folder_with(&requests().lines);
    let viewer = serve(&scratch, "out");
    let (host, token) = viewer.host_and_token();
    let port = host.strip_prefix("127.0.0.1:").unwrap();
    let status = |path: &str, host: &str| viewer.request(&format!("GET {path}"), host).0;
    let page = format!("/{token}/");
    assert_eq!(
        [host, "localhost:8090"].map(|host| status(&page, host)),
        [200; 2]
    );
    for host in [
        "",
        "example.test",
        "127.0.0.1.example.test",
        "localhost:1.example.test",
    ] {
        assert_eq!(status(&page, host), 403, "{host}");
    }
    for path in [
        "/",
        "/status",
        "//status",
        &format!("/{}/status", &token[1..]),
        &format!("/{token}0/"),
    ] {
        assert_eq!(status(path, host), 403, "{path}");
    }
    assert_eq!(viewer.request(&format!("POST {page}"), host).0, 405);
    for (question, expected) in [
        ("out.cpu0", 404),
        ("../out.cpu0", 404),
        ("status?snapshot=../out", 400),
        ("window?from=9&to=1&grain=0", 400),
        (
            "window?from=0&to=18446744073709551615&grain=18446744073709551615&lanes=0:0:9",
            200,
        ),
        ("window?from=0&to=1&grain=0&lanes=99:0:1", 400),
        ("function?function=99", 400),
        ("table?pattern=/(/", 400),
    ] {
        assert_eq!(viewer.get(question).0, expected, "{question}");
    }
    let listening = format!(
        " 0100007F:{:04X} 00000000:0000 0A",
        port.parse::<u16>().unwrap()
    );
    let sockets = || std::fs::read_to_string("/proc/net/tcp").unwrap();
    wait_until("its socket on 127.0.0.1", || sockets().contains(&listening));

    (scratch.sh(format!("trview out --no-open --port {port}")))
        .fails(1, &format!("port {port} is taken"));
    scratch.sh("trview absent --no-open").fails(1, "absent");
    scratch
        .sh("trview out --port 1 -o a.html")
        .fails(2, "--port");
    scratch
        .sh("trview out --no-open --strict --since 9s")
        .fails(1, "--strict");
    let alone = Viewer::ready(&scratch, "env BROWSER=./absent trview out");
    assert_ne!(alone.host_and_token().1, token);
    wait_until("the message", || {
        scratch
            .read("viewer.stderr")
            .contains("no browser was opened")
    });
    scratch
        .sh("printf '#!/bin/sh\\necho $1 > new; mv new opened' > open; chmod +x open")
        .ok();
    let opened = Viewer::start(&scratch, "env BROWSER=./open trview out");
    wait_until("the browser", || scratch.path("opened").exists());
    assert_eq!(scratch.read("opened").trim(), opened.address);
}

#[test]
fn the_table_is_that_of_hist_and_a_span_has_the_parts_of_calls_inside_it() {
    let lines = model::random(8, 6000, false);
    let (scratch, calls) = (folder_with(&lines), oracle::calls(&lines));
    let viewer = serve(&scratch, "out");
    let (table, hist) = (
        viewer.ask("table"),
        oracle::json(&scratch, "hist out --json"),
    );
    assert_eq!(rows(&table).len(), 6);
    for (name, row) in rows(&table) {
        let theirs = oracle::row(&hist, name);
        let times = [
            "total_us", "self_us", "min_us", "p50_us", "p99_us", "max_us",
        ];
        assert_eq!(row[1], theirs["calls"]);
        assert_eq!(row[2..], times.map(|key| json!(nanoseconds(&theirs[key]))));
        let found = viewer.ask(&format!("function?function={}", row[0]));
        let callers = items(&found["function"]["callers"]["shown"]).iter();
        let callers = callers.map(|it| {
            (
                (!it[0].is_null()).then(|| self::name(&found, &it[0])),
                it[1].as_u64().unwrap(),
            )
        });
        let mut expected = BTreeMap::new();
        for call in calls.values().filter(|call| call.begin.name == name) {
            *expected
                .entry(call.path.iter().rev().nth(1).copied())
                .or_default() += 1;
        }
        assert_eq!(BTreeMap::from_iter(callers), expected);
    }
    for (from, to) in [
        (lines[2000].time, lines[4000].time),
        (lines[3000].time + 1, lines[3001].time + 2),
    ] {
        let inside = |call: &oracle::Call| {
            call.end
                .time
                .min(to)
                .saturating_sub(call.begin.time.max(from))
        };
        let mut expected = BTreeMap::<&str, (u64, i64)>::new();
        for call in calls
            .values()
            .filter(|it| it.begin.time <= to && it.end.time >= from)
        {
            let (count, own) = expected.entry(&call.begin.name).or_default();
            (*count, *own) = (*count + 1, *own + inside(call) as i64);
            if let Some(caller) = call.path.iter().rev().nth(1) {
                expected.entry(caller).or_default().1 -= inside(call) as i64;
            }
        }
        let table = viewer.ask(&format!("table?from={from}&to={to}"));
        let found = rows(&table).into_iter();
        let found =
            found.map(|(name, row)| (name, (row[1].as_u64().unwrap(), row[3].as_i64().unwrap())));
        assert_eq!(BTreeMap::from_iter(found), expected);
        let flame = viewer.ask(&format!("tally?from={from}&to={to}"));
        assert_eq!(
            flame["tally"]["total"],
            expected.values().map(|it| it.1).sum::<i64>()
        );
    }
}

#[test]
fn a_call_is_explained_as_hist_does_and_a_bucket_lists_its_calls() {
    let script = requests();
    let (scratch, calls) = (folder_with(&script.lines), oracle::calls(&script.lines));
    let viewer = serve(&scratch, "out");
    let function = rows(&viewer.ask("table?pattern=st*e"))["store"][0].clone();
    viewer.ask(&format!("typical?function={function}"));
    let hist = oracle::json(&scratch, "hist out --func store --worst 2 --json");
    let report = saved(&scratch, "");
    for (rank, theirs) in items(&hist["worst"]).iter().enumerate() {
        let call = &calls[&theirs["call"].as_u64().unwrap()];
        let (number, from, to) = (call.begin.call, call.begin.time, call.end.time);
        let ours = viewer.ask(&format!(
            "call?function={function}&call={number}&from={from}&to={to}"
        ));
        assert_eq!(ours["facts"]["times"], json!([call.duration(), call.own()]));
        let paths = |answer: &Value, facts: &Value, count: usize| {
            let path = |it: &Value| json!([name(answer, &it[0]), items(it)[1..count]]);
            Vec::from_iter(items(&facts["tree"]["paths"]).iter().map(path))
        };
        let path = |it: &Value| {
            let [total, own, usual] =
                ["total_us", "self_us", "typical_total_us"].map(|key| nanoseconds(&it[key]));
            json!([
                it["name"],
                [
                    it["depth"],
                    it["calls"],
                    total,
                    own,
                    it["typical_calls"],
                    usual,
                    it["note"]
                ]
            ])
        };
        assert_eq!(
            paths(&ours, &ours["facts"], 8),
            Vec::from_iter(items(&theirs["tree"]).iter().map(path))
        );
        if rank == 0 {
            let kept = &report["calls"][number.to_string()];
            assert_eq!(paths(&report, kept, 5), paths(&ours, &ours["facts"], 5));
        }
    }
    let facts = viewer.ask(&format!("function?function={function}"));
    for bucket in items(&facts["function"]["buckets"])
        .iter()
        .filter(|it| it[2] != 0)
    {
        let [least, below, count] = [0, 1, 2].map(|at| bucket[at].as_u64().unwrap());
        let is_in = |it: &&oracle::Call| {
            it.begin.name == "store" && (least..below).contains(&it.duration())
        };
        let expected = Vec::from_iter(calls.values().filter(is_in).map(|it| json!(it.begin.call)));
        let skip = count / 2;
        let found = viewer.ask(&format!(
            "calls?function={function}&least={least}&below={below}&skip={skip}&count=999"
        ));
        let found = Vec::from_iter(items(&found["calls"]).iter().map(|it| it["call"].clone()));
        assert_eq!(
            (count as usize, &found[..]),
            (expected.len(), &expected[skip as usize..])
        );
    }
}

#[test]
fn callers_add_up_to_the_tables_calls_and_a_name_is_found_as_it_is_shown() {
    let mut script = Script::new();
    // `Box<ns::Item>::get()`, whose last call has no end.
    let get = "_ZN3BoxIN2ns4ItemEE3getEv.isra.0";
    script.enter("main").leaf(get, 10).leaf(get, 10).enter(get);
    let scratch = folder_with(&script.lines);
    let viewer = serve(&scratch, "out");
    let table = viewer.ask("table?pattern=x::get.isra&words=x::get.isra");
    let row = rows(&table)["Box::get.isra.0"];
    let facts = viewer.ask(&format!("function?function={}", row[0]));
    let callers = &facts["function"]["callers"]["shown"];
    assert_eq!([&row[1], &callers[0][1]], [2, 2]);
}

#[test]
fn a_real_programs_functions_have_their_source_lines() {
    require!("gcc");
    let scratch = two_helpers("gcc");
    let (viewer, report) = (serve(&scratch, "out"), saved(&scratch, ""));
    let table = viewer.ask("table?pattern=@b/*.c");
    assert_eq!(
        (&table["count"], &table["unplaced"]),
        (&json!(2), &json!(0))
    );
    for (name, line) in [("b", 5), ("b/util.c:helper", 4)] {
        let function = &rows(&table)[name][0];
        let expected = format!("{}:{line}", scratch.path("b/util.c").display());
        let served = viewer.ask(&format!("place?function={function}"));
        assert_eq!(served["place"], expected);
        let at = (items(&report["rows"]).iter()).position(|row| row[0] == *function);
        assert_eq!(report["symbols"][at.unwrap()][3], expected);
    }
}

#[test]
fn snapshots_are_listed_worst_first_and_each_can_be_opened() {
    let (scratch, slow) = (Scratch::new(), format!("7 {HANDLE}"));
    snapshot(&scratch, 1, Some(&slow), "memcpy", 2_000_000);
    snapshot(&scratch, 2, Some("signal"), "memcpy", 1_000_000);
    snapshot(&scratch, 10, Some(&slow), "sched:preempted", 5_000_000);
    let viewer = Viewer::start(&scratch, "trview night --no-open");
    let list = viewer.ask("snapshots");
    let rows = items(&list["snapshots"]).iter();
    assert_eq!(
        Value::from_iter(rows.map(|it| json!([it["name"], it["trigger"], it["call"]["cause"]]))),
        json!([
            ["snap10", "handle", "preempted"],
            ["snap1", "handle", "work"],
            ["snap2", "signal", null]
        ])
    );
    wait_until("the snapshot", || {
        viewer.ask("status?snapshot=snap10")["progress"] == 1
    });
    assert!(self::rows(&viewer.ask("table?snapshot=snap10")).contains_key("lookup"));
}

#[test]
fn a_report_stays_under_ten_megabytes_and_knows_what_it_lacks() {
    let mut script = Script::new();
    for function in 0..6000 {
        script.tid = function;
        script.leaf(
            &format!("{function}{}", "<".repeat(300)),
            1000 + u64::from(function),
        );
    }
    script.enter("endless");
    let scratch = folder_with(&script.lines);
    let report = saved(&scratch, "");
    assert_eq!(report["tally"]["functions"], 6001);
    assert!((100..6000).contains(&items(&report["rows"]).len()));
    let filtered = saved(&scratch, "--tid 5999 --slower 0");
    assert_eq!(
        filtered["head"]["about"]["filters"],
        "--tid 5999 --slower 0ns"
    );
    assert_eq!(rows(&filtered)["endless"][1], 0);
}
