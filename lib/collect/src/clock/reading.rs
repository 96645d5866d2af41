//! The machine's clocks at one moment, and the counter's rate between two such moments.

use crate::sys;
use rustix::time::{ClockId, clock_gettime};
use std::num::NonZeroU8;
use std::time::Duration;
use trtools_replay::monotonic_ns;
use trtools_replay::scale::Scale;

/// Over this long, the counter's rate comes out right to about 10 parts in a million.
const CALIBRATION: Duration = Duration::from_millis(2);

/// The counter's times are multiples of this many nanoseconds. Reading it takes about as long, so
/// the last digit would be noise, which doesn't compress: it would double the size of the files.
const STEP: NonZeroU8 = NonZeroU8::new(10).unwrap();

/// The clocks at one moment.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// The counter just after the other clocks were read; 0 if it is not in use.
    pub ticks: u64,
    /// How many ticks reading them took.
    width: u64,
    pub monotonic: u64,
    /// `CLOCK_MONOTONIC_RAW`, which NTP does not speed up or slow down.
    raw: u64,
}

impl Reading {
    /// One that leaves the counter alone.
    pub fn of_monotonic() -> Self {
        Self {
            monotonic: monotonic_ns(),
            ..Self::default()
        }
    }

    /// One of all clocks. It is tried again if the thread seems to have been interrupted.
    pub fn quick() -> Self {
        const INTERRUPTED: u64 = 20_000;
        Some(Self::once())
            .filter(|reading| reading.width < INTERRUPTED)
            .unwrap_or_else(Self::tightest)
    }

    /// The best of several tries.
    pub fn tightest() -> Self {
        let tries = std::iter::repeat_with(Self::once).take(16);
        tries.min_by_key(|it| it.width).unwrap_or_default()
    }

    fn once() -> Self {
        let before = sys::counter().unwrap_or(0);
        let (raw, monotonic) = (clock_gettime(ClockId::MonotonicRaw), monotonic_ns());
        let ticks = sys::counter().unwrap_or(0);
        Self {
            ticks,
            width: ticks.wrapping_sub(before),
            monotonic,
            raw: raw.tv_sec as u64 * 1_000_000_000 + raw.tv_nsec as u64,
        }
    }
}

/// What a measurement of the counter has found.
#[derive(Clone, Copy)]
pub struct Rate {
    /// Its time zero is when the measurement began.
    pub scale: Scale,
    tick_ns: f64,
    /// By what share of itself it may be wrong.
    error: f64,
}

impl Rate {
    /// Measures it from `start` on, waiting a little if that was only just now.
    pub fn since(start: Reading) -> Option<Self> {
        let passed = Duration::from_nanos(monotonic_ns().saturating_sub(start.monotonic));
        std::thread::sleep(CALIBRATION.saturating_sub(passed));
        let end = Reading::tightest();
        let ticks = end.ticks.wrapping_sub(start.ticks);
        let nanoseconds = end.monotonic.saturating_sub(start.monotonic);
        Some(Self {
            scale: Scale::measured(start.ticks, ticks, nanoseconds)?.in_steps_of(STEP),
            tick_ns: nanoseconds as f64 / ticks as f64,
            error: start.width.saturating_add(end.width) as f64 / ticks as f64,
        })
    }

    /// Whether the counter has kept to this rate between two readings.
    pub fn held(&self, from: Reading, to: Reading) -> bool {
        const JITTER_NS: f64 = 20_000.0;
        // NTP corrects a clock's frequency by at most half of this.
        const DRIFT: f64 = 1e-3;
        let between = |from: u64, to: u64| to.wrapping_sub(from) as i64 as f64;
        let counted = between(from.ticks, to.ticks) * self.tick_ns;
        let (monotonic, raw) = (
            between(from.monotonic, to.monotonic),
            between(from.raw, to.raw),
        );
        let margin = JITTER_NS
            + from.width.saturating_add(to.width) as f64 * self.tick_ns
            + monotonic * (DRIFT + self.error);
        // While NTP works off a large error, only the raw clock keeps to the counter.
        (monotonic.min(raw) - margin..=monotonic.max(raw) + margin).contains(&counted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_or_another_rate_shows_but_slewing_and_interruptions_do_not() {
        let rate = Rate {
            scale: Scale::nanoseconds(0),
            tick_ns: 0.5,
            error: 1e-5,
        };
        let start = Reading {
            ticks: 1 << 40,
            ..Reading::default()
        };
        let held = |ticks: i64, width, monotonic| {
            let end = Reading {
                ticks: start.ticks.wrapping_add_signed(ticks),
                width,
                monotonic,
                raw: 20_000_000,
            };
            rate.held(start, end)
        };
        assert!(held(40_000_000, 100, 20_000_000));
        assert!(held(40_000_000, 100, 21_600_000));
        assert!(held(44_000_000, 4_000_000, 20_000_000));
        for ticks in [40_200_000, 39_800_000, 20_000_000, 0, -(1 << 40)] {
            assert!(!held(ticks, 100, 20_000_000), "{ticks}");
        }
    }
}
