//! Reads text as events.

use super::{Fields, LOCATION_MARK, LineReader, LineVisitor, quick};
use crate::events::{Catalog, Cataloguer, Event, Kind, Source};
use crate::trace::{Function, Thread};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::io::Read;

/// How many of the latest calls have their functions remembered.
const RECENT: usize = 256;

/// The events of the text of `trascii` or `tdiff`.
pub struct Reader<R> {
    lines: LineReader<R>,
    collector: Collector,
}

struct Collector {
    known: Cataloguer,
    functions: FxHashMap<Box<[u8]>, u32>,
    threads: FxHashMap<u32, u32>,
    /// The number and function of recent calls, which spares their ends a look-up.
    recent: [(u64, u32); RECENT],
    events: Vec<Event>,
}

impl LineVisitor for Collector {
    #[inline(always)]
    fn event(&mut self, text: &[u8], length: usize, fields: &Fields) {
        let slot = fields.call as usize % RECENT;
        let function = match self.recent[slot] {
            (call @ 1.., function) if call == fields.call && fields.kind != Kind::Enter => function,
            _ if fields.kind == Kind::Lost => 0,
            _ => {
                let start = quick::find(text, fields.event_end, b' ', false);
                let function = self.function(text[start..length].trim_ascii());
                self.recent[slot] = (fields.call, function);
                function
            }
        };
        let thread = self.thread(fields.tid);
        self.events.push(Event {
            time: fields.time,
            call: fields.call,
            function,
            thread,
            depth: 0,
            cpu: fields.cpu,
            kind: fields.kind,
        });
    }

    fn other(&mut self, line: &[u8]) {
        self.comment(line);
    }
}

impl Collector {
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
            collector: Collector {
                known: Cataloguer::default(),
                functions: FxHashMap::default(),
                threads: FxHashMap::default(),
                recent: [(0, 0); RECENT],
                events: Vec::new(),
            },
        }
    }
}

impl<R: Read> Source for Reader<R> {
    fn read(&mut self, events: &mut Vec<Event>, warnings: &mut Vec<String>) -> Result<bool> {
        let more = self.lines.read(warnings, &mut self.collector);
        events.append(&mut self.collector.events);
        more
    }

    fn catalog(&self) -> &Catalog {
        &self.collector.known.catalog
    }

    fn bytes_read(&self) -> u64 {
        self.lines.bytes_read()
    }
}
