//! The JSON that `report.js` reads; its `Data` type describes the members.

use super::longest::Span;
use crate::flame::Flame;
use crate::svg::shorten;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use trtools_analysis::{Gaps, Row, Totals, overhead};
use trtools_format::events::{Catalog, one_line};
use trtools_format::pattern::brief;

const MAX_ROWS: usize = 5000;
const MAX_FLAME_BARS: usize = 30_000;
const MAX_NAME_LETTERS: usize = 400;
const MAX_BUCKETS: usize = 48;

/// All that was learnt of a trace.
pub struct Summary<'a> {
    pub title: &'a str,
    /// The host and the command.
    pub origin: String,
    pub catalog: &'a Catalog,
    pub gaps: Gaps,
    pub totals: Totals,
    /// Of the first and last events.
    pub times: [u64; 2],
    pub rows: Vec<Row>,
    pub flame: Flame,
    pub spans: Vec<Span>,
    /// By the call's number.
    pub values: FxHashMap<u64, String>,
}

/// Orders rows so that any number of the first hold the leaders of each main column.
pub fn most_telling_first(rows: Vec<Row>) -> Vec<Row> {
    let columns: [fn(&Row) -> u64; 4] = [
        |row| row.total,
        |row| row.own,
        Row::calls,
        |row| row.durations.max(),
    ];
    let mut ranked: Vec<_> = rows.into_iter().map(|row| (usize::MAX, row)).collect();
    for column in columns {
        ranked.sort_by_key(|(_, row)| Reverse(column(row)));
        for (rank, (best, _)) in ranked.iter_mut().enumerate() {
            *best = rank.min(*best);
        }
    }
    ranked.sort_by_key(|&(best, _)| best);
    ranked.into_iter().map(|(_, row)| row).collect()
}

impl Summary<'_> {
    /// With each list's limit divided by `thinning`.
    pub fn json(&self, thinning: usize) -> String {
        let rows = &self.rows[..self.rows.len().min(MAX_ROWS / thinning)];
        let bars = self.flame.bars(MAX_FLAME_BARS / thinning, self.catalog);
        let longest = &self.spans[..self.spans.len() / thinning];
        let slowest = rows.iter().filter_map(|row| self.slowest(row));
        let spans: BTreeSet<Span> = longest.iter().copied().chain(slowest).collect();

        let functions: BTreeSet<u32> = (bars.iter().map(|bar| bar.function))
            .chain(spans.iter().map(|span| span.function))
            .chain(rows.iter().map(|row| row.function))
            .collect();
        let name = |function: u32| {
            json!(shorten(
                overhead::label(function, self.catalog),
                MAX_NAME_LETTERS
            ))
        };
        let briefs = functions.iter().filter_map(|&function| {
            let label = overhead::label(function, self.catalog);
            let brief = Some(brief(label)).filter(|brief| brief != label)?;
            Some((function.to_string(), shorten(&brief, MAX_NAME_LETTERS)))
        });
        let tracks: BTreeSet<usize> = spans.iter().map(|span| span.track).collect();
        let threads: BTreeMap<_, _> = (self.catalog.threads.iter())
            .map(|known| (known.track(), &known.thread))
            .collect();
        let thread = |track: usize| {
            let name = shorten(&one_line(&threads[&track].name), MAX_NAME_LETTERS);
            json!(format!("{name} {}", threads[&track].tid))
        };

        let meanings = functions.iter().filter_map(|&identity| {
            Some((identity.to_string(), overhead::kind_of(identity)?.meaning))
        });

        let head = json!({
            "title": shorten(&one_line(self.title), MAX_NAME_LETTERS),
            "origin": shorten(&one_line(&self.origin), MAX_NAME_LETTERS),
            "times": self.times,
            "calls": self.rows.iter().map(Row::calls).sum::<u64>(),
            "stalled": self.rows.iter().map(|row| row.stalled).sum::<u64>(),
            "isCoarse": self.catalog.is_coarse,
            "functionCount": self.rows.len(),
            "threadCount": threads.len(),
            "unpaired": self.gaps.unpaired(),
            "lost": self.gaps.lost,
            "remarks": Value::from_iter(self.totals.remarks()),
            "turnedOff": self.totals.turned_off().len(),
        "overhead": Value::from_iter(meanings),
            "flameTotal": self.flame.total(),
            "names": Value::from_iter(functions.iter().map(|&at| (at.to_string(), name(at)))),
            "briefs": Value::from_iter(briefs),
            "threads": Value::from_iter(tracks.iter().map(|&at| (at.to_string(), thread(at)))),
        });
        let flame = list(bars.iter().map(|bar| {
            json!([
                bar.function,
                bar.depth,
                bar.start,
                bar.total,
                bar.own,
                bar.calls
            ])
        }));
        let spans = list(spans.iter().rev().map(|span| {
            let values = self.values.get(&span.call.0).map_or("", String::as_str);
            json!([span.function, span.track, span.start, span.length, values])
        }));
        let rows = list(rows.iter().map(row_json));
        format!(r#"{{"head":{head},"rows":{rows},"flame":{flame},"spans":{spans}}}"#)
    }

    fn slowest(&self, row: &Row) -> Option<Span> {
        row.slowest
            .filter(|_| row.durations.count() > 0)
            .map(|end| Span {
                length: row.durations.max(),
                call: Reverse(end.call),
                start: end.time - row.durations.max(),
                track: self.catalog.track(end.thread),
                function: row.function,
            })
    }
}

/// A JSON array. Its items are dropped one by one, since a `Value` is many times its text.
fn list(items: impl Iterator<Item = Value>) -> String {
    format!(
        "[{}]",
        items
            .map(|item| item.to_string())
            .collect::<Vec<_>>()
            .join(",")
    )
}

fn row_json(row: &Row) -> Value {
    let (durations, buckets) = (&row.durations, row.durations.buckets(MAX_BUCKETS));
    let edges = buckets
        .iter()
        .map(|bucket| bucket.from)
        .chain(buckets.last().map(|last| last.to));
    json!({
        "id": row.function,
        "calls": row.calls(),
        "total": row.total,
        "self": row.own,
        "min": durations.min(),
        "median": durations.median(),
        "p99": durations.percentile(99),
        "max": durations.max(),
        "tail": row.tails,
        "unwind": row.unwinds,
        "edges": Value::from_iter(edges),
        "counts": Value::from_iter(buckets.iter().map(|bucket| bucket.count)),
    })
}
