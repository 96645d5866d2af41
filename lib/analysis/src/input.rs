//! Reads events on one thread while the caller uses them on another.

use crate::short::Shortener;
use crate::{Filter, Gaps, Observer, Progress, ShortNames, Soundness, Stacks, TextStream, Totals};
use anyhow::{Context, Result, bail, ensure};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use trtools_format::annotation::{Annotation, Placed, Placer};
use trtools_format::events::{Catalog, Event, Source};
use trtools_format::pattern::Matcher;
use trtools_format::text;
use trtools_format::trace::{Index, Origin, Reader, Recording, Start};

/// How many batches may wait for the caller.
const QUEUE: usize = 8;

/// Filtered events, from trace files or text.
pub struct Input {
    source: Box<dyn Source + Send>,
    filter: Filter,
    origin: Arc<Origin>,
    /// Whether it is all the files of a recording.
    is_whole: bool,
    shortener: Option<Shortener>,
    is_quiet: bool,
    /// Its progress bar.
    pub progress: Progress,
}

#[derive(Default)]
struct Batch {
    events: Vec<Event>,
    annotations: Vec<Annotation>,
    /// What the catalog gained since the batch before.
    additions: Catalog,
    warnings: Vec<String>,
    bytes_read: u64,
    is_last: bool,
}

impl Input {
    /// Reads a recording. With `mangled`, labels are the symbols themselves.
    pub fn recording(recording: Recording, mut filter: Filter, mangled: bool) -> Result<Self> {
        let is_whole = recording.is_whole();
        let origin = Arc::new(recording.origin()?);
        filter.set_origin(&origin)?;
        let start = filter.start(is_whole);
        let names = (filter.view.short && !mangled).then(|| ShortNames::of_recording(&recording));
        Ok(Self {
            is_whole,
            is_quiet: false,
            shortener: names.transpose()?.map(Shortener::new),
            progress: Progress::new(Some(recording.bytes())),
            source: Box::new(Reader::new(recording, start, mangled)?),
            filter,
            origin,
        })
    }

    /// Reads a recording that has an index, of which only the part from `start` on is needed.
    /// Labels stay whole, whatever `--short` says.
    pub fn indexed(index: &Index, mut filter: Filter, start: Start) -> Result<Self> {
        let is_whole = index.recording().is_whole();
        filter.set_origin(&index.origin)?;
        let start = match (filter.start(is_whole), start) {
            (Start::At(own) | Start::WithOpenCalls(own), Start::At(0)) => Start::WithOpenCalls(own),
            (_, Start::At(time)) if filter.pairs_calls() => Start::WithOpenCalls(time),
            _ => start,
        };
        Ok(Self {
            is_whole,
            is_quiet: false,
            shortener: None,
            progress: Progress::new(Some(index.recording().bytes())),
            source: Box::new(index.reader(start)?),
            filter,
            origin: index.origin.clone(),
        })
    }

    /// Reads trace files, a file of text, or with no paths standard input.
    pub fn traces_or_text(paths: &[PathBuf], filter: Filter) -> Result<Self> {
        let stream = match paths {
            [] => TextStream::open(None)?,
            [path] if Self::is_text(path) => TextStream::open(Some(path))?,
            [first, _, ..] if Self::is_text(first) => bail!(
                "{} is not a trace file; name trace files, or one file of text \
                 (two runs go after --compare)",
                first.display()
            ),
            _ => return Self::recording(crate::open_recording(paths)?, filter, false),
        };
        Ok(Self::text(stream, Vec::new(), filter))
    }

    /// Whether `path` is standard input, or a file that is no part of a recording.
    pub fn is_text(path: &Path) -> bool {
        path.as_os_str() == "-" || path.exists() && !path.is_dir() && !crate::is_recording(path)
    }

    /// Reads text, whose `start` has already been taken from the stream.
    pub fn text(stream: TextStream, start: Vec<u8>, filter: Filter) -> Self {
        let bytes = std::io::Cursor::new(start).chain(stream.file);
        Self {
            source: Box::new(text::Reader::new(bytes, stream.name)),
            shortener: (filter.view.short).then(|| Shortener::new(ShortNames::default())),
            filter,
            origin: Arc::default(),
            is_whole: false,
            is_quiet: false,
            progress: Progress::new(stream.size),
        }
    }

    /// For an input that has been read before: it does not repeat its warnings.
    pub fn again(self) -> Self {
        Self {
            is_quiet: true,
            ..self
        }
    }

    /// Where and when it was recorded. Text doesn't say.
    pub fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    /// What these patterns choose among its functions.
    pub fn matcher(&self, patterns: &[String]) -> Result<Matcher> {
        Matcher::with_origin(patterns, &self.origin)
    }

    /// Whether `--since` and `--until` take in this time of a recording.
    pub fn covers(&self, time: u64) -> bool {
        self.filter.times.contains(&time)
    }

    /// Stacks with room for as many open calls as this input may have.
    pub fn stacks<O: Observer>(&self, observer: O) -> Stacks<O> {
        let mut stacks = Stacks::new(observer);
        if self.is_whole {
            stacks.expect_all_ends();
        }
        stacks
    }

    /// Shows `observer` all the calls, and tells the user what could not be paired.
    pub fn observe<O: Observer>(self, observer: O) -> Result<(O, Catalog, Gaps)> {
        let (observer, catalog, gaps, _) = self.observe_and_total(observer)?;
        Ok((observer, catalog, gaps))
    }

