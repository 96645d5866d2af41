//! This machine's clocks, and the scales for the stamps that programs take from them.

use crate::sys;
use std::num::NonZeroU8;
use std::time::{Duration, SystemTime};
use trtools_format::trace::{self, FileHeader};
use trtools_replay::monotonic_ns;
use trtools_replay::scale::Scale;
use trtools_replay::store::new_header;
use trtools_runtime::layout::OPTION_NO_COUNTER;

/// Over this long, the counter's rate comes out right to about 10 parts in a million.
const CALIBRATION: Duration = Duration::from_millis(2);

/// The counter's times are multiples of this many nanoseconds. Reading it takes about as long, so
/// the last digit would be noise, which doesn't compress: it would double the size of the files.
const STEP: NonZeroU8 = NonZeroU8::new(10).unwrap();

/// The start of a recording, by each clock.
pub struct Origin {
    counter: Option<u64>,
    monotonic: u64,
    /// Nanoseconds since 1970.
    pub unix_ns: u64,
}

impl Origin {
    /// Now. The counter is used if `want_counter`, and the machine's can be trusted.
    pub fn now(want_counter: bool) -> Self {
        let pair = (want_counter && counter_is_steady())
            .then(read_both)
            .flatten();
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            counter: pair.map(|(counter, _)| counter),
            monotonic: pair.map_or_else(monotonic_ns, |(_, monotonic)| monotonic),
            unix_ns: since_1970.as_nanos() as u64,
        }
    }

    /// Whether programs should stamp events from the counter.
    pub fn uses_counter(&self) -> bool {
        self.counter.is_some()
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
        let counter = self.counter.and_then(|zero| {
            let passed = Duration::from_nanos(monotonic_ns() - self.monotonic);
            std::thread::sleep(CALIBRATION.saturating_sub(passed));
            let (ticks, monotonic) = read_both()?;
            Scale::measured(zero, ticks.wrapping_sub(zero), monotonic - self.monotonic)
                .map(|scale| scale.in_steps_of(STEP))
        });
        Clock {
            counter,
            monotonic: Scale::nanoseconds(self.monotonic),
        }
    }
}

/// The recording's clock.
#[derive(Clone, Copy)]
pub struct Clock {
    counter: Option<Scale>,
    monotonic: Scale,
}

impl Clock {
    /// One whose times are those of `CLOCK_MONOTONIC` itself.
    pub(crate) fn since_boot() -> Self {
        Self {
            counter: None,
            monotonic: Scale::nanoseconds(0),
        }
    }

    /// The scale for a stamp from `CLOCK_MONOTONIC`, or else from the counter.
    pub fn scale(&self, monotonic: bool) -> Scale {
        self.counter
            .filter(|_| !monotonic)
            .unwrap_or(self.monotonic)
    }

    /// The trace's time now.
    pub fn now(&self) -> u64 {
        match self.counter.zip(sys::counter()) {
            Some((scale, ticks)) => scale.time(ticks),
            None => self.monotonic.time(monotonic_ns()),
        }
    }
}

/// The counter and `CLOCK_MONOTONIC` at one moment: the tightest of several tries.
fn read_both() -> Option<(u64, u64)> {
    let read = |_| {
        let (before, monotonic, after) = (sys::counter()?, monotonic_ns(), sys::counter()?);
        Some((
            after.wrapping_sub(before),
            before.midpoint(after),
            monotonic,
        ))
    };
    let (_, counter, monotonic) = (0..16).filter_map(read).min()?;
    Some((counter, monotonic))
}

/// Linux stops offering the counter as a clock once it finds that it drifts, or differs between CPUs.
fn counter_is_steady() -> bool {
    let offered = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    std::fs::read_to_string(offered)
        .is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"))
}
