//! The event loop: waiting for threads, resuming them and leaving them.

mod attach;
mod command;
mod init;
mod injection;
pub(crate) mod interruptions;
pub(crate) mod remote;
mod resumption;
mod stand_in;
mod stops;
mod waiting;

use crate::sys::alarm::{Alarm, Waker};
use crate::sys::ptrace::{self, Restart, Stop, SyscallStop};
use crate::sys::{process, signals};
use crate::{Call, Error, Options, Syscalls, Wake};
use command::Command;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::time::Instant;
use waiting::Waiter;

/// Traces processes from the thread that made it. Dropping it detaches.
pub struct Tracer {
    options: Options,
    tasks: FxHashMap<u32, Task>,
    /// The stops of new threads that were reported before their creators' `clone` was.
    unclaimed: FxHashMap<u32, Stop>,
    /// The thread of the last event, if it is still stopped.
    current: Option<Current>,
    command: Option<Command>,
    filtered: bool,
    /// Whether a process has installed a seccomp filter of its own. If that filter refuses a
    /// call, ours does not get to stop it, so every call must be stopped at its entry.
    has_rival_filter: bool,
    /// Whether threads stop at system calls only while they are watched.
    stops_only_watched: bool,
    waiter: Waiter,
    alarm: Alarm,
    /// The kernel takes requests only from the thread that attached.
    _one_thread: PhantomData<*const ()>,
}

/// A traced thread.
#[derive(Default)]
struct Task {
    pid: u32,
    /// Set until its [`Kind::Started`](crate::Kind::Started) is reported. It holds the
    /// thread that created it, if that is known.
    unannounced: Option<Option<u32>>,
    /// The reported system call that it is in.
    call: Option<Call>,
    /// The error that that call is to end with, in place of being made.
    injected: Option<i32>,
    /// The call that a `restart_syscall` would go on with.
    resumable: resumption::Resumable,
    /// Whether its call was reported at its entry, so that the seccomp stop which follows
    /// must not report it again.
    entry_counted: bool,
    /// How many ignored signals it has had since one of its calls was last seen to succeed.
    restarts: u8,
    stopped_by_job_control: bool,
    /// Whether it is exiting, and so will not stop again.
    exiting: bool,
    /// Whether it is to be detached at its next stop.
    leaving: bool,
    /// Whether it stops at every system call, even those that are not reported.
    watched: bool,
}

/// A stop that has not been ended yet.
#[derive(Clone, Copy)]
pub(crate) struct Current {
    pub tid: u32,
    pub stop: Stop,
    pub syscall: Option<SyscallStop>,
}

impl Current {
    fn new(tid: u32, stop: Stop) -> Self {
        let syscall = None;
        Self { tid, stop, syscall }
    }

    /// Whether the thread is paused, or at the end of a system call.
    pub fn is_between_calls(&self) -> bool {
        matches!(self.stop, Stop::Paused | Stop::Group(_))
            || matches!(self.syscall, Some(SyscallStop::Exit(_)))
    }
}

impl Tracer {
    fn new(options: Options) -> Result<Self, Error> {
        Ok(Self {
            options,
            tasks: FxHashMap::default(),
            unclaimed: FxHashMap::default(),
            current: None,
            command: None,
            filtered: false,
            has_rival_filter: false,
            stops_only_watched: false,
            waiter: Waiter::new(),
            alarm: Alarm::new().map_err(|cause| Error::system("create a timer", cause))?,
            _one_thread: PhantomData,
        })
    }

    fn ptrace_options(&self) -> i32 {
        let children = match self.options.follow {
            true => libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK,
            false => 0,
        };
        children
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACEEXIT
    }

    /// The process and thread id of each traced thread.
    pub fn threads(&self) -> impl Iterator<Item = (u32, u32)> {
        self.tasks.iter().map(|(&tid, task)| (task.pid, tid))
    }

    /// The ids of the traced processes, for a message.
    pub fn process_list(&self) -> String {
        let pids = BTreeSet::from_iter(self.threads().map(|(pid, _)| pid));
        Vec::from_iter(pids.iter().map(u32::to_string)).join(" ")
    }

    /// Whether a seccomp filter is in place, so that the processes can't run without us.
    pub fn is_filtered(&self) -> bool {
        self.filtered
    }

    /// Makes [`Self::next`] give [`Wake::Timer`] once, at that time.
    pub fn set_timer(&mut self, at: Option<Instant>) {
        self.alarm.set_deadline(at);
    }

    /// Turns these signals to this process into [`Wake::Signal`], unless they are ignored.
    pub fn catch(&mut self, signals: &[i32]) {
        signals.iter().for_each(|&signal| self.alarm.catch(signal));
    }

    /// Gives a signal its default effect on this process, whether it was caught or ignored.
    pub fn reset_signal(&mut self, signal: i32) {
        signals::set_ignored(signal, false);
    }

    /// A handle with which another thread ends a wait.
    pub fn waker(&self) -> Waker {
        self.alarm.waker()
    }

    /// Sends a signal to a process if it is still traced. Otherwise its id might have passed
    /// to another process.
    pub fn signal(&self, pid: u32, signal: i32) {
        if self.has_process(pid) {
            process::send_signal(pid, signal);
        }
    }

    fn has_process(&self, pid: u32) -> bool {
        self.tasks.contains_key(&pid) || self.tasks.values().any(|task| task.pid == pid)
    }

