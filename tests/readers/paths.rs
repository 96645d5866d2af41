//! `hist --tree` and `--callers`.

use crate::model::{self, Script, folder_with};
use crate::oracle::{self, json, nanoseconds};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[test]
fn the_tree_agrees_with_a_slow_count() {
    let lines = model::random(17, 6000, false);
    let (calls, scratch) = (oracle::calls(&lines), folder_with(&lines));
    let mut expected = BTreeMap::<Vec<&str>, [u64; 3]>::new();
    for call in calls.values() {
        let mut path = Vec::from_iter(call.path.iter().copied().skip_while(|&it| it != "f1"));
        let is_folded = path.len() > 1 && path[path.len() - 2] == call.end.name;
        path.dedup();
        if !path.is_empty() {
            let [count, total, own] = expected.entry(path).or_default();
            (*count, *own) = (*count + 1, *own + call.own());
            *total += if is_folded { 0 } else { call.duration() };
        }
    }
    for hist in ["hist out", "trascii out | hist --sort self"] {
        let tree = json(&scratch, &format!("{hist} --func f1 --tree --json"));
        let (mut found, mut path) = (BTreeMap::new(), Vec::new());
        for line in tree["tree"].as_array().unwrap() {
            path.truncate(line["depth"].as_u64().unwrap() as usize);
            path.push(line["name"].as_str().unwrap());
            let [total, own] = ["total_us", "self_us"].map(|key| nanoseconds(&line[key]));
            found.insert(path.clone(), [line["calls"].as_u64().unwrap(), total, own]);
        }
        assert!(expected.len() > 100 && found == expected, "{hist}");
    }
}

#[test]
fn callers_agree_with_a_slow_count() {
    let lines = model::random(17, 6000, false);
    let (calls, scratch) = (oracle::calls(&lines), folder_with(&lines));
    let mut expected = BTreeMap::<&str, [u64; 2]>::new();
    for call in calls.values().filter(|call| call.end.name == "f1") {
        let path = [&["[no traced caller]"], &call.path[..]].concat();
        let step = &path[path.len() - 2..];
        let is_outermost = path.windows(2).filter(|&it| it == step).count() == 1;
        let [count, total] = expected.entry(step[0]).or_default();
        *count += 1;
        *total += if is_outermost { call.duration() } else { 0 };
    }
    let table = json(&scratch, "hist out --func f1 --callers --json");
    let found = table["callers"].as_array().unwrap().iter().map(|row| {
        let figures = [
            row["calls"].as_u64().unwrap(),
            nanoseconds(&row["total_us"]),
        ];
        (row["name"].as_str().unwrap(), figures)
    });
    assert_eq!(expected.len(), 7);
    assert_eq!(BTreeMap::from_iter(found), expected);
}

#[test]
fn a_tree_reads_in_the_order_of_the_calls_and_has_those_without_an_end() {
    let mut script = Script::new();
    script.enter("main").leaf("open", 10).enter("read");
    script.leaf("copy", 500).exit().leaf("open", 10);
    let scratch = folder_with(&script.lines);
    assert_eq!(
        scratch.sh("hist out --func main --tree").ok().stdout,
        "#     calls    total     self  function
          1    520ns      0ns  main
          2     20ns     20ns    open
          1    500ns      0ns    read
          1    500ns    500ns      copy
# 1 of these calls have no end here, and show their time so far.
"
    );
    let tree = json(
        &scratch,
        "hist out --func main --tree --json --depth 2 --sort total",
    );
    let names = tree["tree"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].clone());
    assert_eq!(Value::from_iter(names), json!(["main", "read", "open"]));
    for flags in [
        "--tree",
        "--callers --tiny",
        "--func main --tree --callers",
        "--func main --depth 2",
        "--func main --sort self",
        "--func main --tree --sort p99",
        "--worst 1 --to exit:main",
        "--tree --to exit:main",
    ] {
        scratch.sh(format!("hist out {flags}")).fails(2, "--help");
    }
    (scratch.sh("hist out --func mian --callers")).fails(1, "nearest: main");
}

#[test]
fn endless_recursion_gives_a_short_tree_with_all_the_time() {
    let mut script = Script::new();
    for level in 0..20_000 {
        script.enter(["even", "odd"][level % 2]).wait(1);
    }
    (0..20_000).for_each(|_| _ = script.exit());
    let tree = json(
        &folder_with(&script.lines),
        "hist out --func even --tree --json",
    );
    assert_eq!(tree["tree"].as_array().unwrap().len(), 200);
    assert_eq!(
        json!([tree["cut"], tree["tree"][0]["total_us"]]),
        json!([true, 20.0])
    );
}
