//! Chooses events by thread, `--hide`, function, depth, duration and time, in that order.

mod flags;
mod hide;
mod moment;
mod slower;
mod under;

pub use flags::{CallFlags, ScopeFlags, ViewFlags};
pub use hide::advise_hiding;
pub use moment::spell_moment;

use crate::Stacks;
use anyhow::{Result, ensure};
use hide::Hide;
use moment::is_time_of_day;
use slower::Slower;
use std::ops::RangeInclusive;
use std::sync::Arc;
use trtools_format::annotation::{Annotation, Placer, SCHED};
use trtools_format::events::{Catalog, Event, Kind};
use trtools_format::pattern::{Matcher, Selection};
use trtools_format::trace::{Origin, Start, WallClock};
use under::Under;

/// All the filters of one command line.
pub struct Filter {
    tids: Vec<u32>,
    pub(crate) times: RangeInclusive<u64>,
    depth: Option<u32>,
    pub(crate) view: ViewFlags,
    hide: Option<Stacks<Hide>>,
    /// The patterns of `under`.
    chosen: Vec<String>,
    /// The functions that the user asked about.
    expected: Vec<String>,
    under: Option<Stacks<Under>>,
    slower: Option<Stacks<Slower>>,
    /// The annotations that leave calls without an end or suspend them, on their way to each stage.
    cuts: [Placer; 3],
    now: u64,
    /// Whether it may drop `sched:` calls, so that what passes must not claim to have them all.
    drops_switches: bool,
}

fn hides_switches(view: &ViewFlags) -> Result<bool> {
    let hidden = Selection::from_args(&view.hide, &[])?;
    let is_hidden = |name| hidden.matches(name, "sched");
    Ok(!view.hide.is_empty() && ["blocked", "preempted"].into_iter().any(is_hidden))
}

impl Filter {
    /// Checks the flags.
    pub fn new(scope: &ScopeFlags, calls: &CallFlags) -> Result<Self> {
        Self::with_view(scope, &ViewFlags::default(), calls)
    }

    /// The same, with `--hide`, `--short` and `--strict`.
    pub fn with_view(scope: &ScopeFlags, view: &ViewFlags, calls: &CallFlags) -> Result<Self> {
        let times = scope.since.unwrap_or(0)..=scope.until.unwrap_or(u64::MAX);
        ensure!(
            !times.is_empty() || is_time_of_day(*times.start()) != is_time_of_day(*times.end()),
            "--since is later than --until; a time without a unit is in microseconds"
        );
        let under = Under::new(Matcher::new(&calls.func)?, calls.depth);
        let hide = Hide::new(Matcher::new(&view.hide)?);
        Ok(Self {
            tids: scope.tid.clone(),
            times,
            depth: calls.depth.filter(|_| calls.func.is_empty()),
            view: view.clone(),
            hide: (!view.hide.is_empty()).then(|| Stacks::new(hide)),
            chosen: calls.func.clone(),
            expected: calls.func.clone(),
            under: (!calls.func.is_empty()).then(|| Stacks::new(under)),
            slower: calls.slower.map(|least| Stacks::new(Slower::new(least))),
            cuts: Default::default(),
            now: 0,
            drops_switches: calls.depth.is_some()
                || calls.slower.is_some()
                || hides_switches(view)?,
        })
    }

    /// Warns if `--hide` drops the functions of these patterns, which the user has asked about.
    pub fn expecting(self, patterns: &[String]) -> Self {
        let expected = patterns.to_vec();
        Self { expected, ..self }
    }

    /// Whether it passes every event.
    pub fn is_empty(&self) -> bool {
        self.tids.is_empty()
            && self.times == (0..=u64::MAX)
            && self.depth.is_none()
            && !self.pairs_calls()
    }

    /// Whether any of its stages must know the calls that are open.
    pub(crate) fn pairs_calls(&self) -> bool {
        self.hide.is_some() || self.under.is_some() || self.slower.is_some()
    }

    /// Whether `--since` or `--until` is a time of day, and not yet one of the trace.
    pub(crate) fn has_time_of_day(&self) -> bool {
        is_time_of_day(*self.times.start()) || is_time_of_day(*self.times.end())
    }

    /// Prepares it for a recording.
    pub(crate) fn set_origin(&mut self, origin: &Arc<Origin>) -> Result<()> {
        let hidden = self.hide.iter_mut().map(|it| &mut it.observer.matcher);
        let chosen = self.under.iter_mut().map(|it| &mut it.observer.matcher);
        hidden.chain(chosen).for_each(|it| it.set_origin(origin));
        if self.has_time_of_day() {
            self.convert_times(&origin.wall)?;
        }
        Ok(())
    }

