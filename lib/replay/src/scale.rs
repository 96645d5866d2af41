//! Turns stamps into nanoseconds since the recording began.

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

    /// A scale for a counter that read `zero` at the start, and then went `ticks` in `nanoseconds`.
    pub fn measured(zero: u64, ticks: u64, nanoseconds: u64) -> Option<Self> {
        let rate = (u128::from(nanoseconds) << PLACES).checked_div(ticks.into())? as u64;
        Some(Self { zero, rate })
    }

    /// The stretch of it in which stamps have this high half.
    pub fn epoch(self, high: u32) -> Epoch {
        let ticks = (i128::from(high) << 32) - i128::from(self.zero);
        Epoch {
            start: ((ticks * i128::from(self.rate)) >> PLACES) as u64,
            rate: self.rate,
        }
    }

    /// How many stamps' units pass in this many nanoseconds.
    pub fn ticks_in(self, nanoseconds: u64) -> u64 {
        let ticks = (u128::from(nanoseconds) << PLACES) / u128::from(self.rate.max(1));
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
}

impl Epoch {
    /// The trace's time for the low half of a stamp. One before time zero wraps around.
    #[inline]
    pub fn time(self, low: u32) -> u64 {
        self.start
            .wrapping_add(u64::from(low).wrapping_mul(self.rate) >> PLACES)
    }
}
