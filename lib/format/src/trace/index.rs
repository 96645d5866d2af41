//! A recording that is read many times, from any time on, with one catalog for all readers.

use super::layout::section;
use super::reader::{Reader, Start};
use super::scan::Scanner;
use super::sections::{Names, Sections};
use super::{Origin, Recording, cpu_file};
use crate::events::Catalog;
use anyhow::Result;
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::Arc;

/// All the names in a recording, and where its chunks lie. It takes 16 bytes a chunk.
pub struct Index {
    recording: Recording,
    /// For each file, the last time of each sound chunk, and an offset from which it is the next.
    chunks: Vec<Vec<(u64, u64)>>,
    names: Arc<Names>,
    /// Where and when it was recorded.
    pub origin: Arc<Origin>,
    /// The times at which some CPU's events may be missing because of damage, by their starts.
    pub holes: Vec<Range<u64>>,
    /// What is damaged or missing.
    pub warnings: Vec<String>,
    /// How many events the chunks' headers promise.
    pub events: u64,
    /// The time of the last entry.
    pub end: u64,
}

impl Index {
    /// Checks every chunk, and tells `progress` how many bytes are done.
    /// With `mangled`, labels are not demangled.
    pub fn new(recording: Recording, mangled: bool, mut progress: impl FnMut(u64)) -> Result<Self> {
        let (mut names, mut warnings) = (Names::new(mangled), recording.warnings.clone());
        let mut zstd = zstd::bulk::Decompressor::new()?;
        let (mut payload, mut sections) = (Vec::new(), Sections::default());
        let (mut functions, mut seen) = (Vec::new(), FxHashSet::default());
        let (mut chunks, mut holes, mut listed) = (Vec::new(), Vec::new(), None);
        let (mut events, mut end, mut bytes) = (0, 0, 0);
        for (_, file) in &recording.files {
            let (mut scanner, mut places) = (file.reopen()?, Vec::new());
            loop {
                let (offset, warned) = (scanner.offset, warnings.len());
                let chunk = scanner.next_chunk(0, &mut payload, &mut warnings)?;
                if warnings.len() > warned {
                    let from = places.last().map_or(0, |&(time, _)| time);
                    holes.push(from..chunk.as_ref().map_or(u64::MAX, |it| it.first_time));
                }
                let Some(chunk) = chunk else { break };
                places.push((chunk.last_time, offset));
                (events, end) = (events + u64::from(chunk.events), end.max(chunk.last_time));
                progress(bytes + scanner.offset);
                // A malformed chunk is reported when its events are read.
                sections.unpack(&payload, section::THREADS, &mut zstd);
                sections.each_thread(|thread| _ = names.known.thread(thread));
                sections.each_function(|function| {
                    if !seen.contains(function) {
                        names.note(function);
                        seen.insert(function.clone());
                        functions.push(function.clone());
                    }
                });
            }
            bytes += scanner.size;
            chunks.push(places);
            listed = listed.or(scanner.listed_cpus);
        }
        drop(seen);
        functions.into_iter().for_each(|it| _ = names.function(&it));
        names.known.catalog.is_coarse = recording.is_coarse();
        for cpu in listed.into_iter().flatten() {
            if !recording.files.iter().any(|it| u64::from(it.0) == cpu) {
                holes.push(0..u64::MAX);
                warnings.push(match &recording.whole {
                    Some(out) => super::reader::missing(&cpu_file(out, cpu as u32)),
                    None => format!("CPU {cpu}'s file was not named, so its events are missing"),
                });
            }
        }
        holes.sort_by_key(|hole| hole.start);
        Ok(Self {
            origin: recording.origin()?.into(),
            recording,
            chunks,
            names: Arc::new(names),
            holes,
            warnings,
            events,
            end,
        })
    }

    /// Every function and thread. All of its readers use these indexes.
    pub fn catalog(&self) -> &Catalog {
        &self.names.known.catalog
    }

    /// Its files.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// A reader. With [`Start::At`] it goes straight to that time, and so passes over
    /// even the annotations that hold for the rest of the trace.
    pub fn reader(&self, start: Start) -> Result<Reader> {
        let (since, _) = start.bounds();
        let open = |((cpu, file), chunks): (&(u16, Scanner), &Vec<(u64, u64)>)| {
            let mut scanner = file.reopen()?;
            let skipped = chunks.partition_point(|&(time, _)| time < since);
            if let Some(&(_, offset)) = chunks.get(skipped).or(chunks.last()) {
                scanner.offset = offset;
            }
            Ok((*cpu, scanner))
        };
        let files = self.recording.files.iter().zip(&self.chunks).map(open);
        let recording = Recording {
            files: files.collect::<Result<_>>()?,
            whole: self.recording.whole.clone(),
            warnings: self.recording.warnings.clone(),
        };
        Reader::with_names(recording, start, Names::sharing(self.names.clone()))
    }
}
