//! What the words and bytes that a site captures mean.

use super::text::{CUT, UNKNOWN, put_quoted, put_word};
use std::fmt::Write;

/// The values of one end of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// In the order in which they are shown, and in which they take their items.
    pub fields: Vec<Field>,
}

/// One value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// What it is called.
    pub label: String,
    /// How it is shown.
    pub form: Form,
}

/// The bits of a captured word that hold a value. The others may be anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bits {
    /// The lowest of them, from 0 to 63.
    pub shift: u8,
    /// How many there are, from 1 to 64.
    pub width: u8,
}

/// How a value is shown. Each takes one [`Item`], unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// In decimal, with a sign.
    Signed(Bits),
    /// In decimal.
    Unsigned(Bits),
    /// As `0x` and hexadecimal digits.
    Hexadecimal(Bits),
    /// As `true` or `false`.
    Boolean(Bits),
    /// An IEEE number of 32 or 64 bits.
    Float(Bits),
    /// By the first name whose number has the same bits, or else in decimal.
    Enumeration {
        /// Where it is.
        bits: Bits,
        /// Whether a value that has no name is shown with a sign.
        is_signed: bool,
        /// Each number, and its name.
        names: Vec<(u64, String)>,
    },
    /// As a string.
    Text,
    /// As `?`. It takes no item.
    Unknown,
    /// As a number with a sign. It takes two items: a string that replaces the label, and the number.
    Labelled,
}

/// One thing that a site captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// A register, or bytes of memory in the program's order.
    Word(u64),
    /// A string, and whether it was cut.
    Text(&'a [u8], bool),
    /// The memory could not be read.
    Unreadable,
}

impl Bits {
    /// The lowest `width` bits.
    pub const fn low(width: u8) -> Self {
        Self { shift: 0, width }
    }

    fn unused(self) -> u32 {
        64 - u32::from(self.width.clamp(1, 64))
    }

    fn unsigned(self, word: u64) -> u64 {
        word.wrapping_shr(self.shift.into()) << self.unused() >> self.unused()
    }

    fn signed(self, word: u64) -> i64 {
        (word.wrapping_shr(self.shift.into()) << self.unused()) as i64 >> self.unused()
    }
}

impl Shape {
    /// One with a single field.
    pub fn of_one(label: &str, form: Form) -> Self {
        let label = label.into();
        Self {
            fields: vec![Field { label, form }],
        }
    }

    /// How many items its fields take.
    pub fn items(&self) -> usize {
        let taken = self.fields.iter().map(|field| match field.form {
            Form::Unknown => 0,
            Form::Labelled => 2,
            _ => 1,
        });
        taken.sum()
    }

    /// Appends the values to `out`, as text. A value whose item is missing is unknown.
    pub fn spell<'a>(&self, items: impl IntoIterator<Item = Item<'a>>, out: &mut String) {
        let mut items = items.into_iter();
        for Field { label, form } in &self.fields {
            if !out.is_empty() {
                out.push(' ');
            }
            let mut item = (*form != Form::Unknown).then(|| items.next()).flatten();
            match (form, item) {
                (Form::Labelled, Some(Item::Text(own, _))) => put_word(out, own),
                _ => put_word(out, label.as_bytes()),
            }
            if *form == Form::Labelled {
                item = items.next();
            }
            out.push('=');
            match item {
                Some(Item::Word(word)) => form.spell_word(word, out),
                Some(Item::Text(bytes, is_cut)) => {
                    put_quoted(out, bytes);
                    *out += if is_cut { CUT } else { "" };
                }
                Some(Item::Unreadable) | None => *out += UNKNOWN,
            }
        }
    }
}

impl Form {
    fn spell_word(&self, word: u64, out: &mut String) {
        _ = match self {
            Self::Signed(bits) => write!(out, "{}", bits.signed(word)),
            Self::Labelled => write!(out, "{}", word as i64),
            Self::Unsigned(bits) => write!(out, "{}", bits.unsigned(word)),
            Self::Hexadecimal(bits) => write!(out, "{:#x}", bits.unsigned(word)),
            Self::Boolean(bits) => write!(out, "{}", bits.unsigned(word) != 0),
            Self::Float(bits) if bits.width == 32 => {
                write!(out, "{:?}", f32::from_bits(bits.unsigned(word) as u32))
            }
            Self::Float(bits) => write!(out, "{:?}", f64::from_bits(bits.unsigned(word))),
            Self::Enumeration {
                bits,
                is_signed,
                names,
            } => {
                let low = Bits::low(bits.width);
                let is_it = |(number, _): &&_| low.unsigned(*number) == bits.unsigned(word);
                return match names.iter().find(is_it) {
                    Some((_, name)) => put_word(out, name.as_bytes()),
                    None if *is_signed => Self::Signed(*bits).spell_word(word, out),
                    None => Self::Unsigned(*bits).spell_word(word, out),
                };
            }
            // A string is captured as a word only if its pointer is null.
            Self::Text if word == 0 => write!(out, "NULL"),
            Self::Text | Self::Unknown => write!(out, "{UNKNOWN}"),
        };
    }
}
