//! Single calls: one by its number, a function's typical one, and those of some length.

use crate::trace::{Task, Trace};
use crate::values::CallValues;
use anyhow::Result;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use trtools_analysis::worst::{Calls, Explanation, Typical};
use trtools_analysis::{Frame, Observer, Step};
use trtools_format::annotation::Annotation;
use trtools_format::events::{Catalog, Event};
use trtools_format::trace::Start;

/// What is known of one call.
#[derive(Default)]
pub struct Facts {
    /// Its length and its self time, if both its ends are timed.
    pub times: Option<[u64; 2]>,
    pub values: String,
    pub explanation: Option<Box<Explanation>>,
}

/// Waits for one call to be over.
#[derive(Default)]
struct Watcher {
    call: u64,
    values: CallValues,
    found: Option<Facts>,
}

impl Watcher {
    #[inline(always)]
    fn note(&mut self, frame: &Frame<()>, duration: Option<u64>, values: String) {
        if frame.call == self.call {
            self.found = Some(Facts {
                times: duration.map(|duration| [duration, frame.own]),
                values,
                explanation: None,
            });
        }
    }
}

impl Observer for Watcher {
    type Data = ();
    type State = ();
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<()>, _: Option<&Frame<()>>) {
        self.values.begin(step.event.call);
    }

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<()>) {
        let values = self.values.end(frame.call);
        self.note(frame, frame.duration(step.event), values);
    }

    fn abandon(&mut self, _: u64, frame: &Frame<()>) {
        let values = self.values.abandon(frame.call);
        self.note(frame, None, values);
    }

    fn stray(&mut self, _: Step<()>, _: Option<&Frame<()>>) {
        self.values.take_pending();
    }

    fn annotate(&mut self, it: &Annotation, _: Option<u32>, _: Option<&Frame<()>>, _: &Catalog) {
        self.values.note(it);
    }
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { Break(()) } else { Continue(()) }
}

/// The call with this number, which begins no earlier than `times` do, and probably ends with them.
pub fn facts(
    trace: &Trace,
    number: u64,
    times: Range<u64>,
    typical: Option<&Typical>,
    has_coroutines: bool,
    task: &Task,
) -> Result<Facts> {
    // The calls that were open before it matter if it resumes or suspends them, or if one ends its wait.
    let mut labels = trace.catalog().functions.iter().map(|known| &known.label);
    let start =
        match has_coroutines || typical.is_some() && labels.any(|label| label == "sys:futex") {
            true => Start::WithOpenCalls(times.start),
            false => Start::At(times.start),
        };
    let input = trace.input(start)?;
    let mut watcher = input.stacks(Watcher {
        call: number,
        ..Watcher::default()
    });
    let mut calls = input.stacks(Calls::new(
        |event: &Event, _: &Catalog| event.call == number,
        1,
    ));
    Trace::read(input, (start, times.end), task, |batch, catalog| {
        watcher.feed_annotated(batch.events, batch.annotations, catalog);
        calls.feed_annotated(batch.events, batch.annotations, catalog);
        stop_if(watcher.observer.found.is_some())
    })?;
    watcher.finish(trace.catalog());
    let facts = watcher.observer.found.unwrap_or_default();
    let explanation = calls
        .observer
        .explain_beside(typical, trace.catalog())
        .pop()
        .map(Box::new);
    Ok(Facts {
        explanation,
        ..facts
    })
}

/// The typical call of a function, in the whole trace.
pub fn typical(trace: &Trace, function: u32, task: &Task) -> Result<Option<Typical>> {
    let input = trace.input(Start::At(0))?;
    let is_chosen = |event: &Event, catalog: &Catalog| catalog.identity(event.function) == function;
    let mut calls = input.stacks(Calls::new(is_chosen, 1));
    Trace::read(
        input,
        (Start::At(0), trace.index.end),
        task,
        |batch, catalog| {
            calls.feed_annotated(batch.events, batch.annotations, catalog);
            Continue(())
        },
    )?;
    Ok(calls.observer.typical())
}

/// Finds some of a function's calls by their length.
pub struct Finder {
    pub function: u32,
    pub lengths: Range<u64>,
    /// The first and last times that they may have.
    pub span: [u64; 2],
    /// Which of them are wanted, counted in the order of their ends.
    pub ranks: Range<u64>,
    pub seen: u64,
    /// The event that ends each, and its length.
    pub found: Vec<(Event, u64)>,
}

impl Finder {
    pub fn run(self, trace: &Trace, task: &Task) -> Result<Vec<(Event, u64)>> {
        let (start, until) = (Start::At(self.span[0]), self.span[1].min(trace.index.end));
        let input = trace.input(start)?;
        let mut stacks = input.stacks(self);
        Trace::read(input, (start, until), task, |batch, catalog| {
            stacks.feed_annotated(batch.events, batch.annotations, catalog);
            let is_late = batch.events.last().is_some_and(|last| last.time > until);
            stop_if(is_late || stacks.observer.seen >= stacks.observer.ranks.end)
        })?;
        Ok(stacks.observer.found)
    }
}

impl Observer for Finder {
    type Data = ();
    type State = ();
    const RESUMED_CALLS: usize = 16;

    fn begin(&mut self, _: Step<()>, _: Option<&Frame<()>>) {}

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<()>) {
        if frame.function == self.function
            && let Some(length) = frame.duration(step.event)
            && self.lengths.contains(&length)
            && (frame.start >= self.span[0] && step.event.time <= self.span[1])
        {
            if self.ranks.contains(&self.seen) {
                self.found.push((*step.event, length));
            }
            self.seen += 1;
        }
    }
}
