//! Writes trace files for a recorder that sees each call begin and end, as a
//! ptrace tracer does, and so has nothing to pair.

use crate::monotonic_ns;
use crate::store::{Destination, Notice, Store, Totals, new_header};
use rustc_hash::FxHashMap;
use std::io;
use std::time::{Instant, SystemTime};
use trtools_format::trace::{Call, ChunkBuilder, Clock, Ending, Function, Run, Thread};

/// More CPUs than Linux allows share files.
const MAX_CPUS: u32 = 8192;

/// The source file that system calls have, so that `sys:read` names one.
pub const SYSCALL_SOURCE: &str = "sys";

/// Where and when an event happened.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// Nanoseconds from the recording's beginning.
    pub time: u64,
    /// The CPU, which chooses the file.
    pub cpu: u32,
    /// The thread.
    pub thread: &'a Thread,
}

/// A call that has begun.
pub struct OpenCall {
    function: u32,
    call: Call,
}

/// One recording.
pub struct CallWriter {
    store: Store,
    origin: Instant,
    functions: Vec<Function>,
    /// By source, then name.
    indexes: FxHashMap<String, FxHashMap<String, u32>>,
    calls: u64,
    runs: u64,
    /// Whose run the last event was in, and the depth after it.
    run: Option<(u32, Thread, u32)>,
}

impl CallWriter {
    /// Begins a recording now. The caller clears the destination before any flush.
    pub fn new(destination: Destination) -> io::Result<Self> {
        let origin = Instant::now();
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let header = new_header(Clock::Monotonic, since_1970.as_nanos() as u64);
        let clock = move || origin.elapsed().as_nanos() as u64;
        destination.origin().follow(header.start_unix_ns, clock);
        Ok(Self {
            store: Store::reporting_to(
                Notice::print,
                destination,
                header,
                MAX_CPUS as usize,
                None,
            )?,
            origin,
            functions: Vec::new(),
            indexes: FxHashMap::default(),
            calls: 0,
            runs: 0,
            run: None,
        })
    }

    /// The nanoseconds from the recording's beginning to `moment`.
    pub fn time(&self, moment: Instant) -> u64 {
        moment.saturating_duration_since(self.origin).as_nanos() as u64
    }

    /// Begins a call of `name`, which patterns can also write `source:name`,
    /// inside `depth` others.
    pub fn enter(&mut self, place: Place, source: &str, name: &str, depth: u32) -> OpenCall {
        let function = self.function(source, name);
        let time = self.prepare(place, depth, depth + 1);
        let builder = self.store.builder(place.cpu % MAX_CPUS);
        builder.enter(time, function, &self.functions);
        self.calls += 1;
        let number = self.calls;
        let call = Call { number, depth };
        OpenCall { function, call }
    }

    /// Ends the thread's innermost call.
    pub fn end(&mut self, place: Place, open: OpenCall, how: Ending) {
        let time = self.prepare(place, open.call.depth + 1, open.call.depth);
        let builder = self.store.builder(place.cpu % MAX_CPUS);
        builder.end(time, how, open.function, open.call, &self.functions);
    }

    /// Marks `count` missing events.
    pub fn lose(&mut self, place: Place, count: u64) {
        let time = self.prepare(place, 0, 0);
        self.store.builder(place.cpu % MAX_CPUS).lose(time, count);
        self.run = None;
    }

    /// Writes what there is, so that little is missing if the recorder is killed.
    pub fn flush(&mut self) {
        let now = self.now();
        self.store.flush(now, monotonic_ns());
    }

    /// Writes the rest, and ends the files.
    pub fn finish(self) -> Totals {
        let now = self.now();
        self.store.finish(now, monotonic_ns())
    }

    fn now(&self) -> u64 {
        self.time(Instant::now())
    }

    fn function(&mut self, source: &str, name: &str) -> u32 {
        if let Some(&index) = self.indexes.get(source).and_then(|names| names.get(name)) {
            return index;
        }
        let index = self.functions.len() as u32;
        self.functions.push(Function {
            name: name.into(),
            source: source.into(),
            ..Function::default()
        });
        let names = self.indexes.entry(source.into()).or_default();
        names.insert(name.into(), index);
        index
    }

    /// Makes room for an event that takes a thread from one depth to another,
    /// and gives its time, which never goes back in a file.
    fn prepare(&mut self, place: Place, before: u32, after: u32) -> u64 {
        let cpu = place.cpu % MAX_CPUS;
        if self.store.builder(cpu).is_full() {
            self.store.finish_chunk(cpu);
        }
        let builder: &mut ChunkBuilder = self.store.builder(cpu);
        let time = place.time.max(builder.time());
        match &mut self.run {
            Some((run_cpu, thread, depth))
                if (*run_cpu, &*thread, *depth) == (cpu, place.thread, before)
                    && !builder.is_empty() =>
            {
                *depth = after;
            }
            _ => {
                self.runs += 1;
                let run = Run {
                    thread: place.thread.clone(),
                    order: self.runs,
                    next_call: self.calls + 1,
                    depth: before,
                };
                builder.start_run(time, &run);
                self.run = Some((cpu, run.thread, after));
            }
        }
        time
    }
}
