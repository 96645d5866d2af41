//! Text files as people save them. No other module knows of encodings or byte order marks.

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use std::borrow::Cow;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// How a file's bytes stand for text: UTF-8, or UTF-16 of either byte order.
#[derive(Clone, Copy, Debug)]
pub struct TextEncoding(&'static Encoding);

impl TextEncoding {
    /// The encoding of a file that begins with these bytes. Four of them are enough.
    pub fn of(start: &[u8]) -> Self {
        Self(match (Encoding::for_bom(start), start) {
            (Some((marked, _)), _) => marked,
            (None, [1..=0x7f, 0, 1..=0x7f, 0, ..]) => UTF_16LE,
            (None, [0, 1..=0x7f, 0, 1..=0x7f, ..]) => UTF_16BE,
            (None, _) => UTF_8,
        })
    }

    /// Decodes a file, or some whole lines of it, into text with `\n` line ends
    /// and no byte order mark. Binary data is an error.
    pub fn decode(self, bytes: &[u8]) -> Result<String> {
        self.ensure_text(bytes)?;
        // A file that was cut short may end in half of a UTF-16 unit.
        let bytes = &bytes[..bytes.len() - bytes.len() % self.unit_bytes()];
        let text = match self.0.decode_without_bom_handling(bytes) {
            (_, true) if self.0 == UTF_8 => decode_field(bytes),
            (text, _) => text.into_owned(),
        };
        if !text.contains('\r') && !text.contains(BYTE_ORDER_MARK) {
            return Ok(text);
        }
        // Files joined by `cat` have byte order marks in the middle too.
        Ok(text
            .replace(BYTE_ORDER_MARK, "")
            .replace("\r\n", "\n")
            .replace('\r', "\n"))
    }

    /// Whether these lines can be split into fields as they are: they are not UTF-16, and have no
    /// carriage return, byte order mark or terminal escape. This is far quicker than decoding.
    pub fn is_plain(self, lines: &[u8]) -> bool {
        let start_of_mark = BYTE_ORDER_MARK.as_bytes()[0];
        self.0 == UTF_8 && memchr::memchr3(b'\r', start_of_mark, b'\x1b', lines).is_none()
    }

    /// The length of the lines that are complete. A final `\r` ends none, as `\n` may yet follow it.
    pub fn whole_lines(self, bytes: &[u8]) -> usize {
        let size = self.unit_bytes();
        let after_last = |letter: u8, bytes: &[u8]| {
            if self.0 == UTF_8 {
                return memchr::memrchr(letter, bytes).map(|at| at + 1);
            }
            let unit = if self.0 == UTF_16LE {
                [letter, 0]
            } else {
                [0, letter]
            };
            let at = bytes.as_chunks().0.iter().rposition(|&each| each == unit)?;
            Some(size * (at + 1))
        };
        after_last(b'\n', bytes)
            .or_else(|| after_last(b'\r', &bytes[..bytes.len().saturating_sub(size)]))
            .unwrap_or(0)
    }

    fn unit_bytes(self) -> usize {
        if self.0 == UTF_8 { 1 } else { 2 }
    }

    fn ensure_text(self, bytes: &[u8]) -> Result<()> {
        let has_nul = match self.unit_bytes() {
            1 => bytes.contains(&0),
            _ => bytes.as_chunks().0.contains(&[0, 0]),
        };
        ensure!(!has_nul, "this is a binary file, and text is expected here");
        Ok(())
    }
}

/// Decodes part of a line that [`TextEncoding::is_plain`] let through. Only the bytes that are not
/// UTF-8 are taken for Latin-1, so that one such byte doesn't spoil the names around it.
pub fn decode_field(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().copied().map(char::from));
    }
    text
}

/// Fails if these bytes, perhaps only the start of a file, are not text.
pub fn ensure_text(bytes: &[u8]) -> Result<()> {
    TextEncoding::of(bytes).ensure_text(bytes)
}

/// Decodes a whole file in UTF-8, UTF-16 or Latin-1; see [`TextEncoding::decode`].
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    TextEncoding::of(bytes).decode(bytes)
}

/// For a file whose bytes must stay as they are, such as assembly with its strings. It
/// undoes only what an editor may have done: UTF-16, or a byte order mark at the start.
pub fn undo_reencoding(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    let encoding = TextEncoding::of(bytes);
    Ok(match encoding.0 == UTF_8 {
        true => (bytes
            .strip_prefix(BYTE_ORDER_MARK.as_bytes())
            .unwrap_or(bytes))
        .into(),
        false => encoding.decode(bytes)?.into_bytes().into(),
    })
}

/// If this is UTF-16, the byte order mark that it has or should have.
#[deprecated = "use `TextEncoding::of`"]
pub fn wide_mark(bytes: &[u8]) -> Option<[u8; 2]> {
    let encoding = TextEncoding::of(bytes).0;
    (encoding != UTF_8).then(|| {
        if encoding == UTF_16LE {
            [0xff, 0xfe]
        } else {
            [0xfe, 0xff]
        }
    })
}

/// Decodes part of a file, whose start gave this `wide_mark`.
#[deprecated = "use `TextEncoding::decode`"]
pub fn decode_part(bytes: &[u8], wide_mark: Option<[u8; 2]>) -> Result<String> {
    TextEncoding::of(wide_mark.as_slice().as_flattened()).decode(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let wide = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            "\u{feff}é\r\nb".encode_utf16().flat_map(unit).collect()
        };
        for bytes in [
            "\u{feff}é\r\nb".as_bytes().to_vec(),
            b"\xe9\rb".to_vec(),
            b"\xef\xbb\xbf\xe9\nb".to_vec(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ] {
            assert_eq!(decode_text(&bytes).unwrap(), "é\nb");
        }
        assert_eq!(decode_text(b"\xc3\xa9 # \xe9").unwrap(), "é # é");
        assert!(decode_text(b"\x7fELF\x02\x01\x01\0").is_err());
    }
}
