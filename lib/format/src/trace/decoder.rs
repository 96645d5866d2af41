//! Turns one chunk's sections into events, a few at a time.
//!
//! Here `None` means that the chunk is malformed although its checksum holds.

use super::layout::{code, section};
use super::sections::{Names, Sections};
use super::{ChunkHeader, skim};
use crate::annotation::{Annotation, AnnotationKind, Scope, VALUES};
use crate::events::{Event, Kind};
use crate::values::ValueReader;
use crate::varint::{take, take_bytes};
use zstd::bulk::Decompressor;

/// The most events that one [`Decoder::decode`] gives.
const MAX_EVENTS: usize = 512;
/// The most entries that it skims.
const MAX_SKIMMED: usize = 8192;
/// In [`Decoder::functions`], a code that takes operands or has no meaning.
const NOT_PLAIN: u32 = u32::MAX;

/// A position in a chunk.
#[derive(Default)]
pub(super) struct Decoder {
    /// The annotations that it has passed, for the caller to take.
    pub annotations: Vec<Annotation>,
    /// The annotations that belong to the next event, which is not yet decoded.
    unattached: Vec<Annotation>,
    sections: Sections,
    values: ValueReader,
    /// For each code, the catalog's index of the function that it enters.
    functions: Vec<u32>,
    /// The catalog's index of each of the chunk's threads.
    threads: Vec<u32>,
    entries_read: usize,
    long_deltas_read: usize,
    operands_read: usize,
    time: u64,
    run: Option<Run>,
    /// The number and function of each open call that began in this run, and spare room.
    calls: Vec<(u64, u32)>,
}

