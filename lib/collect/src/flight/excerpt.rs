//! Chooses the events of a snapshot.
//!
//! All threads are cut at the same two times, so that none has a hole where it ran on a
//! busier CPU. Only a slow call's own thread reaches further back, to the call's entry.

use super::history::{AFTERWARDS_SHARE, Copied, time_of_nth};
use super::run::{Run, ThreadKey, merge, values_before};
use super::watch::SlowCall;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use trtools_runtime::layout::Event;

/// A run, and what is to be said with it.
pub struct Piece {
    pub run: Run,
    /// The stretch before it in which its thread's events are missing, if there is one.
    pub gap: Option<Range<u64>>,
    /// Whether its last event is the slow call's entry.
    pub enters_slow_call: bool,
}

/// The events of a snapshot, in order.
pub struct Excerpt {
    pub pieces: Vec<Piece>,
    /// From `times.start` on, it has every thread's events.
    pub times: Range<u64>,
    /// The place of the slow call's entry, if there is one. That call pairs across gaps.
    pub slow_place: Option<u64>,
    /// The value slots before that entry, which may be older than any piece.
    pub slow_arguments: Vec<Event>,
    /// How much of the slow call's time is in gaps.
    pub missing: Option<u64>,
    /// Whether one of those begins at the call's entry.
    pub lacks_beginning: bool,
}

impl Excerpt {
    /// Keeps about the newest `count` events before `end`, and a few after it. With a `slow`
    /// call comes what is left of its threads' events while it lasted.
    pub fn new(around: Copied, end: u64, count: u64, slow: Option<(SlowCall, Copied)>) -> Self {
        let times = choose_times(&around, end, count);
        let Some((mut call, inside)) = slow else {
            let runs = merge(around.runs).into_iter();
            return Self {
                slow_place: None,
                slow_arguments: Vec::new(),
                pieces: runs
                    .filter_map(|run| cut(&run, &times))
                    .map(Piece::from)
                    .collect(),
                times,
                missing: None,
                lacks_beginning: false,
            };
        };
        let runs = merge(inside.runs.into_iter().chain(around.runs).collect());
        if let Some((at, index)) = find(&runs, &call.entry).filter(|_| call.arguments.is_empty()) {
            call.arguments = values_before(&runs, at, index);
        }
        let mut excerpt = Self {
            slow_arguments: std::mem::take(&mut call.arguments),
            pieces: with_call(&runs, &call, &times),
            slow_place: Some(call.entry.first().place.load(Relaxed)),
            times,
            missing: None,
            lacks_beginning: false,
        };
        excerpt.mark_gaps_in(&call, inside.horizon);
        excerpt
    }

    /// Marks what is missing before each thread's first event. `began` gives the time of the
    /// thread's very first event, if that is known.
    pub fn mark_starts(&mut self, began: impl Fn(&Run) -> Option<u64>) {
        let mut seen = FxHashSet::default();
        for Piece { run, gap, .. } in &mut self.pieces {
            if seen.insert(run.thread()) {
                let missing = began(run).unwrap_or(0)..run.began().min(self.times.start);
                *gap = Some(missing).filter(|it| !it.is_empty());
            }
        }
    }

    fn mark_gaps_in(&mut self, call: &SlowCall, horizon: u64) {
        let mut latest: FxHashMap<ThreadKey, Run> = FxHashMap::default();
        let whole_from = horizon.max(self.times.start);
        for Piece { run, gap, .. } in &mut self.pieces {
            if call.threads().any(|thread| thread == run.thread())
                && let Some(before) = latest.insert(run.thread(), run.clone())
                && before.is_cut_off_from(run, horizon)
            {
                let times = before.ended()..run.began().min(whole_from);
                if times.start < call.ended {
                    self.lacks_beginning |= times.start == call.entry.began();
                    *self.missing.get_or_insert(0) += times.end.saturating_sub(times.start);
                }
                *gap = Some(times);
            }
        }
    }
}

