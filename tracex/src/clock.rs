//! Turns the stamps that programs take into nanoseconds since the recording began.

use crate::sys;
use std::time::{Duration, SystemTime};

/// Over this long, the counter's rate comes out right to about 10 parts in a million.
const CALIBRATION: Duration = Duration::from_millis(2);

/// The binary places of a rate: few enough that 32 bits of stamp times a rate fit in 64.
const PLACES: u32 = 28;

/// A straight line from one kind of stamp to the trace's time.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    zero: u64,
    /// Nanoseconds a tick.
    rate: u64,
}

impl Scale {
    /// A scale for stamps that are nanoseconds already.
    pub fn nanoseconds(zero: u64) -> Self {
        Self {
            zero,
            rate: 1 << PLACES,
        }
    }

    /// The stretch of it in which stamps have this high half.
    pub fn epoch(self, high: u32) -> Epoch {
        let ticks = (i128::from(high) << 32) - i128::from(self.zero);
        Epoch {
            start: ((ticks * i128::from(self.rate)) >> PLACES) as u64,
            rate: self.rate,
        }
    }

    fn time(self, stamp: u64) -> u64 {
        (self.epoch((stamp >> 32) as u32).time(stamp as u32) as i64).max(0) as u64
    }
}

/// Part of a [`Scale`].
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    start: u64,
    rate: u64,
}

impl Epoch {
    /// The trace's time for the low half of a stamp. One before time zero wraps around.
    #[inline]
    pub fn time(self, low: u32) -> u64 {
        self.start
            .wrapping_add(u64::from(low).wrapping_mul(self.rate) >> PLACES)
    }
}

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
            monotonic: pair.map_or_else(sys::monotonic_ns, |(_, monotonic)| monotonic),
            unix_ns: since_1970.as_nanos() as u64,
        }
    }

    /// Whether programs should stamp events from the counter.
    pub fn uses_counter(&self) -> bool {
        self.counter.is_some()
    }

    /// Measures the counter's rate, waiting a little if the origin was only just now.
    pub fn calibrate(&self) -> Clock {
        let counter = self.counter.and_then(|zero| {
            let passed = Duration::from_nanos(sys::monotonic_ns() - self.monotonic);
            std::thread::sleep(CALIBRATION.saturating_sub(passed));
            let (ticks, monotonic) = read_both()?;
            let nanoseconds = u128::from(monotonic - self.monotonic);
            let rate = (nanoseconds << PLACES).checked_div(ticks.wrapping_sub(zero).into())? as u64;
            Some(Scale { zero, rate })
        });
        Clock {
            counter,
            monotonic: Scale::nanoseconds(self.monotonic),
        }
    }
}

/// The recording's clock.
pub struct Clock {
    counter: Option<Scale>,
    monotonic: Scale,
}

impl Clock {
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
            None => self.monotonic.time(sys::monotonic_ns()),
        }
    }
}

/// The counter and `CLOCK_MONOTONIC` at one moment: the tightest of several tries.
fn read_both() -> Option<(u64, u64)> {
    let read = |_| {
        let (before, monotonic, after) = (sys::counter()?, sys::monotonic_ns(), sys::counter()?);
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
