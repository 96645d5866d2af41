//! `-p`, and leaving a process as it was found.

use crate::built;
use rustix::process::Signal;
use std::os::unix::fs::FileExt;
use trtools_testkit::{Running, Scratch, require, wait_until};

const READY: &str = r#"BEGIN { printf("ready\n"); }"#;

pub fn server(busy_threads: u32) -> (Scratch, Running) {
    let scratch = built("gcc", "server.c");
    let mut server = Running::start(&scratch, &format!("./prog {busy_threads}"));
    assert_eq!(server.line(), "ready");
    (scratch, server)
}

pub fn attach(scratch: &Scratch, options: &str, clauses: &str) -> Running {
    let mut trpid = Running::start(
        scratch,
        &format!("trpid -q {options} -n '{READY} {clauses}'"),
    );
    assert_eq!(trpid.line(), "ready");
    trpid
}

/// Every executable mapping, and a checksum of its bytes.
pub fn code(pid: u32) -> Vec<(String, u32)> {
    let memory = std::fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let checksum = |line: &str| {
        let mut bounds = line
            .split([' ', '-'])
            .map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        let read = memory.read_exact_at(&mut bytes, start);
        (
            line.to_owned(),
            read.map_or(0, |()| crc32fast::hash(&bytes)),
        )
    };
    maps.lines()
        .filter(|line| line.contains(" r-xp "))
        .map(checksum)
        .collect()
}

fn state(pid: u32) -> char {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit(") ").next().unwrap().chars().next().unwrap()
}

pub fn ends_well(mut server: Running) {
    assert!(server.ask("trap").starts_with("5 "));
    assert_eq!(server.finish(), (0, String::new()));
}

#[test]
fn a_signal_restores_every_byte_while_threads_are_at_breakpoints() {
    require!("gcc");
    let (scratch, mut server) = server(3);
    let (pid, before) = (server.pid(), code(server.pid()));
    let clauses = r#"pid$target::: { @ = count(); }
        pid$target::strlen:return /arg1 == 7/ { printf("served\n"); }
        END { printa("%@d\n", @); }"#;
    for (round, signal) in (1..).zip([Signal::INT, Signal::TERM, Signal::HUP].repeat(2)) {
        let mut trpid = attach(&scratch, &format!("-p {pid}"), clauses);
        assert_eq!(server.ask("trap"), format!("5 {round}"));
        assert_eq!(server.ask("please"), format!("7 {round}"));
        assert_eq!(trpid.line(), "served");
        assert_ne!(code(pid), before);
        trpid.signal(signal);
        assert!(trpid.line().parse::<u64>().unwrap() > 0);
        assert_eq!(trpid.finish(), (0, String::new()));
        assert_eq!(code(pid), before);
    }
    ends_well(server);
}

