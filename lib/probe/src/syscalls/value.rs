//! Decoded arguments, and their text.

use super::SocketAddress;
use std::fmt::{self, Display, Formatter, Write};

/// An argument, a result, or a member of a structure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A signed number.
    Signed(i64),
    /// An unsigned number.
    Unsigned(u64),
    /// A number that reads best in hexadecimal.
    Hex(u64),
    /// Permission bits.
    Octal(u64),
    /// A pointer that was not followed, or could not be.
    Address(u64),
    /// Constants, joined by `|`.
    Names(String),
    /// A path or other text.
    Text(Bytes),
    /// The start of a buffer.
    Data(Bytes),
    /// A socket's address.
    Socket(SocketAddress),
    /// An array or set, and whether it was cut short.
    List(Vec<Value>, bool),
    /// A structure.
    Record(Vec<(&'static str, Value)>),
    /// A pointer and what it points to.
    Expanded(u64, Box<Value>),
}

/// Bytes of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes {
    /// Those that were read.
    pub bytes: Vec<u8>,
    /// Whether there were more.
    pub cut: bool,
}

impl Bytes {
    /// Writes text in quotes, so that it stays on one line and can't command a
    /// terminal. Other text in UTF-8 stays readable.
    pub fn quote(text: &[u8], cut: bool, out: &mut impl Write) -> fmt::Result {
        out.write_char('"')?;
        for chunk in text.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\\' => write!(out, "\\{character}")?,
                    ' '..='~' => out.write_char(character)?,
                    _ if is_printable(character) => out.write_char(character)?,
                    _ => (character.encode_utf8(&mut [0; 4]).bytes())
                        .try_for_each(|byte| escape_byte(byte, out))?,
                }
            }
            (chunk.invalid().iter()).try_for_each(|&byte| escape_byte(byte, out))?;
        }
        out.write_str(closing_quote(cut))
    }

    /// Writes data in two columns a byte: a blank and the character, an escape, or hexadecimal.
    pub fn in_columns(data: &[u8], out: &mut impl Write) -> fmt::Result {
        data.iter()
            .try_for_each(|&byte| match (byte, escape_letter(byte)) {
                (0, _) => out.write_str("\\0"),
                (b' '..=b'~', _) => out.write_char(' ').and(out.write_char(byte.into())),
                (_, Some(letter)) => write!(out, "\\{letter}"),
                (_, None) => write!(out, "{byte:02X}"),
            })
    }
}

fn closing_quote(cut: bool) -> &'static str {
    if cut { "\".." } else { "\"" }
}

/// Not a control, a line separator, or a mark that hides or reorders text.
fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

fn escape_letter(byte: u8) -> Option<char> {
    let index = b"\x08\t\n\x0b\x0c\r".iter().position(|&own| own == byte)?;
    Some(b"btnvfr"[index].into())
}

fn escape_byte(byte: u8, out: &mut impl Write) -> fmt::Result {
    match escape_letter(byte) {
        Some(letter) => write!(out, "\\{letter}"),
        None => write!(out, "\\{byte:03o}"),
    }
}

/// Quoted and escaped.
impl Display for Bytes {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        Self::quote(&self.bytes, self.cut, out)
    }
}

/// As truss shows it among a call's arguments.
impl Display for Value {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Signed(number) => number.fmt(out),
            Self::Unsigned(number) => number.fmt(out),
            Self::Hex(0) | Self::Octal(0) => out.write_char('0'),
            Self::Hex(number) => write!(out, "0x{number:X}"),
            Self::Octal(number) => write!(out, "0{number:o}"),
            Self::Address(address) | Self::Expanded(address, _) => write!(out, "0x{address:08X}"),
            Self::Names(names) => out.write_str(names),
            Self::Text(text) => text.fmt(out),
            Self::Data(data) => {
                out.write_char('"')?;
                Bytes::in_columns(&data.bytes, out)?;
                out.write_str(closing_quote(data.cut))
            }
            Self::Socket(address) => address.fmt(out),
            Self::List(items, cut) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{item}", if index == 0 { "" } else { ", " })?;
                }
                out.write_str(if *cut { ", ..]" } else { "]" })
            }
            Self::Record(members) => {
                out.write_char('{')?;
                for (index, (name, value)) in members.iter().enumerate() {
                    write!(out, "{}{name}={value}", if index == 0 { "" } else { " " })?;
                }
                out.write_char('}')
            }
        }
    }
}
