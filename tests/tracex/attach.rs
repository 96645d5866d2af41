//! `tracex -p`.

use crate::*;
use trtools_testkit::require;

/// Returns once the functions are enabled.
pub fn attach(scratch: &Scratch, target: &Running, options: &str) -> Running {
    start_attached(scratch, &format!("tracex -p {} {options}", target.pid()))
}

/// The same for a whole `tracex -p` command.
pub fn start_attached(scratch: &Scratch, command: &str) -> Running {
    let mut tracex = Running::start(scratch, &format!("{command} 2>&1"));
    let first = tracex.line();
    assert!(first.starts_with("tracex: recording process"), "{first}");
    tracex
}

/// Ends the recording, and returns its events and losses.
pub fn detach(mut tracex: Running) -> (u64, u64) {
    tracex.signal(Signal::INT);
    let said = std::io::read_to_string(&mut tracex.output).unwrap();
    assert_eq!(tracex.finish().0, 0);
    summary(&said)
}

#[test]
fn a_process_can_be_recorded_again_and_again() {
    require!("gcc", "strip");
    let scratch = built("$CC obey.c -o obey; strip obey");
    let mut target = Running::start(&scratch, "./obey");
    let maps = format!("/proc/{}/maps", target.ask("pid"));
    let mut sizes = Vec::new();
    for round in 1..=6 {
        let function = ["work", "other"][round as usize % 2];
        let tracex = attach(&scratch, &target, &format!("-e {function}"));
        target.ask(&format!("work={}", round * 50_000));
        target.ask(&format!("other={}", round * 50_000));
        assert_eq!(detach(tracex), (round * 100_000, 0));
        assert_eq!(calls(&scratch, "trace", function), round * 50_000);
        // With its bits clear, nothing waits for a collector.
        target.ask("work=1000000");
        sizes.push(scratch.read(&maps).lines().count());
    }
    assert!(sizes.iter().all(|&size| size == sizes[0]), "{sizes:?}");
    assert_eq!(target.finish().0, 0);
}

#[test]
fn attaching_does_not_read_the_mappings_again_for_each_library() {
    require!("gcc", "strace");
    const LIBRARIES: usize = 40;
    let scratch = built(&format!(
        "for n in $(seq {LIBRARIES}); do
             echo \"void unused$n(void) {{}}\" >part$n.c; $CC -shared -fPIC part$n.c -o libpart$n.so
         done
         $CC obey.c -Wl,--no-as-needed $PWD/libpart*.so -o obey"
    ));
    let mut target = Running::start(&scratch, "./obey");
    let pid = target.ask("pid");
    let command = format!("strace -o calls -e openat,write tracex -p {pid} --for 0.01");
    scratch.sh(command).ok_saying("recording process");
    let calls = scratch.read("calls");
    let (attaching, _) = calls.split_once("recording process").unwrap();
    let readings = attaching.matches(&format!("/proc/{pid}/maps")).count();
    assert!((1..LIBRARIES / 2).contains(&readings), "{readings}");
    assert_eq!(target.finish().0, 0);
}

#[test]
fn a_busy_process_is_unharmed_even_if_tracex_is_killed() {
    require!("gcc");
    let scratch = obedient();
    let mut target = Running::start(&scratch, "./obey");
    target.ask("spin=1");
    for round in 0..10 {
        if round % 3 == 1 {
            let tracex = attach(&scratch, &target, "-o killed");
            tracex.signal(Signal::KILL);
            tracex.finish();
        }
        let printed = scratch
            .sh(format!("tracex -p {} --for 0.05", target.pid()))
            .ok();
        let (events, lost) = summary(&printed.stderr);
        assert!(
            lost == 0 && !printed.stderr.contains("warning"),
            "{}",
            printed.stderr
        );
        // At most one call is cut at each end.
        assert!(events.abs_diff(2 * calls(&scratch, "trace", "spin")) <= 2);
    }
    target.ask("spin=0");
    assert_eq!(target.finish().0, 0);
}

#[test]
fn later_libraries_are_found_and_the_recording_ends_with_the_process() {
    require!("gcc");
    let scratch =
        built("$CC obey.c -o obey; trcc -f plugin.ord gcc -shared -fPIC plugin.c -o libplugin.so");
    let mut target = Running::start(&scratch, "./obey");
    target.ask("pid");
    let tracex = attach(&scratch, &target, "");
    target.ask("load");
    wait_until("the library's calls are recorded", || {
        target.ask("plugin=1");
        exits_so_far(&scratch, "plugin") > 0
    });
    assert_eq!(target.finish().0, 0);
    assert_eq!(tracex.finish().0, 0);
    let events = read(&scratch, "trace").events;
    let main = events
        .iter()
        .find(|event| event.function == "main")
        .unwrap();
    assert_eq!((&*main.kind, main.call), ("exit", None));
}

#[test]
fn a_refused_attach_says_why() {
    require!("gcc");
    let scratch = obedient();
    scratch
        .sh("tracex -p 4194304")
        .fails(1, "no running process 4194304");
    scratch
        .sh("tracex -p $$; exit")
        .fails(1, "has no trace points");
    let mut target = Running::start(&scratch, "./obey");
    let pid = target.ask("pid");
    scratch
        .sh(format!("tracex -p {pid} -e wrok"))
        .fails(1, "enable no function");
    let first = attach(&scratch, &target, "-e work");
    scratch
        .sh(format!("tracex -o second -p {pid}"))
        .fails(1, &format!("by tracex {}", first.pid()));
    target.ask("work=2");
    assert_eq!(detach(first), (4, 0));
    target.finish();
}

#[test]
fn an_earlier_pause_holds_and_the_first_thread_may_have_ended() {
    require!("gcc");
    let scratch = obedient();
    let mut target = Running::start(&scratch, "./obey");
    target.ask("pause");
    let tracex = attach(&scratch, &target, "-e work");
    for order in ["work=5", "resume", "work=2"] {
        target.ask(order);
    }
    assert_eq!(detach(tracex), (4, 0));

    target.ask("spin=1");
    target.say("quit");
    let state = format!("/proc/{}/stat", target.pid());
    wait_until("its first thread ends", || {
        scratch.read(&state).contains(") Z ")
    });
    let tracex = attach(&scratch, &target, "-o late");
    wait_until("events are written", || {
        scratch.list().iter().any(|name| name.starts_with("late."))
    });
    detach(tracex);
    assert!(calls(&scratch, "late", "spin") > 0);
    target.signal(Signal::KILL);
    target.finish();
}

#[test]
fn a_process_that_unloads_libraries_is_unharmed() {
    require!("gcc");
    let scratch = built(
        "$CC churn.c; $CC -DLIBRARY=16 -shared -fPIC churn.c -o small.so
         $CC -DLIBRARY=2000 -shared -fPIC churn.c -o large.so",
    );
    let mut target = Running::start(&scratch, "./a.out");
    assert_eq!(target.line(), "ready");
    scratch
        .sh(format!(
            "for i in $(seq 100); do tracex -p {} --for 0; done",
            target.pid()
        ))
        .ok();
    assert_eq!(target.finish().0, 0);
}
