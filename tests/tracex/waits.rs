//! Every wait for `tracex` is in the trace and in the summary. Neither a wait nor a gap
//! in a snapshot is any function's time.

use crate::*;
use rustix::thread::{CpuSet, Pid, sched_getcpu, sched_setaffinity};
use serde_json::Value;
use std::time::{Duration, Instant};
use trtools_testkit::require;

fn status(pid: &str, field: &str) -> String {
    let all = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = all.lines().find_map(|line| line.strip_prefix(field));
    value.unwrap().trim().to_owned()
}

fn is_on_futex(pid: &str) -> bool {
    let call = std::fs::read_to_string(format!("/proc/{pid}/syscall"));
    call.unwrap().starts_with("202 ")
}

/// Stops `tracex`, gives the program an order that makes it wait, and lets `tracex` go on.
/// Returns a time for which the program has certainly waited.
pub fn hold_up(running: &mut Running, pid: &str, order: &str) -> Duration {
    let least = make_wait(running, pid, order);
    running.signal(Signal::CONT);
    least
}

/// The same, but leaves `tracex` stopped.
fn make_wait(running: &mut Running, pid: &str, order: &str) -> Duration {
    // On another CPU it would find room, and so wait twice.
    let mut one_cpu = CpuSet::new();
    one_cpu.set(sched_getcpu());
    sched_setaffinity(Pid::from_raw(pid.parse().unwrap()), &one_cpu).unwrap();
    running.signal(Signal::STOP);
    wait_until("tracex stops", || {
        status(&running.pid().to_string(), "State:").starts_with('T')
    });
    running.say(order);
    wait_until("the program waits on a futex", || is_on_futex(pid));
    // It looks up every 10 ms, and all those naps are one wait.
    let naps = || -> u64 { status(pid, "voluntary_ctxt_switches:").parse().unwrap() };
    let (began, naps_before) = (Instant::now(), naps());
    wait_until("it has looked up a few times", || naps() > naps_before + 3);
    began.elapsed()
}

fn json(scratch: &Scratch, command: &str) -> Value {
    serde_json::from_str(&scratch.sh(command).ok().stdout).unwrap()
}

fn nanoseconds(micros: f64) -> u64 {
    (micros * 1000.0).round() as u64
}

/// The length of each wait in the text, in nanoseconds. All must be those of thread `tid`.
fn waits_in_text(scratch: &Scratch, tid: &str) -> Vec<u64> {
    let comments = scratch.sh("trascii trace | grep '^# wait'").ok().stdout;
    let mut latest = 0;
    let length = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        let [from, to] = [words[3], words[4]].map(|time| nanoseconds(time.parse().unwrap()));
        assert!(words[2] == tid && latest <= from, "{comments}");
        latest = to;
        to - from
    };
    comments.lines().map(length).collect()
}

/// Asserts that the summary's line about `what` gives the count and the sum of `waits`.
#[track_caller]
fn assert_summed(stderr: &str, what: &str, waits: &[u64]) {
    let times = match waits.len() {
        1 => "once".to_owned(),
        count => format!("{count} times"),
    };
    let milliseconds = waits.iter().sum::<u64>() as f64 / 1e6;
    let expected = format!("waited {times} {what}, {milliseconds:.3} ms in all");
    assert!(stderr.contains(&expected), "{expected}\n{stderr}");
}

/// Asserts that the waits and the self times add up to exactly the length of `main`.
#[track_caller]
fn assert_nobodys_time(table: &Value, waits: &[u64]) {
    let time = |value: &Value| nanoseconds(value.as_f64().unwrap());
    let rows = table["functions"].as_array().unwrap();
    let own: u64 = rows.iter().map(|row| time(&row["self_us"])).sum();
    let main = rows.iter().find(|row| row["name"] == "main").unwrap();
    let waited: u64 = waits.iter().sum();
    assert_eq!(time(&table["waited_us"]), waited);
    assert_eq!(own + waited, time(&main["total_us"]));
    assert_eq!(table["unpaired"], 0);
}

