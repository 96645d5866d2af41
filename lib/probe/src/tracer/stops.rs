//! Turns the kernel's stops into events.

use super::{Current, Task, Tracer, injection, interruptions};
use crate::sys::ptrace::{self, Restart, SignalInfo, Stop, SyscallStop};
use crate::sys::{process, sampler, seccomp};
use crate::{Error, Event, Kind, Status, Syscalls, procfs};
use std::io;

/// We restart a call that an ignored signal interrupted. It then waits its whole timeout
/// again, so a stream of such signals could keep it from ever ending. To prevent that, one
/// signal in this many is left to interrupt it.
const MAX_RESTARTS: u8 = 64;

impl Tracer {
    /// Takes note of a stop, and gives the event that it means to the caller, if any.
    pub(super) fn interpret(&mut self, tid: u32, stop: Stop) -> Result<Option<Event>, Error> {
        if stop == Stop::Exec {
            return Ok(self.on_exec(tid));
        }
        let Some(task) = self.tasks.get_mut(&tid) else {
            self.on_stranger(tid, stop);
            return Ok(None);
        };
        let pid = task.pid;
        let event = |kind| Event { pid, tid, kind };
        if let Stop::Ended(status) = stop {
            return self.on_end(pid, tid, status).map(|kind| Some(event(kind)));
        }
        if stop == Stop::Departed {
            task.exiting = true;
            self.forget_departed_leaders();
            return Ok(None);
        }
        if self.options.syscalls != Syscalls::None {
            task.resumable.note_stop(tid, stop);
        }
        if let Some(parent) = task.unannounced.take() {
            if parent.is_none() && stop == Stop::Paused {
                interruptions::undo(tid);
            }
            match stop {
                Stop::Paused => self.current = Some(Current::new(tid, stop)),
                _ => self.waiter.put_back(tid, stop),
            }
            let is_wanted = self.options.follow || !task.leaving;
            return Ok(is_wanted.then(|| event(Kind::Started { parent })));
        }
        self.current = Some(Current::new(tid, stop));
        let is_group_stop = matches!(stop, Stop::Group(_));
        let was_stopped = std::mem::replace(&mut task.stopped_by_job_control, is_group_stop);
        let kind = match stop {
            Stop::Syscall | Stop::Seccomp => self.on_syscall(tid, stop)?,
            Stop::Signal(_) => self.on_signal(tid),
            Stop::Group(signal) => (!was_stopped).then_some(Kind::Stopped { signal }),
            Stop::Paused => was_stopped.then_some(Kind::Continued),
            Stop::Spawned => self.on_spawn(pid, tid),
            Stop::Exiting => {
                task.exiting = true;
                None
            }
            Stop::Exec | Stop::Ended(_) | Stop::Departed => unreachable!("handled above"),
        };
        Ok(kind.map(event))
    }

    fn on_signal(&mut self, tid: u32) -> Option<Kind> {
        let signal = SignalInfo::of(tid)?.decode();
        // Breakpoints, which arrive as SIGTRAP, and samples must not pay for a look at `/proc`.
        if signal.number != libc::SIGTRAP
            && !sampler::is_sample(&signal)
            && interruptions::would_discard(tid, signal.number)
            && let Some(task) = self.tasks.get_mut(&tid)
        {
            // Without a tracer, the kernel would have dropped this signal and interrupted no
            // call.
            task.restarts = (task.restarts + 1) % MAX_RESTARTS;
            if task.restarts != 0 {
                interruptions::undo(tid);
            }
        }
        Some(Kind::Signal(signal))
    }

    fn on_syscall(&mut self, tid: u32, stop: Stop) -> Result<Option<Kind>, Error> {
        let place = match ptrace::syscall_stop(tid) {
            Ok(place) => place,
            Err(cause) if cause.raw_os_error() == Some(libc::EIO) => {
                return Err(Error::new("tracing needs Linux 5.3 or later"));
            }
            Err(_) => return Ok(None),
        };
        if !self.is_commands_own(stop, &place) {
            return Ok(None);
        }
        let syscall = Some(place);
        self.current = Some(Current { tid, stop, syscall });
        let task = self.tasks.get_mut(&tid).expect("the caller found it");
        // Under our filter, a thread that stops at every call stops twice: at the entry, and
        // again in the filter. Only one is reported. That is normally the second, but it is
        // the first if another filter may refuse the call before ours stops it.
        let counts_entry = stop == Stop::Syscall && self.has_rival_filter;
        let is_entry = matches!(place, SyscallStop::Entry(_));
        let was_counted = std::mem::replace(&mut task.entry_counted, counts_entry && is_entry);
        let is_repeat = match stop {
            Stop::Seccomp => was_counted,
            _ => task.watched && self.filtered && !counts_entry,
        };
        if let SyscallStop::Entry(call) = &place {
            self.has_rival_filter |= self.filtered && seccomp::is_installation(call);
        }
        let place = match place {
            SyscallStop::Entry(call) => SyscallStop::Entry(task.resumable.identify(call)),
            SyscallStop::Exit(result) => {
                let injected = task.injected.take();
                SyscallStop::Exit(injected.map_or(result, |errno| injection::finish(tid, errno)))
            }
        };
        Ok(match place {
            SyscallStop::Entry(call) if !is_repeat && self.options.syscalls.contains(&call) => {
                task.call = self.options.exits.then_some(call);
                Some(Kind::SyscallEntry(call))
            }
            SyscallStop::Entry(_) => None,
            SyscallStop::Exit(result) => {
                if result >= 0 {
                    task.restarts = 0;
                }
                (task.call.take()).map(|call| Kind::SyscallExit { call, result })
            }
        })
    }

