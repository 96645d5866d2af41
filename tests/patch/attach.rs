//! `tracex --patch -p`. `PATCH_ROUNDS=200` attaches more often.

use crate::*;
use rustix::process::{Pid, Signal, kill_process};
use std::os::unix::fs::FileExt;
use std::time::Duration;
use trtools_testkit::{Running, wait_until};

fn busy(threads: u32) -> (Scratch, Running) {
    let scratch = built("gcc -O2 -pthread busy.c -o busy");
    let mut target = Running::start(&scratch, &format!("./busy {threads}"));
    target.ask("progress");
    (scratch, target)
}

fn rounds() -> u64 {
    std::env::var("PATCH_ROUNDS").map_or(12, |count| count.parse().unwrap())
}

/// Returns once the process has been patched.
fn attach(scratch: &Scratch, pid: u32, options: &str) -> Running {
    let mut tracex = Running::start(scratch, &format!("tracex -p {pid} {options} 2>&1"));
    loop {
        match tracex.line() {
            line if line.starts_with("tracex: recording process") => return tracex,
            line => assert!(line.starts_with("tracex: patched "), "{line}"),
        }
    }
}

fn detach(mut tracex: Running) -> String {
    tracex.signal(Signal::INT);
    let said = std::io::read_to_string(&mut tracex.output).unwrap();
    assert!(
        tracex.finish().0 == 0 && said.contains(" 0 lost") && !said.contains("warning"),
        "{said}"
    );
    said
}

/// The lines of a process's map that are code.
fn code(pid: u32) -> Vec<String> {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines()
        .filter(|line| line.contains(" r-xp "))
        .map(String::from)
        .collect()
}

/// Whether all the code that a process has from files is as in those files.
fn is_pristine(pid: u32) -> bool {
    let memory = std::fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    code(pid)
        .iter()
        .filter(|line| line.contains('/'))
        .all(|line| {
            let fields = Vec::from_iter(line.split([' ', '-']));
            let [start, end, offset] =
                [0, 1, 4].map(|at| usize::from_str_radix(fields[at], 16).unwrap());
            let file = std::fs::read(&line[line.find('/').unwrap()..]).unwrap();
            let mut bytes = vec![0; (end - start).min(file.len() - offset)];
            memory.read_exact_at(&mut bytes, start as u64).unwrap();
            file[offset..].starts_with(&bytes)
        })
}

fn kill(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

fn patcher_of(tracex: &Running) -> Option<u32> {
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", tracex.pid())).ok()?;
    let is_patcher = |pid: &u32| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it == b"patcher\0")
    };
    children
        .split_whitespace()
        .flat_map(str::parse)
        .find(is_patcher)
}

#[test]
fn a_busy_process_is_patched_and_restored_again_and_again() {
    require!("gcc");
    let (scratch, mut target) = busy(4);
    let (pid, mut sizes) = (target.pid(), Vec::new());
    for round in 1..=rounds() {
        let tracex = attach(
            &scratch,
            pid,
            [
                "-P ALL --syscalls",
                "-P a.out --libcalls",
                "-P a.out --ring 64M",
            ][round as usize % 3],
        );
        assert!(!is_pristine(pid));
        target.ask(&(1000 + round).to_string());
        target.ask("progress");
        detach(tracex);
        assert!(is_pristine(pid));
        let count = scratch
            .sh("trascii --func work trace | grep -c ' exit  *work$'")
            .ok()
            .stdout;
        assert_eq!(count.trim(), (1000 + round).to_string());
        let mappings = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        sizes.push((code(pid), mappings.lines().count()));
    }
    // Its threads' stacks come and go.
    let (last, settled) = (&sizes[sizes.len() - 1], &sizes[2]);
    assert!(last.0 == settled.0 && last.1 <= settled.1 + 4, "{sizes:#?}");
    assert_eq!(target.finish(), (0, String::new()));
}

