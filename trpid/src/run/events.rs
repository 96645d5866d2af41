//! Fires the probes that each report stands for.

use super::Run;
use crate::firing::{Arguments, Cause, Context};
use crate::output::Output;
use std::io::{self, Write};
use std::time::Instant;
use trtools_cli::{note, warn};
use trtools_dlang::{ProbeId, Session};
use trtools_probe::probes::{Hit, Place};
use trtools_probe::{Event, Kind, syscalls};

impl Run<'_> {
    pub(super) fn on_timer(&mut self) -> io::Result<()> {
        self.timer = None;
        let now = Instant::now();
        while let Some(probe) = self.matcher.ticks.take_due(now) {
            self.fire(probe, Cause::in_tracer(self.target))?;
        }
        self.output.flush()
    }

    pub(super) fn on_hit(&mut self, hit: &Hit) -> io::Result<()> {
        let (tag, arguments) = match hit.place {
            Place::SAMPLE => return self.on_sample(hit),
            Place::Entry { tag } if self.matcher.static_tags.contains(&tag) => {
                (tag, Arguments::OfStatic(tag))
            }
            Place::Entry { tag } => (tag, Arguments::OfFunction),
            Place::Exit { tag, offset } => {
                (tag, Arguments::pair(offset as u64, hit.registers.result()))
            }
            Place::Landing => return Ok(()),
        };
        self.fire(ProbeId(tag), Cause::of_hit(hit, arguments))
    }

    fn on_sample(&mut self, hit: &Hit) -> io::Result<()> {
        // As with ticks, nothing fires before `BEGIN`. `arg0` would be an address in the kernel.
        let arguments = Arguments::pair(0, hit.registers.ip());
        for probe in self.matcher.profiles.take_sample() {
            if self.has_begun {
                self.fire(probe, Cause::of_hit(hit, arguments))?;
            }
        }
        Ok(())
    }

    pub(super) fn on_event(&mut self, Event { pid, tid, kind }: Event) -> io::Result<()> {
        let is_targets = self.matcher.family.founder_of(pid) == self.target;
        let probes_of = |call| self.matcher.probes_of(&call);
        let (probe, arguments) = match kind {
            Kind::SyscallEntry(call) => {
                self.is_past_launch |= is_targets && self.has_loaded;
                (probes_of(call).entry, Arguments::Given(call.args))
            }
            Kind::SyscallExit { call, result } => {
                let error = match syscalls::error_of(result) {
                    Some(errno) if syscalls::is_interruption(errno) => libc::EINTR,
                    error => error.unwrap_or(0),
                };
                self.errors.insert(tid, error);
                let result = if error == 0 { result } else { -1 } as u64;
                (probes_of(call).exit, Arguments::pair(result, result))
            }
            Kind::Exec { .. } => {
                self.has_loaded |= pid == self.target;
                return Ok(());
            }
            Kind::Spawned {
                child,
                thread: false,
            } => {
                self.on_child(child, pid);
                return Ok(());
            }
            // The fork of a parent that was killed at that moment is never reported.
            Kind::Started { parent: None } if !self.running.contains(&pid) => {
                self.on_child(pid, self.target);
                return Ok(());
            }
            Kind::Exited { last, .. } => return self.on_exit(pid, tid, last),
            _ => return Ok(()),
        };
        let is_wanted = is_targets && self.is_past_launch && !self.settings.list;
        match probe.filter(|_| is_wanted) {
            Some(tag) => self.fire(ProbeId(tag), Cause::in_thread(pid, tid, arguments)),
            None => Ok(()),
        }
    }

    fn on_child(&mut self, child: u32, parent: u32) {
        self.matcher.family.add(child, parent);
        self.running.insert(child);
    }

    fn on_exit(&mut self, pid: u32, tid: u32, is_last: bool) -> io::Result<()> {
        self.matcher.session.thread_ended(tid);
        self.errors.remove(&tid);
        if is_last && self.running.remove(&pid) {
            self.starting.remove(&pid);
            self.output.flush()?;
            if !self.matcher.family.remove(pid) && !self.is_quiet() {
                note(format_args!("pid {pid} has exited"));
            }
        }
        Ok(())
    }

    pub(super) fn begin(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        self.matcher.ticks.start(Instant::now());
        self.evaluate(Cause::in_tracer(self.target), |it, context, out| {
            it.begin(context, out)
        })
    }

    #[inline(always)]
    fn fire(&mut self, probe: ProbeId, cause: Cause) -> io::Result<()> {
        if !self.has_begun {
            self.begin()?;
        }
        self.evaluate(cause, |session, context, out| {
            session.fire(probe, context, out)
        })
    }

    #[inline(always)]
    pub(super) fn evaluate(
        &mut self,
        cause: Cause,
        clauses: impl FnOnce(&mut Session, &mut Context, &mut Output) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut context = Context {
            errors: &self.errors,
            cause: &cause,
            fetched: None,
            probes: &mut self.probes,
            unreadable: Vec::new(),
        };
        clauses(&mut self.matcher.session, &mut context, &mut self.output)?;
        for (index, place) in context.unreadable {
            let warning =
                format!("a static probe's arg{index} is given as 0, since `{place}` can't be read");
            if self.unreadable.insert((index, place)) {
                warn(warning);
            }
        }
        for notice in self.matcher.session.take_notices() {
            self.output.flush()?;
            note(notice);
        }
        self.output.settle()
    }
}
