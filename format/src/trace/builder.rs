//! Encodes events into chunks.

use super::layout::{ChunkHeader, MAX_CHUNK_CODES, chunk, code, section};
use super::{Call, Ending, Function, Run, Thread};
use crate::varint;
use rustc_hash::FxHashMap;
use std::io;
use std::sync::Arc;

/// A chunk is full once its names and operands take this much.
const SIDE_BYTES: usize = 2 << 20;
const MAX_FUNCTIONS: usize = 60_000;

/// One chunk of one CPU's events, under construction.
///
/// A chunk starts with [`Self::start_run`], times never go back, and the caller
/// checks [`Self::is_full`] before each entry. Functions are named by an index
/// into a table of the caller's, which only grows.
#[derive(Default)]
pub struct ChunkBuilder {
    codes: Vec<[u8; 2]>,
    deltas: Vec<u8>,
    long_deltas: Vec<u8>,
    operands: Vec<u8>,
    functions: Vec<u8>,
    modules: Vec<u8>,
    threads: Vec<u8>,
    /// The enter code of each of the caller's functions; 0 if not in this chunk.
    enter_codes: Vec<u16>,
    defined: Vec<u32>,
    module_indexes: FxHashMap<Arc<str>, usize>,
    thread_indexes: FxHashMap<Thread, usize>,
    open_in_run: u32,
    non_events: usize,
    lost: u64,
    first_time: u64,
    time: u64,
}

impl ChunkBuilder {
    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    /// Whether the chunk must be finished before more is added. One that is not
    /// full has room for a run and an event.
    pub fn is_full(&self) -> bool {
        self.codes.len() + 2 > MAX_CHUNK_CODES
            || self.defined.len() >= MAX_FUNCTIONS
            || self.functions.len() + self.threads.len() + self.operands.len() >= SIDE_BYTES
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

    /// Marks `count` missing events of the run's thread, and ends the run.
    pub fn lose(&mut self, time: u64, count: u64) {
        self.put_operands([count]);
        self.push(time, code::LOST);
        self.non_events += 1;
        self.lost += count;
    }

    /// Returns the chunk's header and bytes, and starts an empty chunk.
    pub fn finish(&mut self, packer: &mut Packer, effort: Effort) -> (ChunkHeader, Vec<u8>) {
        let header = ChunkHeader {
            kind: chunk::EVENTS,
            events: (self.codes.len() - self.non_events) as u32,
            lost: self.lost,
            first_time: self.first_time,
            last_time: self.time,
        };
        packer.payload.clear();
        packer.add(section::CODES, self.codes.as_flattened(), effort);
        self.codes.clear();
        for (tag, bytes) in [
            (section::DELTAS, &mut self.deltas),
            (section::LONG_DELTAS, &mut self.long_deltas),
            (section::OPERANDS, &mut self.operands),
            (section::MODULES, &mut self.modules),
            (section::FUNCTIONS, &mut self.functions),
            (section::THREADS, &mut self.threads),
        ] {
            packer.add(tag, bytes, effort);
            bytes.clear();
        }
        for function in self.defined.drain(..) {
            self.enter_codes[function as usize] = 0;
        }
        self.module_indexes.clear();
        self.thread_indexes.clear();
        (self.non_events, self.lost, self.open_in_run) = (0, 0, 0);
        let bytes = header.encode(&packer.payload);
        (header, bytes)
    }

    fn push(&mut self, time: u64, code: u16) {
        let delta = time - self.time;
        self.time = time;
        self.codes.push(code.to_le_bytes());
        self.deltas
            .push(delta.min(section::LONG_DELTA.into()) as u8);
        if delta >= section::LONG_DELTA.into() {
            varint::put(&mut self.long_deltas, delta);
        }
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

/// How hard to compress a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Compress everything.
    Full,
    /// Compress only the codes, which shrink most for the least work.
    Light,
}

/// The compressor and its scratch memory, shared by any number of builders.
pub struct Packer {
    compressor: zstd::bulk::Compressor<'static>,
    packed: Vec<u8>,
    payload: Vec<u8>,
}

impl Packer {
    /// Makes the compressor.
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            compressor: zstd::bulk::Compressor::new(1)?,
            packed: Vec::new(),
            payload: Vec::new(),
        })
    }

    fn add(&mut self, tag: u8, bytes: &[u8], effort: Effort) {
        self.packed.clear();
        self.packed.reserve(bytes.len());
        let shrank = (effort == Effort::Full || tag == section::CODES)
            && (self.compressor.compress_to_buffer(bytes, &mut self.packed))
                .is_ok_and(|size| size < bytes.len());
        let (codec, stored) = if shrank {
            (section::ZSTD, &self.packed[..])
        } else {
            (section::PLAIN, bytes)
        };
        self.payload.extend([tag, codec]);
        self.payload.extend((bytes.len() as u32).to_le_bytes());
        self.payload.extend((stored.len() as u32).to_le_bytes());
        self.payload.extend_from_slice(stored);
    }
}
