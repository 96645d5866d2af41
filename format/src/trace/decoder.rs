//! Turns one chunk's sections into events, a few at a time.
//!
//! Here `None` means that the chunk is malformed although its checksum holds.

use super::ChunkHeader;
use super::layout::{code, section};
use super::sections::{Names, Sections};
use crate::events::{Event, Kind};
use crate::varint::take;
use zstd::bulk::Decompressor;

/// A position in a chunk.
#[derive(Default)]
pub(super) struct Decoder {
    sections: Sections,
    /// The catalog's index of each of the chunk's functions and threads.
    functions: Vec<u32>,
    threads: Vec<u32>,
    entries_read: usize,
    long_deltas_read: usize,
    operands_read: usize,
    time: u64,
    run: Option<Run>,
    /// The number and function of each open call that began in this run.
    open: Vec<(u64, u32)>,
}

#[derive(Clone, Copy)]
struct Run {
    thread: u32,
    order: u64,
    next_call: u64,
    depth: u32,
}

impl Decoder {
    /// Moves to the start of a chunk.
    pub fn load(
        &mut self,
        header: &ChunkHeader,
        payload: &[u8],
        zstd: &mut Decompressor,
        names: &mut Names,
    ) -> Option<()> {
        (self.entries_read, self.long_deltas_read, self.operands_read) = (0, 0, 0);
        (self.time, self.run) = (header.first_time, None);
        self.functions.clear();
        self.threads.clear();
        let sections = &mut self.sections;
        sections.unpack(payload, section::OPERANDS, zstd)?;
        sections.each_function(|function| self.functions.push(names.function(function)))?;
        sections.each_thread(|thread| self.threads.push(names.known.thread(thread)))?;
        (sections.get(section::CODES).len() == 2 * sections.get(section::DELTAS).len())
            .then_some(())
    }

    /// Gives up on the rest of the chunk.
    pub fn abandon(&mut self) {
        self.sections.clear();
    }

    pub fn is_finished(&self) -> bool {
        self.entries_read >= self.sections.get(section::DELTAS).len()
    }

    /// The `order` of the run that was last decoded.
    pub fn order(&self) -> u64 {
        self.run.map_or(0, |run| run.order)
    }

    /// Appends at most `limit` events, all of one run.
    pub fn decode(&mut self, cpu: u16, limit: usize, out: &mut Vec<Event>) -> Option<()> {
        let codes = &self.sections.get(section::CODES).as_chunks::<2>().0[self.entries_read..];
        let deltas = &self.sections.get(section::DELTAS)[self.entries_read..];
        let all_long_deltas = self.sections.get(section::LONG_DELTAS);
        let all_operands = self.sections.get(section::OPERANDS);
        let mut long_deltas = &all_long_deltas[self.long_deltas_read..];
        let mut operands = &all_operands[self.operands_read..];
        let mut time = self.time;
        let mut advance = |delta: u8| {
            time = time.checked_add(match delta {
                section::LONG_DELTA => take(&mut long_deltas)?,
                short => short.into(),
            })?;
            Some(time)
        };

        let mut read = 0;
        if codes.first() == Some(&code::RUN.to_le_bytes()) {
            advance(deltas[0])?;
            self.run = Some(Run {
                thread: take_index(&mut operands, &self.threads)?,
                order: take(&mut operands)?,
                next_call: take(&mut operands)?,
                depth: take(&mut operands)?.try_into().ok()?,
            });
            self.open.clear();
            read = 1;
        }
        let mut run = self.run?;
        // Local, so that the compiler keeps its length in a register.
        let mut open = std::mem::take(&mut self.open);
        let end = deltas.len().min(read + limit);
        for (&code, &delta) in codes[read..end].iter().zip(&deltas[read..end]) {
            let code = u16::from_le_bytes(code);
            if code == code::RUN {
                break;
            }
            read += 1;
            let time = advance(delta)?;
            let (kind, (call, function), depth) = if code >= code::ENTER {
                let function = *self.functions.get(usize::from(code - code::ENTER))?;
                let (call, depth) = (run.next_call, run.depth);
                open.push((call, function));
                (run.next_call, run.depth) = (call.wrapping_add(1), depth.wrapping_add(1));
                (Kind::Enter, (call, function), depth)
            } else if code < code::END_EARLIER {
                run.depth = run.depth.wrapping_sub(1);
                (ending(code.into())?, open.pop()?, run.depth)
            } else if code == code::END_EARLIER {
                let kind = ending(take(&mut operands)?)?;
                let function = take_index(&mut operands, &self.functions)?;
                let call = take(&mut operands)?;
                run.depth = take(&mut operands)?.try_into().ok()?;
                (kind, (call, function), run.depth)
            } else if code == code::LOST {
                (Kind::Lost, (take(&mut operands)?, 0), 0)
            } else if code == code::REMARK {
                let (_kind, length) = (take(&mut operands)?, take(&mut operands)?);
                operands.split_off(..usize::try_from(length).ok()?)?;
                continue;
            } else {
                return None;
            };
            out.push(Event {
                time,
                call,
                function,
                thread: run.thread,
                depth,
                cpu,
                kind,
            });
        }
        self.entries_read += read;
        self.long_deltas_read = all_long_deltas.len() - long_deltas.len();
        self.operands_read = all_operands.len() - operands.len();
        (self.time, self.run, self.open) = (time, Some(run), open);
        Some(())
    }
}

fn ending(value: u64) -> Option<Kind> {
    match value {
        0 => Some(Kind::Exit),
        1 => Some(Kind::Tail),
        2 => Some(Kind::Unwind),
        _ => None,
    }
}

fn take_index(operands: &mut &[u8], table: &[u32]) -> Option<u32> {
    table.get(usize::try_from(take(operands)?).ok()?).copied()
}
