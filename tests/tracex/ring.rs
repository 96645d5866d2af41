//! The flight recorder.

use crate::*;
use trtools_testkit::require;

#[test]
fn a_ring_keeps_the_newest_events_up_to_a_crash() {
    require!("gcc");
    let scratch = obedient();
    let command = "ulimit -c 0; tracex --ring 1M -e work -e other -e nap -- ./obey nap work=2000000 other=3 raise=11";
    let (events, lost) = summary(
        &scratch
            .sh(command)
            .fails(139, "older events left the ring")
            .stderr,
    );
    assert!(
        (65_536..2 * 65_536).contains(&events) && lost == 0,
        "{events}"
    );
    let trace = read(&scratch, "trace");
    assert_eq!(trace.events.len() as u64, events);
    assert_eq!(
        (trace.calls().get("nap"), trace.calls()["other"]),
        (None, 3)
    );
    let numbers: Vec<_> = trace
        .events
        .iter()
        .filter(|e| e.kind == "enter")
        .map(|e| e.call.unwrap())
        .collect();
    assert!(
        numbers.windows(2).all(|pair| pair[1] == pair[0] + 1),
        "it has a hole"
    );
}

#[test]
fn snapshots_are_saved_on_a_signal_and_on_request() {
    require!("gcc");
    let scratch = obedient();
    let mut running = Running::start(&scratch, "tracex --ring 1M -e work -e other -- ./obey");
    let saved = |name: &str| {
        wait_until_whole(&scratch, name);
        read(&scratch, name).calls()
    };
    running.ask("work=4");
    running.signal(Signal::USR1);
    assert_eq!(saved("trace.snap1"), [("work".into(), 4)].into());
    running.ask("other=5");
    running.ask("snapshot");
    assert_eq!(
        saved("trace.snap2"),
        [("other".into(), 5), ("work".into(), 4)].into()
    );
    assert!(
        !scratch
            .list()
            .iter()
            .any(|name| name.starts_with("trace.cpu"))
    );
    assert_eq!(summary(&running.finish().1), (18, 0));
}

#[test]
fn each_slow_call_gets_a_snapshot_up_to_a_limit() {
    require!("gcc");
    let scratch = obedient();
    let command =
        "tracex --ring 64K --slower nap=10ms --slower main=1000s --max-snapshots 2 -- ./obey";
    let mut running = Running::start(&scratch, command);
    for number in [1, 2, 3] {
        for order in ["work=900000", &format!("other={number}"), "nap=11"] {
            running.ask(order);
        }
        // The program does not wait, and could overwrite so small a ring before it is copied.
        wait_until_whole(&scratch, &format!("trace.snap{}", number.min(2)));
    }
    let (_, said) = running.finish();
    assert!(said.contains("1 more snapshots were not saved"), "{said}");
    for number in [1, 2] {
        let trace = read(&scratch, &format!("trace.snap{number}"));
        let calls = trace.calls();
        assert_eq!(
            [calls["other"], calls["nap"], trace.count("exit")["nap"]],
            [number, 1, 1]
        );
    }
    assert!(!scratch.list().iter().any(|name| name.contains("snap3")));
    let crowded = "tracex --ring 4K --slower main=1us -- ./obey work=1000000";
    // Which part is missing depends on when tracex gets a CPU.
    scratch.sh(crowded).ok_saying("is marked as a gap");
    scratch
        .sh("tracex --slower nab=1ms -- ./obey nap")
        .ok_saying("no function matches nab");
}

#[test]
fn the_example_server_has_its_stall_explained() {
    require!("gcc", "make");
    let scratch = Scratch::new();
    let example = repository().join("examples/server");
    let shown = scratch
        .sh(format!("cp '{}'/* .; make -s", example.display()))
        .ok()
        .stdout;
    assert!(
        shown.contains("handle_request") && shown.contains("grow_table"),
        "{shown}"
    );
}
