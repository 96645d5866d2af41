//! A line for each call and signal. This module decides what the lines are;
//! `text` and `json` write them.

mod findings;
mod interleaving;
mod json;
mod pending;
mod text;

pub use pending::detail;

use crate::cli::Settings;
use crate::functions::FunctionEvent;
use crate::live::Findings;
use crate::session::Report;
use crate::sink::Sink;
use anyhow::Result;
use interleaving::Interleaving;
use pending::Pending;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::{Duration, Instant, SystemTime};
use trtools_probe::procfs::{self, Disposition};
use trtools_probe::syscalls::{error_of, is_interruption};
use trtools_probe::{Call, Event, Kind, Signal, Status, Tracer};

/// A call that has taken this long is shown before it ends.
const SLEEP_TIME: Duration = Duration::from_secs(1);

/// One line of the listing, with any lines of detail under it.
struct Line<'a> {
    pid: u32,
    tid: u32,
    /// Whether the process has had other threads.
    is_threaded: bool,
    /// Since the listing began.
    time: Duration,
    /// Since the thread's line before.
    delta: Duration,
    what: What<'a>,
    findings: &'a Findings,
}

enum What<'a> {
    Call {
        call: &'a Pending,
        outcome: Outcome,
        elapsed: Duration,
    },
    Function(&'a FunctionEvent),
    /// A new process or thread returns from the call that made it.
    Born(Call),
    Signal {
        signal: Signal,
        disposition: Disposition,
        interrupted: Option<Call>,
    },
    Stopped(i32),
    Continued,
    /// The process has ended.
    Ended(Status),
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Returned(i64),
    Failed(i32),
    /// It will be shown again when it ends.
    Sleeping,
    /// The thread ended during the call, or truss detached.
    Unfinished,
    /// It is `exit` or `exit_group`.
    Final,
}

#[derive(Default)]
struct Thread {
    pid: u32,
    pending: Option<Pending>,
    /// What is known of its pending call, or of its signal, beyond the event.
    findings: Findings,
    /// The thread's last call, if a signal interrupted it.
    interrupted: Option<Call>,
    /// The call that created the thread, kept until the thread's first stop.
    made_by: Option<Call>,
    last_line: Option<Instant>,
}

pub struct Listing<'a> {
    threads: FxHashMap<u32, Thread>,
    printer: Printer<'a>,
    interleaving: Option<Interleaving>,
}

struct Printer<'a> {
    settings: &'a Settings,
    sink: Sink,
    began: Instant,
    began_at: Duration,
    /// The processes that have had a second thread.
    threaded: FxHashSet<u32>,
}

impl<'a> Listing<'a> {
    pub fn new(settings: &'a Settings, mut sink: Sink, tracer: &Tracer) -> Self {
        let began_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        if settings.columns.time && !settings.json {
            sink.text += &text::base_time(began_at);
        }
        let others = tracer.threads().filter(|(pid, tid)| pid != tid);
        // Under --fast, the program's own output has gone out long before we hear of it.
        let shared = (settings.calls.is_all() || settings.fast)
            .then(|| sink.give_up_promptness())
            .filter(|_| !settings.fast);
        Self {
            threads: FxHashMap::default(),
            interleaving: shared.flatten().map(Interleaving::new),
            printer: Printer {
                settings,
                sink,
                began: Instant::now(),
                began_at,
                threaded: others.map(|(pid, _)| pid).collect(),
            },
        }
    }

    /// Forgets the chosen threads, and shows the calls that they were in.
    fn drop_threads(&mut self, now: Instant, chosen: impl Fn(&Thread) -> bool) -> Result<()> {
        let mut gone = Vec::from_iter(self.threads.extract_if(|_, thread| chosen(thread)));
        gone.sort_by_key(|(tid, _)| *tid);
        (gone.iter_mut()).try_for_each(|(tid, thread)| self.printer.unfinished(*tid, thread, now))
    }

    fn on_exec(&mut self, pid: u32, former_tid: u32, now: Instant) -> Result<()> {
        let survivor = self.threads.remove(&former_tid);
        self.drop_threads(now, |thread| thread.pid == pid)?;
        self.threads.extend(survivor.map(|thread| (pid, thread)));
        Ok(())
    }

    /// Writes the lines so far, if the program may be about to write to the same stream.
    fn keep_in_place(&mut self, event: &Event) -> Result<()> {
        match self
            .interleaving
            .as_mut()
            .is_some_and(|it| it.is_due(event))
        {
            true => self.printer.sink.flush(),
            false => Ok(()),
        }
    }

