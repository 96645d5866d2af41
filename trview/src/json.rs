//! The JSON that the page reads, from the server or from a report. `page/types.js` describes it.

use crate::query::call::Facts;
use crate::query::summary::{Entry, Summary};
use crate::svg::shorten;
use crate::timeline::{Bar, stand_in};
use crate::trace::Trace;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fmt::Write;
use trtools_analysis::worst::{Explanation, Path};
use trtools_analysis::{CallTree, overhead};
use trtools_format::events::{Event, one_line};

const MAX_LETTERS: usize = 400;
/// C++ templates may differ only after thousands of letters.
const MAX_NAME_LETTERS: usize = 8000;
const MAX_BUCKETS: usize = 40;
const MAX_LINKS: usize = 50;
const MAX_PATHS: usize = 200;

/// A user's text on one line of bounded length.
pub fn text(text: &str) -> String {
    shorten(&one_line(text), MAX_LETTERS)
}

/// The same for a function's whole name.
pub fn name(name: &str) -> String {
    shorten(&one_line(name), MAX_NAME_LETTERS)
}

/// An array. Its items are dropped one by one, since a `Value` is many times its text.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    format!("[{}]", items.join(","))
}

/// An object whose members are JSON already, and whose keys need no escapes.
pub fn object<K: std::fmt::Display>(members: impl IntoIterator<Item = (K, String)>) -> String {
    let members = members
        .into_iter()
        .map(|(key, value)| format!("\"{key}\":{value}"));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

/// Writes parts of an answer, and notes the functions that they mention.
pub struct Writer<'a> {
    trace: &'a Trace,
    /// Each with its label, if the catalog can't give that.
    mentioned: BTreeMap<u32, Option<String>>,
}

