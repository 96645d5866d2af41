//! Merges a recording's files into one stream of events.

use super::decoder::Decoder;
use super::scan::{Scanner, describe};
use super::sections::Names;
use super::{ChunkHeader, Recording, cpu_file};
use crate::annotation::Annotation;
use crate::events::{Catalog, Event, Source};
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

/// About how many events one [`Source::read`] gives.
const BATCH: usize = 8192;

/// The events of a [`Recording`], in time order. Memory holds one chunk a file.
pub struct Reader {
    feeds: Vec<Feed>,
    /// The unfinished feeds, each with its next event's (time, order).
    queue: BinaryHeap<(Reverse<(u64, u64)>, usize)>,
    started: bool,
    shared: Shared,
    whole: Option<PathBuf>,
}

/// Where reading begins. Some earlier events may still come.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// The chunks that end before this time are skipped, apart from their lasting annotations.
    At(u64),
    /// They are skimmed instead, for the calls that are still open at this time.
    WithOpenCalls(u64),
}

impl Start {
    /// The times before which chunks are skipped, and entries are skimmed.
    pub(super) fn bounds(self) -> (u64, u64) {
        match self {
            Self::At(time) => (time, time),
            Self::WithOpenCalls(time) => (0, time),
        }
    }
}

/// The state and scratch memory that all the feeds share.
struct Shared {
    start: Start,
    names: Names,
    payload: Vec<u8>,
    zstd: zstd::bulk::Decompressor<'static>,
    warnings: Vec<String>,
}

/// One file's events.
struct Feed {
    cpu: u16,
    scanner: Scanner,
    chunk: ChunkHeader,
    decoder: Decoder,
    /// How many of the chunk's entries are early enough to be skimmed.
    early: usize,
    ahead: Vec<Event>,
    taken: usize,
}

impl Feed {
    /// Decodes the next events into `ahead`, which stays empty if the file has ended.
    fn refill(&mut self, shared: &mut Shared) -> Result<()> {
        self.ahead.clear();
        self.taken = 0;
        let (skip_to, skim_to) = shared.start.bounds();
        while self.ahead.is_empty() {
            let outcome = if self.decoder.is_finished() {
                let (payload, warnings) = (&mut shared.payload, &mut shared.warnings);
                let Some(chunk) = self.scanner.next_chunk(skip_to, payload, warnings)? else {
                    break;
                };
                self.chunk = chunk;
                let loaded =
                    (self.decoder).load(&self.chunk, payload, &mut shared.zstd, &mut shared.names);
                self.early = match self.chunk.last_time < skim_to {
                    true => usize::MAX,
                    false => self.decoder.entries_before(skim_to),
                };
                loaded
            } else {
                let skim = self.decoder.skims_within(self.early);
                self.decoder.decode(self.cpu, skim, &mut self.ahead)
            };
            if self.chunk.last_time < skip_to {
                self.ahead.clear();
                self.decoder.annotations.retain(|it| it.kind.is_lasting());
            }
            for annotation in self.decoder.annotations.drain(..) {
                shared.names.annotate(annotation);
            }
            if outcome.is_none() {
                self.decoder.abandon();
                shared.warnings.push(format!(
                    "{}: a chunk is malformed; missing: some or all of {}",
                    self.scanner.path.display(),
                    describe(&self.chunk)
                ));
            }
        }
        Ok(())
    }

    /// The time and order of the next event.
    #[inline]
    fn peek(&mut self, shared: &mut Shared) -> Result<Option<(u64, u64)>> {
        if self.taken == self.ahead.len() {
            self.refill(shared)?;
        }
        Ok((self.ahead.get(self.taken)).map(|event| (event.time, self.decoder.order())))
    }
}