#[derive(Clone, Copy)]
struct Run {
    thread: u32,
    order: u64,
    next_call: u64,
    /// The depth of the first of [`Decoder::calls`], and how many of them are open.
    base_depth: u32,
    open: usize,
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
        self.functions = vec![NOT_PLAIN; code::ENTER.into()];
        self.functions[..code::END_EARLIER.into()].fill(0);
        self.threads.clear();
        self.unattached.clear();
        let sections = &mut self.sections;
        sections.unpack(payload, section::VALUES, zstd)?;
        (self.values).load(sections.get(section::SHAPES), sections.get(section::VALUES))?;
        let mut has_all = true;
        let mut add = |list: &mut Vec<u32>, index: Option<u32>| {
            list.extend(index);
            has_all &= index.is_some();
        };
        sections.each_function(|function| add(&mut self.functions, names.function(function)))?;
        sections.each_thread(|thread| add(&mut self.threads, names.thread(thread)))?;
        (has_all && sections.get(section::CODES).len() == 2 * sections.get(section::DELTAS).len())
            .then_some(())
    }

    /// A number of entries, from the start of a chunk that was just loaded, that are all before `time`.
    pub fn entries_before(&self, time: u64) -> usize {
        let (mut now, mut long_deltas) = (self.time, self.sections.get(section::LONG_DELTAS));
        let blocks = self.sections.get(section::DELTAS).chunks_exact(MAX_SKIMMED);
        let early = blocks.take_while(|deltas| {
            now = now.saturating_add(skim::elapsed(deltas, &mut long_deltas).unwrap_or(u64::MAX));
            now < time
        });
        early.count() * MAX_SKIMMED
    }

    /// Whether a [`Self::decode`] that skims would stay within the chunk's first `entries`.
    pub fn skims_within(&self, entries: usize) -> bool {
        self.entries_read + MAX_SKIMMED <= entries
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

    /// Appends the next few events, all of one run. With `skim`, it may leave
    /// out the calls that both begin and end among them.
    pub fn decode(&mut self, cpu: u16, skim: bool, out: &mut Vec<Event>) -> Option<()> {
        let before = out.len();
        let most = if skim { MAX_SKIMMED } else { MAX_EVENTS };
        let end = (self.entries_read + most).min(self.sections.get(section::DELTAS).len());
        while self.entries_read < end {
            let code = u16::from_le_bytes(
                self.sections.get(section::CODES).as_chunks().0[self.entries_read],
            );
            if code == code::RUN && out.len() > before {
                break;
            }
            let is_plain = *self.functions.get(usize::from(code))? != NOT_PLAIN;
            if self.values.next_entry <= self.entries_read {
                let text = self.values.take(self.sections.get(section::VALUES))?;
                (self.unattached).push(Annotation::on_next_event(&VALUES, &text));
            }
            let end = end.min(self.values.next_entry);
            if !self.unattached.is_empty() && (is_plain || code == code::END_EARLIER) {
                self.decode_annotated(code, cpu, out)?;
            } else if !is_plain {
                self.decode_with_operands(code, cpu, out)?;
            } else if skim {
                self.skim_plain(end, cpu, out)?;
            } else {
                self.decode_plain(end, cpu, out)?;
            }
        }
        Some(())
    }

    /// Takes one event, even when skimming, and attaches the annotations that preceded it.
    #[cold]
    fn decode_annotated(&mut self, code: u16, cpu: u16, out: &mut Vec<Event>) -> Option<()> {
        match code {
            code::END_EARLIER => self.decode_with_operands(code, cpu, out)?,
            _ => self.decode_plain(self.entries_read + 1, cpu, out)?,
        }
        let event = out.last()?;
        let attached = self.unattached.drain(..).map(|it| it.attached_to(event));
        self.annotations.extend(attached);
        Some(())
    }

    /// Takes the entries without operands, as nearly all are, from here to `end` at most.
    /// It has no branch on whether a call begins or ends, which is hard to predict.
    #[inline(never)]
    fn decode_plain(&mut self, end: usize, cpu: u16, out: &mut Vec<Event>) -> Option<()> {
        let run = self.run.as_mut()?;
        let codes = &self.sections.get(section::CODES).as_chunks().0[self.entries_read..end];
        let codes = &codes[..count_plain(codes)];
        let deltas = &self.sections.get(section::DELTAS)[self.entries_read..];
        let all_long_deltas = self.sections.get(section::LONG_DELTAS);
        let mut long_deltas = &all_long_deltas[self.long_deltas_read..];
        self.calls
            .resize(self.calls.len().max(run.open + codes.len() + 1), (0, 0));
        let (functions, calls) = (&self.functions[..], &mut self.calls[..]);
        let Run {
            thread,
            base_depth,
            mut next_call,
            mut open,
            ..
        } = *run;
        let (mut time, mut sound) = (self.time, usize::MAX);

        // Stopping at a malformed entry would hide the iterator's length from `extend`, and slow
        // it down. So `sound` notes where the first one is, and the rest are cut off afterwards.
        let start = out.len();
        out.extend(
            codes
                .iter()
                .zip(deltas)
                .enumerate()
                .map(|(at, (&code, &delta))| {
                    let code = u16::from_le_bytes(code);
                    let begins = code >= code::ENTER;
                    let mut step = || {
                        time = time.checked_add(delta_of(delta, &mut long_deltas)?)?;
                        *calls.get_mut(open)? = (next_call, *functions.get(usize::from(code))?);
                        open = open.wrapping_sub(usize::from(!begins));
                        calls.get(open).copied()
                    };
                    let (call, function) = step().unwrap_or_else(|| {
                        sound = sound.min(at);
                        (0, 0)
                    });
                    let depth = base_depth.wrapping_add(open as u32);
                    open = open.wrapping_add(begins.into());
                    next_call = next_call.wrapping_add(begins.into());
                    let kind = Kind::ALL[usize::from(code.min(Kind::Enter as u16))];
                    Event {
                        time,
                        call,
                        function,
                        thread,
                        depth,
                        cpu,
                        kind,
                        is_stalled: false,
                    }
                }),
        );
        out.truncate(start.saturating_add(sound));

        (run.next_call, run.open, self.time) = (next_call, open, time);
        self.long_deltas_read = all_long_deltas.len() - long_deltas.len();
        self.entries_read += codes.len();
        (sound == usize::MAX).then_some(())
    }

    /// Like [`Self::decode_plain`], but makes no events for the calls that both begin and
    /// end here. It only advances the time and the call number past them.
    fn skim_plain(&mut self, end: usize, cpu: u16, out: &mut Vec<Event>) -> Option<()> {
        let start = self.entries_read;
        let codes = &self.sections.get(section::CODES).as_chunks().0[start..end];
        let codes = &codes[..count_plain(codes)];
        let end = start + codes.len();
        for at in skim::unpaired(codes) {
            self.pass_whole_calls(start + at)?;
            self.decode_plain(start + at + 1, cpu, out)?;
        }
        self.pass_whole_calls(end)
    }

    /// Moves to `end`, over entries that all pair with each other.
    fn pass_whole_calls(&mut self, end: usize) -> Option<()> {
        let deltas = &self.sections.get(section::DELTAS)[self.entries_read..end];
        let all_long_deltas = self.sections.get(section::LONG_DELTAS);
        let mut long_deltas = &all_long_deltas[self.long_deltas_read..];
        self.time = (self.time).checked_add(skim::elapsed(deltas, &mut long_deltas)?)?;
        let run = self.run.as_mut()?;
        run.next_call = run.next_call.wrapping_add(deltas.len() as u64 / 2);
        self.long_deltas_read = all_long_deltas.len() - long_deltas.len();
        self.entries_read = end;
        Some(())
    }

    fn decode_with_operands(&mut self, code: u16, cpu: u16, out: &mut Vec<Event>) -> Option<()> {
        let all_long_deltas = self.sections.get(section::LONG_DELTAS);
        let all_operands = self.sections.get(section::OPERANDS);
        let mut long_deltas = &all_long_deltas[self.long_deltas_read..];
        let operands = &mut &all_operands[self.operands_read..];
        let delta = self.sections.get(section::DELTAS)[self.entries_read];
        self.time = self.time.checked_add(delta_of(delta, &mut long_deltas)?)?;
        let mut event = Event {
            time: self.time,
            call: 0,
            function: 0,
            thread: self.run.map_or(0, |run| run.thread),
            depth: 0,
            cpu,
            kind: Kind::Lost,
            is_stalled: false,
        };
        match (code, &mut self.run) {
            (code::RUN, run) => {
                *run = Some(Run {
                    thread: take_item(operands, &self.threads)?,
                    order: take(operands)?,
                    next_call: take(operands)?,
                    base_depth: take(operands)?.try_into().ok()?,
                    open: 0,
                });
            }
            (code::END_EARLIER, Some(run @ Run { open: 0, .. })) => {
                event.kind = take_item(operands, &[Kind::Exit, Kind::Tail, Kind::Unwind])?;
                event.function = take_item(operands, &self.functions[code::ENTER.into()..])?;
                event.call = take(operands)?;
                event.depth = take(operands)?.try_into().ok()?;
                run.base_depth = event.depth;
                out.push(event);
            }
            (code::LOST, Some(_)) => {
                event.call = take(operands)?;
                self.unattached.clear();
                out.push(event);
            }
            (code::REMARK, _) => {
                let (number, bytes) = (take(operands)?, take_bytes(operands)?);
                if let Some(kind) = AnnotationKind::find(|kind| kind.number == number) {
                    let annotation = Annotation::decode(kind, bytes)?;
                    match kind.scope {
                        Scope::Event => self.unattached.push(annotation),
                        _ => self.annotations.push(annotation),
                    }
                }
            }
            _ => return None,
        }
        self.entries_read += 1;
        self.long_deltas_read = all_long_deltas.len() - long_deltas.len();
        self.operands_read = all_operands.len() - operands.len();
        Some(())
    }
}

/// How many of the leading codes take no operands.
fn count_plain(codes: &[[u8; 2]]) -> usize {
    let is_plain =
        |code: &[u8; 2]| !(code::END_EARLIER..code::ENTER).contains(&u16::from_le_bytes(*code));
    // Without an early exit, a group compiles to vector instructions.
    let all_plain =
        |group: &&[[u8; 2]; 32]| group.iter().fold(true, |all, code| all & is_plain(code));
    let grouped = 32 * codes.as_chunks().0.iter().take_while(all_plain).count();
    grouped
        + codes[grouped..]
            .iter()
            .take_while(|code| is_plain(code))
            .count()
}

#[inline(always)]
fn delta_of(byte: u8, long_deltas: &mut &[u8]) -> Option<u64> {
    #[cold]
    fn long(long_deltas: &mut &[u8]) -> Option<u64> {
        take(long_deltas)
    }
    match byte {
        section::LONG_DELTA => long(long_deltas),
        short => Some(short.into()),
    }
}

fn take_item<T: Copy>(operands: &mut &[u8], table: &[T]) -> Option<T> {
    table.get(usize::try_from(take(operands)?).ok()?).copied()
}
