//! This machine's clocks, and the scales for the stamps that programs take from them.
//!
//! The [`inspector`] finds where stamps can't be trusted, and has the counter measured anew.

mod inspector;
mod judge;
mod namespaces;
mod reading;
mod samples;
mod scales;

pub use inspector::Break;
pub(crate) use inspector::{Inspector, Progress};
pub(crate) use scales::Scales;

use crate::memory::Heading;
use crate::sys;
use reading::{Rate, Reading};
use scales::Whose;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use trtools_format::trace::{self, FileHeader};
use trtools_replay::monotonic_ns;
use trtools_replay::pairing::ThreadId;
use trtools_replay::scale::Scale;
use trtools_replay::store::new_header;
use trtools_runtime::layout::OPTION_NO_COUNTER;

/// What is known of processes' clocks is forgotten at this many, and learnt again where it is needed.
const MOST_PROCESSES: usize = 100_000;

/// The start of a recording, by each clock.
pub struct Origin {
    reading: Reading,
    uses_counter: bool,
    /// Nanoseconds since 1970.
    pub unix_ns: u64,
}

impl Origin {
    /// Now. The counter is used if `want_counter`, and the machine's can be trusted.
    pub fn now(want_counter: bool) -> Self {
        let uses_counter =
            want_counter && trtools_procfs::counter_is_steady() && sys::counter().is_some();
        let reading = match uses_counter {
            true => Reading::tightest(),
            false => Reading::of_monotonic(),
        };
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            reading,
            uses_counter,
            unix_ns: since_1970.as_nanos() as u64,
        }
    }

    /// Whether programs should stamp events from the counter.
    pub fn uses_counter(&self) -> bool {
        self.uses_counter
    }

    /// The option that tells the hooks so.
    pub fn option(&self) -> u32 {
        if self.uses_counter() {
            0
        } else {
            OPTION_NO_COUNTER
        }
    }

    /// The header for the recording's files.
    pub fn header(&self, is_coarse: bool) -> FileHeader {
        let clock = match self.uses_counter() {
            true if is_coarse => trace::Clock::Coarse,
            true => trace::Clock::Counter,
            false => trace::Clock::Monotonic,
        };
        new_header(clock, self.unix_ns)
    }

    /// Measures the counter's rate, waiting a little if the origin was only just now.
    pub fn calibrate(&self) -> Clock {
        let rate = self.uses_counter.then(|| Rate::since(self.reading));
        Clock::new(self.reading, rate.flatten())
    }
}

