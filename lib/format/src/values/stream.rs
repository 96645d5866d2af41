//! A chunk's values, which lie beside its entries in two sections that release 0.1.0 skips.

use super::encoding::{WORD_BYTES, put_word, take_item};
use super::{Items, Shape};
use crate::varint::{put, take};

/// Room for a group's three varints.
const HEAD_BYTES: usize = 30;

/// The two sections, under construction. Shapes are named by an index into a table of the caller's, which only grows.
#[derive(Default)]
pub(crate) struct ValueWriter {
    pub shapes: Vec<u8>,
    /// The groups, and spare room after them, so that a word is written with one store.
    room: Vec<u8>,
    used: usize,
    /// For each of the caller's shapes, one more than its index in this chunk; 0 if it has none.
    numbers: Vec<u32>,
    defined: Vec<u32>,
    latest_entry: usize,
}

impl ValueWriter {
    #[inline]
    pub fn groups(&self) -> &[u8] {
        &self.room[..self.used]
    }

    /// Whether the chunk has this shape.
    #[inline]
    pub fn has(&self, shape: u32) -> bool {
        self.numbers.get(shape as usize).is_some_and(|&it| it != 0)
    }

    pub fn add(&mut self, entry: usize, shape: u32, items: &Items, table: &[Shape]) {
        if !self.has(shape) {
            self.numbers.resize(table.len(), 0);
            self.defined.push(shape);
            self.numbers[shape as usize] = self.defined.len() as u32;
            table[shape as usize].encode(&mut self.shapes);
        }
        let at = self.begin_group(entry, shape, items.count(), items.bytes.len());
        self.used = at + items.bytes.len();
        self.room[at..self.used].copy_from_slice(&items.bytes);
    }

    /// The chunk must have the shape.
    #[inline(always)]
    pub fn add_words(
        &mut self,
        entry: usize,
        shape: u32,
        words: impl ExactSizeIterator<Item = u64>,
    ) {
        let mut at = self.begin_group(entry, shape, words.len(), words.len() * WORD_BYTES);
        let room = &mut self.room[..];
        for word in words {
            at += room[at..]
                .first_chunk_mut()
                .map_or(0, |room| put_word(room, word));
        }
        self.used = at;
    }

    /// Returns where its items go, with room for so many `bytes`.
    #[inline(always)]
    fn begin_group(&mut self, entry: usize, shape: u32, items: usize, bytes: usize) -> usize {
        if self.room.len() < self.used + HEAD_BYTES + bytes {
            self.room.resize(2 * (self.used + HEAD_BYTES + bytes), 0);
        }
        let distance = entry - std::mem::replace(&mut self.latest_entry, entry);
        let head = [distance, self.numbers[shape as usize] as usize - 1, items];
        if (head[0] | head[1] | head[2]) >= 0x80 {
            return self.put_long_head(head);
        }
        self.room[self.used..][..3].copy_from_slice(&head.map(|it| it as u8));
        self.used + 3
    }

    #[inline(never)]
    fn put_long_head(&mut self, head: [usize; 3]) -> usize {
        let mut bytes = Vec::with_capacity(HEAD_BYTES);
        head.iter()
            .for_each(|&number| put(&mut bytes, number as u64));
        self.room[self.used..][..bytes.len()].copy_from_slice(&bytes);
        self.used + bytes.len()
    }

    pub fn clear(&mut self) {
        for shape in self.defined.drain(..) {
            self.numbers[shape as usize] = 0;
        }
        self.shapes.clear();
        (self.used, self.latest_entry) = (0, 0);
    }
}

/// A position among a chunk's values. Here `None` means that the chunk is malformed.
#[derive(Default)]
pub(crate) struct ValueReader {
    /// The index of the next entry that has values; `usize::MAX` if none has.
    pub next_entry: usize,
    shapes: Vec<Shape>,
    bytes_read: usize,
}

impl ValueReader {
    /// Moves to the start of a chunk.
    pub fn load(&mut self, mut shapes: &[u8], groups: &[u8]) -> Option<()> {
        self.shapes.clear();
        while !shapes.is_empty() {
            self.shapes.push(Shape::decode(&mut shapes)?);
        }
        (self.next_entry, self.bytes_read) = (0, 0);
        self.find_next(groups, groups)
    }

    /// The values of that entry, as text.
    pub fn take(&mut self, groups: &[u8]) -> Option<String> {
        let (entry, mut text, mut items) = (self.next_entry, String::new(), Vec::new());
        while self.next_entry == entry {
            let mut rest = &groups[self.bytes_read..];
            let shape = self.shapes.get(usize::try_from(take(&mut rest)?).ok()?)?;
            for _ in 0..take(&mut rest)? {
                items.push(take_item(&mut rest)?);
            }
            shape.spell(items.drain(..), &mut text);
            self.find_next(groups, rest)?;
        }
        Some(text)
    }

    fn find_next(&mut self, groups: &[u8], mut rest: &[u8]) -> Option<()> {
        self.next_entry = match rest {
            [] => usize::MAX,
            _ => (self.next_entry).checked_add(take(&mut rest)?.try_into().ok()?)?,
        };
        self.bytes_read = groups.len() - rest.len();
        Some(())
    }
}
