//! Items and shapes as a trace file has them. Here `None` means that the bytes are malformed.

use super::{Bits, Field, Form, Item, Shape};
use crate::varint::{put, put_text, take, take_bytes, take_text};
use byteorder::{LE, ReadBytesExt};

const UNREADABLE: u8 = 0;
const TEXT: u8 = 1;
const CUT_TEXT: u8 = 2;
/// This plus a count from 0 to 8 comes before that many bytes of a word, which is quicker to write than a varint.
const WORD: u8 = 3;
/// The most bytes that a word takes.
pub(super) const WORD_BYTES: usize = 9;

/// The items of one end of a call, ready for a chunk.
#[derive(Clone, Debug, Default)]
pub struct Items {
    pub(crate) bytes: Vec<u8>,
    count: usize,
}

impl Items {
    /// Appends one.
    pub fn push(&mut self, item: Item) {
        self.count += 1;
        match item {
            Item::Word(word) => {
                let mut room = [0; WORD_BYTES];
                let length = put_word(&mut room, word);
                self.bytes.extend_from_slice(&room[..length]);
            }
            Item::Unreadable => self.bytes.push(UNREADABLE),
            Item::Text(text, is_cut) => {
                self.bytes.push(if is_cut { CUT_TEXT } else { TEXT });
                put(&mut self.bytes, text.len() as u64);
                self.bytes.extend_from_slice(text);
            }
        }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Removes them all, which makes each value unknown.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.count = 0;
    }

    /// Each in turn.
    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        let mut bytes = &self.bytes[..];
        std::iter::from_fn(move || take_item(&mut bytes))
    }
}

/// Returns how much of `room` it used.
#[inline]
pub(super) fn put_word(room: &mut [u8; WORD_BYTES], word: u64) -> usize {
    let length = 8 - word.leading_zeros() as u8 / 8;
    room[0] = WORD + length;
    room[1..].copy_from_slice(&word.to_le_bytes());
    1 + usize::from(length)
}

pub(super) fn take_item<'a>(input: &mut &'a [u8]) -> Option<Item<'a>> {
    Some(match input.read_u8().ok()? {
        UNREADABLE => Item::Unreadable,
        tag @ (TEXT | CUT_TEXT) => Item::Text(take_bytes(input)?, tag == CUT_TEXT),
        WORD => Item::Word(0),
        tag @ ..=11 => Item::Word(input.read_uint::<LE>((tag - WORD).into()).ok()?),
        _ => return None,
    })
}

impl Shape {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put(out, self.fields.len() as u64);
        for Field { label, form } in &self.fields {
            put_text(out, label);
            form.encode(out);
        }
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Option<Self> {
        let count = take(input)?;
        let field = |_| {
            let label = take_text(input)?.into();
            Form::decode(input).map(|form| Field { label, form })
        };
        let fields = (0..count).map(field).collect::<Option<_>>()?;
        Some(Self { fields })
    }
}

impl Form {
    /// A number, a length and that many bytes, so that a reader can pass a form that it doesn't know.
    fn encode(&self, out: &mut Vec<u8>) {
        let (number, bits) = match self {
            Self::Unknown => (0, None),
            Self::Signed(bits) => (1, Some(bits)),
            Self::Unsigned(bits) => (2, Some(bits)),
            Self::Hexadecimal(bits) => (3, Some(bits)),
            Self::Boolean(bits) => (4, Some(bits)),
            Self::Float(bits) => (5, Some(bits)),
            Self::Enumeration { bits, .. } => (6, Some(bits)),
            Self::Text => (7, None),
            Self::Labelled => (8, None),
        };
        let mut details = Vec::from_iter(bits.iter().flat_map(|it| [it.shift, it.width]));
        if let Self::Enumeration {
            is_signed, names, ..
        } = self
        {
            details.push((*is_signed).into());
            for (number, name) in names {
                put(&mut details, *number);
                put_text(&mut details, name);
            }
        }
        put(out, number);
        put(out, details.len() as u64);
        out.extend(details);
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (number, mut details) = (take(input)?, take_bytes(input)?);
        let mut bits = || {
            let (shift, width) = (details.read_u8().ok()?, details.read_u8().ok()?);
            Some(Bits { shift, width })
        };
        Some(match number {
            0 => Self::Unknown,
            1 => Self::Signed(bits()?),
            2 => Self::Unsigned(bits()?),
            3 => Self::Hexadecimal(bits()?),
            4 => Self::Boolean(bits()?),
            5 => Self::Float(bits()?),
            6 => {
                let (bits, is_signed) = (bits()?, details.read_u8().ok()? != 0);
                let mut names = Vec::new();
                while !details.is_empty() {
                    names.push((take(&mut details)?, take_text(&mut details)?.into()));
                }
                Self::Enumeration {
                    bits,
                    is_signed,
                    names,
                }
            }
            8 => Self::Labelled,
            // This shows a later release's form as a string if it is one, and otherwise as unknown.
            _ => Self::Text,
        })
    }
}
