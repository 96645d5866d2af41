//! Commands under a watchdog.

use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// This only catches a hang, so it is long enough for the slowest build on a loaded machine.
const DEFAULT_LIMIT: Duration = Duration::from_secs(300);

/// Runs a command to its end, with no input, and collects its output.
pub trait Run {
    /// Kills the command's process group and panics if it takes over `limit`.
    fn run_within(&mut self, limit: Duration) -> Outcome;

    /// Calls [`Self::run_within`] with a limit of five minutes.
    fn run(&mut self) -> Outcome {
        self.run_within(DEFAULT_LIMIT)
    }
}

impl Run for Command {
    fn run_within(&mut self, limit: Duration) -> Outcome {
        let words = std::iter::once(self.get_program()).chain(self.get_args());
        let command = words
            .collect::<Vec<_>>()
            .join(" ".as_ref())
            .display()
            .to_string();
        // Output goes to files, because a daemon that outlives the command would hold a pipe open.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.stdin(Stdio::null()).process_group(0);
        self.stdout(stdout.try_clone().unwrap());
        self.stderr(stderr.try_clone().unwrap());
        let mut child = (self.spawn()).unwrap_or_else(|error| panic!("{command}: {error}"));
        let group = Pid::from_child(&child);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait().unwrap()));
        let ended = receiver.recv_timeout(limit);
        if ended.is_err() {
            // The kill fails if the command has ended just now, which does no harm.
            let _ = kill_process_group(group, Signal::KILL);
        }
        let status = ended.or_else(|_| receiver.recv()).unwrap();
        let outcome = Outcome {
            command,
            status: status
                .code()
                .unwrap_or_else(|| 128 + status.signal().unwrap()),
            stdout: contents(stdout),
            stderr: contents(stderr),
        };
        assert!(ended.is_ok(), "no end after {limit:?}\n{outcome}");
        outcome
    }
}

fn contents(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
}

/// How a command ended.
#[derive(Debug)]
#[must_use = "check it with ok(), ok_saying() or fails()"]
pub struct Outcome {
    pub(crate) command: String,
    /// The exit status; 128+N for signal N.
    pub status: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

/// What a command wrote, once its status has been checked.
#[derive(Debug, PartialEq, Eq)]
pub struct Streams {
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Outcome {
    /// Asserts status 0.
    #[track_caller]
    pub fn ok(self) -> Streams {
        self.ends_with(0, "")
    }

    /// Asserts status 0, and that standard error holds `message`.
    #[track_caller]
    pub fn ok_saying(self, message: &str) -> Streams {
        self.ends_with(0, message)
    }

    /// Asserts this status, which must not be 0, and that standard error holds `message`.
    #[track_caller]
    pub fn fails(self, status: i32, message: &str) -> Streams {
        assert_ne!(status, 0, "status 0 is success: use ok() or ok_saying()");
        self.ends_with(status, message)
    }

    /// Asserts a status that may be success or failure, for tables that hold both,
    /// and that standard error holds `message`.
    #[track_caller]
    pub fn ends_with(self, status: i32, message: &str) -> Streams {
        assert!(self.status == status, "expected status {status}\n{self}");
        assert!(
            self.stderr.contains(message),
            "expected {message:?}\n{self}"
        );
        Streams {
            stdout: self.stdout,
            stderr: self.stderr,
        }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let end = |text: &str| {
            let lines: Vec<_> = text.lines().collect();
            lines[lines.len().saturating_sub(40)..].join("\n")
        };
        writeln!(formatter, "$ {}\nstatus {}", self.command, self.status)?;
        write!(
            formatter,
            "-- stdout\n{}\n-- stderr\n{}",
            end(&self.stdout),
            end(&self.stderr)
        )
    }
}
