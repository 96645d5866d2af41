//! The table, the flame graph and the callers, of a whole trace or of a span of time.

use super::links::Links;
use crate::flame::{self, Flame};
use crate::trace::{Batch, Task, Trace};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::ControlFlow::{self, Break, Continue};
use trtools_analysis::{CallTree, Gaps, Input, Profile, Row, Stacks};
use trtools_format::events::{Catalog, Event};
use trtools_format::trace::Start;

pub const MAX_FLAME_BARS: usize = 30_000;

pub struct Summary {
    /// Any number of the first hold the leaders of each main column.
    pub entries: Vec<Entry>,
    pub flame: Vec<flame::Bar>,
    pub flame_total: u64,
    pub links: Links,
    /// Whether some call paths found no room in the flame graph, and so are missing from the links.
    pub is_cut: bool,
    pub gaps: Gaps,
}

/// One function. In a span, `calls`, `total` and `own` take in the calls that cross its edges.
#[derive(Default)]
pub struct Entry {
    pub function: u32,
    pub calls: u64,
    pub total: u64,
    pub own: u64,
    /// The calls that both begin and end in it.
    pub whole: Row,
}

/// The observers of a pass.
pub struct Tally {
    pub profile: Stacks<Profile>,
    pub flame: Stacks<Flame>,
}

impl Tally {
    pub fn new(input: &Input) -> Self {
        Self {
            profile: input.stacks(Profile::new(false)),
            flame: input.stacks(Flame::new()),
        }
    }

    pub fn feed(&mut self, batch: Batch, catalog: &Catalog) {
        (self.profile).feed_annotated(batch.events, batch.annotations, catalog);
        (self.flame).feed_annotated(batch.events, batch.annotations, catalog);
    }

    /// `whole` has the rows for the durations, unless they are this profile's own.
    pub fn finish(mut self, whole: Option<Profile>, catalog: &Catalog) -> Summary {
        let gaps = self.profile.finish(catalog);
        self.flame.finish(catalog);
        let (flame, mut entries) = (self.flame.observer, FxHashMap::<u32, Entry>::default());
        // A function has run even if none of its calls has an end.
        let has_run =
            |node: &&trtools_analysis::Node| node.calls > 0 && node.function < CallTree::RESERVED;
        for node in flame.nodes().iter().filter(has_run) {
            entries.entry(node.function).or_default();
        }
        for row in self.profile.observer.into_rows() {
            let entry = entries.entry(row.function).or_default();
            (entry.calls, entry.total, entry.own) = (row.calls(), row.total, row.own);
            if whole.is_none() {
                entry.whole = row;
            }
        }
        for row in whole.map(Profile::into_rows).unwrap_or_default() {
            let function = row.function;
            entries.entry(function).or_default().whole = row;
        }
        let entries = entries.into_iter();
        let mut bars = flame.bars(MAX_FLAME_BARS, catalog);
        bars.retain(|bar| bar.calls > 0 || bar.total > 0);
        Summary {
            entries: most_telling_first(
                entries.map(|(function, entry)| Entry { function, ..entry }),
            ),
            flame: bars,
            flame_total: flame.total(),
            links: flame.links(),
            is_cut: flame.is_cut(),
            gaps,
        }
    }
}

impl Summary {
    pub fn of_all(trace: &Trace, task: &Task) -> Result<Self> {
        let input = trace.input(Start::At(0))?;
        let mut tally = Tally::new(&input);
        Trace::read(
            input,
            (Start::At(0), trace.index.end),
            task,
            |batch, catalog| {
                tally.feed(batch, catalog);
                Continue(())
            },
        )?;
        Ok(tally.finish(None, trace.catalog()))
    }

    /// The calls that are open at either end are cut off there.
    pub fn of_span(trace: &Trace, [from, to]: [u64; 2], task: &Task) -> Result<Self> {
        let start = Start::WithOpenCalls(from);
        let input = trace.input(start)?;
        let (mut tally, mut whole) = (Tally::new(&input), input.stacks(Profile::new(false)));
        let mut has_begun = false;
        let forget = |tally: &mut Tally| {
            tally.profile.observer.clear();
            tally.flame.observer.clear();
        };
        let mut feed = |batch: Batch, is_inside: bool, catalog: &Catalog| {
            if is_inside && !std::mem::replace(&mut has_begun, true) {
                forget(&mut tally);
            }
            let mut annotations = batch.annotations.to_vec();
            for times in annotations.iter_mut().map(|it| &mut it.annotation.times) {
                *times = times.start.clamp(from, to)..times.end.clamp(from, to);
            }
            let annotations = &annotations[..];
            if has_begun {
                whole.feed_annotated(batch.events, annotations, catalog);
                return tally.feed(
                    Batch {
                        annotations,
                        ..batch
                    },
                    catalog,
                );
            }
            let postpone = |event: &Event| Event {
                time: from,
                ..*event
            };
            let events = &Vec::from_iter(batch.events.iter().map(postpone))[..];
            tally.feed(
                Batch {
                    events,
                    annotations,
                },
                catalog,
            );
        };
        Trace::read(input, (start, to), task, |batch, catalog| {
            let outcome = batch.split_at(to.saturating_add(1), |batch, is_late| {
                if is_late {
                    // A wait or a switch is told of at the next event, which may be past the end.
                    let begun = batch
                        .annotations
                        .iter()
                        .filter(|it| it.index == 0 && it.annotation.times.start < to);
                    let annotations = &Vec::from_iter(begun.cloned())[..];
                    feed(
                        Batch {
                            events: &[],
                            annotations,
                        },
                        true,
                        catalog,
                    );
                    return Err(());
                }
                batch.split_at(from, |batch, is_inside| {
                    feed(batch, is_inside, catalog);
                    Ok(())
                })
            });
            outcome.map_or(Break(()), ControlFlow::Continue)
        })?;
        if !has_begun {
            forget(&mut tally);
        }
        let end = to.min(trace.index.end).max(from);
        tally.profile.end_all(end, trace.catalog());
        tally.flame.end_all(end, trace.catalog());
        Ok(tally.finish(Some(whole.observer), trace.catalog()))
    }
}

fn most_telling_first(entries: impl Iterator<Item = Entry>) -> Vec<Entry> {
    let columns: [fn(&Entry) -> u64; 4] = [
        |entry| entry.total,
        |entry| entry.own,
        |entry| entry.calls,
        |entry| entry.whole.durations.max(),
    ];
    let mut ranked = Vec::from_iter(entries.map(|entry| (usize::MAX, Box::new(entry))));
    for column in columns {
        ranked.sort_unstable_by_key(|(_, entry)| (Reverse(column(entry)), entry.function));
        for (rank, (best, _)) in ranked.iter_mut().enumerate() {
            *best = rank.min(*best);
        }
    }
    ranked.sort_by_key(|&(best, _)| best);
    ranked.into_iter().map(|(_, entry)| *entry).collect()
}
