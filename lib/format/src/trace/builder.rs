//! Encodes events into chunks.

use super::burst::{Burst, DELTAS_AT, Entries, Progress, put_entry};
use super::layout::{ChunkHeader, MAX_CHUNK_CODES, chunk, code, section};
use super::{Call, Effort, Ending, Function, Packer, Run, Thread};
use crate::annotation::{Annotation, STALL, Scope};
use crate::values::{Items, Shape, ValueWriter};
use crate::varint;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// A chunk is full once its names, shapes and operands take this much.
const SIDE_BYTES: usize = 2 << 20;
/// The same for its values. More would take so long to compress that a lane could fill meanwhile.
pub(super) const VALUE_BYTES: usize = 256 << 10;
const MAX_FUNCTIONS: usize = 60_000;

/// One chunk of one CPU's events, under construction.
///
/// A chunk starts with [`Self::start_run`], times never go back, and the caller
/// checks [`Self::is_full`] before each entry. Functions are named by an index
/// into a table of the caller's, which only grows.
#[derive(Default)]
pub struct ChunkBuilder {
    entries: Entries,
    long_deltas: Vec<u8>,
    operands: Vec<u8>,
    functions: Vec<u8>,
    modules: Vec<u8>,
    threads: Vec<u8>,
    values: ValueWriter,
    /// The enter code of each of the caller's functions; 0 if not in this chunk.
    enter_codes: Vec<u16>,
    defined: Vec<u32>,
    module_indexes: FxHashMap<Arc<str>, usize>,
    thread_indexes: FxHashMap<Thread, usize>,
    open_in_run: usize,
    non_events: usize,
    /// For each kind of annotation on all threads, the start of the latest in this chunk.
    latest_starts: FxHashMap<u64, u64>,
    turned_off: usize,
    lost: u64,
    first_time: u64,
    time: u64,
}

impl ChunkBuilder {
    /// The most annotations, of all kinds together, that may follow one check of [`Self::is_full`].
    pub const ANNOTATIONS_AT_ONCE: usize = 64;
    /// The most stalls that may come between two events.
    pub const STALLS_AT_ONCE: usize = Self::ANNOTATIONS_AT_ONCE;

