//! Values that are printed with no format: by `trace`, and as keys.

use super::{pad, put};
use crate::Options;
use crate::integer::Int;
use crate::ir::Shape;

/// An operand's value, apart from the memory that held it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Datum {
    Number(u64),
    Bytes(Vec<u8>),
}

impl Datum {
    pub fn number(&self) -> u64 {
        match self {
            Self::Number(number) => *number,
            Self::Bytes(_) => 0,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Number(_) => &[],
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// Prints a value as `trace` does.
pub fn print_traced(out: &mut Vec<u8>, datum: &Datum, shape: Shape, options: &Options) {
    print(out, datum, shape, (!options.quiet).then_some(33), options);
}

/// Prints a value as a key of an aggregation.
pub fn print_column(out: &mut Vec<u8>, datum: &Datum, shape: Shape, options: &Options) {
    print(out, datum, shape, Some(50), options);
}

/// With no `text_width`, nothing is padded.
fn print(
    out: &mut Vec<u8>,
    datum: &Datum,
    shape: Shape,
    text_width: Option<usize>,
    options: &Options,
) {
    let bytes = datum.bytes();
    let (text, width) = match shape {
        Shape::Int(int) => return integer(out, datum.number(), int, text_width.is_some()),
        Shape::Stack => return stack(out, bytes, options),
        Shape::Symbol => (bytes, Some(50)),
        _ if options.language.raw_bytes => return hex_dump(out, bytes),
        Shape::String => (bytes, text_width),
        Shape::Bytes(_) => match padded_text(bytes) {
            Some(text) => (text, text_width),
            None => return hex_dump(out, bytes),
        },
    };
    if width.is_some() {
        out.extend(b"  ");
    }
    pad(out, text, width.unwrap_or(0), true);
}

fn integer(out: &mut Vec<u8>, value: u64, int: Int, is_padded: bool) {
    let number = int.number(value);
    match is_padded {
        true => put!(
            out,
            " {number:0$}",
            [3, 5, 8, 16][int.bytes.ilog2() as usize]
        ),
        false => put!(out, "{number}"),
    }
}

/// The text in `bytes`, if they are printable and then only zeros.
fn padded_text(bytes: &[u8]) -> Option<&[u8]> {
    let length = bytes.iter().rposition(|&byte| byte != 0)? + 1;
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    Some(&bytes[..length]).filter(|text| text.iter().all(is_text))
}

pub fn stack(out: &mut Vec<u8>, frames: &[u8], options: &Options) {
    out.push(b'\n');
    for frame in frames.split_inclusive(|&byte| byte == b'\n') {
        pad(out, b"", options.language.stack_indent, true);
        out.extend(frame);
    }
}

pub fn hex_dump(out: &mut Vec<u8>, bytes: &[u8]) {
    if bytes.is_empty() {
        return;
    }
    put!(out, "\n{:11}", "");
    (0..16).for_each(|column| put!(out, "{column:3x}"));
    out.extend(b"  0123456789abcdef\n");
    for (row, bytes) in bytes.chunks(16).enumerate() {
        put!(out, "{:10x}:", row * 16);
        bytes.iter().for_each(|byte| put!(out, " {byte:02x}"));
        pad(out, b"", (16 - bytes.len()) * 3 + 2, true);
        out.extend(bytes.iter().map(|&byte| match byte {
            b' '..=b'~' => byte,
            _ => b'.',
        }));
        out.push(b'\n');
    }
}
