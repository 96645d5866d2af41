//! truss on waits that the kernel resumes as `restart_syscall`.

use crate::*;

/// Waits until the process sleeps in a call with one of these numbers.
fn wait_for_call(pid: &str, numbers: &str) {
    let pattern = regex(&format!("^({numbers}) "));
    wait_until("the wait", || {
        let call = std::fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
        pattern.is_match(&call) && status(pid, "State") == "S"
    });
}

/// Attaches to a waiting process, leaves it again, and gives the listing.
fn visit(scratch: &Scratch, pid: &str, options: &str) -> String {
    let truss = Running::start(scratch, &format!("truss {options} -o log -p {pid}"));
    wait_for_text(scratch, "log", "");
    wait_for_call(pid, "219");
    truss.signal(Signal::TERM);
    assert_eq!(truss.finish(), (0, String::new()));
    let log = scratch.read("log");
    std::fs::remove_file(scratch.path("log")).unwrap();
    log
}

#[test]
fn a_wait_that_was_under_way_has_its_own_name_and_arguments() {
    require!("gcc");
    let scratch = with_program("waiter");
    for (name, number, arguments) in [
        ("clock_nanosleep", "230", "CLOCK_REALTIME, 0, "),
        ("futex", "202", r"0x\w+, FUTEX_WAIT, 0, "),
    ] {
        let mut waiter = Running::start(&scratch, &format!("./waiter {name}"));
        let pid = waiter.line();
        wait_for_call(&pid, number);
        let log = visit(&scratch, &pid, &format!("-t {name}"));
        assert_matches(&log, &format!(r"\A{name}\({arguments}"));
        waiter.signal(Signal::TERM);
        assert_eq!(waiter.finish().0, -15);
    }
}

#[test]
fn a_wait_keeps_its_name_for_a_second_tracer() {
    require!("gcc");
    let scratch = with_program("waiter");
    let mut waiter = Running::start(&scratch, "./waiter");
    let pid = waiter.line();
    wait_for_call(&pid, "7");
    visit(&scratch, &pid, "");
    wait_for_call(&pid, "219");
    let truss = Running::start(&scratch, &format!("truss -o log -p {pid}"));
    wait_for_text(&scratch, "log", "sleeping");
    assert_eq!(waiter.finish().0, 0);
    assert_eq!(truss.finish().0, 0);
    assert_matches(&scratch.read("log"), r"^poll\(0x\w+, 1, 3600000\) += 1$");
}

#[test]
fn a_wait_that_an_ignored_signal_cut_short_shows_its_result() {
    require!("gcc");
    let scratch = with_program("waiter");
    for options in ["", "-t poll", "-f -t poll", "-f -t !restart_syscall"] {
        let mut truss = Running::start(&scratch, &format!("truss -i {options} -o log ./waiter"));
        let pid = truss.line();
        wait_for_call(&pid, "7");
        scratch.sh(format!("kill -WINCH {pid}")).ok();
        wait_for_call(&pid, "219");
        assert_eq!(truss.finish().0, 0);
        let log = scratch.read("log");
        assert_matches(
            &log,
            r"poll\(.* Err#516 .*\n.*SIGWINCH, in poll.*\n.*\n.*poll\(.* = 1$",
        );
    }
}
