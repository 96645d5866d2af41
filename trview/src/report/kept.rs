//! The part of the timeline that a report has room for. The rest becomes bands.

use crate::json;
use crate::query::call::Facts;
use crate::timeline::{Bar, Detail, Sink, Sketch};
use rustc_hash::FxHashMap;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// The limit of the sketch, and also that of the pinned bars.
pub const MAX_BARS: usize = 40_000;
/// A call inside a slowest call is pinned if it has one part in this many of its length.
const PINNED_SHARE: u64 = 16;

/// Sketches all the bars, but *pins* each function's slowest call, its callers and its longer callees.
pub struct Kept {
    sketch: Sketch,
    pinned: Vec<Bar>,
    /// Of the calls that have bars of their own, by number.
    pub facts: FxHashMap<u64, Facts>,
    /// For each function, the number and the length of its slowest call.
    slowest: Vec<(u64, u64)>,
    tracks: Vec<Track>,
    /// When the sketch has this many bars, it is thinned.
    next_thinning: usize,
}

#[derive(Clone, Default)]
struct Track {
    /// For each slowest call that is open, its number and the length from which a callee is pinned.
    open: Vec<(u64, u64)>,
    /// The row and the start of the latest bar that was pinned.
    latest: (u32, u64),
}

impl Kept {
    pub fn new(slowest: Vec<(u64, u64)>) -> Self {
        Self {
            sketch: Sketch::new(0),
            pinned: Vec::new(),
            facts: FxHashMap::default(),
            slowest,
            tracks: Vec::new(),
            next_thinning: 2 * MAX_BARS,
        }
    }

    pub fn bars(&self) -> impl Iterator<Item = &Bar> {
        self.sketch.bars.iter().chain(&self.pinned)
    }

    fn is_slowest(&self, bar: &Bar) -> bool {
        let slowest = self.slowest.get(bar.function as usize);
        bar.call != 0 && slowest.is_some_and(|it| it.0 == bar.call)
    }

    /// Leaves about `limit` bars of each sort.
    pub fn thin_to(&mut self, limit: usize) {
        let mut pinned = std::mem::take(&mut self.pinned);
        if pinned.len() > limit {
            // The slowest calls come first. Of the rest, a caller stays if its callees do.
            pinned.sort_by_key(|bar| (!self.is_slowest(bar), Reverse(bar.length()), bar.row));
            pinned.drain(limit..).for_each(|bar| self.sketch.add(&bar));
        }
        self.pinned = pinned;
        self.sketch.thin_to(limit);
        self.next_thinning = 2 * MAX_BARS.max(self.sketch.bars.len());
        let singles = self.bars().filter(|bar| bar.height == 0);
        let mut calls = FxHashSet::from_iter(singles.map(|bar| bar.call));
        calls.extend(self.slowest.iter().map(|it| it.0));
        self.facts.retain(|call, _| calls.contains(call));
    }

    #[cold]
    fn keep(&mut self, bar: &Bar, detail: Detail, is_pinned: bool) {
        if bar.call != 0 && !bar.is_mark() {
            let facts = Facts {
                times: detail.times,
                values: json::text(detail.values),
                explanation: None,
            };
            self.facts.insert(bar.call, facts);
        }
        match is_pinned {
            true => self.pinned.push(*bar),
            false => self.sketch.add(bar),
        }
    }
}

impl Sink for Kept {
    const WANTS_VALUES: bool = true;

    #[inline(always)]
    fn begin(&mut self, bar: &Bar) {
        if self.is_slowest(bar) {
            let (track, (call, length)) = (bar.track as usize, self.slowest[bar.function as usize]);
            self.tracks
                .resize(self.tracks.len().max(track + 1), Track::default());
            (self.tracks[track].open).push((call, (length / PINNED_SHARE).max(1)));
        }
    }

    #[inline(always)]
    fn add(&mut self, bar: &Bar, detail: Detail) {
        let is_pinned = self
            .tracks
            .get_mut(bar.track as usize)
            .is_some_and(|track| {
                let is_pinned = track
                    .open
                    .pop_if(|open| open.0 == bar.call && !bar.is_mark())
                    .is_some()
                    || track.open.last().is_some_and(|open| bar.length() >= open.1)
                    || bar.row < track.latest.0 && bar.start <= track.latest.1;
                if is_pinned {
                    track.latest = (bar.row, bar.start);
                }
                is_pinned
            });
        match is_pinned || bar.length() >= self.sketch.grain() {
            true => self.keep(bar, detail, is_pinned),
            false => self.sketch.add(bar),
        }
        if self.sketch.bars.len().max(self.pinned.len()) >= self.next_thinning {
            self.thin_to(MAX_BARS);
        }
    }
}
