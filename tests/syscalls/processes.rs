//! truss on threads, children, signals, job control, and running processes.

use crate::*;
use std::collections::BTreeMap;

/// The offsets of each thread's calls of `lseek`.
fn marks(text: &str) -> Vec<Vec<u64>> {
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for call in objects(text)
        .iter()
        .filter(|call| call["name"] == "lseek" && call["errno"] == 9)
    {
        let offsets = threads.entry(call["tid"].as_u64().unwrap()).or_default();
        offsets.push(call["args"][1].as_u64().unwrap());
    }
    let mut threads = Vec::from_iter(threads.into_values());
    threads.sort();
    threads
}

fn runs(lengths: &[u64]) -> Vec<Vec<u64>> {
    lengths
        .iter()
        .map(|&length| (0..length).collect())
        .collect()
}

#[test]
fn threads_are_always_followed_and_children_on_request() {
    require!("gcc");
    let scratch = with_program("actor");
    for options in [
        "",
        "-t lseek",
        "-f",
        "-f -t lseek",
        "-f -t lseek --no-seccomp",
        "-f -t !read",
    ] {
        let text = scratch.sh(format!(
            "truss --json {options} ./actor mark=7 fork=9 threads=500"
        ));
        let expected: &[u64] = match options.contains("-f") {
            true => &[7, 9, 500, 500, 500, 500],
            false => &[7, 500, 500, 500, 500],
        };
        assert_eq!(marks(&text.ok().stderr), runs(expected), "{options}");
    }
    let text = scratch.sh("truss -f ./actor fork=1 threads=1").ok().stderr;
    assert_eq!(
        count(
            &text,
            r"^\d+: +clone\(\) +\(returning as child \.\.\.\) = 0$"
        ),
        1
    );
    assert_eq!(
        count(
            &text,
            r"^\d+/\d+: +clone3?\(\) +\(returning as new thread \.\.\.\) = 0$"
        ),
        4
    );
}

