//! Turns stamps into nanoseconds since the recording began.

use std::num::NonZeroU8;

/// The binary places of a rate: few enough that 32 bits of stamp times a rate fit in 64.
const PLACES: u32 = 28;

/// A straight line from one kind of stamp to the trace's time.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    zero: u64,
    /// The time of the stamp `zero`.
    base: u64,
    /// Steps a tick.
    rate: u64,
    /// Nanoseconds a step.
    step: u64,
}

impl Scale {
    /// A scale for stamps that are nanoseconds already.
    pub fn nanoseconds(zero: u64) -> Self {
        Self {
            zero,
            base: 0,
            rate: 1 << PLACES,
            step: 1,
        }
    }

    /// A scale for a counter that read `zero` at the start, and then went `ticks` in `nanoseconds`.
    pub fn measured(zero: u64, ticks: u64, nanoseconds: u64) -> Option<Self> {
        let rate = (u128::from(nanoseconds) << PLACES).checked_div(ticks.into())? as u64;
        Some(Self {
            zero,
            base: 0,
            rate,
            step: 1,
        })
    }

    /// The same scale, with every time rounded down to a multiple of `step` nanoseconds.
    pub fn in_steps_of(self, step: NonZeroU8) -> Self {
        let step = u64::from(step.get());
        Self {
            rate: self.rate * self.step / step,
            step,
            ..self
        }
    }

    /// The same scale, for a start that was at `time` in the trace. That is rounded up to a whole step.
    pub fn starting_at(self, time: u64) -> Self {
        Self {
            base: time.next_multiple_of(self.step),
            ..self
        }
    }

    /// A scale that gives every stamp this time.
    pub fn standing_at(time: u64) -> Self {
        Self {
            zero: 0,
            base: time,
            rate: 0,
            step: 1,
        }
    }

    /// The stretch of it in which stamps have this high half.
    pub fn epoch(self, high: u32) -> Epoch {
        let ticks = (u64::from(high) << 32).wrapping_sub(self.zero) as i64;
        let steps = ((i128::from(ticks) * i128::from(self.rate)) >> PLACES) as u64;
        Epoch {
            start: steps.wrapping_mul(self.step).wrapping_add(self.base),
            rate: self.rate,
            step: self.step,
        }
    }

    /// How many stamps' units pass in this many nanoseconds.
    pub fn ticks_in(self, nanoseconds: u64) -> u64 {
        let ticks =
            (u128::from(nanoseconds) << PLACES) / u128::from((self.rate * self.step).max(1));
        ticks.try_into().unwrap_or(u64::MAX)
    }

    /// The trace's time for a whole stamp.
    pub fn time(self, stamp: u64) -> u64 {
        (self.epoch((stamp >> 32) as u32).time(stamp as u32) as i64).max(0) as u64
    }
}

/// Part of a [`Scale`].
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    start: u64,
    rate: u64,
    step: u64,
}

impl Epoch {
    /// The trace's time for the low half of a stamp. One before time zero wraps around.
    #[inline]
    pub fn time(self, low: u32) -> u64 {
        self.after_start(self.offset(low))
    }

    /// The same, counted from the epoch's start.
    #[inline]
    pub(crate) fn offset(self, low: u32) -> u64 {
        (u64::from(low).wrapping_mul(self.rate) >> PLACES).wrapping_mul(self.step)
    }

    #[inline]
    pub(crate) fn since_start(self, time: u64) -> u64 {
        time.wrapping_sub(self.start)
    }

    #[inline]
    pub(crate) fn after_start(self, offset: u64) -> u64 {
        self.start.wrapping_add(offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_round_down_and_never_go_back_between_epochs() {
        let zero = (7 << 32) - 12_345;
        let exact = Scale::measured(zero, 2_994, 1_000).unwrap();
        let stepped = exact.in_steps_of(NonZeroU8::new(10).unwrap());
        let mut before = 0;
        for stamp in zero..zero + 30_000 {
            let time = stepped.time(stamp);
            assert!(time >= before && time.is_multiple_of(10), "{stamp}");
            assert!((time..time + 21).contains(&exact.time(stamp)), "{stamp}");
            before = time;
        }
        assert!(stepped.ticks_in(1_000_000).abs_diff(2_994_000) < 3);
    }
}