    /// Turns any times of day into the trace's own.
    fn convert_times(&mut self, clock: &WallClock) -> Result<()> {
        let (since, until) = self.times.clone().into_inner();
        let began = jiff::Timestamp::from_nanosecond(clock.unix_ns(0).into())?;
        ensure!(
            !is_time_of_day(until) || until >= clock.unix_ns(0),
            "--until is before the recording, which began at {began:.6}; a time without an offset is UTC"
        );
        let convert = |time| {
            if is_time_of_day(time) {
                clock.time(time)
            } else {
                time
            }
        };
        self.times = convert(since)..=convert(until);
        ensure!(
            !self.times.is_empty(),
            "--since is later than --until; the recording began at {began:.6}"
        );
        Ok(())
    }

    /// Where to begin reading a recording, which `is_whole` if it has all its CPUs.
    pub(crate) fn start(&mut self, is_whole: bool) -> Start {
        if is_whole {
            self.hide.iter_mut().for_each(Stacks::expect_all_ends);
            self.under.iter_mut().for_each(Stacks::expect_all_ends);
            self.slower.iter_mut().for_each(Stacks::expect_all_ends);
        }
        let since = *self.times.start();
        match (
            self.hide.is_some() || self.under.is_some(),
            &mut self.slower,
        ) {
            (false, None) => Start::At(since),
            (false, Some(slower)) if is_whole => Start::At(slower.observer.look_back_from(since)),
            _ => Start::WithOpenCalls(since),
        }
    }

    /// Replaces `events` with the next that pass, and returns whether they are the last.
    pub(crate) fn apply(
        &mut self,
        events: &mut Vec<Event>,
        annotations: &mut Vec<Annotation>,
        catalog: &Catalog,
        is_last: bool,
    ) -> bool {
        self.now = events.last().map_or(self.now, |event| event.time);
        let lookahead = self
            .slower
            .as_ref()
            .map_or(0, |slower| slower.observer.least);
        let is_last = is_last || self.now > self.times.end().saturating_add(lookahead);
        if !self.tids.is_empty() {
            events.retain(|event| self.tids.contains(&catalog.thread(event.thread).tid));
        }
        let complete_until = if is_last { u64::MAX } else { self.now };
        let place = |placer: &mut Placer, events: &[Event], annotations: &[Annotation]| {
            let cuts = (annotations.iter()).filter(|it| {
                it.kind.ends_function || it.kind.changes_stack || !it.unended.is_empty()
            });
            cuts.for_each(|cut| placer.add(cut.clone()));
            placer.place(events, complete_until)
        };
        if let Some(hide) = &mut self.hide {
            let cuts = place(&mut self.cuts[0], events, annotations);
            hide.feed_annotated(events, &cuts, catalog);
            events.clear();
            std::mem::swap(events, &mut hide.observer.kept);
            annotations.retain(|annotation| !annotation.kind.changes_stack);
            annotations.append(&mut hide.observer.switches);
        }
        if let Some(depth) = self.depth {
            events.retain(|event| event.depth < depth || event.kind == Kind::Lost);
        }
        if let Some(under) = &mut self.under {
            let cuts = place(&mut self.cuts[1], events, annotations);
            under.feed_annotated(events, &cuts, catalog);
            events.clear();
            std::mem::swap(events, &mut under.observer.kept);
        }
        if let Some(slower) = &mut self.slower {
            let cuts = place(&mut self.cuts[2], events, annotations);
            slower.feed_annotated(events, &cuts, catalog);
            events.clear();
            slower.observer.release(self.now, is_last, events);
        }
        if self.times != (0..=u64::MAX) {
            events.retain(|event| self.times.contains(&event.time));
        }
        is_last
    }

    /// Whether an annotation touches the chosen threads and times.
    pub(crate) fn admits(&self, annotation: &Annotation) -> bool {
        let is_chosen = |tid| self.tids.is_empty() || self.tids.contains(&tid);
        annotation.tid.is_none_or(is_chosen)
            && !(self.drops_switches && *annotation.kind == SCHED)
            && annotation.times.start <= *self.times.end()
            && (annotation.times.end >= *self.times.start() || annotation.kind.is_lasting())
    }

    /// The time before which no more events will pass.
    pub(crate) fn complete_until(&self) -> u64 {
        let held = (self.slower.as_ref()).and_then(|slower| slower.observer.earliest_waiting());
        held.unwrap_or(self.now)
    }

    /// Warns of an empty input, and of the threads and functions that were asked for and never seen.
    pub(crate) fn warn_if_unmatched(&mut self, catalog: &Catalog, origin: &Arc<Origin>) {
        if catalog.threads.is_empty() {
            trtools_cli::warn("there are no events here");
        }
        for &tid in &self.tids {
            if !catalog.threads.iter().any(|known| known.thread.tid == tid) {
                trtools_cli::warn(format_args!("thread {tid} has no events here"));
            }
        }
        let hidden = self.hide.iter().map(|hide| &hide.observer.matcher);
        let chosen = self.under.iter().map(|under| &under.observer.matcher);
        (hidden.chain(chosen))
            .flat_map(|matcher| matcher.unmatched(catalog))
            .for_each(trtools_cli::warn);
        advise_hiding(&self.chosen, catalog, origin);
        if let Some(hide) = &mut self.hide {
            hide.observer
                .warn_if_hidden(&self.expected, catalog, origin);
        }
    }
}
