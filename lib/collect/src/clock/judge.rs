//! Decides whether a stamp can be right, from when its event appeared in the shared memory.
//!
//! A thread may lose its CPU for any time between a stamp and the writing of its event.
//! So one late event proves nothing, but the next one was stamped after it had been written.

use super::Clock;
use super::namespaces::{FAR, Namespaces};
use super::reading::Reading;
use crate::memory::Heading;
use rustc_hash::FxHashMap;
use std::ops::{Range, RangeInclusive};
use trtools_replay::pairing::ThreadId;

/// The nanoseconds by which two CPUs' clocks may differ.
const SLACK: u64 = 50_000;
/// For this many nanoseconds after a wrong stamp, none from that process is trusted.
/// A small error shows only now and then.
const PROBATION: u64 = 10_000_000_000;

/// What can be said of a stamp.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Plausible,
    /// It is from before its window.
    Late,
    Wrong,
}

pub struct Judge {
    clock: Clock,
    namespaces: Namespaces,
    /// By image and process: `CLOCK_MONOTONIC` at its latest wrong stamp.
    suspects: FxHashMap<(u32, u32), u64>,
    /// By thread: from the stamp of its latest late record, to the start of that record's window.
    delays: FxHashMap<ThreadId, Range<u64>>,
    /// When the new events were written: by the counter, and by `CLOCK_MONOTONIC`.
    ticks: RangeInclusive<u64>,
    monotonic: RangeInclusive<u64>,
    slack_ticks: u64,
}

impl Judge {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            namespaces: Namespaces::default(),
            suspects: FxHashMap::default(),
            delays: FxHashMap::default(),
            ticks: 0..=u64::MAX,
            monotonic: 0..=u64::MAX,
            slack_ticks: 0,
        }
    }

    /// Begins on the events that were written between two readings.
    pub fn open_window(&mut self, from: Reading, to: Reading) {
        let widen = |from: u64, to: u64, by| from.saturating_sub(by)..=to.saturating_add(by);
        self.slack_ticks = self.clock.scale(false).ticks_in(SLACK);
        self.ticks = widen(from.ticks, to.ticks, self.slack_ticks);
        self.monotonic = widen(from.monotonic, to.monotonic, SLACK);
        (self.suspects).retain(|_, &mut since| to.monotonic < since + PROBATION);
    }

    /// Whether one stamp of the counter is clearly before another.
    pub fn steps_back(&self, from: u64, to: u64) -> bool {
        from.saturating_sub(to) > self.slack_ticks
    }

    /// The counter when the window began.
    pub fn first_tick(&self) -> u64 {
        *self.ticks.start()
    }

    /// Notes a late record. Returns whether it was stamped while its thread's previous one was
    /// being held up. One that a signal handler interrupted is not: it is earlier than the handler's.
    pub fn is_late_again(&mut self, heading: &Heading) -> bool {
        if self.delays.len() == super::MOST_PROCESSES {
            self.delays.clear();
        }
        let id = heading.writer.id;
        let window_start = match heading.is_monotonic() {
            true => (self.monotonic.start()).wrapping_add_signed(self.clock.offset(id)),
            false => self.first_tick(),
        };
        let delay = heading.stamp.saturating_add(1)..window_start;
        (self.delays.insert(id, delay)).is_some_and(|it| it.contains(&heading.stamp))
    }

    /// Judges a stamp of the counter.
    #[inline]
    pub fn on_ticks(&self, stamp: u64) -> Verdict {
        verdict(stamp, &self.ticks)
    }

    /// Judges a record's own stamp.
    pub fn on_record(&mut self, heading: &Heading) -> Verdict {
        if !heading.is_monotonic() {
            return self.on_ticks(heading.stamp);
        }
        let (offset, window) = (self.clock.offset(heading.writer.id), &self.monotonic);
        let stamp = heading.stamp.wrapping_sub(offset as u64);
        let found = verdict(stamp, window);
        let is_odd = found == Verdict::Wrong || window.start().saturating_sub(stamp) > FAR;
        if found == Verdict::Plausible
            || is_odd && (self.namespaces).explain(&self.clock, heading, window.clone())
        {
            self.namespaces.settle(heading);
            return Verdict::Plausible;
        }
        found
    }

    /// Finds which clock a process that has just joined stamps its events from.
    pub fn greet(&mut self, heading: &Heading) {
        if heading.is_monotonic() {
            (self.namespaces).greet(&self.clock, heading, self.monotonic.clone());
        }
    }

    /// Notes that a record, or an event after it, has a wrong stamp.
    pub fn convict(&mut self, heading: &Heading) {
        let id = heading.writer.id;
        (self.suspects).insert((id.image, id.pid), *self.monotonic.end());
    }

    /// Whether a record's process has lately had a wrong stamp.
    pub fn suspects(&self, heading: &Heading) -> bool {
        let id = heading.writer.id;
        self.suspects.contains_key(&(id.image, id.pid))
    }
}

#[inline]
fn verdict(stamp: u64, window: &RangeInclusive<u64>) -> Verdict {
    match stamp {
        _ if stamp > *window.end() => Verdict::Wrong,
        _ if stamp < *window.start() => Verdict::Late,
        _ => Verdict::Plausible,
    }
}
