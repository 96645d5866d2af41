//! The command that a tracer starts, from its `fork` to its status.

use super::stand_in::StandIn;
use super::{Task, Tracer};
use crate::sys::process::Held;
use crate::sys::ptrace::{self, Stop, SyscallStop};
use crate::sys::seccomp::Filter;
use crate::sys::{alarm, signals};
use crate::{Error, Launch, Options, Status, Syscalls};
use std::ffi::OsString;
use std::time::Instant;

/// The process that the tracer started.
pub(super) struct Command {
    pub pid: u32,
    pub name: OsString,
    /// Set until its `execve` has succeeded. Before that, the child is still running our
    /// code.
    pub startup: Option<Startup>,
    pub status: Option<Status>,
    pub shares_job_control: bool,
    pub stand_in: Option<StandIn>,
}

#[derive(Default)]
pub(super) struct Startup {
    /// The system call that it is in.
    number: u64,
    pub exec_error: Option<i32>,
}

impl Command {
    pub fn end(&mut self, status: Status) {
        self.status.get_or_insert(status);
        if let Some(stand_in) = &mut self.stand_in {
            stand_in.witness = None;
        }
    }
}

impl Tracer {
    /// Starts a command, which waits before its `execve` for the first call of [`Self::next`].
    pub fn spawn(launch: &Launch, options: Options) -> Result<Self, Error> {
        let image = launch.image()?;
        let wants_filter = options.seccomp && options.follow && options.syscalls != Syscalls::None;
        let filter = wants_filter.then(|| Filter::new(&options.syscalls));
        let mut tracer = Self::new(options)?;
        let child = Held::fork(&image, filter.as_ref())
            .map_err(|cause| Error::system("start a process", cause))?;
        let pid = child.pid;
        let mut flags = tracer.ptrace_options();
        if wants_filter {
            // Without a tracer, the calls that the filter selects would fail. So if we die,
            // the kernel is to kill the command too.
            flags |= libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_EXITKILL;
        }
        ptrace::seize(pid, flags).map_err(|cause| Error::refused(pid, cause))?;
        ptrace::interrupt(pid);
        let task = Task {
            pid,
            ..Task::default()
        };
        tracer.tasks.insert(pid, task);
        tracer.command = Some(Command {
            pid,
            name: launch.name().into(),
            startup: Some(Startup::default()),
            status: None,
            shares_job_control: false,
            stand_in: None,
        });
        let stop = tracer.waiter.wait_for(pid);
        tracer.waiter.put_back(pid, stop);
        child
            .release()
            .map_err(|cause| Error::system("start a process", cause))?;
        Ok(tracer)
    }

    /// The id of the command that [`Self::spawn`] started.
    pub fn command_pid(&self) -> Option<u32> {
        self.command.as_ref().map(|command| command.pid)
    }

    /// How that command ended, once it has.
    pub fn command_status(&self) -> Option<Status> {
        self.command.as_ref()?.status
    }

    /// Whether there is a command whose `execve` has not succeeded yet.
    pub fn is_starting(&self) -> bool {
        self.command.as_ref().is_some_and(|it| it.startup.is_some())
    }

    /// Whether a system call is the command's, and so may be reported. The calls that our
    /// own code makes in the child before `execve` are not, but they tell whether the filter
    /// was installed and why `execve` failed.
    pub(super) fn is_commands_own(&mut self, stop: Stop, place: &SyscallStop) -> bool {
        let Some(startup) = self.command.as_mut().and_then(|it| it.startup.as_mut()) else {
            return true;
        };
        match (place, startup.number as i64) {
            (SyscallStop::Entry(call), _) => startup.number = call.number,
            (SyscallStop::Exit(0), libc::SYS_seccomp) => self.filtered = true,
            (SyscallStop::Exit(result), libc::SYS_execve) => {
                startup.exec_error = Some(-result as i32);
            }
            _ => {}
        }
        startup.number == libc::SYS_execve as u64 && stop != Stop::Seccomp
    }

    /// Makes Ctrl-Z stop this process only after the command has stopped. If we stopped
    /// first, nobody would deliver the signal to the command.
    pub fn share_job_control(&mut self) {
        if let Some(command) = &mut self.command {
            command.shares_job_control = true;
            alarm::disregard(libc::SIGTSTP);
        }
    }

    /// Stops this process when job control has stopped the command, because the shell
    /// watches this process and not the command.
    pub(super) fn stop_with_command(&self, tid: u32, signal: i32) {
        if let Some(command) = &self.command
            && command.shares_job_control
            && command.pid == tid
            && signal != libc::SIGSTOP
            && std::fs::File::open("/dev/tty").is_ok()
        {
            signals::stop_self(signal);
        }
    }

    /// After [`Self::detach`], gives the command until `deadline` to end, and says whether it has.
    pub fn await_command(&mut self, deadline: Instant) -> bool {
        self.set_timer(Some(deadline));
        while let Some(command) = self.command.as_mut().filter(|it| it.status.is_none()) {
            match ptrace::wait(true) {
                Ok(Some((pid, Stop::Ended(status)))) if pid == command.pid => {
                    command.status = Some(status);
                }
                Err(cause) if cause.raw_os_error() == Some(libc::ECHILD) => break,
                _ if Instant::now() >= deadline => break,
                _ => {}
            }
        }
        self.set_timer(None);
        self.command_status().is_some()
    }
}