    /// The fast way to add many entries to the current run.
    #[inline]
    pub fn burst(&mut self) -> Burst<'_> {
        Burst {
            progress: Progress {
                count: self.entries.count,
                time: self.time,
            },
            bytes: &mut self.entries.bytes,
            long_deltas: &mut self.long_deltas,
            enter_codes: &self.enter_codes,
            values: &mut self.values,
        }
    }

    /// Keeps what a burst added, after which `open_in_run` calls are open.
    #[inline]
    pub fn commit(&mut self, progress: Progress, open_in_run: usize) {
        (self.entries.count, self.time) = (progress.count, progress.time);
        self.open_in_run = open_in_run;
    }

    /// How many of the calls that began in this run are open.
    #[inline]
    pub fn open_in_run(&self) -> usize {
        self.open_in_run
    }

    /// How many calls have begun, plus how many have ended.
    pub fn events(&self) -> usize {
        self.entries.count - self.non_events
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.entries.count == 0
    }

    /// Whether the chunk must be finished before more is added. One that is not
    /// full has room for a run, its annotations and an event.
    pub fn is_full(&self) -> bool {
        self.entries.count + 2 + Self::ANNOTATIONS_AT_ONCE > MAX_CHUNK_CODES
            || self.defined.len() >= MAX_FUNCTIONS
            || self.functions.len() + self.threads.len() + self.operands.len() >= SIDE_BYTES
            || self.values.shapes.len() >= SIDE_BYTES
            || self.values.groups().len() >= VALUE_BYTES
    }

    /// The time of the chunk's first entry, unless it is empty.
    pub fn first_time(&self) -> u64 {
        self.first_time
    }

    /// The time of the latest entry, in this chunk or the one before.
    pub fn time(&self) -> u64 {
        self.time
    }

    /// Starts a run. One is needed whenever the thread, the stack or the
    /// sequence of call numbers changes.
    pub fn start_run(&mut self, time: u64, run: &Run) {
        if self.is_empty() {
            (self.first_time, self.time) = (time, time);
        }
        let count = self.thread_indexes.len();
        let thread = *self
            .thread_indexes
            .entry(run.thread.clone())
            .or_insert_with(|| {
                varint::put(&mut self.threads, run.thread.tid.into());
                varint::put(&mut self.threads, run.thread.pid.into());
                varint::put_text(&mut self.threads, &run.thread.name);
                count
            });
        self.put_operands([thread as u64, run.order, run.next_call, run.depth.into()]);
        self.push(time, code::RUN);
        self.non_events += 1;
        self.open_in_run = 0;
    }

    /// Begins the next call.
    pub fn enter(&mut self, time: u64, function: u32, table: &[Function]) {
        let code = self.enter_code(function, table);
        self.push(time, code);
        self.open_in_run += 1;
    }

    /// Ends a call: the innermost that began in this run, if any is open.
    pub fn end(&mut self, time: u64, how: Ending, function: u32, call: Call, table: &[Function]) {
        if self.open_in_run > 0 {
            self.open_in_run -= 1;
            self.push(time, how as u16);
        } else {
            let index = self.enter_code(function, table) - code::ENTER;
            self.put_operands([how as u64, index.into(), call.number, call.depth.into()]);
            self.push(time, code::END_EARLIER);
        }
    }

    /// Adds values to the event that was added last. `shape` is an index into `table`, which only grows.
    pub fn add_values(&mut self, shape: u32, items: &Items, table: &[Shape]) {
        (self.values).add(self.entries.count - 1, shape, items, table);
    }

    /// Marks `count` missing events of the run's thread, and ends the run.
    pub fn lose(&mut self, time: u64, count: u64) {
        self.put_operands([count]);
        self.push(time, code::LOST);
        self.non_events += 1;
        self.lost += count;
    }

    /// Adds an annotation, once a run has started. Where it goes depends on its [`Scope`]:
    ///
    /// - on all threads: before the events in its interval, in every chunk that has any,
    ///   and in time order. A repeat within a chunk is left out;
    /// - on one thread: once, before that thread's next event and in the same file;
    /// - on a moment: once, before this CPU's next event;
    /// - on an event: just before that event, in the same run.
    pub fn annotate(&mut self, annotation: &Annotation) {
        let (kind, start) = (annotation.kind, annotation.times.start);
        if kind.scope == Scope::AllThreads {
            if self.latest_starts.get(&kind.number) >= Some(&start) {
                return;
            }
            self.latest_starts.insert(kind.number, start);
        }
        let bytes = annotation.encode();
        self.put_operands([kind.number, bytes.len() as u64]);
        self.operands.extend(bytes);
        self.push(self.time, code::REMARK);
        self.non_events += 1;
    }

    /// Adds the `mark` of a function that has no more events. A [`Burst`] then declines it.
    pub fn turn_off(&mut self, function: u32, mark: &Annotation) {
        self.annotate(mark);
        self.turned_off += 1;
        if let Some(code) = self.enter_codes.get_mut(function as usize) {
            *code = 0;
        }
    }

    /// How many functions were turned off, in this chunk and those before.
    #[inline]
    pub fn turned_off(&self) -> usize {
        self.turned_off
    }

    /// Annotates an interval in which the coarse clock stood still.
    pub fn stall(&mut self, stall: &Range<u64>) {
        self.annotate(&Annotation::on_all_threads(&STALL, stall.clone()));
    }

    /// Whether this chunk has that stall, or a later one, so that adding it would do nothing.
    pub fn has_stall(&self, stall: &Range<u64>) -> bool {
        self.latest_starts.get(&STALL.number) >= Some(&stall.start)
    }

    /// Returns the chunk's header and bytes, and starts an empty chunk.
    pub fn finish(&mut self, packer: &mut Packer, effort: Effort) -> (ChunkHeader, Vec<u8>) {
        self.finish_ticking(packer, effort, None)
    }

    /// As [`Self::finish`], and calls `tick` every few microseconds meanwhile.
    pub fn finish_ticking(
        &mut self,
        packer: &mut Packer,
        effort: Effort,
        tick: Option<&dyn Fn()>,
    ) -> (ChunkHeader, Vec<u8>) {
        let header = ChunkHeader {
            kind: chunk::EVENTS,
            events: self.events() as u32,
            lost: self.lost,
            first_time: self.first_time,
            last_time: self.time,
        };
        packer.payload.clear();
        let count = std::mem::take(&mut self.entries.count);
        let (codes, deltas) = self.entries.bytes.split_at(DELTAS_AT);
        packer.add(section::CODES, &codes[..2 * count], effort, tick);
        packer.add(section::DELTAS, &deltas[..count], effort, tick);
        for (tag, bytes) in [
            (section::LONG_DELTAS, &mut self.long_deltas),
            (section::OPERANDS, &mut self.operands),
            (section::MODULES, &mut self.modules),
            (section::FUNCTIONS, &mut self.functions),
            (section::THREADS, &mut self.threads),
        ] {
            packer.add(tag, bytes, effort, tick);
            bytes.clear();
        }
        if !self.values.shapes.is_empty() {
            packer.add(section::SHAPES, &self.values.shapes, effort, tick);
            packer.add(section::VALUES, self.values.groups(), effort, tick);
            self.values.clear();
        }
        for function in self.defined.drain(..) {
            self.enter_codes[function as usize] = 0;
        }
        self.module_indexes.clear();
        self.thread_indexes.clear();
        self.latest_starts.clear();
        (self.non_events, self.lost, self.open_in_run) = (0, 0, 0);
        let bytes = header.encode(&packer.payload);
        (header, bytes)
    }

    fn push(&mut self, time: u64, code: u16) {
        let delta = time - self.time;
        if delta >= section::LONG_DELTA.into() {
            varint::put(&mut self.long_deltas, delta);
        }
        let short = delta.min(section::LONG_DELTA.into()) as u8;
        put_entry(&mut self.entries.bytes, self.entries.count, code, short);
        self.entries.count += 1;
        self.time = time;
    }

    fn put_operands<const N: usize>(&mut self, values: [u64; N]) {
        for value in values {
            varint::put(&mut self.operands, value);
        }
    }

    fn enter_code(&mut self, function: u32, table: &[Function]) -> u16 {
        let index = function as usize;
        if self.enter_codes.len() <= index {
            self.enter_codes.resize(table.len(), 0);
        }
        if self.enter_codes[index] == 0 {
            self.enter_codes[index] = code::ENTER + self.defined.len() as u16;
            self.defined.push(function);
            self.define(&table[index]);
        }
        self.enter_codes[index]
    }

    fn define(&mut self, function: &Function) {
        let count = self.module_indexes.len();
        let module = *self
            .module_indexes
            .entry(function.module.clone())
            .or_insert_with(|| {
                varint::put_text(&mut self.modules, &function.module);
                count
            });
        let out = &mut self.functions;
        varint::put_text(out, &function.name);
        varint::put_text(out, &function.source);
        varint::put(out, u64::from(function.shares_name) * section::SHARES_NAME);
        varint::put(out, function.ordinal.into());
        varint::put(out, module as u64);
    }
}
