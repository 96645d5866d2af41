//! Reads text as events.

use super::annotations::{parse_unended, split_last_column};
use super::{COARSE, Fields, LOCATION_MARK, LineReader, LineVisitor, parse_annotation, quick};
use crate::annotation::{Annotation, AnnotationKind, MAX_UNENDED, Scope};
use crate::events::{Catalog, Cataloguer, Event, Kind, Source};
use crate::pattern::split_label;
use crate::trace::{Function, Thread};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::io::Read;
use std::ops::Range;
use trtools_cli::decode_field;

/// How many short names are remembered outside the hash table, and how short they are.
const RECENT: usize = 4096;
const SHORT: usize = 32;
/// About how many events one [`Source::read`] gives, if they are waiting.
const BATCH: usize = 8192;

/// The events of the text of `trascii` or `tdiff`.
pub struct Reader<R> {
    lines: LineReader<R>,
    collector: Collector,
}

struct Collector {
    known: Cataloguer,
    functions: FxHashMap<Box<[u8]>, u32>,
    threads: FxHashMap<u32, u32>,
    /// A cache in front of `functions`. Each key is a short name and its line end, padded with zeros.
    recent: Box<[([u64; SHORT / 8], u32); RECENT]>,
    /// The latest event's `tid` and thread.
    latest: Option<(u32, u32)>,
    events: Vec<Event>,
    /// The calls that comments have listed for the gap that comes next.
    unended: Vec<u64>,
}

impl LineVisitor for Collector {
    #[inline(always)]
    fn event(&mut self, text: &[u8], length: usize, fields: &Fields) {
        let function = match fields.kind {
            Kind::Lost => 0,
            _ => self.function(
                text,
                quick::find(text, fields.event_end, b' ', false)..length,
                fields,
            ),
        };
        let thread = match self.latest {
            Some((tid, thread)) if tid == fields.tid => thread,
            _ => self.thread(fields.tid),
        };
        self.events.push(event_of(fields, function, thread));
    }

    fn other(&mut self, line: &[u8]) {
        if let Some(mut annotation) = parse_annotation(line) {
            if annotation.kind.hides_events {
                annotation.unended = std::mem::take(&mut self.unended);
            }
            self.known.annotate(annotation);
        } else if let Some(calls) = parse_unended(line) {
            let room = MAX_UNENDED - self.unended.len();
            self.unended.extend(calls.take(room));
        }
        let line = decode_field(line).replace('\t', " ");
        self.known.catalog.is_coarse |= line.trim_ascii_end().ends_with(COARSE);
        self.comment(&line);
    }
}

#[inline(always)]
fn event_of(fields: &Fields, function: u32, thread: u32) -> Event {
    Event {
        time: fields.time,
        call: fields.call,
        function,
        thread,
        depth: 0,
        cpu: fields.cpu,
        kind: fields.kind,
        is_stalled: false,
    }
}

impl Collector {
    /// The function that the last column names. A short name that was seen
    /// lately is found with no branch on its length.
    #[inline(always)]
    fn function(&mut self, text: &[u8], name: Range<usize>, fields: &Fields) -> u32 {
        static KEPT: [[u8; SHORT]; 2] = [[u8::MAX; SHORT], [0; SHORT]];
        let (Some(bytes), 1..SHORT) = (text[name.start..].first_chunk::<SHORT>(), name.len())
        else {
            return self.look_up(&text[name], fields.clone()).0;
        };
        let mask = &KEPT.as_flattened()[SHORT - name.len() - 1..][..SHORT];
        let word = |bytes: &[u8], at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
        let key: [u64; SHORT / 8] = std::array::from_fn(|at| word(bytes, at) & word(mask, at));
        let mixed = key[0] ^ key[1].rotate_left(19) ^ key[2].rotate_left(37) ^ key[3];
        let slot = (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2())) as usize;
        if self.recent[slot].0 != key {
            match self.look_up(&text[name], fields.clone()) {
                (function, true) => return function,
                (function, false) => self.recent[slot] = (key, function),
            }
        }
        self.recent[slot].1
    }

    /// Returns the function, and whether annotations followed its name. A column with
    /// annotations is never a key of `functions`, so one that is found there has none.
    #[inline(never)]
    fn look_up(&mut self, column: &[u8], fields: Fields) -> (u32, bool) {
        let column = column.trim_ascii();
        if let Some(&index) = self.functions.get(column) {
            return (index, false);
        }
        let (written, annotations) = split_last_column(column);
        let function = match self.functions.get(written) {
            Some(&index) => index,
            None => self.add_function(written),
        };
        if let Some(text) = annotations
            && let Some(kind) = AnnotationKind::find(|kind| kind.scope == Scope::Event)
        {
            let event = event_of(&fields, function, self.thread(fields.tid));
            let annotation = Annotation::on_next_event(kind, &decode_field(text));
            self.known.annotate(annotation.attached_to(&event));
        }
        (function, annotations.is_some())
    }

    #[cold]
    fn add_function(&mut self, written: &[u8]) -> u32 {
        let text = decode_field(written);
        let label = text.split(LOCATION_MARK).next().unwrap_or_default();
        let (source, name) = split_label(label).unwrap_or(("", label));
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
        let index = match self.threads.get(&tid) {
            Some(&index) => index,
            None => self.name_thread(tid, 0, ""),
        };
        self.latest = Some((tid, index));
        index
    }

    #[cold]
    fn name_thread(&mut self, tid: u32, pid: u32, name: &str) -> u32 {
        let name = name.into();
        let index = self.known.thread(Thread { tid, pid, name });
        self.threads.insert(tid, index);
        self.latest = None;
        index
    }

    /// Takes note of `# thread TID pid PID NAME`.
    fn comment(&mut self, line: &str) -> Option<u32> {
        let (tid, rest) = line.trim().split_once("# thread ")?.1.split_once(" pid ")?;
        let (pid, name) = rest.split_once(' ').unwrap_or((rest, ""));
        Some(self.name_thread(tid.parse().ok()?, pid.parse().ok()?, name))
    }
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
                recent: Box::new([Default::default(); RECENT]),
                latest: None,
                events: Vec::new(),
                unended: Vec::new(),
            },
        }
    }
}

impl<R: Read> Source for Reader<R> {
    fn read(&mut self, events: &mut Vec<Event>, warnings: &mut Vec<String>) -> Result<bool> {
        self.collector.known.annotations.clear();
        std::mem::swap(events, &mut self.collector.events);
        let more = loop {
            let more = self.lines.read(warnings, &mut self.collector);
            let has_room = self.collector.events.len() < BATCH;
            if !(matches!(more, Ok(true)) && has_room && self.lines.is_behind()) {
                break more;
            }
        };
        std::mem::swap(events, &mut self.collector.events);
        self.collector.known.mark_stalled(events);
        more
    }

    fn annotations(&self) -> &[Annotation] {
        &self.collector.known.annotations
    }

    fn catalog(&self) -> &Catalog {
        &self.collector.known.catalog
    }

    fn bytes_read(&self) -> u64 {
        self.lines.bytes_read()
    }
}
