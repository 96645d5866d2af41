//! The syntax of one line: `ORDINAL NAME [SOURCE-FILE]`.

use super::MAX_ORDINAL;
use anyhow::{Result, bail};
use std::borrow::Cow;
use std::fmt::Write;

/// The ordinal, name and source, the last two still escaped and always slices
/// of `line`; `None` for a comment or a blank line.
pub fn parse(line: &str) -> Result<Option<(u32, &str, &str)>> {
    let line = crate::without_comment(line);
    if line.is_empty() {
        return Ok(None);
    }
    let (number, rest) = first_word(line);
    let (name, source) = first_word(rest);
    if number.len() >= 8 && name.len() == 1 && !source.is_empty() {
        bail!("this is an nm listing, not an ordfile; make one with `trord ORDFILE LISTING`");
    }
    if name.is_empty() || !number.bytes().all(|byte| byte.is_ascii_digit()) {
        let shown: String = line.chars().take(60).collect();
        bail!("expected `ORDINAL NAME [SOURCE-FILE]`, as trord writes, but found {shown:?}");
    }
    match number.parse() {
        Ok(ordinal @ 1..=MAX_ORDINAL) => Ok(Some((ordinal, name, source))),
        _ => bail!("ordinal {number:.60} is out of range; use 1 to {MAX_ORDINAL}"),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let end = memchr::memchr2(b' ', b'\t', text.as_bytes()).unwrap_or(text.len());
    (&text[..end], text[end..].trim_start())
}

/// A line without its end.
pub fn format(ordinal: u32, name: &str, source: &str) -> String {
    let gap = if source.is_empty() { "" } else { " " };
    format!(
        "{ordinal} {}{gap}{}",
        escape_name(name),
        escape_source(source)
    )
}

pub fn escape_name(name: &str) -> Cow<'_, str> {
    escape(name, |_| false)
}

pub fn escape_source(source: &str) -> Cow<'_, str> {
    escape(source, |at| at != 0 && at + 1 != source.len())
}

/// Writes as `\xHH` whatever would read as something else.
fn escape(text: &str, space_is_safe_at: impl Fn(usize) -> bool) -> Cow<'_, str> {
    let is_plain = |at: usize, letter: char| match letter {
        ' ' => space_is_safe_at(at),
        '\\' => !text[at..].starts_with("\\x"),
        '#' | '\u{feff}' => false,
        _ => !letter.is_control() && !letter.is_whitespace(),
    };
    if text.char_indices().all(|(at, letter)| is_plain(at, letter)) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::new();
    for (at, letter) in text.char_indices() {
        if is_plain(at, letter) {
            escaped.push(letter);
        } else {
            for byte in letter.encode_utf8(&mut [0; 4]).bytes() {
                write!(escaped, "\\x{byte:02x}").expect("a String takes any text");
            }
        }
    }
    Cow::Owned(escaped)
}

pub fn unescape(text: &str) -> String {
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or(""));
    for piece in pieces {
        match piece.get(..2).map(|digits| u8::from_str_radix(digits, 16)) {
            Some(Ok(byte)) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            _ => bytes.extend(b"\\x".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| text.to_owned())
}