#[test]
fn waits_for_room_are_in_the_trace_from_the_lanes_and_from_the_queue() {
    require!("gcc");
    let scratch = obedient();
    for (rseq, options, order) in [
        (1, "", 1_000_000),
        (0, "", 100_000),
        (1, "--clock monotonic", 100_000),
    ] {
        let tunable = format!("GLIBC_TUNABLES=glibc.pthread.rseq={rseq}");
        let command = format!("env {tunable} tracex {options} -e main -e work -- ./obey");
        let mut running = Running::start(&scratch, &command);
        let pid = running.ask("pid");
        let mut held = [(); 2].map(|()| {
            let least = hold_up(&mut running, &pid, &format!("work={order}"));
            assert_eq!(running.line(), order.to_string());
            least
        });
        let (_, stderr) = running.finish();
        assert_eq!(summary(&stderr), (2 + 4 * order, 0));
        assert_eq!(calls(&scratch, "trace", "work"), 2 * order);

        let mut waits = waits_in_text(&scratch, &pid);
        assert_summed(&stderr, "for room in the buffers", &waits);
        assert!(stderr.contains("--ring") && stderr.contains("--drop"));
        for hist in ["hist trace", "trascii trace | tdiff | hist"] {
            assert_nobodys_time(&json(&scratch, &format!("{hist} --json")), &waits);
        }
        // A busy machine may add waits of its own.
        waits.sort();
        held.sort();
        assert!(waits.len() >= held.len());
        for (&wait, least) in waits.iter().rev().zip(held.into_iter().rev()) {
            assert!(Duration::from_nanos(wait) >= least, "{wait} {least:?}");
        }
        let worst = scratch.sh("hist trace --func main --worst 1").ok().stdout;
        assert!(worst.contains("    [waiting for tracex]"), "{worst}");
    }
}

#[test]
fn a_wait_that_a_traced_signal_handler_interrupts_is_whole() {
    require!("gcc");
    let scratch = obedient();
    let command = "tracex -e main -e work -e count_signal -- ./obey";
    let mut running = Running::start(&scratch, command);
    let pid = running.ask("pid");
    running.ask(&format!("catch={}", Signal::USR1.as_raw()));
    let before_signal = make_wait(&mut running, &pid, "work=1000000");
    let began = Instant::now();
    scratch.sh(format!("kill -USR1 {pid}")).ok();
    wait_until("the handler waits too", || {
        status(&pid, "SigBlk:").contains(|digit| digit != '0') && is_on_futex(&pid)
    });
    let least = before_signal + began.elapsed();
    running.signal(Signal::CONT);
    assert_eq!(running.line(), "1000000");
    assert_eq!(summary(&running.finish().1), (2_000_004, 0));
    let waits = waits_in_text(&scratch, &pid);
    assert!(
        Duration::from_nanos(waits.iter().sum()) >= least,
        "{waits:?} {least:?}"
    );
    assert_nobodys_time(&json(&scratch, "hist trace --json"), &waits);
}

#[test]
fn the_wait_of_a_library_for_its_names_is_in_the_trace() {
    require!("gcc");
    let scratch = built("$CC obey.c -o obey; $CC -shared -fPIC plugin.c -o libplugin.so");
    let mut running = Running::start(&scratch, "tracex -- ./obey");
    let pid = running.ask("pid");
    let least = hold_up(&mut running, &pid, "load");
    assert_eq!(running.line(), "1");
    let (_, stderr) = running.finish();
    let waits = waits_in_text(&scratch, &pid);
    assert!(waits.len() == 1 && Duration::from_nanos(waits[0]) >= least);
    assert_summed(&stderr, "while libraries were loaded", &waits);
    let table = json(&scratch, "hist trace --json");
    assert_eq!(nanoseconds(table["waited_us"].as_f64().unwrap()), waits[0]);
}

#[test]
fn the_tree_of_a_slow_call_with_a_gap_adds_up_to_its_length() {
    require!("gcc");
    let scratch = built("$CC watched.c -o watched");
    let command =
        "tracex -e leaf -e last --ring 64K --slower handle=250ms -- ./watched busy=3000000";
    scratch.sh(command).ok_saying("marked as a gap");
    for hist in ["hist trace.snap1", "trascii trace.snap1 | tdiff | hist"] {
        let found = json(&scratch, &format!("{hist} --func handle --worst 1 --json"));
        let (slow, tree) = (&found["worst"][0], &found["worst"][0]["tree"]);
        assert!(slow["duration_us"].as_f64().unwrap() >= 300_000.0);
        assert_eq!(tree[0]["total_us"], slow["duration_us"]);
        assert_eq!(found["lost"], 0);
        let paths = tree.as_array().unwrap()[1..].iter();
        let mut paths = Vec::from_iter(paths.map(|it| format!("{} {}", it["depth"], it["name"])));
        paths.sort();
        assert_eq!(
            paths,
            [r#"1 "[overwritten]""#, r#"1 "last""#, r#"1 "leaf""#]
        );
    }
}

#[test]
fn a_program_that_never_waits_has_none() {
    require!("gcc");
    let scratch = obedient();
    let stderr = scratch.sh("tracex -- ./obey work=100").ok().stderr;
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    assert_eq!(json(&scratch, "hist trace --json")["waited_us"], 0.0);
}
