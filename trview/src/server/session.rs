//! One recording that is being served: its overview, and what has been worked out since.

use crate::args::Args;
use crate::head::head;
use crate::json::{Writer, object};
use crate::query::call::typical;
use crate::query::summary::Summary;
use crate::query::survey::Survey;
use crate::timeline::{Bar, Overview, Slicer, Window, flag};
use crate::trace::{Batch, Task, Trace};
use anyhow::{Context, Result, bail, ensure};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard};
use trtools_analysis::Stacks;
use trtools_analysis::worst::Typical;
use trtools_format::annotation::SWITCH;
use trtools_format::events::Catalog;
use trtools_format::trace::Recording;

const KEPT_TYPICALS: usize = 16;
/// The share of the progress bar that is for the index.
const INDEXING: f64 = 0.1;

/// A panic has been printed already, and what it left is still the best that there is.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first and last times of a span, or `None` for the whole trace.
pub type Span = Option<[u64; 2]>;

type KeptSummary = (Span, Arc<Summary>);

#[derive(Default)]
pub struct Session {
    /// The reading of the index, and then the first pass.
    pub task: Task,
    trace: OnceLock<Trace>,
    timeline: OnceLock<RwLock<Timeline>>,
    /// Held while one waits for the timeline, so that the first pass lets a reader in.
    turn: Mutex<()>,
    failure: OnceLock<String>,
    /// That of the whole trace, and that of the latest span.
    summaries: [Mutex<Option<KeptSummary>>; 2],
    typicals: Mutex<Vec<(u32, Arc<Option<Typical>>)>>,
}

struct Timeline {
    stacks: Stacks<Slicer<Overview>>,
    survey: Survey,
    /// How many more events the tile takes.
    room: usize,
    is_whole: bool,
}

impl Timeline {
    /// Ends a tile wherever it is full and the time moves on.
    fn feed(
        &mut self,
        batch: Batch,
        before: u64,
        tile_events: usize,
        catalog: &Catalog,
    ) -> Result<()> {
        let last_time = match self.room.checked_sub(1) {
            Some(last) => batch.events.get(last).map_or(u64::MAX, |event| event.time),
            None => before,
        };
        batch.split_at(last_time.saturating_add(1), |part, is_later| {
            if is_later {
                self.stacks.observer.sink.end_tile(part.events[0].time)?;
                self.room = tile_events;
                return self.feed(part, last_time, tile_events, catalog);
            }
            self.room = self.room.saturating_sub(part.events.len());
            self.stacks
                .feed_annotated(part.events, part.annotations, catalog);
            Ok(())
        })
    }
}

impl Session {
    /// Makes the overview. Other threads can draw the part that is done meanwhile.
    pub fn load(&self, recording: Recording, title: String, args: Arc<Args>) -> Result<()> {
        let trace = Trace::new(recording, title, args, &self.task);
        let outcome = trace.and_then(|trace| self.read(self.trace.get_or_init(|| trace)));
        outcome.inspect_err(|error| _ = self.failure.set(format!("{error:#}")))
    }

    fn read(&self, trace: &Trace) -> Result<()> {
        let (input, tile_events) = (trace.first_input()?, trace.args.tile_events as usize);
        let is_unfiltered = trace.args.filter()?.is_empty();
        let overview = Overview::new(is_unfiltered);
        self.task.advance(0, 1);
        let timeline = self.timeline.get_or_init(|| {
            RwLock::new(Timeline {
                stacks: input.stacks(Slicer::new(overview, trace.catalog(), &trace.index.holes)),
                survey: Survey::new(&trace.index.warnings),
                room: tile_events,
                is_whole: false,
            })
        });
        let write = || {
            let _turn = lock(&self.turn);
            timeline.write().unwrap_or_else(PoisonError::into_inner)
        };
        input.read_with_damage(|events, annotations, catalog, damage| {
            ensure!(!self.task.is_cancelled.load(Relaxed), "it was called off");
            let (mut timeline, batch) = (
                write(),
                Batch {
                    events,
                    annotations,
                },
            );
            let before = timeline.survey.times.map_or(0, |[_, last]| last);
            timeline.survey.add(batch, damage);
            match is_unfiltered {
                true => self
                    .task
                    .advance(timeline.survey.events, trace.index.events),
                false => self.task.advance(before, trace.index.end),
            }
            timeline.feed(batch, before, tile_events, catalog)
        })?;
        let mut timeline = write();
        timeline.survey.gaps = timeline.stacks.finish(trace.catalog());
        timeline.survey.gaps.report();
        timeline
            .stacks
            .observer
            .sink
            .end_tile(trace.index.end.saturating_add(1))?;
        timeline.is_whole = true;
        Ok(())
    }