    /// Like [`Self::observe`], and sums the annotations too.
    pub fn observe_and_total<O: Observer>(self, observer: O) -> Result<(O, Catalog, Gaps, Totals)> {
        let (mut stacks, mut totals) = (self.stacks(observer), Totals::default());
        let catalog = self.read_with_damage(|events, annotations, catalog, damage| {
            stacks.feed_annotated(events, annotations, catalog);
            totals.add_damage(damage);
            totals.add(annotations);
            Ok(())
        })?;
        let gaps = stacks.finish(&catalog);
        gaps.report();
        Ok((stacks.observer, catalog, gaps, totals))
    }

    /// Gives `sink` all the events in time order, and returns what they refer to.
    pub fn read(self, mut sink: impl FnMut(&[Event], &Catalog) -> Result<()>) -> Result<Catalog> {
        self.read_annotated(|events, _, catalog| sink(events, catalog))
    }

    /// Like [`Self::read`], and gives `sink` the annotations that belong among each batch of events.
    pub fn read_annotated(
        self,
        mut sink: impl FnMut(&[Event], &[Placed], &Catalog) -> Result<()>,
    ) -> Result<Catalog> {
        self.read_with_damage(|events, annotations, catalog, _| sink(events, annotations, catalog))
    }

    /// Like [`Self::read_annotated`], and gives `sink` a warning for whatever had to be skipped.
    pub fn read_with_damage(
        self,
        mut sink: impl FnMut(&[Event], &[Placed], &Catalog, &[String]) -> Result<()>,
    ) -> Result<Catalog> {
        let Self {
            source,
            mut filter,
            mut progress,
            mut shortener,
            is_quiet,
            origin,
            ..
        } = self;
        ensure!(
            !filter.has_time_of_day(),
            "text has no time of day; name the trace files, or give the time to trascii"
        );
        let (send_full, full) = sync_channel(QUEUE);
        let (send_used, used) = channel();
        // It is not joined: it may be waiting on a pipe, and ends at its next batch.
        std::thread::Builder::new().spawn(move || produce(source, &send_full, &used))?;

        let mut catalog = Catalog::default();
        let mut placer = Placer::default();
        let (mut warned, mut soundness) = (Vec::new(), Soundness::default());
        loop {
            let mut batch = full.recv().context("the reading thread failed")??;
            catalog.functions.append(&mut batch.additions.functions);
            catalog.threads.append(&mut batch.additions.threads);
            catalog.stalls.append(&mut batch.additions.stalls);
            catalog.is_coarse = batch.additions.is_coarse;
            if filter.view.strict {
                soundness.add(&batch.events, &batch.warnings);
            }
            let damage = batch.warnings.clone();
            batch.warnings.retain(|_| !is_quiet);
            progress.update(batch.bytes_read, &mut batch.warnings);
            let is_last = filter.apply(
                &mut batch.events,
                &mut batch.annotations,
                &catalog,
                batch.is_last,
            );
            soundness.has_events |= !batch.events.is_empty();
            (batch.annotations.drain(..))
                .filter(|annotation| filter.admits(annotation))
                .for_each(|annotation| placer.add(annotation));
            let complete_until = if is_last {
                u64::MAX
            } else {
                filter.complete_until()
            };
            let mut annotations = placer.place(&batch.events, complete_until);
            for warning in annotations
                .iter()
                .filter_map(|it| it.annotation.kind.warning)
            {
                if !is_quiet && !warned.contains(&warning) {
                    warned.push(warning);
                    progress.update(batch.bytes_read, &mut vec![warning.to_owned()]);
                }
            }
            let shown = (shortener.as_mut()).map(|it| it.update(&catalog, &mut annotations));
            sink(
                &batch.events,
                &annotations,
                shown.unwrap_or(&catalog),
                &damage,
            )?;
            if is_last {
                drop(progress);
                if !is_quiet {
                    filter.warn_if_unmatched(&catalog, &origin);
                }
                if filter.view.strict {
                    soundness.check()?;
                }
                return Ok(shortener.map_or(catalog, Shortener::into_catalog));
            }
            let _ = send_used.send(batch);
        }
    }
}

fn produce(mut source: Box<dyn Source>, full: &SyncSender<Result<Batch>>, used: &Receiver<Batch>) {
    let (mut functions, mut threads, mut stalls) = (0, 0, 0);
    loop {
        let mut batch = used.try_recv().unwrap_or_default();
        batch.events.clear();
        let outcome = source.read(&mut batch.events, &mut batch.warnings);
        batch.annotations.extend_from_slice(source.annotations());
        let catalog = source.catalog();
        (batch.additions.functions).extend_from_slice(&catalog.functions[functions..]);
        (batch.additions.threads).extend_from_slice(&catalog.threads[threads..]);
        (functions, threads) = (catalog.functions.len(), catalog.threads.len());
        (batch.additions.stalls).extend_from_slice(&catalog.stalls[stalls..]);
        (stalls, batch.additions.is_coarse) = (catalog.stalls.len(), catalog.is_coarse);
        batch.bytes_read = source.bytes_read();
        let is_last = !matches!(outcome, Ok(true));
        batch.is_last = is_last;
        if full.send(outcome.map(|_| batch)).is_err() || is_last {
            return;
        }
    }
}
