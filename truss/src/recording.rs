//! `--trace`: system calls as trace files.

use crate::functions::{FunctionEvent, Passage};
use crate::session::{Report, call_name};
use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};
use trtools_format::trace::{Ending, Thread};
use trtools_probe::probes::Moment;
use trtools_probe::threads::{Stat, ThreadFiles};
use trtools_probe::{Event, Kind};
use trtools_replay::calls::{CallWriter, OpenCall, Place, SYSCALL_SOURCE};
use trtools_replay::store::Destination;

/// At most this much is missing if truss is killed.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

pub struct Recording {
    writer: CallWriter,
    threads: FxHashMap<u32, Known>,
    stats: ThreadFiles,
    last_flush: Instant,
    moment: Option<Moment>,
}

#[derive(Default)]
struct Known {
    thread: Thread,
    cpu: u32,
    /// The pass in which its name was read.
    pass: Option<u64>,
    /// Outermost first.
    open: Vec<OpenCall>,
    /// How many of those are functions.
    functions: usize,
}

impl Recording {
    pub fn new(destination: Destination) -> Result<Self> {
        Ok(Self {
            writer: CallWriter::new(destination)?,
            threads: FxHashMap::default(),
            stats: ThreadFiles::new("stat"),
            last_flush: Instant::now(),
            moment: None,
        })
    }

    fn enter(&mut self, ids: (u32, u32), now: Instant, source: &str, name: &str) {
        let known = look_up(&mut self.threads, &mut self.stats, ids, self.moment);
        let (place, depth) = (known.place(self.writer.time(now)), known.open.len() as u32);
        let call = self.writer.enter(place, source, name, depth);
        known.open.push(call);
    }

    fn exit(&mut self, ids: (u32, u32), now: Instant, ending: Ending) {
        let known = look_up(&mut self.threads, &mut self.stats, ids, self.moment);
        if let Some(call) = known.open.pop() {
            let place = known.place(self.writer.time(now));
            self.writer.end(place, call, ending);
        }
    }

    /// Ends the thread's open functions at an `exec`. Calls must nest, so the `exec` ends with
    /// them.
    fn abandon_functions(&mut self, ids: (u32, u32), now: Instant) {
        let Some(known) = self.threads.get_mut(&ids.1) else {
            return;
        };
        if std::mem::take(&mut known.functions) > 0 {
            while !self.threads[&ids.1].open.is_empty() {
                self.exit(ids, now, Ending::Unwind);
            }
        }
    }

    /// Ends the calls of the threads that are gone.
    fn abandon(&mut self, tids: &[u32], now: Instant) {
        for tid in tids {
            self.stats.forget(*tid);
            let mut known = self.threads.remove(tid).unwrap_or_default();
            while let Some(call) = known.open.pop() {
                let place = known.place(self.writer.time(now));
                self.writer.end(place, call, Ending::Unwind);
            }
        }
    }
}

/// The thread, with its name and CPU brought up to date.
fn look_up<'a>(
    threads: &'a mut FxHashMap<u32, Known>,
    stats: &mut ThreadFiles,
    (pid, tid): (u32, u32),
    moment: Option<Moment>,
) -> &'a mut Known {
    let known = threads.entry(tid).or_default();
    (known.thread.pid, known.thread.tid) = (pid, tid);
    let (cpu, pass) = (moment.and_then(|it| it.cpu), moment.map(|it| it.pass));
    let is_known = std::mem::replace(&mut known.pass, pass) == pass && cpu.is_some();
    if !is_known && let Some(stat) = stats.read_thread(pid, tid).and_then(Stat::parse) {
        known.cpu = stat.cpu().unwrap_or(0);
        if known.thread.name.as_bytes() != stat.name {
            known.thread.name = String::from_utf8_lossy(stat.name).into();
        }
    }
    known.cpu = cpu.unwrap_or(known.cpu);
    known
}

impl Known {
    fn place(&self, time: u64) -> Place<'_> {
        Place {
            time,
            cpu: self.cpu,
            thread: &self.thread,
        }
    }
}

impl Report for Recording {
    fn note_moment(&mut self, moment: Option<Moment>) {
        self.moment = moment;
    }

    fn observe(&mut self, event: &Event, now: Instant) -> Result<()> {
        let ids = (event.pid, event.tid);
        match event.kind {
            Kind::SyscallEntry(call) => {
                self.enter(ids, now, SYSCALL_SOURCE, &call_name(&call));
            }
            Kind::SyscallExit { .. } => {
                self.exit(ids, now, Ending::Exit);
            }
            Kind::Exited { .. } => self.abandon(&[event.tid], now),
            Kind::Exec { former_tid } => {
                let survivor = self.threads.remove(&former_tid);
                let others = self.threads.values().map(|known| &known.thread);
                let others = others.filter(|thread| thread.pid == event.pid);
                let mut gone: Vec<u32> = others.map(|thread| thread.tid).collect();
                gone.extend([former_tid, event.tid]);
                self.abandon(&gone, now);
                self.threads
                    .extend(survivor.map(|known| (event.tid, known)));
                self.abandon_functions(ids, now);
            }
            _ => {}
        }
        Ok(())
    }

    fn observe_function(&mut self, event: &FunctionEvent, now: Instant) -> Result<()> {
        let (ids, function) = ((event.pid, event.tid), &event.function);
        match event.passage {
            Passage::Entered(_) => self.enter(ids, now, &function.library, &function.name),
            Passage::Returned(_) => self.exit(ids, now, Ending::Exit),
            Passage::Abandoned => self.exit(ids, now, Ending::Unwind),
        }
        let is_entry = matches!(event.passage, Passage::Entered(_));
        self.threads.entry(event.tid).or_default().functions = event.depth + usize::from(is_entry);
        Ok(())
    }

    fn tick(&mut self, now: Instant) -> Result<bool> {
        let is_due = now >= self.last_flush + FLUSH_INTERVAL;
        if is_due {
            self.writer.flush();
            self.last_flush = now;
        }
        Ok(!is_due)
    }

    fn finish(self: Box<Self>, _: Instant) -> Result<()> {
        let totals = self.writer.finish();
        let message = format!("{} events, {} lost", totals.events, totals.lost);
        if totals.lost > 0 {
            bail!(message);
        }
        trtools_cli::note(message);
        Ok(())
    }
}
