//! Stands in for the command: a signal to this process reaches it, once.

use super::Tracer;
use crate::sys::ptrace::Stop;
use crate::sys::{process, signals};
use crate::{Signal, Status, Wake};
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// A signal to our process group reaches the command twice within this time:
/// directly, and through us.
const ECHO_TIME: Duration = Duration::from_secs(1);

/// The latest signals on their way to the command.
#[derive(Default)]
pub(super) struct StandIn {
    /// The last one that we passed on, and its first sender.
    passed: Option<(i32, u32)>,
    /// The last one that it got directly, its sender, and when.
    direct: Option<((i32, u32), Instant)>,
    keyboard_interrupt: bool,
}

impl Tracer {
    /// Passes our signals on to the command while it lives, and shares its job
    /// control. With no command, those that would end us become [`Wake::Signal`].
    pub fn stand_in(&mut self) {
        if self.command.is_none() {
            // A script's background job ignores it, and `kill -INT` must still end one.
            signals::set_ignored(SIGINT, false);
        }
        self.catch(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM]);
        // So that output over `ulimit -f` fails as on a full disk.
        signals::set_ignored(SIGXFSZ, true);
        self.share_job_control();
        if let Some(command) = &mut self.command {
            command.stand_in = Some(StandIn::default());
        }
    }

    /// Whether `wake` was a signal that is the command's to take.
    pub(super) fn passes_on(&mut self, wake: Wake) -> bool {
        let (Wake::Signal { number, sender }, Some(command)) = (wake, &mut self.command) else {
            return false;
        };
        let Some(stand_in) = &mut command.stand_in else {
            return false;
        };
        // The terminal sends these to the whole group.
        let is_typed = sender == 0 && matches!(number, SIGINT | SIGQUIT);
        stand_in.keyboard_interrupt |= is_typed && number == SIGINT;
        if command.status.is_none() && !is_typed && sender != command.pid {
            stand_in.passed = Some((number, sender));
            process::send_signal(command.pid, number);
        }
        command.status.is_none()
    }

    /// Whether we passed on a signal that the process had got by itself.
    pub(super) fn is_echo(&mut self, pid: u32, signal: Signal) -> bool {
        let command = self.command.as_mut().filter(|command| command.pid == pid);
        let Some(stand_in) = command.and_then(|command| command.stand_in.as_mut()) else {
            return false;
        };
        let sender = signal.sender.map_or(0, |(pid, _)| pid);
        if sender != std::process::id() {
            stand_in.direct = Some(((signal.number, sender), Instant::now()));
            return false;
        }
        let passed = stand_in.passed;
        let original = stand_in.direct.take_if(|(direct, when)| {
            Some(*direct) == passed && direct.0 == signal.number && when.elapsed() < ECHO_TIME
        });
        original.is_some()
    }

    /// The ids of the traced processes, for a message.
    pub fn process_list(&self) -> String {
        let pids = BTreeSet::from_iter(self.threads().map(|(pid, _)| pid));
        Vec::from_iter(pids.iter().map(u32::to_string)).join(" ")
    }

    /// Detaches, waits for the command if there is one, and gives the status to
    /// exit with. If Ctrl-C ended the command it ends this process too, so that
    /// a shell's loop stops.
    pub fn finish(&mut self) -> ExitCode {
        self.detach();
        while let Some(pid) = self.command_pid()
            && self.command_status().is_none()
        {
            if let Some(wake) = self.alarm.take() {
                self.passes_on(wake);
            }
            match (self.waiter.next(0), &mut self.command) {
                (Ok(Some((tid, Stop::Ended(status)))), Some(command)) if tid == pid => {
                    command.status = Some(status);
                }
                (Ok(_), _) => {}
                (Err(_), _) => return ExitCode::FAILURE,
            }
        }
        while let Some(wake) = self.alarm.take() {
            self.passes_on(wake);
        }
        let stand_in = self.command.as_ref().and_then(|it| it.stand_in.as_ref());
        if let Some(Status::Killed { signal: SIGINT, .. }) = self.command_status()
            && stand_in.is_some_and(|stand_in| stand_in.keyboard_interrupt)
        {
            signals::stop_self(SIGINT);
        }
        self.command_status().map_or(0, Status::as_shell).into()
    }
}