    fn on_spawn(&mut self, pid: u32, tid: u32) -> Option<Kind> {
        let child = ptrace::related_tid(tid)?;
        // It may have been killed, and its end reported, already.
        if !process::exists(child) {
            return None;
        }
        let thread = process::is_thread_of(pid, child);
        // A `clone` with an unusual exit signal is reported even if it makes a process.
        let is_wanted = thread || self.options.follow;
        let task = Task {
            pid: if thread { pid } else { child },
            unannounced: Some(Some(tid)),
            leaving: self.tasks[&tid].leaving || !is_wanted,
            ..Task::default()
        };
        self.adopt(child, task);
        is_wanted.then_some(Kind::Spawned { child, thread })
    }

    fn adopt(&mut self, tid: u32, task: Task) {
        self.tasks.insert(tid, task);
        if let Some(stop) = self.unclaimed.remove(&tid) {
            self.waiter.put_back(tid, stop);
        }
    }

    /// Handles a stop of a thread that we don't know, usually because its creator's `clone`
    /// has not been reported yet.
    fn on_stranger(&mut self, tid: u32, stop: Stop) {
        match stop {
            // It was killed with its process, whose end is not reported until this thread is
            // resumed.
            Stop::Exiting => drop(ptrace::restart(tid, Restart::Continue, 0)),
            Stop::Departed => {}
            Stop::Ended(status) => {
                self.unclaimed.remove(&tid);
                // The command may have been detached, but it is still our child, so its
                // status comes here.
                if let Some(command) = self.command.as_mut().filter(|it| it.pid == tid) {
                    command.end(status);
                }
            }
            _ => drop(self.unclaimed.insert(tid, stop)),
        }
    }

    fn on_exec(&mut self, pid: u32) -> Option<Event> {
        let (tid, stop) = (pid, Stop::Exec);
        let former_tid = ptrace::related_tid(pid).unwrap_or(pid);
        let task = self.tasks.remove(&former_tid)?;
        self.tasks.retain(|_, other| other.pid != pid);
        self.tasks.insert(pid, task);
        self.current = Some(Current::new(tid, stop));
        if let Some(command) = &mut self.command {
            command.startup = None;
        }
        let kind = Kind::Exec { former_tid };
        Some(Event { pid, tid, kind })
    }

    fn on_end(&mut self, pid: u32, tid: u32, status: Status) -> Result<Kind, Error> {
        let leaving = self.tasks.remove(&tid).is_some_and(|task| task.leaving);
        let last = !self.has_process(pid);
        if last {
            self.adopt_orphans(leaving);
        }
        if let Some(command) = self.command.as_mut().filter(|command| command.pid == tid) {
            command.end(status);
            if let Some(error) = command.startup.take().and_then(|it| it.exec_error) {
                let cause = io::Error::from_raw_os_error(error);
                return Err(Error::exec_failed(&command.name, cause));
            }
        }
        Ok(Kind::Exited { status, last })
    }

    /// Takes on the children of a process that has ended. If it was killed as it forked, the
    /// kernel never reported the fork.
    fn adopt_orphans(&mut self, leaving: bool) {
        let is_orphan = |&tid: &u32| {
            procfs::process_of(tid) == Some(tid)
                && procfs::status_number(tid, "PPid").is_some_and(|pid| !self.has_process(pid))
        };
        let orphans: Vec<u32> = self.unclaimed.keys().copied().filter(is_orphan).collect();
        for pid in orphans {
            let task = Task {
                pid,
                unannounced: Some(None),
                leaving,
                ..Task::default()
            };
            self.adopt(pid, task);
        }
    }
}
