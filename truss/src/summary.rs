//! `-c`: counts of calls and signals.

use crate::cli::Settings;
use crate::functions::{Function, FunctionEvent, Passage};
use crate::session::{Report, call_name};
use crate::sink::Sink;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::json;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};
use trtools_format::events::one_line;
use trtools_probe::threads::{self, ThreadFiles};
use trtools_probe::{Abi, Call, Event, Kind, Tracer, syscalls};

pub struct Summary<'a> {
    settings: &'a Settings,
    sink: Sink,
    began: Instant,
    /// The rows by call number, with other ABIs' calls last.
    calls: BTreeMap<(bool, u64), Row>,
    signals: BTreeMap<i32, u64>,
    functions: BTreeMap<Rc<Function>, u64>,
    schedules: ThreadFiles,
    /// For each thread that is in a call, its [`Self::time`] when the call began.
    at_entry: FxHashMap<u32, Duration>,
    /// Each process's user time at the last look.
    user_times: FxHashMap<u32, Duration>,
    user_time: Duration,
}

#[derive(Default)]
struct Row {
    name: Cow<'static, str>,
    time: Duration,
    calls: u64,
    errors: u64,
}

impl<'a> Summary<'a> {
    pub fn new(settings: &'a Settings, sink: Sink, tracer: &Tracer) -> Self {
        let so_far = |(pid, _)| (pid, threads::user_time(pid).unwrap_or_default());
        Self {
            settings,
            sink,
            began: Instant::now(),
            calls: BTreeMap::new(),
            signals: BTreeMap::new(),
            functions: BTreeMap::new(),
            schedules: ThreadFiles::new("schedstat"),
            at_entry: FxHashMap::default(),
            user_times: tracer.threads().map(so_far).collect(),
            user_time: Duration::ZERO,
        }
    }

    fn row(&mut self, call: &Call) -> &mut Row {
        let key = (call.abi != Abi::X86_64, call.number);
        self.calls.entry(key).or_insert_with(|| Row {
            name: call_name(call),
            ..Row::default()
        })
    }

    /// The clock that times calls. A thread's CPU time is known only while it is stopped.
    fn time(&mut self, event: &Event, now: Instant) -> Option<Duration> {
        if self.settings.fast {
            return Some(now - self.began);
        }
        threads::number(self.schedules.read(event)?, 0).map(Duration::from_nanos)
    }

    fn update_user_time(&mut self, pid: u32) {
        if let Some(now) = threads::user_time(pid) {
            let before = self.user_times.insert(pid, now).unwrap_or_default();
            self.user_time += now.saturating_sub(before);
        }
    }

    /// Reads the process's times if the event begins a call that never returns.
    fn note_last_call(&mut self, event: &Event) {
        if let Kind::SyscallEntry(call) = &event.kind
            && syscalls::of(call).is_some_and(|known| !known.returns())
        {
            self.update_user_time(event.pid);
        }
    }

    fn total(&self) -> Row {
        Row {
            name: "sys totals:".into(),
            time: self.calls.values().map(|row| row.time).sum(),
            calls: self.calls.values().map(|row| row.calls).sum(),
            errors: self.calls.values().map(|row| row.errors).sum(),
        }
    }

    fn signal_counts(&self) -> impl Iterator<Item = (Cow<'static, str>, u64)> {
        let named = |(&signal, &count)| (syscalls::signal_name(signal).unwrap_or_default(), count);
        self.signals.iter().map(named)
    }

    fn write_text(&self, elapsed: Duration, out: &mut String) -> fmt::Result {
        if !self.signals.is_empty() {
            writeln!(out, "signals ------------")?;
            for (name, count) in self.signal_counts() {
                writeln!(out, "{name:<12} {count:>7}")?;
            }
            writeln!(
                out,
                "total:       {:>7}\n",
                self.signals.values().sum::<u64>()
            )?;
        }
        if !self.functions.is_empty() {
            writeln!(out, "{:<12} {:<30} {:>8}", "Library:", "Function", "calls")?;
            for (function, calls) in &self.functions {
                let library = format!("{}:", one_line(&function.library));
                let name = one_line(&function.name);
                writeln!(out, "{library:<12} {name:<30} {calls:>8}")?;
            }
            writeln!(out)?;
        }
        writeln!(out, "syscall                    seconds    calls   errors")?;
        let write_row = |out: &mut String, row: &Row, shows_errors: bool| {
            let seconds = row.time.as_secs_f64();
            write!(out, "{:<23} {seconds:>10.6} {:>8}", row.name, row.calls)?;
            if shows_errors {
                write!(out, " {:>8}", row.errors)?;
            }
            writeln!(out)
        };
        for row in self.calls.values() {
            write_row(out, row, row.errors > 0)?;
        }
        writeln!(out, "{:<23} {:-<10} {:-<8} {:-<8}", "", "", "", "")?;
        write_row(out, &self.total(), true)?;
        writeln!(
            out,
            "{:<23} {:>10.6}",
            "usr time:",
            self.user_time.as_secs_f64()
        )?;
        writeln!(out, "{:<23} {:>10.6}", "elapsed:", elapsed.as_secs_f64())?;
        if self.settings.fast {
            writeln!(
                out,
                "# With --fast, a call's seconds include the time that it slept."
            )?;
        }
        Ok(())
    }

