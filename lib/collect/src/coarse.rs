//! `--clock coarse`: the collector publishes the time, and the hooks read that
//! instead of the cycle counter.
//!
//! Draining and compressing are done in short steps, with a tick between them. Before
//! anything else that is slow the time is withdrawn, which sends the hooks to the counter.
//! So it goes stale only if the collector loses its CPU, and that is a *stall*.

use crate::sys;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use trtools_replay::scale::Scale;

/// Nanoseconds between updates. Each costs every busy CPU a cache miss.
const PERIOD: u64 = 4_000;
/// A time that stood for longer than this has stalled; a call of 1 ms is still within 5%.
const STALL: u64 = 40_000;
/// A shorter stall is an interrupt, and no sign that the CPU is wanted for other work.
const PREEMPTED: u64 = 250_000;
/// After a longer one, the counter is used for this many times as long, up to [`LONGEST_REST`].
const REST: u64 = 20;
const LONGEST_REST: u64 = 1_000_000_000;

/// Keeps [`Shared::now`](trtools_runtime::layout::Shared::now).
pub struct Publisher {
    word: &'static AtomicU64,
    scale: Scale,
    /// In the trace's time: when the published time was read.
    published: Cell<Option<u64>>,
    rests_until: Cell<u64>,
    stalls: RefCell<Vec<Range<u64>>>,
}

impl Publisher {
    /// One that has published nothing yet. `scale` is the counter's.
    pub fn new(word: &'static AtomicU64, scale: Scale) -> Self {
        Self {
            word,
            scale,
            published: Cell::new(None),
            rests_until: Cell::new(0),
            stalls: RefCell::default(),
        }
    }

    /// Publishes the time if that is due, and returns it.
    pub fn tick(&self) -> u64 {
        let ticks = sys::counter().unwrap_or(0);
        let now = self.scale.time(ticks);
        let is_due = self.published.get().is_none_or(|then| now >= then + PERIOD);
        if is_due && now >= self.rests_until.get() {
            // A little ahead, so that it is not before a stamp just taken from the counter.
            const AHEAD: u64 = 2048;
            self.replace(ticks + AHEAD, Some(now));
            if now < self.rests_until.get() {
                self.withdraw();
            }
        }
        now
    }

    /// Sends the hooks to the counter until the next [`Self::tick`].
    pub fn withdraw(&self) {
        if self.published.get().is_some() || self.word.load(Relaxed) != 0 {
            self.replace(0, None);
        }
    }

    /// Publishes for `span`. Returns false, at once, if it is resting.
    pub fn spin(&self, span: Duration) -> bool {
        let end = self.tick() + span.as_nanos() as u64;
        while self.published.get().is_some() && self.tick() < end {
            std::hint::spin_loop();
        }
        self.published.get().is_some()
    }

    /// The stalls that have ended since this was last asked.
    pub fn take_stalls(&self) -> Vec<Range<u64>> {
        self.stalls.take()
    }

    fn replace(&self, ticks: u64, time: Option<u64>) {
        self.word.store(ticks, SeqCst);
        // Read afterwards: the CPU may have been lost just before the store.
        let now = self.scale.time(sys::counter().unwrap_or(0));
        if let Some(then) = self
            .published
            .replace(time)
            .filter(|then| now > then + STALL)
        {
            self.stalls.borrow_mut().push(then..now);
            if now - then > PREEMPTED {
                self.rests_until
                    .set(now + (REST * (now - then)).min(LONGEST_REST));
            }
        }
    }
}
