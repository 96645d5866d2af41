//! `--clock coarse`: the collector publishes the time, and the hooks read that
//! instead of the cycle counter.
//!
//! Draining and compressing are done in short steps, with a tick between them. Before
//! anything else that is slow the time is withdrawn, which sends the hooks to the counter.
//! So it goes stale only if the collector loses its CPU, and that is a *stall*.

use crate::clock::Clock;
use crate::memory::Buffers;
use crate::recorder::NAP;
use crate::recording::Recording;
use crate::sys;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use trtools_replay::scale::Scale;

/// Few enough events to take within a few microseconds, after which the time is published again.
pub const SLICE: usize = 2048;
/// Nanoseconds between updates. Each costs every busy CPU a cache miss.
const PERIOD: u64 = 4_000;
/// A time that stood for longer than this has stalled; a call of 1 ms is still within 5%.
const STALL: u64 = 40_000;
/// A shorter stall is an interrupt, and no sign that the CPU is wanted for other work.
const PREEMPTED: u64 = 250_000;
/// After a longer one, the counter is used for as long again. Each one that follows within
/// [`CALM`] makes that four times longer, up to this factor and to [`LONGEST_REST`].
const REST: u64 = 20;
const CALM: u64 = 50_000_000;
const LONGEST_REST: u64 = 1_000_000_000;
/// In the last ticks before the counter's high half changes, nothing is published: the hooks
/// take only the low half, and must not pair an old one with a new record's high half.
const EPOCH_END: u32 = 1 << 24;

/// Keeps [`Shared::now`](trtools_runtime::layout::Shared::now), and each lane's copy of its low half.
pub struct Publisher {
    recording: Recording,
    /// By CPU: the epoch that its lane was last seen in. Each look costs the lane's writer a cache miss.
    epochs: Vec<Cell<u32>>,
    clock: Clock,
    /// The counter's, as of when publishing last began.
    scale: Cell<Scale>,
    /// In the trace's time: when the published time was read.
    published: Cell<Option<u64>>,
    rests_until: Cell<u64>,
    /// How many times as long as its stall the latest rest was.
    rest_factor: Cell<u64>,
    stalls: RefCell<Vec<Range<u64>>>,
}

impl Publisher {
    /// One that has published nothing yet.
    pub fn new(recording: Recording, clock: Clock) -> Self {
        Self {
            recording,
            epochs: vec![Cell::new(0); recording.pool.len()],
            clock,
            scale: Cell::new(clock.scale(false)),
            published: Cell::new(None),
            rests_until: Cell::new(0),
            rest_factor: Cell::new(0),
            stalls: RefCell::default(),
        }
    }

    /// Publishes the time if that is due, and returns it.
    pub fn tick(&self) -> u64 {
        let ticks = sys::counter().unwrap_or(0);
        let mut now = self.scale.get().time(ticks);
        if !self.is_recent(now) {
            // The counter may have jumped. If so, nothing is published until it has been measured anew.
            self.scale.set(self.clock.scale(false));
            now = self.scale.get().time(ticks);
            let true_time = self.clock.now();
            if now.abs_diff(true_time) > STALL {
                self.withdraw();
                return true_time;
            }
        }
        let is_due = self.published.get().is_none_or(|then| now >= then + PERIOD);
        if ticks as u32 > u32::MAX - EPOCH_END {
            self.withdraw();
        } else if is_due && now >= self.rests_until.get() {
            // A little ahead, so that it is not before a stamp just taken from the counter.
            const AHEAD: u64 = 2048;
            self.replace(ticks + AHEAD, Some(now));
            if now < self.rests_until.get() {
                self.withdraw();
            }
        }
        now
    }

    /// Ticks if a time stands, so that a stall which is going on comes to an end.
    pub fn end_stall(&self) {
        if self.published.get().is_some() {
            self.tick();
        }
    }

    /// Sends the hooks to the counter until the next [`Self::tick`].
    pub fn withdraw(&self) {
        if self.published.get().is_some() || self.recording.shared.now.load(Relaxed) != 0 {
            self.replace(0, None);
        }
    }

    /// Withdraws the time for good.
    pub fn retire(&self) {
        self.withdraw();
        self.rests_until.set(u64::MAX);
    }

    /// Publishes for as long as the collector would have napped. Returns false, at once, if it is resting.
    pub fn spin(&self) -> bool {
        let end = self.tick() + NAP.as_nanos() as u64;
        while self.published.get().is_some() && self.tick() < end {
            std::hint::spin_loop();
        }
        self.published.get().is_some()
    }

    /// The stalls that have ended since this was last asked.
    pub fn take_stalls(&self) -> Vec<Range<u64>> {
        self.stalls.take()
    }

    /// Whether a time stands, and had not stalled at `now`.
    fn is_recent(&self, now: u64) -> bool {
        (self.published.get()).is_some_and(|then| (then..=then + STALL).contains(&now))
    }

    fn replace(&self, ticks: u64, time: Option<u64>) {
        // A lane has a time only while the shared word has one, which records are stamped with.
        if ticks != 0 {
            self.recording.shared.now.store(ticks, Release);
        }
        let epoch = (ticks >> 32) as u32;
        for (Buffers { head, .. }, seen) in self.recording.pool.iter().zip(&self.epochs) {
            if ticks != 0 && seen.get() != epoch {
                seen.set(head.epoch.load(Relaxed));
            }
            let low = if seen.get() == epoch { ticks as u32 } else { 0 };
            if low != 0 || head.now.load(Relaxed) != 0 {
                head.now.store(low, Release);
            }
        }
        self.recording.shared.now.store(ticks, SeqCst);
        // Read afterwards: the CPU may have been lost just before the store.
        let mut now = self.scale.get().time(sys::counter().unwrap_or(0));
        if !self.is_recent(now) {
            now = self.clock.now();
        }
        if let Some(then) = self
            .published
            .replace(time)
            .filter(|then| now > then + STALL)
        {
            let stall = Some(self.clock.mark(then..now)).filter(|it| !it.is_empty());
            self.stalls.borrow_mut().extend(stall);
            if now - then > PREEMPTED {
                let factor = match then < self.rests_until.get().saturating_add(CALM) {
                    true => (4 * self.rest_factor.get()).clamp(1, REST),
                    false => 1,
                };
                self.rest_factor.set(factor);
                self.rests_until
                    .set(now + (factor * (now - then)).min(LONGEST_REST));
            }
        }
    }
}