    fn to_json(&self, elapsed: Duration) -> serde_json::Value {
        let row = |row: &Row| {
            let seconds = row.time.as_secs_f64();
            json!({"name": row.name, "seconds": seconds, "calls": row.calls, "errors": row.errors})
        };
        let signal = |(name, count)| json!({"name": name, "count": count});
        let function = |(function, calls): (&Rc<Function>, _)| json!({"library": function.library, "name": function.name, "calls": calls});
        json!({
            "type": "summary",
            "functions": Vec::from_iter(self.functions.iter().map(function)),
            "syscalls": Vec::from_iter(self.calls.values().map(row)),
            "signals": Vec::from_iter(self.signal_counts().map(signal)),
            "system_seconds": self.total().time.as_secs_f64(),
            "seconds_include_sleep": self.settings.fast,
            "user_seconds": self.user_time.as_secs_f64(),
            "elapsed_seconds": elapsed.as_secs_f64(),
        })
    }
}

impl Report for Summary<'_> {
    fn observe(&mut self, event: &Event, now: Instant) -> Result<()> {
        match event.kind {
            Kind::SyscallEntry(call) => {
                self.note_last_call(event);
                if !self.settings.only_failed {
                    self.row(&call).calls += 1;
                }
                let time = self.time(event, now);
                self.at_entry.extend(time.map(|time| (event.tid, time)));
            }
            Kind::SyscallExit { call, result } => {
                let at_entry = self.at_entry.remove(&event.tid);
                let has_failed = syscalls::error_of(result).is_some();
                let only_failed = self.settings.only_failed;
                if has_failed || !only_failed {
                    let times = self.time(event, now).zip(at_entry);
                    let row = self.row(&call);
                    row.time +=
                        times.map_or(Duration::ZERO, |(now, then)| now.saturating_sub(then));
                    row.calls += u64::from(only_failed);
                    row.errors += u64::from(has_failed);
                }
            }
            Kind::Signal(signal) => {
                *self.signals.entry(signal.number).or_default() += 1;
                self.update_user_time(event.pid);
            }
            Kind::Started { .. } => drop(self.user_times.entry(event.pid).or_default()),
            Kind::Exec { former_tid } => {
                self.schedules.forget(former_tid);
                self.schedules.forget(event.tid);
                let time = self.at_entry.remove(&former_tid);
                self.at_entry.extend(time.map(|time| (event.tid, time)));
            }
            Kind::Exited { last, .. } => {
                self.schedules.forget(event.tid);
                self.at_entry.remove(&event.tid);
                if last {
                    self.user_times.remove(&event.pid);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn pass_over(&mut self, event: &Event) -> Result<()> {
        self.note_last_call(event);
        Ok(())
    }

    fn observe_function(&mut self, event: &FunctionEvent, _: Instant) -> Result<()> {
        if let Passage::Entered(_) = event.passage {
            *self.functions.entry(event.function.clone()).or_default() += 1;
        }
        Ok(())
    }

    fn tick(&mut self, _: Instant) -> Result<bool> {
        Ok(false)
    }

    fn finish(mut self: Box<Self>, now: Instant) -> Result<()> {
        for pid in Vec::from_iter(self.user_times.keys().copied()) {
            self.update_user_time(pid);
        }
        let (elapsed, mut text) = (now - self.began, String::new());
        match self.settings.json {
            true => writeln!(text, "{}", self.to_json(elapsed))?,
            false => self.write_text(elapsed, &mut text)?,
        }
        self.sink.text = text;
        self.sink.flush()
    }
}
