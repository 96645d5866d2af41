//! The cost of a traced system call, on `dd bs=1`.

use crate::Settings;
use crate::timing::{allowed_cpus, at_least, at_most, folder, race};
use rustix::process::Signal;
use trtools_testkit::{Running, Scratch, wait_until};

const BYTES: u32 = 25_000;
/// A run whose calls are filtered out is fast, so it copies this much to dwarf the tracer's start-up.
const BYTES_WHEN_FILTERED: u32 = 2_000_000;

pub fn dd(bytes: u32) -> String {
    format!("dd if=/dev/zero of=/dev/null bs=1 count={bytes} status=none")
}

/// The ways to place a tracer and its command on CPUs, each as a title and a prefix for the command.
pub fn placements() -> [(&'static str, String); 2] {
    let cpu = allowed_cpus().pop().unwrap();
    [
        ("pinned to one CPU", format!("taskset -c {cpu}")),
        ("not pinned", String::new()),
    ]
}

fn print_row(name: &str, seconds: f64, plain: f64, bytes: u32) {
    let added = (seconds - plain) * 1e6 / f64::from(2 * bytes);
    println!(
        "  {name:<32} {seconds:>7.3} s {added:>8.3} us added a call {:>7.1}x untraced",
        seconds / plain
    );
}

pub fn truss(settings: &Settings) {
    let scratch = folder("truss");
    for (title, pin) in placements() {
        println!("{title}");
        let time = |tools: &[&'static str], bytes| {
            let tools = tools
                .iter()
                .filter(|tool| !(settings.no_peers && tool.starts_with("strace")));
            let command = |tool| format!("{pin} {tool} {} 2>errors", dd(bytes));
            let commands = Vec::from_iter(tools.map(|&tool| (tool, command(tool))));
            let times = race(&scratch, settings, &commands, |_| {});
            for (tool, _) in &commands[1..] {
                print_row(tool, times[tool].seconds, times[""].seconds, bytes);
            }
            move |tool| times.get(tool).map(|timed| timed.seconds)
        };
        let tools = [
            "",
            "truss -o ours",
            "strace -o theirs",
            "truss",
            "strace",
            "truss --trace out",
        ];
        let seconds = time(&tools, BYTES);
        let writes = scratch.read("ours").matches("\nwrite(1, ").count();
        assert_eq!(writes, BYTES as usize, "truss missed calls");
        for (what, ours, theirs) in [("a file", 1, 2), ("standard error", 3, 4)] {
            if let Some((ours, theirs)) = seconds(tools[ours]).zip(seconds(tools[theirs])) {
                at_least(
                    &format!("  truss's speed over strace's, to {what}"),
                    theirs / ours,
                    1.2,
                );
            }
        }
        let tools = [
            "",
            "truss -f -t openat",
            "strace -f --seccomp-bpf -e openat",
        ];
        let seconds = time(&tools, BYTES_WHEN_FILTERED);
        at_most(
            "  unselected calls, over untraced",
            seconds(tools[1]).unwrap() / seconds("").unwrap(),
            1.3,
        );
    }
}

pub fn tracer(settings: &Settings) {
    let scratch = folder("tracer");
    // dd's calls have no text for `fancy` to read, so this loop passes a path in each call.
    let paths = format!(
        "sh -c 'i=0; while [ $i -lt {} ]; do [ -e /etc/passwd ]; i=$((i+1)); done'",
        2 * BYTES
    );
    let (listener, address) = listen(&scratch);
    for (title, pin) in placements() {
        for (subject, command) in [("dd", dd(BYTES)), ("a loop of stat", paths.clone())] {
            println!("{subject}, {title}");
            let logged = |mode| (mode, format!("{pin} tracer {mode} {address} -- {command}"));
            let plain = ("plain", format!("{pin} {command}"));
            let commands = [plain, logged("fake"), logged("on"), logged("fancy")];
            let times = race(&scratch, settings, &commands, |_| {});
            for (mode, _) in &commands[1..] {
                print_row(
                    &format!("tracer {mode}"),
                    times[mode].seconds,
                    times["plain"].seconds,
                    BYTES,
                );
            }
        }
    }
    stop_listening(&scratch, listener);
}

/// Starts `tracer listen`, and gives its address.
pub fn listen(scratch: &Scratch) -> (Running, String) {
    scratch.write("notes", "");
    let limit = std::time::Duration::from_secs(3600);
    let listener = Running::start_within(scratch, "tracer listen 0 >log 2>notes", limit);
    wait_until("the listener starts", || {
        scratch.read("notes").ends_with('\n')
    });
    let notes = scratch.read("notes");
    (listener, notes.split_whitespace().last().unwrap().into())
}

/// Prints how many datagrams it lost.
pub fn stop_listening(scratch: &Scratch, listener: Running) {
    listener.signal(Signal::TERM);
    assert_eq!(listener.finish().0, 0, "the listener ended too soon");
    println!(
        "the listener: {}",
        scratch.read("notes").lines().last().unwrap()
    );
    std::fs::remove_file(scratch.path("log")).unwrap();
}
