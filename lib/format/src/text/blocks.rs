//! Streams text of any length, as people save it, in blocks of whole lines.

use crate::trace::layout::FILE_MAGIC;
use anyhow::{Result, bail};
use std::io::{ErrorKind, Read};
use trtools_cli::TextEncoding;

/// Small enough that a block and what is made of it stay in a core's own cache.
const BLOCK_BYTES: usize = 64 << 10;
/// The longest line that is accepted.
const MAX_LINE_BYTES: usize = 4 << 20;

/// Yields UTF-8 lines that each end in `\n`, from UTF-8 or UTF-16 with any line ends.
pub struct Blocks<R> {
    source: R,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been read and not yet given out.
    start: usize,
    end: usize,
    decoded: Vec<u8>,
    encoding: Option<TextEncoding>,
    ended: bool,
    /// How many bytes have been read.
    pub bytes_read: u64,
    /// Whether the latest block is a last line that had no line end.
    pub was_cut: bool,
    /// Whether the latest read gave all that there was room for.
    pub was_full: bool,
}

impl<R: Read> Blocks<R> {
    /// Nothing is read yet.
    pub fn new(source: R) -> Self {
        Self {
            source,
            buffer: vec![0; BLOCK_BYTES],
            start: 0,
            end: 0,
            decoded: Vec::new(),
            encoding: None,
            ended: false,
            bytes_read: 0,
            was_cut: false,
            was_full: false,
        }
    }

    /// The next lines; it waits for no more input than one line needs.
    pub fn next_block(&mut self) -> Result<Option<&[u8]>> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let encoding = loop {
            if self.ended && self.end == 0 {
                return Ok(None);
            }
            self.read_more()?;
            let bytes = &self.buffer[..self.end];
            if self.encoding.is_none() && (bytes.len() >= FILE_MAGIC.len() || self.ended) {
                if bytes.starts_with(&FILE_MAGIC) {
                    bail!(
                        "this is a trace file, and text is expected here; pipe it through trascii"
                    );
                }
                self.encoding = Some(TextEncoding::of(bytes));
            }
            let Some(encoding) = self.encoding else {
                continue;
            };
            self.start = encoding.whole_lines(bytes);
            if self.start == 0 && self.ended {
                (self.start, self.was_cut) = (self.end, true);
            }
            if self.start > 0 {
                break encoding;
            }
        };
        let block = &self.buffer[..self.start];
        if !self.was_cut && encoding.is_plain(block) {
            return Ok(Some(block));
        }
        let text = encoding.decode(block)?;
        self.decoded = without_colours(&text).into_bytes();
        if self.decoded.last() != Some(&b'\n') {
            self.decoded.push(b'\n');
        }
        Ok(Some(&self.decoded))
    }

    fn read_more(&mut self) -> Result<()> {
        if self.end == self.buffer.len() {
            if self.end >= MAX_LINE_BYTES {
                bail!("a line is over the limit of 4 MiB, so this is not the text of trascii");
            }
            self.buffer.resize(2 * self.end, 0);
        }
        if !self.ended {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(count) => {
                    self.end += count;
                    self.bytes_read += count as u64;
                    self.ended = count == 0;
                    self.was_full = self.end == self.buffer.len();
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// Drops the escape sequences of `grep --color=always`.
fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest =
            piece.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ';');
        plain += rest.strip_prefix(['m', 'K']).unwrap_or(rest);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_decides_whether_text_is_utf_16() {
        let second_block = |later: &[u8]| {
            let mut blocks = Blocks::new(b"# a first read\n".chain(later));
            blocks.next_block().unwrap();
            blocks.next_block().ok().flatten().map(<[u8]>::to_vec)
        };
        assert_eq!(second_block(b"\xff\xfeab\r\n"), Some("ÿþab\n".into()));
        assert_eq!(second_block(b"\0#\0 \r\n"), None);
    }
}