    /// Resumes the thread of the last event, and waits for something to happen.
    #[allow(clippy::should_implement_trait)]
    pub fn next(&mut self) -> Result<Wake, Error> {
        loop {
            if let Some(wake) = self.step(true)? {
                return Ok(wake);
            }
        }
    }

    /// Like [`Self::next`], but also returns, with `None`, at a stop that is not an event,
    /// when it is nudged, and at once if no thread has stopped and it may not wait.
    pub(crate) fn step(&mut self, may_wait: bool) -> Result<Option<Wake>, Error> {
        self.resume();
        if self.tasks.is_empty() {
            return Ok(Some(Wake::Finished));
        } else if let Some(wake) = self.alarm.take() {
            return Ok((!self.passes_on(wake)).then_some(wake));
        }
        let may_wait = !self.alarm.was_nudged() && may_wait;
        match self.waiter.next(self.tasks.len(), may_wait) {
            Ok(Some((tid, stop))) => return Ok(self.interpret(tid, stop)?.map(Wake::Event)),
            Ok(None) => {}
            Err(cause) if cause.raw_os_error() == Some(libc::ECHILD) => self.tasks.clear(),
            Err(cause) => return Err(Error::system("wait for the traced process", cause)),
        }
        Ok(None)
    }

    /// With nothing traced, waits for the timer, a caught signal or a waker.
    pub fn idle(&mut self) -> Wake {
        loop {
            match self.alarm.take() {
                Some(wake) => return wake,
                None => signals::pause(),
            }
        }
    }

    pub(crate) fn current(&self) -> Option<Current> {
        self.current
    }

    /// Keeps the signal of the current stop from the thread.
    pub(crate) fn discard_signal(&mut self) {
        if let Some(current) = &mut self.current {
            current.stop = Stop::Paused;
        }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    /// Leaves it to [`Self::watch`] which threads stop at system calls.
    pub(crate) fn stop_only_when_watched(&mut self) {
        self.stops_only_watched = true;
    }

    /// Sets whether the thread stops at every system call.
    pub(crate) fn watch(&mut self, tid: u32, watched: bool) {
        self.tasks.entry(tid).and_modify(|it| it.watched = watched);
    }

    /// Whether the thread will stop again.
    pub(crate) fn is_alive(&self, tid: u32) -> bool {
        self.tasks.get(&tid).is_some_and(|task| !task.exiting)
    }

    /// Has the thread detached when it is next resumed, unless it is under our seccomp
    /// filter and so can't run without us.
    pub(crate) fn let_go(&mut self, tid: u32) {
        let leaving = !self.filtered;
        self.tasks.entry(tid).and_modify(|it| it.leaving = leaving);
        self.forget_departed_leaders();
    }

    /// Resumes the thread of the last event now, so that it runs while the caller works.
    pub fn resume(&mut self) {
        let Some(Current { tid, stop, .. }) = self.current.take() else {
            return;
        };
        let Some(task) = self.tasks.get(&tid) else {
            return;
        };
        let signal = match stop {
            Stop::Signal(signal) => signal,
            _ => 0,
        };
        let how = if task.leaving || init::cannot_crash(tid, signal) {
            if matches!(stop, Stop::Paused | Stop::Syscall) {
                interruptions::undo(tid);
            }
            Restart::Detach
        } else if let Stop::Group(_) = stop {
            Restart::Listen
        } else if task.call.is_some() || task.watched || self.stops_at_every_call() {
            Restart::ToSyscall
        } else {
            Restart::Continue
        };
        if ptrace::restart(tid, how, signal) && how == Restart::Detach {
            self.tasks.remove(&tid);
        } else if let Stop::Group(signal) = stop {
            self.stop_with_command(tid, signal);
        }
    }

    fn stops_at_every_call(&self) -> bool {
        let wants_calls = self.options.syscalls != Syscalls::None && !self.stops_only_watched;
        (wants_calls && (!self.filtered || self.has_rival_filter)) || self.is_starting()
    }

    /// Has the process stop, and stay so after [`Self::detach`], for a debugger to pick up.
    pub fn leave_stopped(&mut self, pid: u32) {
        self.signal(pid, libc::SIGSTOP);
    }

    /// Lets every process go on untraced. Those under our seccomp filter can't, so this
    /// keeps resuming them, and reports nothing, until they end.
    pub fn detach(&mut self) {
        if let Some(command) = &self.command
            && command.startup.is_some()
        {
            self.signal(command.pid, libc::SIGKILL);
        } else if !self.filtered {
            self.release();
        }
        while self.next().is_ok_and(|wake| wake != Wake::Finished) {}
    }

    /// Begins to detach from every process: each thread goes at the end of its next stop.
    fn release(&mut self) {
        let current = self.current.map(|current| current.tid);
        for (&tid, task) in &mut self.tasks {
            task.leaving = true;
            if Some(tid) != current {
                ptrace::interrupt(tid);
            }
        }
        self.forget_departed_leaders();
    }

    /// Stops waiting for main threads that have exited. The kernel reports nothing more of
    /// one while other threads of its process live.
    fn forget_departed_leaders(&mut self) {
        let current = self.current.map(|current| current.tid);
        self.tasks.retain(|&tid, task| {
            !(task.leaving && task.exiting && tid == task.pid) || Some(tid) == current
        });
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.detach();
    }
}
