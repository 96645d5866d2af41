//! The statistics of each function.

use crate::paged::Paged;
use crate::{Durations, Frame, Observer, Step};
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::Hash;
use trtools_format::annotation::{Annotation, Destination};
use trtools_format::events::{Catalog, Event, Kind};

/// This many threads get tables of their own, which are fast but grow with the
/// number of functions. The rest share a map of just their open calls.
const TRACKS_WITH_TABLES: usize = 1024;

/// The calls of one function that both began and ended.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The function's identity in the catalog.
    pub function: u32,
    /// The time during which it was running, counted once where it recursed.
    pub total: u64,
    /// The part of that which no traced callee took.
    pub own: u64,
    /// Each call's duration.
    pub durations: Durations,
    /// How many calls ended with `tail`.
    pub tails: u64,
    /// How many calls ended with `unwind`.
    pub unwinds: u64,
    /// How many calls are in none of the times, because the clock had stalled.
    pub stalled: u64,
    /// The event that ended the slowest call, or any call if none has a duration.
    pub slowest: Option<Event>,
}

impl Row {
    /// How many calls, with or without a duration.
    pub fn calls(&self) -> u64 {
        self.durations.count() + self.stalled
    }
}

/// Collects a [`Row`] for each function, or for each function in each thread.
#[derive(Default)]
pub struct Profile {
    rows: Vec<Row>,
    /// The row of each track and function. Without it, a row's index is its function.
    per_thread: Option<FxHashMap<(usize, u32), usize>>,
    /// By track and function, for the tracks without tables.
    innermost: FxHashMap<(usize, u32), Innermost>,
    /// By [`Nesting::coroutine`] and function. These stay as they are while it is suspended.
    in_coroutines: FxHashMap<(u64, u32), Innermost>,
    /// The tracks that have switched to a coroutine.
    switched: FxHashSet<usize>,
}

/// What is kept with each call.
#[derive(Clone, Copy)]
pub struct Nesting {
    outer: Innermost,
    /// The number of the outermost call of its coroutine; 0 unless a switch showed it to be in one.
    coroutine: u64,
}

/// A function's innermost open call on a stack, which keeps recursion from being counted
/// twice. Each frame saves the value from before it began, and restores it at its end.
#[derive(Clone, Copy)]
pub struct Innermost {
    /// [`NO_CALL`] if there is none.
    start: u64,
    /// The time that the function's total already has from calls inside this one.
    counted: u64,
}

const NO_CALL: u64 = u64::MAX;

impl Default for Innermost {
    fn default() -> Self {
        Self {
            start: NO_CALL,
            counted: 0,
        }
    }
}

impl Profile {
    /// With `per_thread`, a call counts for the thread on which it ended.
    pub fn new(per_thread: bool) -> Self {
        Self {
            per_thread: per_thread.then(FxHashMap::default),
            ..Self::default()
        }
    }

    /// Forgets the calls that have ended.
    pub fn clear(&mut self) {
        self.rows.fill_with(Row::default);
    }

    /// The rows that have a call.
    pub fn into_rows(mut self) -> Vec<Row> {
        self.rows.retain(|row| row.calls() > 0);
        self.rows
    }

    /// Makes `new` the innermost call of a function, and returns the one that was.
    #[inline(always)]
    fn swap(
        &mut self,
        step: &mut Step<Paged<Innermost>>,
        (coroutine, function): (u64, u32),
        new: Innermost,
    ) -> Innermost {
        if coroutine != 0 {
            return swap_in(&mut self.in_coroutines, (coroutine, function), new);
        }
        match step.state.existing(function as usize) {
            Some(old) => std::mem::replace(old, new),
            None => self.swap_elsewhere(step.state, (step.track(), function), new),
        }
    }

    #[inline(never)]
    fn swap_elsewhere(
        &mut self,
        table: &mut Paged<Innermost>,
        key: (usize, u32),
        new: Innermost,
    ) -> Innermost {
        if key.0 < TRACKS_WITH_TABLES {
            table.replace(key.1 as usize, new)
        } else {
            swap_in(&mut self.innermost, key, new)
        }
    }

