//! The fast ways to add entries to a chunk.

use super::Ending;
use super::builder::VALUE_BYTES;
use super::layout::{MAX_CHUNK_CODES, section};
use crate::values::ValueWriter;
use crate::varint;

/// The two sections that have an item for each entry.
pub(super) struct Entries {
    /// All the codes, then all the deltas: one pointer serves the hot loop for both.
    pub(super) bytes: Box<[u8; 3 * MAX_CHUNK_CODES]>,
    pub(super) count: usize,
}

pub(super) const DELTAS_AT: usize = 2 * MAX_CHUNK_CODES;

impl Default for Entries {
    fn default() -> Self {
        // A zeroed vector gets fresh pages from the kernel, which take no memory until they are used.
        let bytes = vec![0; 3 * MAX_CHUNK_CODES].try_into();
        Self {
            bytes: bytes.expect("the lengths are equal"),
            count: 0,
        }
    }
}

#[inline]
pub(super) fn put_entry(bytes: &mut [u8; 3 * MAX_CHUNK_CODES], index: usize, code: u16, delta: u8) {
    bytes[2 * index..][..2].copy_from_slice(&code.to_le_bytes());
    bytes[DELTAS_AT + index] = delta;
}

/// Adds the commonest entries quickly.
/// Each method returns false, having done nothing, if the entry needs the [`ChunkBuilder`](super::ChunkBuilder) itself.
/// The caller keeps track of what is open, and ends with [`ChunkBuilder::commit`](super::ChunkBuilder::commit).
pub struct Burst<'a> {
    pub(super) bytes: &'a mut [u8; 3 * MAX_CHUNK_CODES],
    pub(super) long_deltas: &'a mut Vec<u8>,
    pub(super) enter_codes: &'a [u16],
    pub(super) values: &'a mut ValueWriter,
    /// How far it has got.
    pub progress: Progress,
}

/// How far a [`Burst`] has got.
#[derive(Clone, Copy)]
pub struct Progress {
    pub(super) count: usize,
    pub(super) time: u64,
}

/// The rest of a chunk, for a caller that writes entries without operands itself.
pub struct Blanks<'a> {
    /// Room for each entry's code, in little-endian order.
    pub codes: &'a mut [[u8; 2]],
    /// Room for as many deltas, each less than [`section::LONG_DELTA`].
    pub deltas: &'a mut [u8],
    /// The code that enters each function; 0 if the chunk has none for it yet.
    pub enter_codes: &'a [u16],
    /// The time of the latest entry.
    pub time: u64,
}

impl Burst<'_> {
    /// The room that is left. [`Self::keep`] must be told how much of it was filled.
    #[inline]
    pub fn blanks(&mut self) -> Blanks<'_> {
        let (codes, deltas) = self.bytes.split_at_mut(DELTAS_AT);
        Blanks {
            codes: &mut codes.as_chunks_mut().0[self.progress.count..],
            deltas: &mut deltas[self.progress.count..],
            enter_codes: self.enter_codes,
            time: self.progress.time,
        }
    }

    /// Keeps the first `count` of the [`Blanks`], the last of which has this `time`.
    #[inline]
    pub fn keep(&mut self, count: usize, time: u64) {
        self.progress = Progress {
            count: self.progress.count + count,
            time,
        };
    }

    /// Begins the next call.
    #[inline]
    pub fn try_enter(&mut self, time: u64, function: u32) -> bool {
        match self.enter_codes.get(function as usize) {
            None | Some(0) => false,
            Some(&code) => self.try_push(time, code),
        }
    }

    /// Ends the innermost call, which must have begun in this run.
    #[inline]
    pub fn try_end(&mut self, time: u64, how: Ending) -> bool {
        self.try_push(time, how as u16)
    }

    /// Whether [`Self::add_words`] may follow the next event.
    #[inline]
    pub fn has_room_for(&self, shape: u32) -> bool {
        self.values.has(shape) && self.values.groups().len() < VALUE_BYTES
    }

    /// Adds values that are all words to the event that was added last.
    #[inline(always)]
    pub fn add_words(&mut self, shape: u32, words: impl ExactSizeIterator<Item = u64>) {
        (self.values).add_words(self.progress.count - 1, shape, words);
    }

    /// Ends that many calls at once, as [`Self::try_end`] would, if they are few.
    #[inline(always)]
    pub fn try_end_all(&mut self, time: u64, how: Ending, calls: usize) -> bool {
        // Always writing `MOST` entries avoids a loop of varying length. Those beyond
        // `calls` are not counted, and later entries overwrite them.
        const MOST: usize = 4;
        let first = self.progress.count;
        if !(1..=MOST).contains(&calls)
            || first > MAX_CHUNK_CODES - MOST
            || !self.try_end(time, how)
        {
            return false;
        }
        for more in 1..MOST {
            put_entry(self.bytes, first + more, how as u16, 0);
        }
        self.progress.count = first + calls;
        true
    }

    #[inline]
    fn try_push(&mut self, time: u64, code: u16) -> bool {
        let Progress {
            count,
            time: before,
        } = self.progress;
        if time < before || count >= MAX_CHUNK_CODES {
            return false;
        }
        let delta = time - before;
        if delta >= section::LONG_DELTA.into() {
            varint::put(self.long_deltas, delta);
        }
        put_entry(
            self.bytes,
            count,
            code,
            delta.min(section::LONG_DELTA.into()) as u8,
        );
        self.progress = Progress {
            count: count + 1,
            time,
        };
        true
    }
}
