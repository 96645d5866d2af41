//! The saved report: the viewer's page, with as many of its answers as fit.
//!
//! The first pass makes the table, which names each function's slowest call. The second
//! collects those calls' trees, and the timeline.

mod kept;

use crate::json::{self, Writer, list, object};
use crate::query::call::Facts;
use crate::query::summary::{Entry, MAX_FLAME_BARS, Summary, Tally};
use crate::query::survey::Survey;
use crate::timeline::Slicer;
use crate::trace::{Batch, Trace};
use anyhow::Result;
use kept::{Kept, MAX_BARS};
use rustc_hash::FxHashMap;
use serde_json::json;
use trtools_analysis::worst::Calls;
use trtools_format::demangle::qualified_name;
use trtools_format::events::{Catalog, Event};
use trtools_format::trace::Start;

/// The JSON is thinned until it fits in this, so that the page is under 10 MB.
const MAX_DATA_BYTES: usize = 9_000_000;
const MAX_ROWS: usize = 50_000;
/// This many functions have a histogram, callers, callees and a slowest call.
const MAX_DETAILED: usize = 5000;
const MAX_THREADS: usize = 20_000;

struct Report<'a> {
    trace: &'a Trace,
    survey: Survey,
    summary: Summary,
    slicer: Slicer<Kept>,
    /// Of the detailed functions' slowest calls, by number.
    slowest: FxHashMap<u64, Facts>,
    /// Where the functions that may have a row are defined.
    places: Vec<Option<String>>,
}

/// Reads the trace, and returns the page.
pub fn make(trace: &Trace) -> Result<String> {
    let (input, catalog) = (trace.first_input()?, trace.catalog());
    let (mut tally, mut survey) = (Tally::new(&input), Survey::new(&trace.index.warnings));
    input.read_with_damage(|events, annotations, catalog, damage| {
        let batch = Batch {
            events,
            annotations,
        };
        survey.add(batch, damage);
        tally.feed(batch, catalog);
        Ok(())
    })?;
    tally.flame.observer.warn_if_cut();
    let summary = tally.finish(None, catalog);
    survey.gaps = summary.gaps;
    survey.gaps.report();

    let detailed = &summary.entries[..summary.entries.len().min(MAX_DETAILED)];
    let mut chosen = vec![(0, 0); catalog.functions.len()];
    for entry in detailed {
        chosen[entry.function as usize] = (slowest_of(entry), entry.whole.durations.max());
    }
    let input = trace.input(Start::At(0))?;
    let mut slicer = input.stacks(Slicer::new(
        Kept::new(chosen.clone()),
        catalog,
        &trace.index.holes,
    ));
    let is_chosen = |event: &Event, catalog: &Catalog| {
        chosen[catalog.identity(event.function) as usize].0 == event.call
    };
    let mut calls = input.stacks(Calls::new(is_chosen, detailed.len()));
    input.read_annotated(|events, annotations, catalog| {
        slicer.feed_annotated(events, annotations, catalog);
        calls.feed_annotated(events, annotations, catalog);
        Ok(())
    })?;
    slicer.finish(catalog);
    let explanations = calls.observer.explain_beside(None, catalog).into_iter();
    let slowest = explanations.map(|explanation| {
        let facts = slicer.observer.sink.facts.remove(&explanation.call);
        let (call, explanation) = (explanation.call, Some(Box::new(explanation)));
        (
            call,
            Facts {
                explanation,
                ..facts.unwrap_or_default()
            },
        )
    });
    let mut report = Report {
        slowest: slowest.collect(),
        places: (summary.entries.iter().take(MAX_ROWS))
            .map(|entry| trace.place(entry.function))
            .collect(),
        slicer: slicer.observer,
        trace,
        survey,
        summary,
    };
    let mut thinning = 1;
    loop {
        // Without `<`, nothing in it can end its element.
        let json = report.json(thinning).replace('<', "\\u003c");
        if json.len() <= MAX_DATA_BYTES {
            return Ok(crate::page::page(Some(&json)));
        }
        thinning *= 2;
    }
}

/// The number of a function's slowest call, or 0.
fn slowest_of(entry: &Entry) -> u64 {
    let end = entry
        .whole
        .slowest
        .filter(|_| entry.whole.durations.count() > 0);
    end.map_or(0, |end| end.call)
}

impl Report<'_> {
    /// A `Saved` of `page/types.js`, with each list's limit divided by `thinning`.
    fn json(&mut self, thinning: usize) -> String {
        let (trace, summary) = (self.trace, &self.summary);
        let mut writer = Writer::new(trace);
        let kept = &mut self.slicer.sink;
        kept.thin_to(MAX_BARS / thinning);
        let (lanes, kept) = (&self.slicer.lanes, &self.slicer.sink);
        let most_threads = MAX_THREADS / thinning;
        let mut tracks = (0..).zip(lanes).filter(|(_, lane)| !lane.rows.is_empty());
        let end_track = tracks
            .nth(most_threads)
            .map_or(u32::MAX, |(track, _)| track);
        let bars = writer.bars(kept.bars().filter(|bar| bar.track < end_track));

        let entries = &summary.entries[..summary.entries.len().min(MAX_ROWS / thinning)];
        let detailed = entries.iter().take(MAX_DETAILED / thinning);
        let functions = detailed.clone();
        let functions = object(
            functions.map(|entry| (entry.function, writer.function(entry, summary).to_string())),
        );
        let slowest = detailed.filter_map(|entry| self.slowest.get_key_value(&slowest_of(entry)));
        let others = kept
            .facts
            .iter()
            .filter(|(call, _)| !self.slowest.contains_key(call));
        let mut calls = Vec::from_iter(slowest.chain(others));
        calls.sort_unstable_by_key(|&(call, _)| call);
        let calls = object(
            calls
                .into_iter()
                .map(|(call, it)| (call, writer.facts(it, false).to_string())),
        );
        let rows = list(entries.iter().map(|entry| writer.row(entry)));
        let symbols = list(entries.iter().zip(&self.places).map(|(entry, place)| {
            let function = &trace.catalog().functions[entry.function as usize].function;
            let qualified = qualified_name(&function.name).unwrap_or_default();
            let place = place.as_deref().unwrap_or_default();
            json!([&function.source, &function.name, &qualified, place].map(json::name))
        }));
        let tally = writer.tally(summary, MAX_FLAME_BARS / thinning);
        writer.finish([
            (
                "head",
                crate::head::head(trace, &self.survey, lanes, most_threads),
            ),
            ("tally", tally),
            ("rows", rows),
            ("symbols", symbols),
            ("functions", functions),
            ("calls", calls),
            ("bars", bars),
        ])
    }
}
