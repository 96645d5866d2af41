//! Reads text as lines with their fields.

use super::annotations::{damage_comment, parse_damage};
use super::{Blocks, Fields, Line, parse_line, quick};
use anyhow::{Context, Error, Result, anyhow};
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
    /// What is wrong with the first line. `tail -c` cuts that, so it is forgiven if events follow.
    first_problem: Option<String>,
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
            first_problem: None,
            shapes: quick::Shapes::default(),
        }
    }

    /// How many bytes of the input have been used.
    pub fn bytes_read(&self) -> u64 {
        self.blocks.bytes_read
    }

    /// Whether the input seems to have more waiting.
    pub fn is_behind(&self) -> bool {
        self.blocks.was_full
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
            return (self.first_problem.take())
                .map_or(Ok(false), |first| Err(self.refusal(1, &first)));
        };
        let (mut start, mut problem) = (0, None);
        loop {
            let (end, count) = self.shapes.visit(block, start, visit);
            (start, self.lines_read) = (end, self.lines_read + count);
            if start == block.len() {
                break;
            }
            self.lines_read += 1;
            let line = &block[start..quick::find(block, start, b'\n', true)];
            match parse_line(line) {
                Ok(Line::Event(fields)) => {
                    self.any_event = true;
                    self.shapes.learn(block, start, &fields);
                    visit.event(&block[start..], line.len(), &fields);
                }
                Ok(Line::Other) => {
                    let damage = parse_damage(line);
                    warnings.extend(
                        damage.map(|it| format!("{} came from a damaged input: {it}", self.name)),
                    );
                    visit.other(line);
                }
                Err(found) if self.lines_read == 1 => self.first_problem = Some(found),
                Err(found) => {
                    problem = Some(found);
                    break;
                }
            }
            start += line.len() + 1;
        }
        match problem {
            Some(_) if self.blocks.was_cut && self.any_event => {
                warnings.push(self.cut_short(self.lines_read, "last", visit));
            }
            Some(problem) => match self.first_problem.take() {
                Some(first) if !self.any_event => return Err(self.refusal(1, &first)),
                _ => return Err(self.refusal(self.lines_read, &problem)),
            },
            None => {}
        }
        if self.any_event && self.first_problem.take().is_some() {
            warnings.push(self.cut_short(1, "first", visit));
        }
        Ok(true)
    }

    /// Gives the warning, and shows `visit` a comment in place of the line, so that a copy is marked too.
    fn cut_short(&self, line: u64, which: &str, visit: &mut impl LineVisitor) -> String {
        let name = &self.name;
        let warning = format!("{name}:{line}: the {which} line is cut short, and is ignored");
        visit.other(damage_comment(&warning).as_bytes());
        warning
    }

    fn refusal(&self, line: u64, problem: &str) -> Error {
        anyhow!(
            "{}:{line}: {problem}; expected `TIME CPU TID CALL EVENT FUNCTION`, \
             as trascii writes it",
            self.name
        )
    }
}
