//! Makes this process stand in for the command, so that a signal sent to it reaches the
//! command exactly once.

use super::Tracer;
use crate::sys::ptrace::Stop;
use crate::sys::{process, signals};
use crate::{Status, Wake};
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
use std::process::ExitCode;
use trtools_inherited::{Witness, shares_group};

pub(super) struct StandIn {
    /// Tells whether a signal went to our whole process group, and so has reached the
    /// command already. It is kept while the command lives.
    pub witness: Option<Witness>,
    keyboard_interrupt: bool,
}

impl Tracer {
    /// Passes our signals on to the command while it lives, and shares its job
    /// control. With no command, those that would end us become [`Wake::Signal`].
    /// This must be the only thread.
    pub fn stand_in(&mut self) {
        if self.command.is_none() {
            // A script's background jobs start with SIGINT ignored, but `kill -INT` must
            // still end this one.
            signals::set_ignored(SIGINT, false);
        }
        self.catch(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM]);
        // If we run out of CPU time, the signal is not passed on. It is caught so that we
        // take our breakpoints out before we end.
        self.catch(&[SIGXCPU]);
        // With this ignored, output past `ulimit -f` is an ordinary error, as on a full
        // disk.
        signals::set_ignored(SIGXFSZ, true);
        self.share_job_control();
        if let Some(command) = &mut self.command {
            command.stand_in = Some(StandIn {
                witness: Witness::start().ok(),
                keyboard_interrupt: false,
            });
        }
    }

    /// Sends a caught signal on to the command, unless it has had it already. Gives whether
    /// the signal was meant for the command, so that the caller need not hear of it.
    pub(super) fn passes_on(&mut self, wake: Wake) -> bool {
        let (Wake::Signal { number, sender }, Some(command)) = (wake, &mut self.command) else {
            return false;
        };
        let Some(stand_in) = command.stand_in.as_mut().filter(|_| number != SIGXCPU) else {
            return false;
        };
        stand_in.keyboard_interrupt |= (number, sender) == (SIGINT, 0);
        let to_group = (stand_in.witness.as_ref()).map_or(sender == 0, |it| it.saw(number));
        let has_it = sender == command.pid || to_group && shares_group(command.pid);
        if command.status.is_none() && !has_it {
            process::send_signal(command.pid, number);
        }
        command.status.is_none()
    }

    /// Detaches, waits for the command if there is one, and gives the status to
    /// exit with. If Ctrl-C ended the command it ends this process too, so that
    /// a shell's loop stops.
    pub fn finish(&mut self) -> ExitCode {
        self.detach();
        // Now that the command is detached, we won't hear when it stops and it doesn't need
        // us to deliver signals. So Ctrl-Z may stop us directly again.
        if self
            .command
            .as_ref()
            .is_some_and(|it| it.shares_job_control)
        {
            signals::set_ignored(libc::SIGTSTP, false);
        }
        while let Some(pid) = self.command_pid()
            && self.command_status().is_none()
        {
            if let Some(wake) = self.alarm.take() {
                self.passes_on(wake);
            }
            match (self.waiter.next(0, true), &mut self.command) {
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
