//! Replays a raw file's entries. Here `None` means that one is malformed.

use crate::catalog::SlotCatalog;
use crate::pairing::{Replay, Stamps, ThreadId, Writer};
use crate::scale::Scale;
use crate::store::{Store, Totals};
use byteorder::{ByteOrder, LittleEndian};
use rustc_hash::FxHashMap;
use trtools_format::names::Table;
use trtools_format::pattern::Selection;
use trtools_format::varint::{take, take_bytes};
use trtools_runtime::collector::*;
use trtools_runtime::layout::{Event, KIND_BITS, STACK_BITS};

/// The first entry, which has a block to itself.
pub struct Start {
    pub unix_ns: u64,
    monotonic_ns: u64,
    pub random: u64,
}

impl Start {
    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        let input = &mut bytes;
        take(input).filter(|&tag| tag == RAW_START)?;
        Some(Self {
            unix_ns: take(input)?,
            monotonic_ns: take(input)?,
            random: take(input)?,
        })
    }
}

/// What the entries so far have said.
pub struct Entries {
    replay: Replay,
    scale: Scale,
    /// By the board's number for a slot: what turns its word into the catalog's.
    corrections: FxHashMap<u32, u32>,
    /// Each module's traits.
    modules: Vec<u32>,
    /// By thread id: the thread, and its thread pointer.
    threads: FxHashMap<u32, (ThreadId, u64)>,
    writer: Option<Writer>,
    lost: u32,
    stamp: u64,
    stack: u64,
    pub has_ended: bool,
}

fn take_u32(input: &mut &[u8]) -> Option<u32> {
    take(input)?.try_into().ok()
}

fn take_change(input: &mut &[u8], from: u64) -> Option<u64> {
    let coded = take(input)?;
    Some(from.wrapping_add(coded >> 1 ^ (coded & 1).wrapping_neg()))
}

impl Entries {
    pub fn new(start: &Start, store: Store) -> Self {
        Self {
            replay: Replay::new(SlotCatalog::new(Selection::default(), Vec::new()), store),
            scale: Scale::nanoseconds(start.monotonic_ns),
            corrections: FxHashMap::default(),
            modules: Vec::new(),
            threads: FxHashMap::default(),
            writer: None,
            lost: 0,
            stamp: 0,
            stack: 0,
            has_ended: false,
        }
    }

    /// The time of the latest event.
    pub fn time(&self) -> u64 {
        self.scale.time(self.stamp)
    }

    pub fn finish(mut self) -> Totals {
        self.replay.settle();
        let time = self.time();
        self.replay.store.finish(time, self.stamp)
    }

    pub fn take_all(&mut self, mut block: &[u8]) -> Option<()> {
        while !block.is_empty() {
            self.take_entry(&mut block)?;
        }
        Some(())
    }

    fn take_entry(&mut self, input: &mut &[u8]) -> Option<()> {
        match take(input)? {
            tag @ RAW_EVENT.. => self.take_event((tag - RAW_EVENT).try_into().ok()?, input)?,
            RAW_MODULE => self.add_module(take_bytes(input)?, take_bytes(input)?)?,
            RAW_HELLO => {
                let (image, pid) = (take_u32(input)?, take_u32(input)?);
                let traits = *self.modules.get(take_u32(input)? as usize)?;
                for old in (self.replay).welcome(image, pid, take_bytes(input)?, traits, false) {
                    self.replay.end_thread(old, self.time());
                }
            }
            RAW_THREAD => {
                let (tid, pid, image) = (take_u32(input)?, take_u32(input)?, take_u32(input)?);
                let id = ThreadId { image, pid, tid };
                self.threads.insert(tid, (id, take(input)?));
                if let name @ [_, ..] = take_bytes(input)? {
                    self.replay.name_thread(id, &String::from_utf8_lossy(name));
                }
            }
            RAW_WRITER => {
                let &(id, thread_pointer) = self.threads.get(&take_u32(input)?)?;
                self.writer = Some(Writer {
                    id,
                    cpu: take_u32(input)? % super::CPUS as u32,
                    thread_pointer,
                    resumes: take_u32(input)?,
                });
            }
            RAW_LOST => self.lost = self.lost.saturating_add(take_u32(input)?),
            RAW_PAUSE => self.replay.note_pause(&self.writer?),
            RAW_DROPS => {
                let (tid, count) = (take_u32(input)?, take_u32(input)?);
                (self.replay).lose(tid, count.into(), self.scale.time(take(input)?));
            }
            RAW_ENDED => {
                let (id, _) = self.threads.remove(&take_u32(input)?)?;
                self.replay.end_thread(id, self.scale.time(take(input)?));
            }
            RAW_END => (self.stamp, self.has_ended) = (take(input)?, true),
            _ => return None,
        }
        Some(())
    }

    fn add_module(&mut self, path: &[u8], numbered: &[u8]) -> Option<()> {
        let path = String::from_utf8_lossy(path);
        let answer = self.replay.catalog.add_chosen(numbered, &path).ok()?;
        let word = |table: &[u8], slot| table.get(slot..slot + 4).map(LittleEndian::read_u32);
        for function in Table::parse(numbered).ok()?.functions {
            let jumps = function.tail_calls.iter().map(|&(_, slot)| slot);
            for slot in jumps.chain([function.slot]) {
                let (theirs, ours) = (word(numbered, slot)?, word(&answer.table, slot)?);
                (self.corrections).insert(theirs >> KIND_BITS, ours.wrapping_sub(theirs));
            }
        }
        self.modules.push(answer.traits);
        Some(())
    }

    fn take_event(&mut self, word: u32, input: &mut &[u8]) -> Option<()> {
        self.stamp = take_change(input, self.stamp)?;
        self.stack = take_change(input, self.stack)?;
        let place = self.stack | take(input)? << STACK_BITS;
        // A word that names no slot is the program's scribble, and counts as a loss.
        let correction = self.corrections.get(&(word >> KIND_BITS));
        let event = Event {
            place: place.into(),
            time: (self.stamp as u32).into(),
            word: (correction.map_or(u32::MAX, |&by| word.wrapping_add(by))).into(),
        };
        let stamps = Stamps {
            epoch: self.scale.epoch((self.stamp >> 32) as u32),
            now: i64::MAX as u64,
            switch_until: u64::MAX,
        };
        let lost = std::mem::take(&mut self.lost);
        self.replay.take(&self.writer?, lost, &[event], stamps);
        Some(())
    }
}
