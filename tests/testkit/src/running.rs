//! Commands that run beside a test.

use crate::Scratch;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// Returns once `condition` holds, and panics if a minute is not enough.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "never: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A command in a process group of its own, which a test talks to through pipes.
pub struct Running {
    child: Child,
    /// Its standard output.
    pub output: BufReader<ChildStdout>,
    /// Dropping this ends a thread that would otherwise kill the processes of a test that hangs.
    _watchdog: Sender<()>,
}

impl Running {
    /// Starts a shell command, which takes the place of the shell.
    pub fn start(scratch: &Scratch, command: &str) -> Self {
        Self::start_within(scratch, command, Duration::from_secs(120))
    }

    /// The same, for a command that is killed only after `limit`.
    pub fn start_within(scratch: &Scratch, command: &str, limit: Duration) -> Self {
        // A shell ignores SIGINT and SIGQUIT in its background jobs, and `nohup` ignores SIGHUP.
        // If the tests run that way, the command would inherit that, so all three are reset.
        let mut shell = scratch.command("env");
        shell
            .args([
                "--default-signal=HUP,INT,QUIT",
                "sh",
                "-c",
                &format!("exec {command}"),
            ])
            .process_group(0);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        let (watchdog, done) = mpsc::channel();
        let group = Pid::from_child(&child);
        std::thread::spawn(move || {
            if done.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        });
        Self {
            output: BufReader::new(child.stdout.take().unwrap()),
            child,
            _watchdog: watchdog,
        }
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its next line of output; empty at the end.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    /// Gives it a line of input.
    pub fn say(&mut self, order: &str) {
        // One write, so that the command never reads a line in two parts.
        let (mut input, line) = (self.child.stdin.as_ref().unwrap(), format!("{order}\n"));
        input.write_all(line.as_bytes()).unwrap();
    }

    /// Gives it a line, and returns its answer.
    pub fn ask(&mut self, order: &str) -> String {
        self.say(order);
        self.line()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends its whole group a signal.
    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its input, and returns its status (-N for signal N) and standard error.
    pub fn finish(mut self) -> (i32, String) {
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