impl From<Run> for Piece {
    fn from(run: Run) -> Self {
        Self {
            run,
            gap: None,
            enters_slow_call: false,
        }
    }
}

/// The times in which `around` is whole, and has `count` events up to `end` and a few after it.
fn choose_times(around: &Copied, end: u64, count: u64) -> Range<u64> {
    // Enough to show what other threads did just afterwards, such as leaving a function that held a lock.
    const AFTERWARDS: u64 = 1_000_000;
    let weigh = |run: &Run| (run.began(), run.len() as u64);
    let mut before: Vec<_> = (around.runs.iter().filter(|run| run.began() <= end))
        .filter_map(|run| Some(weigh(&cut(run, &(0..end + 1))?)))
        .collect();
    let mut after: Vec<_> = (around.runs.iter().filter(|run| run.began() > end))
        .map(weigh)
        .collect();
    before.sort_unstable();
    after.sort_unstable();
    // The oldest is left out, since cutting there would drop nothing.
    let from = time_of_nth(count, before.into_iter().skip(1).rev());
    let from = from.unwrap_or(0).max(around.horizon);
    if from > end {
        // Even the end has been overwritten, and what came later explains nothing.
        return from..end + 1;
    }
    let limit = around.until.min(end + AFTERWARDS) + 1;
    from..time_of_nth(count / AFTERWARDS_SHARE, after.into_iter())
        .map_or(limit, |time| time.min(limit))
}

/// The events of a run that are within `times`.
fn cut(run: &Run, times: &Range<u64>) -> Option<Run> {
    let events = run.events();
    let first = events
        .iter()
        .position(|event| run.time(event) >= times.start)?;
    let last = events
        .iter()
        .rposition(|event| run.time(event) < times.end)?;
    (first <= last).then(|| run.slice(first..last + 1))?
}

/// The run that has the one event of `wanted`, and its index there.
fn find(runs: &[Run], wanted: &Run) -> Option<(usize, usize)> {
    (runs.iter().enumerate().rev()).find_map(|(at, run)| Some((at, run.find(wanted)?)))
}

/// Cuts `runs` to `times`, but keeps what they have of a slow call. Its entry and its exit are put back if they are gone.
fn with_call(runs: &[Run], call: &SlowCall, times: &Range<u64>) -> Vec<Piece> {
    let (began, entry) = (call.entry.began(), find(runs, &call.entry));
    let since_entry = began.min(times.start)..times.end;
    let mut pieces = Vec::new();
    for (at, run) in runs.iter().enumerate() {
        match entry {
            Some((entry_at, index)) if at == entry_at => {
                let first =
                    run.events()[..index].partition_point(|event| run.time(event) < times.start);
                pieces.extend(run.slice(first..index + 1).map(|mut run| {
                    run.may_grow &= index + 1 == runs[at].len();
                    Piece {
                        enters_slow_call: true,
                        ..run.into()
                    }
                }));
                let rest = run
                    .slice(index + 1..run.len())
                    .and_then(|rest| cut(&rest, &(0..times.end)));
                pieces.extend(rest.map(|mut rest| {
                    rest.previous = Some(rest.id);
                    rest.into()
                }));
            }
            _ if entry.is_none_or(|(entry_at, _)| at > entry_at)
                && call.threads().any(|it| it == run.thread()) =>
            {
                pieces.extend(cut(run, &since_entry).map(Piece::from));
            }
            _ => pieces.extend(cut(run, times).map(Piece::from)),
        }
    }
    if entry.is_none() {
        // What followed it in its run is gone with it.
        let mut run = call.entry.clone();
        run.may_grow = true;
        pieces.insert(
            0,
            Piece {
                enters_slow_call: true,
                ..run.into()
            },
        );
    }
    if let Some(mut exit) = call.exit.clone().filter(|exit| find(runs, exit).is_none()) {
        exit.previous = None;
        let later = pieces
            .iter()
            .position(|piece| piece.run.began() > call.ended);
        pieces.insert(later.unwrap_or(pieces.len()), exit.into());
    }
    pieces
}
