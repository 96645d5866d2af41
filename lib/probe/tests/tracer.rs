//! The tracer on real processes. The tools' tests cover it further, against strace.

#![cfg(target_arch = "x86_64")]

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use trtools_probe::{Kind, Launch, Options, Status, Syscalls, Tracer, Wake};

fn shell(script: &str, options: Options) -> Tracer {
    Tracer::spawn(&Launch::new(["sh", "-c", script]), options).unwrap()
}

fn events(tracer: &mut Tracer) -> Vec<Kind> {
    std::iter::from_fn(|| match tracer.next().unwrap() {
        Wake::Event(event) => Some(event.kind),
        _ => None,
    })
    .collect()
}

#[test]
fn a_filter_changes_nothing_that_is_reported() {
    let calls = |seccomp| {
        let selected = [libc::SYS_execve, libc::SYS_chdir].map(|number| number as u64);
        let options = Options {
            follow: true,
            syscalls: Syscalls::Only(BTreeSet::from(selected)),
            seccomp,
            ..Options::default()
        };
        let mut tracer = shell("cd /; /bin/true; exit 3", options);
        let ended = events(&mut tracer)
            .into_iter()
            .filter_map(|kind| match kind {
                Kind::SyscallExit { call, result } => Some((call.number as i64, result)),
                _ => None,
            });
        let ended: Vec<_> = ended.collect();
        assert_eq!(tracer.is_filtered(), seccomp);
        assert_eq!(tracer.command_status(), Some(Status::Code(3)));
        ended
    };
    let expected = [libc::SYS_execve, libc::SYS_chdir, libc::SYS_execve].map(|call| (call, 0));
    assert_eq!(calls(false), expected);
    assert_eq!(calls(true), expected);
}

#[test]
fn commands_that_cannot_run_have_a_shells_statuses() {
    let status = |name| Tracer::spawn(&Launch::new([name]), Options::default()).err();
    assert_eq!(status("no-such-command").unwrap().status(), 127);
    assert_eq!(status("/etc/passwd").unwrap().status(), 126);
}

#[test]
fn a_stopped_process_stays_so_until_it_is_continued() {
    let mut tracer = shell("kill -STOP $$", Options::default());
    let stopped = Kind::Stopped {
        signal: libc::SIGSTOP,
    };
    while !matches!(tracer.next().unwrap(), Wake::Event(event) if event.kind == stopped) {}
    tracer.set_timer(Some(Instant::now() + Duration::from_millis(20)));
    assert_eq!(tracer.next().unwrap(), Wake::Timer);
    let waker = tracer.waker();
    std::thread::spawn(move || waker.wake());
    assert_eq!(tracer.next().unwrap(), Wake::Woken);
    tracer.signal(tracer.command_pid().unwrap(), libc::SIGCONT);
    assert_eq!(events(&mut tracer)[0], Kind::Continued);
    assert_eq!(tracer.command_status(), Some(Status::Code(0)));
}

#[test]
fn a_second_tracer_is_refused_and_detaching_does_no_harm() {
    let mut cat = Command::new("cat");
    let mut cat = (cat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()).unwrap();
    let pid = cat.id();
    let tracer = Tracer::attach(&[pid], Options::default()).unwrap();
    let second = move || Tracer::attach(&[pid], Options::default()).err();
    let refusal = std::thread::spawn(second).join().unwrap().unwrap();
    assert!(refusal.to_string().contains("is tracing it already"));
    drop(tracer);
    cat.stdin.take().unwrap().write_all(b"alive").unwrap();
    let mut echo = String::new();
    (cat.stdout.take().unwrap().read_to_string(&mut echo)).unwrap();
    assert_eq!(echo, "alive");
    assert!(cat.wait().unwrap().success());
}
