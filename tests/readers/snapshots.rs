//! `hist --snapshots`.

use crate::model::{self, Script, body};
use crate::oracle::json;
use serde_json::{Value, json};
use trtools_testkit::{Scratch, require};

pub const HANDLE: &str = "_Z6handlei";

/// Ten quick requests, and one that spends `time` in `cause` under `lookup`. A slower one
/// comes before it on the same thread, and another ends with it on a second thread.
pub fn snapshot(scratch: &Scratch, number: u32, trigger: Option<&str>, cause: &str, time: u64) {
    let mut script = Script::new();
    script
        .add("sched", 0, "recorded")
        .leaf("sched:preempted", 1)
        .thread(8)
        .enter(HANDLE)
        .thread(7);
    (0..10).for_each(|_| _ = script.leaf(HANDLE, 1000));
    script.leaf(HANDLE, 2 * time).wait(1);
    script.enter(HANDLE).with(&format!("key=\"user:{number}\""));
    script.enter("lookup").leaf(cause, time).exit().exit();
    trigger.inspect(|text| _ = script.add("trigger", 0, text));
    script.thread(8).exit();
    let files = model::encode(&script.lines, 700, number.into());
    model::save(scratch, &format!("night.snap{number}"), &files);
}

fn rows(scratch: &Scratch, flags: &str) -> Value {
    let found = json(scratch, &format!("hist --snapshots night --json {flags}"));
    let keys = ["snapshot", "trigger", "guessed", "duration_us", "cause"];
    let rows = found["snapshots"].as_array().unwrap().iter();
    rows.map(|row| json!(keys.map(|key| &row[key]))).collect()
}

#[test]
fn each_snapshot_shows_the_call_that_triggered_it_and_the_worst_is_first() {
    let (scratch, slow) = (Scratch::new(), format!("7 {HANDLE}"));
    (scratch.sh("hist --snapshots night")).fails(1, "there is no night.snap<k>");
    snapshot(&scratch, 1, Some(&slow), "memcpy", 2_000_000);
    snapshot(&scratch, 2, Some("signal"), "memcpy", 1_000_000);
    snapshot(&scratch, 10, Some(&slow), "sched:preempted", 5_000_000);
    assert_eq!(
        rows(&scratch, ""),
        json!([
            ["night.snap10", "handle(int)", false, 5000.0, "preempted"],
            ["night.snap1", "handle(int)", false, 2000.0, "work"],
            ["night.snap2", "signal", false, null, null],
        ])
    );
    assert_eq!(rows(&scratch, "--func lookup")[2][3], 1000.0);
    let text = scratch.sh("hist --snapshots night | tr -s ' '").ok().stdout;
    assert_eq!(
        body(&text),
        [
            " snap10 handle 5.00ms 1.00us preempted key=\"user:10\" lookup",
            " snap1 handle 2.00ms 1.00us work key=\"user:1\" lookup > memcpy",
            " snap2 signal - - - -",
        ]
    );
    let hint = text.split_once("in full: ").unwrap().1;
    assert!(scratch.sh(hint).ok().stdout.contains("# Slowest 1"));

    scratch.write("night.snap3.cpu0", "nonsense");
    (scratch.sh("hist --snapshots night --csv")).ok_saying("night.snap3");
    (scratch.sh("hist --snapshots night --strict")).fails(1, "night.snap3");
}

#[test]
fn an_older_snapshot_is_marked_as_a_guess() {
    let scratch = Scratch::new();
    snapshot(&scratch, 1, None, "memcpy", 2_000_000);
    let [outstanding, chosen] = ["", "--func lookup"].map(|flags| rows(&scratch, flags));
    assert_eq!(
        outstanding,
        json!([["night.snap1", "handle(int)", true, 6010.001, "work"]])
    );
    assert_eq!(
        chosen,
        json!([["night.snap1", "lookup", true, 2000.0, "work"]])
    );
}

#[test]
fn the_recorders_snapshots_name_their_calls() {
    require!("gcc");
    let scratch = Scratch::new();
    scratch.write(
        "naps.c",
        "#include <unistd.h>
         void nap(void) { usleep(3000); }
         void handle(void) { nap(); }
         int main(void) { for (int i = 0; i < 3; i++) handle(); }",
    );
    let record =
        "trcc -f ordfile gcc naps.c -o naps; tracex --slower handle=1ms -o night -- ./naps";
    scratch.sh(record).ok();
    let found = json(&scratch, "hist --snapshots night --json");
    let mut rows = found["snapshots"].as_array().unwrap().clone();
    rows.sort_by_key(|row| row["snapshot"].to_string());
    let starts = Vec::from_iter(rows.iter().map(|row| row["start_us"].as_f64().unwrap()));
    assert!(
        starts.len() == 3 && starts.is_sorted_by(|one, next| one < next),
        "{found}"
    );
    assert!(
        rows.iter()
            .all(|row| row["trigger"] == "handle" && row["guessed"] == false)
    );
}

#[test]
fn filters_choose_among_snapshots_and_change_no_trigger() {
    let (scratch, slow) = (Scratch::new(), format!("7 {HANDLE}"));
    // Their triggers come at 3, 6 and 9 ms.
    snapshot(&scratch, 1, Some(&slow), "memcpy", 1_000_000);
    snapshot(&scratch, 2, Some("signal"), "memcpy", 2_000_000);
    snapshot(&scratch, 3, Some(&slow), "memcpy", 3_000_000);
    let all = rows(&scratch, "");
    for (flags, expected) in [
        ("--since 8ms", json!([all[0]])),
        ("--until 7ms", json!([all[1], all[2]])),
        ("--tid 8", json!([all[2]])),
        ("--tid 7 --hide handle", all.clone()),
    ] {
        assert_eq!(rows(&scratch, flags), expected, "{flags}");
    }
    (scratch.sh("hist --snapshots night --since 1s")).fails(1, "passes the filters");
}

#[test]
fn no_filter_loses_that_switches_were_recorded() {
    let (scratch, mut script) = (Scratch::new(), Script::new());
    script
        .add("sched", 0, "recorded")
        .thread(8)
        .leaf("other", 1)
        .thread(7);
    (0..1000).for_each(|_| _ = script.leaf(HANDLE, 1000));
    script
        .leaf(HANDLE, 1_000_000)
        .add("trigger", 0, &format!("7 {HANDLE}"));
    model::save(
        &scratch,
        "night.snap1",
        &model::encode(&script.lines, 100, 1),
    );
    for filter in ["", "--since 900us", "--tid 7", "--since 900us --tid 7"] {
        assert_eq!(rows(&scratch, filter)[0][4], "work", "{filter}");
        let command = format!("hist night.snap1 --func handle --worst 1 --json {filter}");
        let verdict = &json(&scratch, &command)["worst"][0]["verdict"];
        assert_eq!(verdict["running_us"], 999.0, "{filter}");
    }
}