/// The recording's clock. Its copies share their state, which lasts as long as this process.
#[derive(Clone, Copy)]
pub struct Clock(&'static Mutex<State>);

struct State {
    scales: Scales,
    rate: Option<Rate>,
    origin: Reading,
    /// The latest reading in which the counter was right, and the trace's time then.
    latest: (Reading, u64),
    /// One from up to a second before, since a small change of rate takes a while to show.
    older: Reading,
    /// The end of the latest interval that the trace marks as a stall.
    marked_until: u64,
}

impl State {
    /// The trace's time at a later `CLOCK_MONOTONIC`, whatever the counter says.
    fn time_at(&self, monotonic: u64) -> u64 {
        let (reading, time) = self.latest;
        time + monotonic.saturating_sub(reading.monotonic)
    }
}

impl Clock {
    fn new(origin: Reading, rate: Option<Rate>) -> Self {
        let state = State {
            scales: Scales {
                counter: rate.map(|it| it.scale),
                zero: origin.monotonic,
                offsets: Arc::default(),
                stands_at: None,
            },
            rate,
            origin,
            latest: (origin, 0),
            older: origin,
            marked_until: 0,
        };
        Self(Box::leak(Box::new(Mutex::new(state))))
    }

    /// One whose times are those of `CLOCK_MONOTONIC` itself.
    pub(crate) fn since_boot() -> Self {
        Self::new(Reading::default(), None)
    }

    /// The present scale for a stamp from our own `CLOCK_MONOTONIC`, or else from the counter.
    pub fn scale(&self, monotonic: bool) -> Scale {
        let scales = &self.state().scales;
        (scales.counter.filter(|_| !monotonic)).unwrap_or(Scale::nanoseconds(scales.zero))
    }

    /// The trace's time now. It is right even if the counter has jumped since it was last checked.
    pub fn now(&self) -> u64 {
        const JUMP: u64 = 1_000_000;
        let state = self.state();
        let counted = (state.scales.counter).and_then(|scale| Some(scale.time(sys::counter()?)));
        let expected = state.time_at(monotonic_ns());
        (counted.filter(|time| time.abs_diff(expected) < JUMP)).unwrap_or(expected)
    }

    /// The scales that are in force.
    pub(crate) fn scales(&self) -> Scales {
        self.state().scales.clone()
    }

    /// As [`Scales::of`].
    pub(crate) fn scale_of(&self, heading: &Heading) -> Scale {
        (heading.scale).unwrap_or_else(|| self.state().scales.of(heading))
    }

    /// As [`Scales::if_trusted`].
    pub(crate) fn scale_if_trusted(&self, heading: &Heading) -> Scale {
        self.state().scales.if_trusted(heading)
    }

    /// The part of a stall of the coarse clock that no [`Break`] has marked. The trace's stalls must not overlap.
    pub(crate) fn mark(&self, stall: Range<u64>) -> Range<u64> {
        let mut state = self.state();
        let start = stall.start.max(state.marked_until);
        state.marked_until = state.marked_until.max(stall.end);
        start..stall.end
    }

    /// Gives all events one time, which is `since` or a little later, and returns it.
    fn stand_still(&self, since: u64) -> u64 {
        let mut state = self.state();
        let time = since.max(state.marked_until);
        *state.scales.stands_at.insert(time)
    }

    /// Ends now the stall that began at `start`, and returns that end.
    fn mark_until(&self, start: u64) -> u64 {
        self.mark(start..self.now().max(start + 1)).end
    }

    fn origin(&self) -> Reading {
        self.state().origin
    }

    fn read(&self) -> Reading {
        match self.state().rate {
            Some(_) => Reading::quick(),
            None => Reading::of_monotonic(),
        }
    }

    /// Reads the clocks and the trace's time, unless the counter has jumped or changed its rate.
    fn check(&self) -> Option<(Reading, u64)> {
        const OLDEST: u64 = 1_000_000_000;
        let (now, mut state) = (self.read(), self.state());
        state.scales.stands_at = None;
        let has_held = |rate: Rate| rate.held(state.latest.0, now) && rate.held(state.older, now);
        if !state.rate.is_none_or(has_held) {
            return None;
        }
        if now.monotonic > state.older.monotonic + OLDEST {
            state.older = now;
        }
        let counted = state.scales.counter.map(|scale| scale.time(now.ticks));
        state.latest = (now, counted.unwrap_or(state.time_at(now.monotonic)));
        Some(state.latest)
    }

    /// Measures the counter anew. The trace's time goes on as `CLOCK_MONOTONIC` has.
    fn recalibrate(&self) {
        let start = Reading::tightest();
        // A counter that has stopped fails the next check too.
        let Some(rate) = Rate::since(start) else {
            return;
        };
        let mut state = self.state();
        let time = state.time_at(start.monotonic);
        state.scales.counter = Some(rate.scale.starting_at(time));
        (state.rate, state.latest, state.older) = (Some(rate), (start, time), start);
    }

    fn offset(&self, id: ThreadId) -> i64 {
        self.state().scales.offset(id)
    }

    fn set_offset(&self, whose: Whose, offset: i64) {
        let mut state = self.state();
        let offsets = Arc::make_mut(&mut state.scales.offsets);
        if offsets.len() == MOST_PROCESSES {
            offsets.clear();
        }
        offsets.insert(whose, offset);
    }

    fn state(&self) -> MutexGuard<'static, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
