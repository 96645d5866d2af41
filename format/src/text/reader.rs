//! Reads text as lines with their fields, or as events.

use super::{Blocks, Fields, LOCATION_MARK, Line, parse_line, quick};
use crate::events::{Catalog, Cataloguer, Event, Kind, Source};
use crate::trace::{Function, Thread};
use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;
use std::io::Read;

/// Parses a stream's lines, and says where a bad one is.
pub struct LineReader<R> {
    blocks: Blocks<R>,
    name: String,
    lines_read: u64,
    any_event: bool,
}

impl<R: Read> LineReader<R> {
    /// `name` is what messages call the source.
    pub fn new(source: R, name: String) -> Self {
        Self {
            blocks: Blocks::new(source),
            name,
            lines_read: 0,
            any_event: false,
        }
    }

    /// How many bytes of the input have been used.
    pub fn bytes_read(&self) -> u64 {
        self.blocks.bytes_read
    }

    /// Shows `visit` the next lines, without their ends. Returns whether more may follow.
    pub fn read(
        &mut self,
        warnings: &mut Vec<String>,
        mut visit: impl FnMut(&[u8], Option<&Fields>),
    ) -> Result<bool> {
        let Some(block) = self
            .blocks
            .next_block()
            .with_context(|| self.name.clone())?
        else {
            return Ok(false);
        };
        let (mut start, mut problem) = (0, None);
        for end in memchr::memchr_iter(b'\n', block) {
            let line = &block[start..end];
            self.lines_read += 1;
            let has_name = line.last().is_some_and(|last| !last.is_ascii_whitespace());
            let fields = match quick::parse(block, start).filter(|_| has_name) {
                Some(fields) => Some(fields),
                None => match parse_line(line) {
                    Ok(Line::Event(fields)) => Some(fields),
                    Ok(Line::Other) => None,
                    Err(found) => {
                        problem = Some(found);
                        break;
                    }
                },
            };
            self.any_event |= fields.is_some();
            visit(line, fields.as_ref());
            start = end + 1;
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

/// The events of the text of `trascii` or `tdiff`.
pub struct Reader<R> {
    lines: LineReader<R>,
    names: Names,
}

#[derive(Default)]
struct Names {
    known: Cataloguer,
    functions: FxHashMap<Box<[u8]>, u32>,
    threads: FxHashMap<u32, u32>,
}

impl Names {
    #[inline]
    fn function(&mut self, written: &[u8]) -> u32 {
        match self.functions.get(written) {
            Some(&index) => index,
            None => self.add_function(written),
        }
    }

    #[cold]
    fn add_function(&mut self, written: &[u8]) -> u32 {
        let text = String::from_utf8_lossy(written);
        let label = text.split(LOCATION_MARK).next().unwrap_or_default();
        let (source, name) = split_source(label);
        let function = Function {
            name: name.to_owned(),
            source: source.to_owned(),
            ..Function::default()
        };
        let index = self.known.add_function(function, label);
        self.functions.insert(written.into(), index);
        index
    }

    #[inline]
    fn thread(&mut self, tid: u32) -> u32 {
        match self.threads.get(&tid) {
            Some(&index) => index,
            None => self.name_thread(tid, 0, ""),
        }
    }

    #[cold]
    fn name_thread(&mut self, tid: u32, pid: u32, name: &str) -> u32 {
        let name = name.into();
        let index = self.known.thread(Thread { tid, pid, name });
        self.threads.insert(tid, index);
        index
    }

    /// Takes note of `# thread TID pid PID NAME`.
    fn comment(&mut self, line: &[u8]) -> Option<u32> {
        let line = String::from_utf8_lossy(line);
        let (tid, rest) = line.trim().strip_prefix("# thread ")?.split_once(" pid ")?;
        let (pid, name) = rest.split_once(' ').unwrap_or((rest, ""));
        Some(self.name_thread(tid.parse().ok()?, pid.parse().ok()?, name))
    }
}

/// Splits `file.c:name`. A C++ name has only double colons, except in `[abi:cxx11]`.
fn split_source(label: &str) -> (&str, &str) {
    label
        .split_once(':')
        .filter(|(source, name)| !name.starts_with(':') && !source.ends_with("[abi"))
        .unwrap_or(("", label))
}

impl<R: Read> Reader<R> {
    /// `name` is what messages call the source.
    pub fn new(source: R, name: String) -> Self {
        Self {
            lines: LineReader::new(source, name),
            names: Names::default(),
        }
    }
}

impl<R: Read> Source for Reader<R> {
    fn read(&mut self, events: &mut Vec<Event>, warnings: &mut Vec<String>) -> Result<bool> {
        let names = &mut self.names;
        self.lines.read(warnings, |line, fields| {
            let Some(fields) = fields else {
                names.comment(line);
                return;
            };
            events.push(Event {
                time: fields.time,
                call: fields.call,
                function: match fields.kind {
                    Kind::Lost => 0,
                    _ => names.function(quick::function(line, fields)),
                },
                thread: names.thread(fields.tid),
                depth: 0,
                cpu: fields.cpu,
                kind: fields.kind,
            });
        })
    }

    fn catalog(&self) -> &Catalog {
        &self.names.known.catalog
    }

    fn bytes_read(&self) -> u64 {
        self.lines.bytes_read()
    }
}