    fn add_lines(&mut self, event: &Event, now: Instant) -> Result<()> {
        let Event { pid, tid, kind } = *event;
        let (printer, thread) = (&mut self.printer, self.threads.entry(tid).or_default());
        thread.pid = pid;
        let what = match kind {
            Kind::SyscallEntry(call) => {
                thread.interrupted = None;
                let pending = Pending::enter(call, printer.settings, event.memory(), now);
                if !pending.returns() {
                    return printer.call(tid, thread, &pending, Outcome::Final, now);
                }
                thread.pending = Some(pending);
                return Ok(());
            }
            Kind::SyscallExit { call, result } => {
                let Some(mut pending) = thread.pending.take() else {
                    return Ok(());
                };
                let outcome = error_of(result).map_or(Outcome::Returned(result), Outcome::Failed);
                match outcome {
                    // rt_sigreturn returns the result of the interrupted call, so it is no new
                    // interruption.
                    _ if call.number == libc::SYS_rt_sigreturn as u64 => {}
                    Outcome::Failed(errno) if is_interruption(errno) => {
                        thread.interrupted = Some(call)
                    }
                    Outcome::Failed(_) => {}
                    _ if printer.settings.only_failed => {}
                    _ => pending.succeed(result as u64, event.memory()),
                }
                return printer.call(tid, thread, &pending, outcome, now);
            }
            Kind::Spawned {
                child,
                thread: is_thread,
            } => {
                let made_by = thread.pending.as_ref().map(|pending| pending.call);
                let made_by = made_by.filter(|_| !printer.settings.only_failed);
                self.threads.entry(child).or_default().made_by = made_by;
                printer.threaded.extend(is_thread.then_some(pid));
                return Ok(());
            }
            Kind::Started { .. } => match thread.made_by.take() {
                Some(call) => What::Born(call),
                None => return Ok(()),
            },
            Kind::Signal(signal) => What::Signal {
                signal,
                disposition: procfs::disposition(tid, signal.number),
                interrupted: thread.interrupted.take(),
            },
            Kind::Stopped { signal } if printer.settings.signals.has(signal as u64) => {
                What::Stopped(signal)
            }
            Kind::Continued if printer.settings.signals.has(libc::SIGCONT as u64) => {
                What::Continued
            }
            Kind::Exec { former_tid } => return self.on_exec(pid, former_tid, now),
            Kind::Exited { status, last } => {
                printer.unfinished(tid, thread, now)?;
                if last {
                    printer.print(tid, thread, What::Ended(status), now)?;
                    printer.threaded.remove(&pid);
                }
                self.threads.remove(&tid);
                return Ok(());
            }
            _ => return Ok(()),
        };
        printer.print(tid, thread, what, now)
    }
}

impl Report for Listing<'_> {
    fn observe(&mut self, event: &Event, now: Instant) -> Result<()> {
        self.add_lines(event, now)?;
        self.keep_in_place(event)
    }

    fn pass_over(&mut self, event: &Event) -> Result<()> {
        if let Some(thread) = self.threads.get_mut(&event.tid) {
            thread.interrupted = None;
        }
        self.keep_in_place(event)
    }

    fn annotate(&mut self, tid: u32, findings: &Findings) {
        self.threads.entry(tid).or_default().findings.add(findings);
    }

    fn observe_function(&mut self, event: &FunctionEvent, now: Instant) -> Result<()> {
        let thread = self.threads.entry(event.tid).or_default();
        thread.pid = event.pid;
        (self.printer).print(event.tid, thread, What::Function(event), now)
    }

    fn tick(&mut self, now: Instant) -> Result<bool> {
        let mut may_sleep = false;
        for (&tid, thread) in &mut self.threads {
            let Some(mut pending) = thread.pending.take_if(|pending| pending.may_sleep) else {
                continue;
            };
            if now >= pending.began + SLEEP_TIME && procfs::is_asleep(tid) {
                pending.may_sleep = false;
                (self.printer).call(tid, thread, &pending, Outcome::Sleeping, now)?;
            }
            may_sleep |= pending.may_sleep;
            thread.pending = Some(pending);
        }
        self.printer.sink.flush().map(|()| may_sleep)
    }

    fn finish(mut self: Box<Self>, now: Instant) -> Result<()> {
        self.drop_threads(now, |_| true)?;
        self.printer.sink.flush()
    }
}

impl Printer<'_> {
    fn unfinished(&mut self, tid: u32, thread: &mut Thread, now: Instant) -> Result<()> {
        match thread.pending.take() {
            Some(pending) => self.call(tid, thread, &pending, Outcome::Unfinished, now),
            None => Ok(()),
        }
    }

    fn call(
        &mut self,
        tid: u32,
        thread: &mut Thread,
        call: &Pending,
        outcome: Outcome,
        now: Instant,
    ) -> Result<()> {
        if self.settings.only_failed && !matches!(outcome, Outcome::Failed(_)) {
            thread.findings = Findings::default();
            return Ok(());
        }
        let elapsed = now - call.began;
        let what = What::Call {
            call,
            outcome,
            elapsed,
        };
        self.print(tid, thread, what, now)
    }

    fn print(&mut self, tid: u32, thread: &mut Thread, what: What, now: Instant) -> Result<()> {
        let before = thread.last_line.unwrap_or(now);
        // A sleeping call's end is measured from the line before the call.
        let is_sleeping = matches!(
            what,
            What::Call {
                outcome: Outcome::Sleeping,
                ..
            }
        );
        if !is_sleeping {
            thread.last_line = Some(now);
        }
        let findings = match what {
            _ if is_sleeping => thread.findings.clone(),
            What::Call { .. } | What::Signal { .. } => std::mem::take(&mut thread.findings),
            _ => Findings::default(),
        };
        let line = Line {
            pid: thread.pid,
            tid,
            is_threaded: self.threaded.contains(&thread.pid),
            time: now - self.began,
            delta: now - before,
            what,
            findings: &findings,
        };
        match self.settings.json {
            true => json::write(&line, self.began_at, &mut self.sink.text)?,
            false => text::write(&line, self.settings.columns, &mut self.sink.text)?,
        }
        self.sink.commit()
    }
}

fn disposition_name(disposition: Disposition) -> &'static str {
    match disposition {
        Disposition::Default => "default",
        Disposition::Ignored => "ignored",
        Disposition::Caught => "caught",
    }
}