#[test]
fn exit_a_fault_a_closed_pipe_and_a_full_disk_let_the_process_go_on() {
    require!("gcc");
    let (scratch, server) = server(2);
    let (pid, before) = (server.pid(), code(server.pid()));
    let run = |actions: &str, rest: &str| {
        let outcome = scratch.sh(format!(
            "trpid -qp {pid} -n 'int n; pid$target::spin:entry {actions}' {rest}"
        ));
        assert_eq!(code(pid), before, "{actions}");
        outcome
    };
    let faulty =
        "{ trace(copyinstr(++n < 3 ? 8 : 0)); } pid$target::spin:entry /n == 5/ { exit(7); }";
    run(faulty, "").fails(7, "invalid address (0x8)");
    run(r#"{ printf("x\n"); }"#, "| head -1").ok();
    run(r#"{ printf("x\n"); }"#, "-o /dev/full").fails(1, "cannot write the output");
    run("", "-l").ok();
    run("{} pid$target::absent:entry", "").fails(1, "does not match");
    ends_well(server);
}

#[test]
fn truss_lets_go_at_a_signal_although_its_pipe_is_full() {
    require!("gcc");
    let (scratch, server) = server(1);
    let (pid, before) = (server.pid(), code(server.pid()));
    scratch.sh("mkfifo unread").ok();
    for signal in [Signal::TERM, Signal::XCPU] {
        let truss = Running::start(&scratch, &format!("truss -u a.out -p {pid} 2<>unread"));
        let doing = || std::fs::read_to_string(format!("/proc/{}/syscall", truss.pid())).unwrap();
        let is_stuck = || doing().starts_with("1 ") && state(truss.pid()) == 'S';
        wait_until("a blocked write", is_stuck);
        assert_ne!(code(pid), before);
        truss.signal(signal);
        wait_until("the breakpoints to go", || {
            code(pid) == before && is_stuck()
        });
        truss.signal(Signal::TERM);
        assert_eq!(truss.finish(), (0, String::new()));
    }
    ends_well(server);
}

#[test]
fn a_stopped_process_stays_stopped() {
    require!("gcc");
    let (scratch, server) = server(0);
    let pid = server.pid();
    server.signal(Signal::STOP);
    wait_until("it stops", || state(pid) == 'T');
    let trpid = attach(
        &scratch,
        &format!("-p {pid}"),
        "pid$target::strlen:entry { exit(9); }",
    );
    trpid.signal(Signal::INT);
    assert_eq!(trpid.finish(), (0, String::new()));
    wait_until("it is stopped again", || state(pid) == 'T');
    server.signal(Signal::KILL);
    assert_eq!(server.finish().0, -9);
}

#[test]
fn a_process_named_in_the_script_is_traced_to_its_end() {
    require!("gcc");
    let (scratch, mut server) = server(0);
    let pid = server.pid();
    // The program's file is gone, as after an upgrade.
    scratch.sh("rm prog").ok();
    let clauses = format!(r#"pid{pid}:a.out:serve:entry {{ printf("%s", copyinstr(arg0)); }}"#);
    let mut trpid = attach(&scratch, "", &clauses);
    scratch
        .sh(format!("trpid -n BEGIN -p {pid}"))
        .fails(1, "is tracing it already");
    assert_eq!(server.ask("hello"), "6 0");
    assert_eq!(trpid.line(), "hello");
    ends_well(server);
    assert_eq!(trpid.finish(), (0, String::new()));
}

#[test]
fn a_signal_frees_the_process_even_if_nobody_reads_the_output() {
    require!("gcc");
    let (scratch, server) = server(1);
    let (pid, before) = (server.pid(), code(server.pid()));
    let clauses = r#"pid$target::spin:entry { printf("%1000d", 1); }"#;
    let mut trpid = attach(&scratch, &format!("-p {pid}"), clauses);
    let syscall = format!("/proc/{}/syscall", trpid.pid());
    let is_writing = || std::fs::read_to_string(&syscall).unwrap().starts_with("1 ");
    wait_until("the pipe is full", is_writing);
    trpid.signal(Signal::TERM);
    wait_until("the bytes are restored", || code(pid) == before);
    std::io::copy(&mut trpid.output, &mut std::io::sink()).unwrap();
    assert_eq!(trpid.finish(), (0, String::new()));
    ends_well(server);
}

#[test]
fn a_thread_that_ctrl_c_has_freed_finds_its_sigtrap_handler() {
    require!("gcc");
    let scratch = built("gcc", "last_trap.c");
    let mut target = Running::start(&scratch, "./prog");
    assert_eq!(target.line(), "ready");
    let options = format!("--stop -p {}", target.pid());
    let tasks = std::fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap();
    let tids =
        Vec::from_iter(tasks.flat_map(|task| task.unwrap().file_name().to_str()?.parse().ok()));
    let stopped = || tids.iter().filter(|&&tid| state(tid) == 't').count();
    for round in 1..=10 {
        let trpid = attach(&scratch, &options, "pid$target:a.out:work:entry { n++; }");
        assert_eq!(target.ask(""), "waiting");
        // The breakpoints reset the action, and the waiting thread is the first to be freed.
        trpid.signal(Signal::STOP);
        wait_until("trpid stops", || state(trpid.pid()) == 'T');
        wait_until("the busy threads trap", || stopped() >= 4);
        target.signal(Signal::CONT);
        wait_until("the others pause", || stopped() == tids.len());
        trpid.signal(Signal::INT);
        trpid.signal(Signal::CONT);
        assert_eq!(trpid.finish(), (0, String::new()));
        assert_eq!(target.line(), round.to_string());
    }
    assert_eq!(target.finish(), (0, String::new()));
}

#[test]
fn a_process_in_a_signal_handler_gets_its_mask_back_on_return() {
    require!("gcc");
    let scratch = built("gcc", "handlers.c");
    let clauses = r#"pid$target:a.out:work:entry { @ = count(); } END { printa("%@d\n", @); }"#;
    for handler in ["own", "masked", "all"] {
        let mut target = Running::start(&scratch, &format!("./prog {handler}"));
        assert_eq!(target.line(), "inside");
        let mut trpid = attach(&scratch, &format!("-p {}", target.pid()), clauses);
        let answer = target.ask("");
        assert_eq!(target.finish(), (0, String::new()), "{handler}");
        assert_eq!((&*answer, &*trpid.line()), ("ok", "4"), "{handler}");
        assert_eq!(trpid.finish(), (0, String::new()));
    }
}