    pub fn trace(&self) -> Result<&Trace> {
        self.trace.get().context("the trace is still being opened")
    }

    fn timeline(&self) -> Option<RwLockReadGuard<'_, Timeline>> {
        let _turn = lock(&self.turn);
        Some(
            self.timeline
                .get()?
                .read()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// Whether a thread has switched stacks in the part that has been read.
    pub fn has_coroutines(&self) -> bool {
        (self.timeline()).is_some_and(|timeline| timeline.survey.totals.count(&SWITCH) > 0)
    }

    /// A `Status` of `page/types.js`.
    pub fn status(&self) -> Result<String> {
        if let Some(failure) = self.failure.get() {
            bail!("{failure}");
        }
        let Some(timeline) = self.timeline() else {
            return Ok(object([(
                "progress",
                (INDEXING * self.task.progress()).to_string(),
            )]));
        };
        let (trace, slicer) = (self.trace()?, &timeline.stacks.observer);
        let progress = match timeline.is_whole {
            true => 1.0,
            false => INDEXING + (0.999 - INDEXING) * self.task.progress(),
        };
        Ok(object([
            ("progress", progress.to_string()),
            ("readUntil", slicer.sink.time.to_string()),
            ("end", trace.index.end.to_string()),
            (
                "head",
                head(trace, &timeline.survey, &slicer.lanes, usize::MAX),
            ),
        ]))
    }

    pub fn window(&self, window: &Window) -> Result<String> {
        let (trace, timeline) = (
            self.trace()?,
            self.timeline().context("the trace is not open yet")?,
        );
        let slicer = &timeline.stacks.observer;
        let mut sketch = slicer.sink.sketch(window, &trace.index)?;
        let end = slicer.sink.time;
        for bar in slicer.lanes.iter().flat_map(|lane| &lane.open) {
            let flags = bar.flags | flag::NO_END;
            let bar = Bar { end, flags, ..*bar };
            if bar.start < end && window.has(&bar) {
                sketch.add(&bar);
            }
        }
        drop(timeline);
        let mut writer = Writer::new(trace);
        let bars = writer.bars(&sketch.bars);
        Ok(writer.finish([("bars", bars)]))
    }

    pub fn summary(&self, span: Span, task: &Task) -> Result<Arc<Summary>> {
        let slot = &self.summaries[usize::from(span.is_some())];
        if let Some((_, summary)) = lock(slot).as_ref().filter(|it| it.0 == span) {
            return Ok(summary.clone());
        }
        let summary = Arc::new(match span {
            Some(span) => Summary::of_span(self.trace()?, span, task)?,
            None => Summary::of_all(self.trace()?, task)?,
        });
        *lock(slot) = Some((span, summary.clone()));
        Ok(summary)
    }

    /// A function's typical call, if that has been worked out.
    pub fn known_typical(&self, function: u32) -> Option<Arc<Option<Typical>>> {
        let typicals = lock(&self.typicals);
        typicals
            .iter()
            .find(|it| it.0 == function)
            .map(|it| it.1.clone())
    }

    pub fn find_typical(&self, function: u32, task: &Task) -> Result<()> {
        if self.known_typical(function).is_none() {
            let found = Arc::new(typical(self.trace()?, function, task)?);
            let mut typicals = lock(&self.typicals);
            typicals.insert(0, (function, found));
            typicals.truncate(KEPT_TYPICALS);
        }
        Ok(())
    }
}
