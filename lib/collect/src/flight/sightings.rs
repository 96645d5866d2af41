//! The flight recorder's share of the kernel's switches and faults.

use super::excerpt::Excerpt;
use super::run::ThreadKey;
use std::collections::VecDeque;
use std::ops::Range;
use trtools_replay::pairing::{Sighted, Sighting};

/// The newest sightings, in about the order of their times.
pub struct Kept {
    sightings: VecDeque<Sighting>,
    most: usize,
    /// Some that were up to this time have been dropped.
    horizon: Option<u64>,
}

/// A copy of those in a span of time.
#[derive(Default)]
pub struct Selected {
    sightings: Vec<Sighting>,
    horizon: Option<u64>,
}

impl Kept {
    /// It takes about as much memory as one CPU's ring of so many `events`.
    pub fn new(events: u64) -> Self {
        const FEWEST: u64 = 1 << 16;
        Self {
            sightings: VecDeque::new(),
            most: (events / 2).max(FEWEST) as usize,
            horizon: None,
        }
    }

    pub fn add(&mut self, sightings: Vec<Sighting>) {
        for sighting in sightings {
            if self.sightings.len() == self.most {
                self.horizon = self
                    .horizon
                    .max(self.sightings.pop_front().map(|it| it.time));
            }
            self.sightings.push_back(sighting);
        }
    }

    pub fn since(&self, time: u64) -> Selected {
        let sightings = self.sightings.iter().filter(|it| match it.what {
            Sighted::MissingUntil(end) => end >= time,
            _ => it.time >= time,
        });
        Selected {
            sightings: sightings.copied().collect(),
            horizon: self.horizon.filter(|&horizon| horizon >= time),
        }
    }
}

impl Selected {
    /// The part of an excerpt in which some are missing, if any.
    pub fn missing_in(&self, excerpt: &Excerpt) -> Option<Range<u64>> {
        let first = excerpt.pieces.first()?.run.began();
        (self.horizon.filter(|&horizon| horizon >= first))
            .map(|it| first..it.min(excerpt.times.end))
    }

    /// Those that belong in an excerpt. A thread's are left out where its events are.
    pub fn within(&self, excerpt: &Excerpt) -> Vec<Sighting> {
        let gaps =
            (excerpt.pieces.iter()).filter_map(|it| Some((it.run.thread(), it.gap.clone()?)));
        let mut gaps_by_thread = rustc_hash::FxHashMap::<ThreadKey, Vec<Range<u64>>>::default();
        gaps.for_each(|(thread, gap)| gaps_by_thread.entry(thread).or_default().push(gap));
        // Before the excerpt's own times only the slow call's thread has events, and the pairing ignores the others.
        let belongs = |it: &&Sighting| {
            let mut gaps = gaps_by_thread.get(&(it.pid, it.tid)).into_iter().flatten();
            it.time < excerpt.times.end && !gaps.any(|gap| gap.contains(&it.time))
        };
        // A stretch of missing records may have begun earlier, and can be told of only after an event.
        let first = excerpt.pieces.first().map_or(0, |it| it.run.began());
        let clip = |&it: &Sighting| match it.what {
            Sighted::MissingUntil(_) => Sighting {
                time: it.time.max(first),
                ..it
            },
            _ => it,
        };
        self.sightings.iter().filter(belongs).map(clip).collect()
    }
}
