//! `--why`, and the verdict of `hist --worst`.

use crate::*;
use serde_json::Value;
use trtools_testkit::require;

/// The verdict on the one slow request that `requests.c` serves.
fn verdict(scratch: &Scratch, command: &str, key: &str) -> Value {
    record(scratch, &format!("--why -A handle@key {command} {key}"));
    let text = scratch
        .sh("hist trace --func handle --worst 100 --json")
        .ok()
        .stdout;
    let all: Value = serde_json::from_str(&text).unwrap();
    let mut calls = all["worst"].as_array().unwrap().iter();
    calls
        .find(|call| call["values"][0]["value"] == key)
        .unwrap()["verdict"]
        .clone()
}

#[test]
fn five_kinds_of_slow_request_are_told_apart() {
    require!("gcc");
    let scratch = built("$CC requests.c -o rebuilt; $PLAIN requests.c -o plain");
    for command in ["-- ./rebuilt", "--patch a.out -- ./plain"] {
        for (key, cause, place) in [
            ("sleep", "sleep", "sleep"),
            ("copy", "work", "mem"),
            ("faults", "faults", "handle"),
            ("lock", "lock", "sys:futex"),
            ("rival", "preempted", "handle"),
        ] {
            let verdict = verdict(&scratch, command, key);
            // On a busy machine, any request may also have had a rival.
            let mut causes = verdict["causes"].as_array().unwrap().iter();
            let first = causes.find(|it| key == "rival" || it["cause"] != "preempted");
            let first = first.unwrap_or_else(|| panic!("{key} {command}: {verdict}"));
            assert_eq!(first["cause"], cause, "{command}: {verdict}");
            let innermost = first["path"].as_array().unwrap().last().unwrap();
            assert!(innermost.as_str().unwrap().contains(place), "{verdict}");
            assert_eq!(
                verdict["faults"].as_u64().unwrap() >= 32768,
                key == "faults"
            );
            if key == "lock" {
                let waker = &verdict["futex_waits"][0]["waker"];
                assert_eq!(waker["thread"], "compactor");
                assert!(waker["functions"].to_string().contains("compact_table"));
            }
        }
    }
}
