//! Reads text as lines with their fields.

use super::{Blocks, Fields, Line, parse_line, quick};
use anyhow::{Context, Result, bail};
use std::io::Read;

/// Is shown each line of a text.
pub trait LineVisitor {
    /// An event, whose line without its end is the first `length` bytes of `text`.
    fn event(&mut self, text: &[u8], length: usize, fields: &Fields);

    /// Any other line, without its end.
    fn other(&mut self, line: &[u8]);
}

/// Parses a stream's lines, and says where a bad one is.
pub struct LineReader<R> {
    blocks: Blocks<R>,
    name: String,
    lines_read: u64,
    any_event: bool,
    shapes: quick::Shapes,
}

impl<R: Read> LineReader<R> {
    /// `name` is what messages call the source.
    pub fn new(source: R, name: String) -> Self {
        Self {
            blocks: Blocks::new(source),
            name,
            lines_read: 0,
            any_event: false,
            shapes: quick::Shapes::default(),
        }
    }

    /// How many bytes of the input have been used.
    pub fn bytes_read(&self) -> u64 {
        self.blocks.bytes_read
    }

    /// Shows `visit` the next lines. Returns whether more may follow.
    pub fn read(
        &mut self,
        warnings: &mut Vec<String>,
        visit: &mut impl LineVisitor,
    ) -> Result<bool> {
        let Some(block) = self
            .blocks
            .next_block()
            .with_context(|| self.name.clone())?
        else {
            return Ok(false);
        };
        let (mut start, mut problem) = (0, None);
        while start < block.len() {
            self.lines_read += 1;
            if let Some(fields) = self.shapes.parse(block, start) {
                let end = quick::find(block, start + fields.event_end, b'\n', true);
                if !block[end - 1].is_ascii_whitespace() {
                    visit.event(&block[start..], end - start, &fields);
                    start = end + 1;
                    continue;
                }
            }
            let line = &block[start..quick::find(block, start, b'\n', true)];
            match parse_line(line) {
                Ok(Line::Event(fields)) => {
                    self.any_event = true;
                    self.shapes.learn(line, &fields);
                    visit.event(&block[start..], line.len(), &fields);
                }
                Ok(Line::Other) => visit.other(line),
                Err(found) => {
                    problem = Some(found);
                    break;
                }
            }
            start += line.len() + 1;
        }
        if let Some(problem) = problem {
            let place = format!("{}:{}", self.name, self.lines_read);
            if !(self.blocks.was_cut && self.any_event) {
                bail!(
                    "{place}: {problem}; expected `TIME CPU TID CALL EVENT FUNCTION`, \
                     as trascii writes it"
                );
            }
            warnings.push(format!(
                "{place}: the last line is cut short, and is ignored"
            ));
        }
        Ok(true)
    }
}