impl<'a> Writer<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let mentioned = BTreeMap::new();
        Self { trace, mentioned }
    }

    fn mention(&mut self, function: u32) -> u32 {
        self.mentioned.entry(function).or_default();
        function
    }

    /// An object of these members, and of the names that they need.
    pub fn finish<const N: usize>(self, members: [(&str, String); N]) -> String {
        let name = |(&function, label): (&u32, &Option<String>)| {
            let (label, kind) = match (function, overhead::kind_of(function)) {
                (stand_in::MIXED, _) => ("several functions", "mixed"),
                (stand_in::LOST, _) => ("[events lost]", "lost"),
                (stand_in::PAUSED, _) => ("[recording paused]", "paused"),
                (stand_in::UNKNOWN_CALLERS, _) => ("[callers may be missing]", "unknown"),
                (_, Some(kind)) => (overhead::label(function, self.trace.catalog()), kind.word),
                _ => {
                    let label =
                        (label.as_deref()).unwrap_or_else(|| self.trace.catalog().label(function));
                    (label, kind_of(label))
                }
            };
            let short = shorten_start(self.trace.short_name(label));
            let is_short = self.trace.args.view.short || short == label;
            let label = if is_short {
                String::new()
            } else {
                self::name(label)
            };
            (function, json!([short, label, kind]).to_string())
        };
        let names = object(self.mentioned.iter().map(name));
        object(members.into_iter().chain([("names", names)]))
    }

    /// Eight numbers for each bar, in one flat array.
    pub fn bars<'b>(&mut self, bars: impl IntoIterator<Item = &'b Bar>) -> String {
        let mut out = String::from("[");
        for bar in bars {
            let Bar {
                start,
                end,
                call,
                track,
                row,
                height,
                flags,
                function,
            } = *bar;
            self.mention(function);
            let comma = if out.len() > 1 { "," } else { "" };
            let _ = write!(
                out,
                "{comma}{track},{row},{start},{end},{function},{call},{height},{flags}"
            );
        }
        out + "]"
    }

    /// The flame graph, in at most `limit` bars, and the figures that go with it.
    pub fn tally(&mut self, summary: &Summary, limit: usize) -> String {
        let mut totals = Vec::from_iter(summary.flame.iter().map(|bar| bar.total));
        totals.sort_unstable_by_key(|&total| std::cmp::Reverse(total));
        // A caller is no narrower than its callees, so it stays if they do.
        let too_narrow = totals.get(limit).copied();
        let bars = (summary.flame.iter()).filter(|bar| Some(bar.total) > too_narrow);
        let bars = list(bars.map(|it| {
            json!([
                self.mention(it.function),
                it.depth,
                it.start,
                it.total,
                it.own,
                it.calls
            ])
        }));
        let sum = |of: fn(&Entry) -> u64| summary.entries.iter().map(of).sum::<u64>().to_string();
        object([
            ("calls", sum(|entry| entry.calls)),
            ("stalled", sum(|entry| entry.whole.stalled)),
            ("functions", summary.entries.len().to_string()),
            ("unpaired", summary.gaps.unpaired().to_string()),
            ("isCut", summary.is_cut.to_string()),
            ("total", summary.flame_total.to_string()),
            ("flame", bars),
        ])
    }

    /// A line of the table.
    pub fn row(&mut self, entry: &Entry) -> Value {
        let durations = &entry.whole.durations;
        let timed = |time: u64| (durations.count() > 0).then_some(time);
        json!([
            self.mention(entry.function),
            entry.calls,
            entry.total,
            entry.own,
            timed(durations.min()),
            timed(durations.median()),
            timed(durations.percentile(99)),
            timed(durations.max()),
        ])
    }

    /// What there is to say of one function besides its row.
    pub fn function(&mut self, entry: &Entry, summary: &Summary) -> Value {
        let (whole, buckets) = (&entry.whole, entry.whole.durations.buckets(MAX_BUCKETS));
        let mut links = |mut links: Vec<(Option<u32>, u64, u64)>| {
            links.sort_unstable_by_key(|&(other, calls, total)| {
                (std::cmp::Reverse((total, calls)), other)
            });
            let shown = links.iter().take(MAX_LINKS);
            let shown = shown.map(|&(other, calls, total)| {
                json!([other.map(|it| self.mention(it)), calls, total])
            });
            json!({"shown": Value::from_iter(shown), "count": links.len()})
        };
        let callers = summary.links.to(entry.function);
        let callees = summary.links.from(entry.function);
        let slowest = whole.slowest.filter(|_| whole.durations.count() > 0);
        json!({
            "callers": links(callers.map(|it| (it.caller, it.calls, it.total)).collect()),
            "callees": links(callees.map(|it| (Some(it.callee), it.calls, it.total)).collect()),
            "row": self.row(entry),
            "whole": whole.calls(),
            "stalled": whole.stalled,
            "tails": whole.tails,
            "unwinds": whole.unwinds,
            "buckets": Value::from_iter(buckets.iter().map(|it| json!([it.from, it.to, it.count]))),
            "slowest": slowest.map(|end| self.ended(&end, whole.durations.max())),
        })
    }

    /// Where a call is, given the event that ends it.
    pub fn ended(&self, end: &Event, length: u64) -> Value {
        let track = self.trace.catalog().track(end.thread);
        json!({"track": track, "start": end.time - length, "end": end.time, "call": end.call})
    }

    pub fn facts(&mut self, facts: &Facts, has_typical: bool) -> Value {
        let mut all = json!({"times": facts.times, "values": text(&facts.values)});
        if let Some(explanation) = &facts.explanation {
            all["tree"] = self.tree(explanation, has_typical);
        }
        all
    }

    fn tree(&mut self, call: &Explanation, has_typical: bool) -> Value {
        let path = |path: &Path| {
            if path.function >= CallTree::RESERVED {
                self.mentioned
                    .insert(path.function, Some(path.name.clone()));
            }
            let (function, usual) = (self.mention(path.function), path.typical_calls);
            json!([
                function,
                path.depth,
                path.calls,
                path.total,
                path.own,
                usual,
                path.typical_total,
                path.note
            ])
        };
        let mut remarks = call.remarks();
        if let more @ 1.. = call.paths.len().saturating_sub(MAX_PATHS) {
            remarks.push(format!("{more} further paths are not shown."));
        }
        json!({
            "paths": Value::from_iter(call.paths.iter().take(MAX_PATHS).map(path)),
            "remarks": remarks,
            "median": has_typical.then_some(call.median),
            "verdict": has_typical.then(|| call.verdict.sentences()),
        })
    }
}

/// Which look a function's calls have.
fn kind_of(label: &str) -> &'static str {
    match label {
        "sched:blocked" => "blocked",
        "sched:preempted" => "preempted",
        "mem:fault" => "fault",
        _ if label.starts_with("sys:") && !label.starts_with("sys::") => "sys",
        _ => "",
    }
}

/// A name's end says more than its start.
fn shorten_start(name: &str) -> String {
    match name.char_indices().nth_back(MAX_LETTERS) {
        Some((at, _)) => format!("…{}", &name[at..]),
        None => name.to_owned(),
    }
}
