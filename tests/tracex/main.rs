//! `tracex`, through the real binaries, on the small programs in `programs/`.

mod attach;
mod board;
mod command;
mod debugger;
mod mishaps;
mod processes;
mod refusals;
mod ring;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use trtools_testkit::{Scratch, Trace, repository};

/// A folder with all the programs' sources, in which `script` has run. `$CC` is gcc under trcc.
fn built(script: &str) -> Scratch {
    let scratch = Scratch::new();
    let programs = repository().join("tests/tracex/programs");
    let copy = format!("cp '{}'/* .", programs.display());
    let compiler = "CC='trcc -f ordfile gcc -O2 -pthread'";
    scratch
        .sh(format!("{copy}; echo ALL >funcfile; {compiler}; {script}"))
        .ok();
    scratch
}

/// A folder with `./obey`, which does as its arguments or its input say.
fn obedient() -> Scratch {
    built("$CC obey.c -o obey")
}

fn read(scratch: &Scratch, trace: &str) -> Trace {
    Trace::parse(&scratch.sh(format!("trascii {trace}")).ok().stdout)
}

/// How often `function` was entered, for traces too long to parse.
fn calls(scratch: &Scratch, trace: &str, function: &str) -> u64 {
    let table = scratch.sh(format!("hist --json {trace}")).ok().stdout;
    let table: serde_json::Value = serde_json::from_str(&table).unwrap();
    let mut rows = table["functions"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == function)
        .map_or(0, |row| row["calls"].as_u64().unwrap())
}

/// The events and losses that the last line of `tracex` gives.
fn summary(stderr: &str) -> (u64, u64) {
    let words: Vec<_> = stderr.lines().last().unwrap().split([' ', ';']).collect();
    assert_eq!(
        [words[0], words[2], words[4]],
        ["tracex:", "events,", "lost"],
        "{stderr}"
    );
    (words[1].parse().unwrap(), words[3].parse().unwrap())
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "never: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A command in a process group of its own, which a test talks to through pipes.
struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    /// While it lives, a watchdog waits; a test that hangs has its processes killed.
    _watchdog: Sender<()>,
}

impl Running {
    fn start(scratch: &Scratch, command: &str) -> Self {
        let mut shell = scratch.command("sh");
        shell
            .args(["-c", &format!("exec {command}")])
            .process_group(0);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        let (watchdog, done) = mpsc::channel();
        let group = Pid::from_child(&child);
        std::thread::spawn(move || {
            if done.recv_timeout(Duration::from_secs(120)) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        });
        Self {
            output: BufReader::new(child.stdout.take().unwrap()),
            child,
            _watchdog: watchdog,
        }
    }

    fn pid(&self) -> u32 {
        self.child.id()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    fn say(&mut self, order: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    /// Gives `obey` an order, and returns its answer.
    fn ask(&mut self, order: &str) -> String {
        self.say(order);
        self.line()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its input, and returns its status and standard error.
    fn finish(mut self) -> (i32, String) {
        drop(self.child.stdin.take());
        let mut stderr = String::new();
        self.child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        let status = self.child.wait().unwrap();
        (
            status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stderr,
        )
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
    }
}
