//! The verdict that ends `hist --worst`, and who woke a blocked call.

use crate::model::{Script, folder_with};
use crate::oracle::json;
use serde_json::{Value, json};

const MS: u64 = 1_000_000;

/// Twenty quick requests with a fault each, and one in which `slow` happens as well.
fn requests(slow: impl Fn(&mut Script)) -> Script {
    let mut script = Script::new();
    script.add("sched", 0, "recorded");
    script.leaf("sched:preempted", 10);
    for request in 0..21 {
        script
            .enter("handle")
            .leaf("mem:fault", 0)
            .leaf("parse", 10_000);
        if request == 9 {
            slow(&mut script);
        }
        script.exit();
    }
    script
}

/// The verdict as JSON, which text must agree with, and as it is printed.
fn verdict(script: &Script, flags: &str) -> (Value, String) {
    let (scratch, flags) = (
        folder_with(&script.lines),
        format!("--func handle --worst 1 {flags}"),
    );
    let found = json(&scratch, &format!("hist out {flags} --json"));
    assert_eq!(
        json(&scratch, &format!("trascii out | hist {flags} --json")),
        found
    );
    let text = scratch.sh(format!("hist out {flags}")).ok().stdout;
    (found["worst"][0]["verdict"].clone(), text)
}

fn split(verdict: &Value) -> Value {
    let keys = [
        "cause",
        "running_us",
        "blocked_us",
        "preempted_us",
        "waited_us",
        "faults",
    ];
    json!(keys.map(|key| &verdict[key]))
}

/// Thread 7 waits on the futex at 0x10 for 5 ms, while `others` happens.
fn wait(script: &mut Script, result: i32, others: impl Fn(&mut Script)) {
    script.enter("pthread_mutex_lock");
    script.enter("sys:futex").with("addr=0x10 op=128 val=2");
    others(script.enter("sched:blocked").wait(5 * MS));
    script
        .thread(7)
        .exit()
        .exit()
        .with(&format!("ret={result}"))
        .exit();
}

fn begin_wake<'a>(script: &'a mut Script, tid: u32, values: &str) -> &'a mut Script {
    script.thread(tid).enter("flush").enter("unlock");
    script.enter("sys:futex").with(values)
}

fn wake(script: &mut Script, tid: u32, values: &str, woken: i32) {
    begin_wake(script, tid, values)
        .exit()
        .with(&format!("ret={woken}"));
    script.exit().exit();
}