impl Reader {
    /// With `mangled`, labels are not demangled.
    pub fn new(mut recording: Recording, start: Start, mangled: bool) -> Result<Self> {
        let mut names = Names::new(mangled);
        let (skip_to, _) = start.bounds();
        // A label must never change, yet it depends on whether another function has the same
        // name, perhaps in a library that is loaded late. So all the names are read first.
        recording.search_tables(skip_to, |sections| {
            sections.each_function(|function| _ = names.note(function));
            ControlFlow::Continue(())
        })?;
        names.known.catalog.is_coarse = recording.is_coarse();
        for (_, file) in &mut recording.files {
            file.keeps_lasting = true;
        }
        Self::with_names(recording, start, names)
    }

    pub(super) fn with_names(recording: Recording, start: Start, names: Names) -> Result<Self> {
        let feed = |(cpu, scanner)| Feed {
            cpu,
            scanner,
            chunk: ChunkHeader::default(),
            decoder: Decoder::default(),
            early: 0,
            ahead: Vec::new(),
            taken: 0,
        };
        Ok(Self {
            feeds: recording.files.into_iter().map(feed).collect(),
            queue: BinaryHeap::new(),
            started: false,
            shared: Shared {
                start,
                names,
                payload: Vec::new(),
                zstd: zstd::bulk::Decompressor::new()?,
                warnings: recording.warnings,
            },
            whole: recording.whole,
        })
    }

    #[inline]
    fn enqueue(&mut self, index: usize) -> Result<()> {
        if let Some(key) = self.feeds[index].peek(&mut self.shared)? {
            self.queue.push((Reverse(key), index));
        }
        Ok(())
    }

    /// Appends the events of one feed that come before any other feed's next.
    #[inline]
    fn take_turn(&mut self, index: usize, order: u64, out: &mut Vec<Event>) -> Result<()> {
        let feed = &mut self.feeds[index];
        let rival = (self.queue.peek()).map_or((u64::MAX, u64::MAX), |&(Reverse(key), _)| key);
        let ahead = &feed.ahead[feed.taken..];
        if ahead.last().is_some_and(|last| last.time < rival.0) {
            // Decoding straight into `out` would be slower. The core that used the last batch
            // still has that memory in its cache, and one bulk copy takes it back fastest.
            out.extend_from_slice(ahead);
            feed.taken = feed.ahead.len();
        } else {
            for event in ahead
                .iter()
                .take_while(|event| (event.time, order) <= rival)
            {
                out.push(*event);
                feed.taken += 1;
            }
        }
        self.enqueue(index)
    }

    fn report_missing_files(&mut self) {
        let Some(out) = self.whole.take() else { return };
        let listed = (self.feeds.iter()).find_map(|feed| feed.scanner.listed_cpus.as_ref());
        for &cpu in listed.into_iter().flatten() {
            if !self.feeds.iter().any(|feed| u64::from(feed.cpu) == cpu) {
                (self.shared.warnings).push(missing(&cpu_file(&out, cpu as u32)));
            }
        }
    }
}

pub(super) fn missing(file: &Path) -> String {
    format!("{} is missing, with all its events", file.display())
}

impl Source for Reader {
    fn read(&mut self, events: &mut Vec<Event>, warnings: &mut Vec<String>) -> Result<bool> {
        self.shared.names.known.annotations.clear();
        if !std::mem::replace(&mut self.started, true) {
            (0..self.feeds.len()).try_for_each(|index| self.enqueue(index))?;
        }
        while events.len() < BATCH
            && let Some((Reverse((_, order)), index)) = self.queue.pop()
        {
            self.take_turn(index, order, events)?;
        }
        if self.queue.is_empty() {
            self.report_missing_files();
        }
        self.shared.names.known.mark_stalled(events);
        warnings.append(&mut self.shared.warnings);
        Ok(!self.queue.is_empty())
    }

    fn annotations(&self) -> &[Annotation] {
        &self.shared.names.known.annotations
    }

    fn catalog(&self) -> &Catalog {
        &self.shared.names.complete().known.catalog
    }

    fn bytes_read(&self) -> u64 {
        self.feeds.iter().map(|feed| feed.scanner.offset).sum()
    }
}
