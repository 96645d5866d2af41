//! Streams text of any length, as people save it, in blocks of whole lines.

use crate::trace::layout::FILE_MAGIC;
use anyhow::{Result, bail};
use std::io::{ErrorKind, Read};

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
    encoding: Option<Encoding>,
    ended: bool,
    /// How many bytes have been read.
    pub bytes_read: u64,
    /// Whether the latest block is a last line that had no line end.
    pub was_cut: bool,
    /// Whether the latest read gave all that there was room for.
    pub was_full: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Bytes,
    /// UTF-16, with its byte order mark.
    Wide([u8; 2]),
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
        while self.start == 0 {
            if self.ended && self.end == 0 {
                return Ok(None);
            }
            self.read_more()?;
            if self.encoding.is_none() && (self.end >= FILE_MAGIC.len() || self.ended) {
                self.encoding = Some(detect(&self.buffer[..self.end])?);
            }
            self.start = self.whole_lines();
            if self.start == 0 && self.ended {
                (self.start, self.was_cut) = (self.end, true);
            }
        }
        let block = &self.buffer[..self.start];
        let text = match self.encoding {
            Some(Encoding::Wide(mark)) => trtools_cli::decode_part(block, Some(mark))?,
            // 0xef begins a byte order mark, and 0x1b a colour.
            _ if self.was_cut || memchr::memchr3(b'\r', 0xef, 0x1b, block).is_some() => {
                trtools_cli::decode_part(block, None)?
            }
            _ => return Ok(Some(block)),
        };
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

    /// The length of the lines that are complete. A final `\r` may yet be followed by `\n`.
    fn whole_lines(&self) -> usize {
        let bytes = &self.buffer[..self.end];
        match self.encoding {
            None => 0,
            Some(Encoding::Bytes) => memchr::memrchr(b'\n', bytes)
                .or_else(|| memchr::memrchr(b'\r', bytes.split_last()?.1))
                .map_or(0, |at| at + 1),
            Some(Encoding::Wide(mark)) => {
                let units = bytes.as_chunks::<2>().0;
                let unit = |byte| {
                    if mark[0] == 0xff {
                        [byte, 0]
                    } else {
                        [0, byte]
                    }
                };
                (units.iter().rposition(|&each| each == unit(b'\n')))
                    .or_else(|| {
                        (units.split_last()?.1.iter()).rposition(|&each| each == unit(b'\r'))
                    })
                    .map_or(0, |at| 2 * at + 2)
            }
        }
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

fn detect(start: &[u8]) -> Result<Encoding> {
    if start.starts_with(&FILE_MAGIC) {
        bail!("this is a trace file, and text is expected here; pipe it through trascii");
    }
    Ok(trtools_cli::wide_mark(start).map_or(Encoding::Bytes, Encoding::Wide))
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