#[test]
fn a_filter_is_used_only_where_it_is_safe_and_helps() {
    let scratch = Scratch::new();
    let filters = |tool: &str| {
        let text = scratch
            .sh(format!("{tool} grep ^Seccomp_filters /proc/self/status"))
            .ok()
            .stdout;
        text.split_whitespace()
            .last()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    let before = filters("");
    assert_eq!(filters("truss -f -t openat"), before + 1);
    for tool in [
        "truss -f",
        "truss -t openat",
        "truss -f -t openat --no-seccomp",
        "tracer fake localhost",
    ] {
        assert_eq!(filters(tool), before, "{tool}");
    }
}

#[test]
fn an_exec_from_a_thread_ends_under_the_leaders_id() {
    require!("gcc");
    let scratch = with_program("actor");
    for options in ["-fa", "-fa -t execve,pause,exit_group"] {
        let text = scratch
            .sh(format!("truss -l {options} ./actor linger exec"))
            .fails(7, "")
            .stderr;
        let pid = text.split('/').next().unwrap();
        let exec = format!(
            r#"^{pid}/{pid}: +execve\("/bin/sh", .*\)  argc = 3\n.* argv: sh -c "exit 7"$"#
        );
        assert_matches(&text, &exec);
        assert_matches(&text, &format!(r"^{pid}/{pid}: +exit_group\(7\)\n\z"));
    }
}

#[test]
fn threads_that_are_killed_at_a_stop_show_nothing_false() {
    require!("gcc");
    let scratch = with_program("actor");
    let rounds = "for _ in $(seq 30); do truss -t read -s !URG ./actor churn mark=9; done";
    let text = scratch.sh(rounds).ok().stderr;
    assert_eq!(count(&text, r"read\(3, "), text.lines().count(), "{text}");
}

#[test]
fn signals_are_shown_and_delivered() {
    require!("gcc");
    let scratch = with_program("actor");
    let truss = |arguments: &str, status| {
        let script = format!("ulimit -c 0; trap '' USR2; truss -t '!all' {arguments}");
        scratch.sh(script).ends_with(status, "").stderr
    };
    let text = truss("./actor catch=35 queue=35 catch=64 queue=64", 6);
    assert_eq!(
        count(&text, r"^    Received signal #35, SIGRTMIN\+1 \[caught\]$"),
        3
    );
    assert_eq!(
        count(&text, r"^      siginfo: SIGRTMAX SI_QUEUE pid=\d+ uid=\d+$"),
        3
    );
    assert_matches(&truss("./actor raise=12", 0), r"#12, SIGUSR2 \[ignored\]$");
    assert_eq!(
        truss(
            "-s '!usr1,trap' ./actor catch=10 raise=10 catch=5 raise=5",
            2
        ),
        ""
    );
    assert_matches(
        &truss("./actor crash=24", 139),
        r"\A    Received signal #11, SIGSEGV \[default\]
      siginfo: SIGSEGV SEGV_MAPERR addr=0x00000018
    \*\*\* process killed by signal #11, SIGSEGV",
    );
}

#[test]
fn a_signal_that_is_ignored_interrupts_nothing() {
    require!("gcc");
    let scratch = with_program("actor");
    for tool in ["", "truss", "truss -f -t chdir", "tracer fake localhost"] {
        let script = format!("trap '' USR2; {tool} ./actor epoll=28; {tool} ./actor epoll=12");
        scratch.sh(script).ok();
    }
}

#[test]
fn calls_that_the_programs_own_filter_refuses_are_shown_once() {
    require!("gcc");
    let scratch = with_program("harmless");
    let text = scratch.sh("truss -f -t chdir,exit_group ./harmless noise");
    let text = text.ok().stderr;
    assert_eq!((count(&text, r" chdir\("), text.lines().count()), (12, 13));
}

#[test]
fn a_sleeping_call_is_shown_twice_and_names_its_interruption() {
    require!("gcc");
    let scratch = with_program("actor");
    let mut truss = Running::start(&scratch, "truss -t read -o log ./actor");
    truss.ask("catch=10");
    let pid = truss.ask("pid");
    let sleeping = r"read\(0, 0x\w+, \d+\) +\(sleeping\.\.\.\)\n";
    wait_for_text(&scratch, "log", &format!(r#"p i d.*\n{sleeping}"#));
    scratch.sh(format!("kill -USR1 {pid}")).ok();
    let interrupted =
        r"read\(0, .*Err#512 ERESTARTSYS\n    Received signal #10, SIGUSR1, in read\(\) \[caught\]";
    wait_for_text(&scratch, "log", &format!("{sleeping}{interrupted}"));
    wait_until("it reads again", || status(&pid, "State") == "S");
    scratch.sh(format!("kill -KILL {pid}")).ok();
    assert_eq!(truss.finish().0, 137);
    assert_matches(
        &scratch.read("log"),
        r"\(unfinished\)\n.* killed by signal #9, SIGKILL \*\*\*\n\z",
    );
}

#[test]
fn a_stopped_process_stays_so_until_it_is_continued() {
    require!("gcc");
    let scratch = with_program("actor");
    let mut truss = Running::start(&scratch, "truss -t lseek -o log ./actor");
    let pid = truss.ask("pid");
    truss.say("raise=19\nmark=1");
    wait_for_text(&scratch, "log", "^    Stopped by signal #19, SIGSTOP$");
    assert_eq!(count(&scratch.read("log"), "lseek"), 0);
    scratch.sh(format!("kill -CONT {pid}")).ok();
    assert_eq!(truss.finish().0, 0);
    assert_matches(
        &scratch.read("log"),
        r"SIGSTOP\n    Continued\n.* SIGCONT .*\n.*\nlseek",
    );
}

/// Returns once the process is traced.
fn attach(scratch: &Scratch, options: &str, pid: u32) -> Running {
    std::fs::remove_file(scratch.path("log")).ok();
    // As a script's background job, which ignores SIGINT.
    let truss = Running::start(
        scratch,
        &format!("env --ignore-signal=INT truss -o log {options}"),
    );
    wait_until("attached", || scratch.path("log").exists());
    assert_eq!(status(pid, "TracerPid"), truss.pid().to_string());
    truss
}

#[test]
fn a_process_runs_on_unharmed_after_any_end_of_truss() {
    require!("gcc");
    let scratch = with_program("actor");
    let mut target = actor(&scratch);
    let pid = target.pid();
    target.ask("linger");
    for signal in [
        Signal::INT,
        Signal::TERM,
        Signal::HUP,
        Signal::QUIT,
        Signal::KILL,
    ] {
        let truss = attach(&scratch, &format!("--json -f -p {pid}"), pid);
        assert_eq!([target.ask("threads=20"), target.ask("fork=3")], ["0", "0"]);
        truss.signal(signal);
        let (ended, stderr) = truss.finish();
        if signal != Signal::KILL {
            assert_eq!((ended, &stderr[..]), (0, ""));
            assert_eq!(marks(&scratch.read("log")), runs(&[3, 20, 20, 20, 20]));
        }
        assert_eq!(
            (status(pid, "TracerPid"), target.ask("mark=1")),
            ("0".into(), "0".into())
        );
    }
    assert_eq!(target.finish().0, 0);
}

#[test]
fn several_processes_or_some_threads_can_be_chosen() {
    require!("gcc");
    let scratch = with_program("actor");
    let [mut one, mut other] = [(); 2].map(|()| actor(&scratch));
    let (first, second) = (one.pid(), other.pid());
    scratch
        .sh(format!("truss -p {first}/1"))
        .fails(1, &format!("such as {first}"));
    let truss = attach(
        &scratch,
        &format!("-t lseek -p {first} {second}/{second}"),
        first,
    );
    for order in ["mark=2", "threads=1"] {
        one.ask(order);
        other.ask(order);
    }
    assert_eq!([one.finish().0, other.finish().0, truss.finish().0], [0; 3]);
    let lines = |pid: u32| count(&scratch.read("log"), &format!(r"^{pid}[:/].*lseek\(-1"));
    assert_eq!([lines(first), lines(second)], [6, 2]);
}
