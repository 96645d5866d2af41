//! A chunk's values, which lie beside its entries in two sections that release 0.1.0 skips.

use super::encoding::{put_word, take_item};
use super::{Items, Shape};
use crate::varint::{put, take};

/// The two sections, under construction. Shapes are named by an index into a table of the caller's, which only grows.
#[derive(Default)]
pub(crate) struct ValueWriter {
    pub shapes: Vec<u8>,
    pub groups: Vec<u8>,
    /// For each of the caller's shapes, one more than its index in this chunk; 0 if it has none.
    numbers: Vec<u32>,
    defined: Vec<u32>,
    latest_entry: usize,
}

impl ValueWriter {
    pub fn bytes(&self) -> usize {
        self.shapes.len() + self.groups.len()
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
        self.begin_group(entry, shape, items.count());
        self.groups.extend_from_slice(&items.bytes);
    }

    /// The chunk must have the shape.
    #[inline]
    pub fn add_words(
        &mut self,
        entry: usize,
        shape: u32,
        words: impl ExactSizeIterator<Item = u64>,
    ) {
        self.begin_group(entry, shape, words.len());
        words.for_each(|word| put_word(&mut self.groups, word));
    }

    #[inline]
    fn begin_group(&mut self, entry: usize, shape: u32, items: usize) {
        put(&mut self.groups, (entry - self.latest_entry) as u64);
        put(&mut self.groups, (self.numbers[shape as usize] - 1).into());
        put(&mut self.groups, items as u64);
        self.latest_entry = entry;
    }

    pub fn clear(&mut self) {
        for shape in self.defined.drain(..) {
            self.numbers[shape as usize] = 0;
        }
        self.shapes.clear();
        self.groups.clear();
        self.latest_entry = 0;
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