#[test]
fn the_program_outlives_a_kill_at_any_moment_and_the_next_attach_cleans_up() {
    require!("gcc");
    let (scratch, mut target) = busy(4);
    let (pid, mut random) = (target.pid(), fastrand::Rng::with_seed(16));
    let began = std::time::Instant::now();
    detach(attach(&scratch, pid, "-P ALL"));
    let whole = began.elapsed();
    for round in 0..rounds() {
        let tracex = Running::start(
            &scratch,
            &format!("tracex -P ALL -p {pid} --for 0.01 -o killed 2>/dev/null"),
        );
        std::thread::sleep(whole.mul_f64(random.f64() * 1.2));
        if let Some(patcher) = patcher_of(&tracex).filter(|_| round % 2 == 0) {
            let _ = kill_process(Pid::from_raw(patcher as i32).unwrap(), Signal::KILL);
        }
        tracex.signal(Signal::KILL);
        tracex.finish();
        assert_eq!(target.ask("progress"), "0");
    }
    let tracex = attach(&scratch, pid, "-P ALL");
    tracex.signal(Signal::KILL);
    tracex.finish();
    wait_until("the patcher has restored the code", || is_pristine(pid));

    let tracex = attach(&scratch, pid, "-P ALL");
    kill(patcher_of(&tracex).unwrap(), Signal::KILL);
    tracex.signal(Signal::KILL);
    tracex.finish();
    assert!(target.ask("progress") == "0" && !is_pristine(pid));
    let tracex = attach(&scratch, pid, "-P a.out:work");
    target.ask("5000");
    detach(tracex);
    assert!(is_pristine(pid));
    assert_eq!(read(&scratch).calls(), [("work".into(), 5000)].into());
    assert_eq!(target.finish(), (0, String::new()));
}

#[test]
fn a_forked_child_and_a_new_program_are_recorded_and_restored() {
    require!("gcc");
    let (scratch, mut target) = busy(0);
    let tracex = attach(&scratch, target.pid(), "-P a.out");
    let child: u32 = target.ask("fork").parse().unwrap();
    target.ask("exec");
    target.ask("77");
    std::thread::sleep(Duration::from_millis(50));
    assert!(!is_pristine(child) && !is_pristine(target.pid()));
    detach(tracex);
    assert!(is_pristine(child) && is_pristine(target.pid()));
    kill(child, Signal::KILL);
    let trace = read(&scratch);
    assert_eq!(trace.calls()["work"], 77);
    assert!(
        trace
            .events
            .iter()
            .any(|it| it.tid == child && it.function == "fibonacci")
    );
    assert_eq!(target.finish().0, 0);
}

#[test]
fn a_budget_turns_off_the_hot_functions() {
    require!("gcc");
    let (scratch, mut target) = busy(0);
    let tracex = attach(&scratch, target.pid(), "-P a.out --budget 10%");
    // All these calls would make 400 million events.
    target.ask("200000000");
    let said = detach(tracex);
    let events: u64 = said
        .lines()
        .last()
        .unwrap()
        .split(' ')
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        said.contains("turned off") && events < 100_000_000,
        "{said}"
    );
    assert!(is_pristine(target.pid()) && target.finish().0 == 0);
}

#[test]
fn a_stopped_process_stays_stopped_and_a_second_recorder_is_refused() {
    require!("gcc");
    let (scratch, mut target) = busy(2);
    let pid = target.pid();
    let is_stopped = || {
        scratch
            .read(format!("/proc/{pid}/status"))
            .contains("(stopped)")
    };
    target.signal(Signal::STOP);
    wait_until("it stops", is_stopped);
    let tracex = attach(&scratch, pid, "-P a.out");
    wait_until("it is stopped again", is_stopped);
    (scratch.sh(format!("tracex -P a.out -p {pid} -o second")))
        .fails(1, "is being recorded by tracex");
    target.signal(Signal::CONT);
    target.ask("12");
    detach(tracex);
    assert_eq!(read(&scratch).calls()["work"], 12);
    assert_eq!(target.finish().0, 0);
}

#[test]
fn a_process_in_a_container_is_patched_from_outside() {
    require!("gcc");
    if !trtools_testkit::can_unshare("-rpfinm") {
        return;
    }
    let scratch = built("gcc -O2 -pthread busy.c -o busy");
    let mut target = Running::start(&scratch, "unshare -rpfinm ./busy 2");
    target.ask("progress");
    let inner = scratch.read(format!("/proc/{0}/task/{0}/children", target.pid()));
    let pid: u32 = inner.trim().parse().unwrap();
    let tracex = attach(&scratch, pid, "-P a.out:work");
    target.ask("300");
    detach(tracex);
    let trace = read(&scratch);
    assert!(trace.events.len() == 600 && trace.events.iter().all(|it| it.tid == pid));
    assert!(is_pristine(pid) && target.finish().0 == 0);
}