    #[inline(always)]
    fn row(&mut self, track: usize, function: u32) -> &mut Row {
        let index = match self.per_thread.is_none() && (function as usize) < self.rows.len() {
            true => function as usize,
            false => self.find_or_add_row(track, function),
        };
        &mut self.rows[index]
    }

    #[inline(never)]
    fn find_or_add_row(&mut self, track: usize, function: u32) -> usize {
        let index = match &mut self.per_thread {
            None => function as usize,
            Some(indexes) => *indexes.entry((track, function)).or_insert(self.rows.len()),
        };
        self.rows
            .resize_with(self.rows.len().max(index + 1), Row::default);
        index
    }
}

#[inline(never)]
fn swap_in<K: Eq + Hash>(map: &mut FxHashMap<K, Innermost>, key: K, new: Innermost) -> Innermost {
    let old = match new.start {
        NO_CALL => map.remove(&key),
        _ => map.insert(key, new),
    };
    old.unwrap_or_default()
}

impl Observer for Profile {
    type Data = Nesting;
    type State = Paged<Innermost>;
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, mut step: Step<Self::State>, parent: Option<&Frame<Nesting>>) -> Nesting {
        let function = step.catalog.identity(step.event.function);
        let new = Innermost {
            start: step.event.time,
            counted: 0,
        };
        let mut coroutine = parent.map_or(0, |parent| parent.data.coroutine);
        if coroutine == 0 && !self.switched.is_empty() && self.switched.contains(&step.track()) {
            coroutine = step.event.call;
        }
        let outer = self.swap(&mut step, (coroutine, function), new);
        Nesting { outer, coroutine }
    }

    #[inline(always)]
    fn end(&mut self, mut step: Step<Self::State>, frame: &Frame<Nesting>) {
        let duration = frame.duration(step.event);
        let (mut outer, key) = (frame.data.outer, (frame.data.coroutine, frame.function));
        // A resumed coroutine may be stacked on a call that began later, and is then not inside that call.
        if outer.start <= frame.start {
            // A call with no duration passes on what was counted inside it.
            let inner = || self.swap(&mut step, key, frame.data.outer).counted;
            outer.counted = outer.counted.wrapping_add(duration.unwrap_or_else(inner));
        }
        let ended = self.swap(&mut step, key, outer);
        let row = self.row(step.track(), frame.function);
        if duration >= Some(row.durations.max()) || row.slowest.is_none() {
            (row.function, row.slowest) = (frame.function, Some(*step.event));
        }
        if let Some(duration) = duration {
            row.total = (row.total).wrapping_add(duration.saturating_sub(ended.counted));
            row.own = row.own.wrapping_add(frame.own);
            row.durations.record(duration);
        } else {
            row.stalled += 1;
        }
        if step.event.kind != Kind::Exit {
            row.tails += u64::from(step.event.kind == Kind::Tail);
            row.unwinds += u64::from(step.event.kind == Kind::Unwind);
        }
    }

    fn suspend(&mut self, mut step: Step<Self::State>, frame: &mut Frame<Nesting>) {
        if frame.data.coroutine == 0 {
            frame.data.outer = self.swap(&mut step, (0, frame.function), frame.data.outer);
        }
    }

    fn resume(&mut self, step: Step<Self::State>, frame: &mut Frame<Nesting>) {
        self.suspend(step, frame);
    }

    fn abandon(&mut self, _: u64, frame: &Frame<Nesting>) {
        let (Nesting { outer, coroutine }, function) = (frame.data, frame.function);
        let innermost = self.in_coroutines.get(&(coroutine, function));
        if innermost.is_some_and(|innermost| innermost.start >= frame.start) {
            swap_in(&mut self.in_coroutines, (coroutine, function), outer);
        }
    }

    fn stray(&mut self, step: Step<Self::State>, _: Option<&Frame<Nesting>>) {
        if step.event.kind == Kind::Lost {
            self.switched.remove(&step.track());
        }
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        thread: Option<u32>,
        _: Option<&Frame<Nesting>>,
        catalog: &Catalog,
    ) {
        if let Some(thread) = thread.filter(|_| annotation.kind.changes_stack) {
            match annotation.destination {
                Destination::Own => self.switched.remove(&catalog.track(thread)),
                _ => self.switched.insert(catalog.track(thread)),
            };
        }
    }
}