#[test]
fn each_cause_is_told_from_the_others() {
    type Case = (fn(&mut Script), Value, &'static str);
    let cases: [Case; 7] = [
        (
            |it| {
                _ = it
                    .enter("sys:clock_nanosleep")
                    .wait(1000)
                    .leaf("sched:blocked", 5 * MS)
                    .exit()
            },
            json!(["sleep", 1.0, 5000.0, 0.0, 0.0, 1]),
            "Cause: a sleep. It was blocked for 5.00ms in handle > sys:clock_nanosleep.",
        ),
        (
            |it| {
                _ = it
                    .enter("reply")
                    .leaf("mem:fault", 0)
                    .leaf("memcpy", 5 * MS)
                    .exit()
            },
            json!(["work", 5000.0, 0.0, 0.0, 0.0, 2]),
            "Cause: work in memcpy. It ran for 5.00ms in handle > reply > memcpy.",
        ),
        (
            |it| {
                it.enter("memset");
                (0..500).for_each(|_| _ = it.leaf("mem:fault", 0).wait(2000));
                it.exit();
            },
            json!(["faults", 1000.0, 0.0, 0.0, 0.0, 501]),
            "Cause: page faults. There were 500 within 1.00ms in handle > memset.",
        ),
        (
            |it| wait(it, 0, |it| wake(it, 8, "addr=0x10 op=129 val=1", 1)),
            json!(["lock", 0.0, 5000.0, 0.0, 0.0, 1]),
            "Woken by thread 8 (worker 8), in flush > unlock.",
        ),
        (
            |it| {
                _ = it
                    .enter("hash")
                    .wait(MS)
                    .leaf("sched:preempted", 4 * MS)
                    .exit()
            },
            json!(["preempted", 1000.0, 0.0, 4000.0, 0.0, 1]),
            "Cause: a rival for the CPU. It was preempted for 4.00ms in handle > hash.",
        ),
        (
            |it| {
                _ = it
                    .enter("sys:read")
                    .leaf("sched:blocked", 3 * MS)
                    .exit()
                    .leaf("sort", 2 * MS)
            },
            json!(["blocked", 2000.0, 3000.0, 0.0, 0.0, 1]),
            "handle > sys:read.\n# Also: work in sort.",
        ),
        (
            |it| _ = it.wait_for_tracex(5 * MS),
            json!(["recorder", 0.0, 0.0, 0.0, 5000.0, 1]),
            "0 running, 0 blocked, 0 preempted, 5.00ms waiting for tracex; 1 page fault (typically 1).",
        ),
    ];
    for (slow, expected, sentence) in cases {
        let (found, text) = verdict(&requests(slow), "");
        assert_eq!(split(&found), expected);
        assert!(text.contains(sentence), "{text}");
    }
}

#[test]
fn without_sched_calls_nothing_is_said_to_be_running() {
    let script = requests(|it| _ = it.enter("rehash").leaf("sched:preempted", 5 * MS).exit());
    let (found, text) = verdict(&script, "--hide 'sched:*'");
    assert_eq!(split(&found), json!(["unknown", null, null, null, 0.0, 1]));
    assert!(text.contains("--sched or --why") && text.contains("handle > rehash"));
    assert!(!text.contains("running"), "{text}");
}

#[test]
fn a_call_that_is_the_only_one_has_all_its_time_explained() {
    let mut script = Script::new();
    script.add("sched", 0, "recorded");
    wait(script.enter("handle").wait(1000), 0, |it| {
        wake(it, 8, "addr=0x10 op=1 val=1", 1)
    });
    let (found, text) = verdict(script.exit(), "");
    assert_eq!(split(&found), json!(["lock", 1.0, 5000.0, 0.0, 0.0, null]));
    assert!(found["typical_us"].is_null() && text.contains("no typical call"));
}

#[test]
fn the_waker_is_the_thread_that_woke_that_address_in_time() {
    const WAKE: &str = "addr=0x10 op=129 val=1";
    type Case = (i32, fn(&mut Script), Value);
    let cases: [Case; 8] = [
        (
            0,
            |it| {
                wake(it, 8, WAKE, 1);
                wake(it.wait(10), 9, WAKE, 1);
                wake(it.wait(10), 10, WAKE, 0);
                wake(it, 11, "addr=0x14 op=129 val=1", 1);
            },
            json!(["woken", 9]),
        ),
        (
            0,
            |it| {
                wake(it, 8, WAKE, 1);
                begin_wake(it, 9, "addr=0x10 op=394 val=1");
            },
            json!(["woken", 9]),
        ),
        (
            0,
            |it| wake(it, 8, "addr=0x14 op=133 val=1 addr2=0x10", 1),
            json!(["woken", 8]),
        ),
        (
            0,
            |it| wake(it, 8, "addr=0x10 op=135 val=0", 0),
            json!(["woken", 8]),
        ),
        (
            0,
            |it| {
                wake(it, 8, "addr=0x10 op=132 val=0 addr2=0x14", 1);
                wake(it.wait(10), 9, "addr=0x14 op=129 val=1", 1);
            },
            json!(["woken", 9]),
        ),
        (0, |_| {}, json!(["unknown", null])),
        (-110, |it| wake(it, 8, WAKE, 1), json!(["timed_out", null])),
        (-4, |it| wake(it, 8, WAKE, 1), json!(["interrupted", null])),
    ];
    for (result, others, expected) in cases {
        let script = requests(|it| {
            // This one is over before the wait begins.
            wake(it, 12, WAKE, 1);
            wait(it.thread(7).wait(10), result, others);
        });
        let found = &verdict(&script, "").0["futex_waits"][0];
        assert_eq!(json!([found["outcome"], found["waker"]["tid"]]), expected);
    }
}

#[test]
fn a_filter_that_drops_some_switches_does_not_make_them_work() {
    let script = requests(|it| _ = it.enter("rehash").leaf("sched:preempted", 5 * MS).exit());
    let scratch = folder_with(&script.lines);
    let cause = |filter: &str| {
        let command = format!("trascii out {filter} | hist --func handle --worst 1 --json");
        json(&scratch, &command)["worst"][0]["verdict"]["cause"].clone()
    };
    assert_eq!(
        ["--depth 2", "--hide sched:preempted", "--hide parse"].map(cause),
        ["unknown", "unknown", "preempted"]
    );
}

#[test]
fn no_wake_counts_that_is_late_or_idle_or_in_another_process() {
    let scratch = trtools_testkit::Scratch::new();
    let wake = "enter sys:futex  # addr=0x10 op=1 val=1";
    scratch.write(
        "text",
        format!(
            "# thread 7 pid 7 a\n# thread 8 pid 8 b\n# thread 9 pid 7 c\n# thread 10 pid 7 d\n\
             0 0 7 1 enter handle\n0 0 7 2 enter sys:futex  # addr=0x10 op=0 val=2\n\
             0 0 7 3 enter sched:blocked\n40 1 8 4 {wake}\n41 1 8 4 exit sys:futex  # ret=1\n\
             49 1 9 5 {wake}\n50 0 7 3 exit sched:blocked\n51 2 10 6 {wake}\n\
             52 2 10 6 exit sys:futex  # ret=1\n53 0 7 2 exit sys:futex  # ret=0\n\
             54 0 7 1 exit handle\n55 1 9 5 exit sys:futex  # ret=0\n"
        ),
    );
    let text = scratch.sh("hist text --func handle --worst 1").ok().stdout;
    assert!(
        text.contains("futex 0x10 has no waker in the trace"),
        "{text}"
    );
}

#[test]
fn the_shortest_switch_and_a_fault_show_in_a_tree_that_is_full() {
    let mut script = Script::new();
    script.add("sched", 0, "recorded").enter("handle");
    (0..17_000).for_each(|number| _ = script.leaf(&format!("f{number}"), 1000));
    script
        .enter("tiny")
        .leaf("mem:fault", 0)
        .leaf("sched:preempted", 1);
    let scratch = folder_with(&script.exit().exit().lines);
    let found = &json(&scratch, "hist out --func handle --worst 1 --json")["worst"][0];
    let names = found["tree"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].clone());
    assert_eq!(
        Value::from_iter(names),
        json!(["handle", "sched:preempted", "mem:fault"])
    );
    assert_eq!(
        split(&found["verdict"]),
        json!(["work", 17_000.0, 0.0, 0.001, 0.0, 1])
    );
}
