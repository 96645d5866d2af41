//! The distribution of any number of durations, in a few kilobytes.

use crate::paged::Paged;
use std::fmt;

/// Each doubling of time has this many slots, so a slot's middle is within 0.8% of all in it.
const SLOTS: usize = 64;
/// This many durations are kept as they are.
const EXACT: usize = 128;

/// Durations in nanoseconds.
#[derive(Clone, Debug)]
pub struct Durations {
    count: u64,
    min: u64,
    max: u64,
    /// Every duration, until there are so many that `counts` takes over.
    exact: Vec<u64>,
    /// The count in each slot.
    counts: Paged<u64>,
}

/// One bar of a histogram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    /// The least duration that it holds.
    pub from: u64,
    /// The least duration that the next holds.
    pub to: u64,
    /// How many it holds, exactly.
    pub count: u64,
}

impl Default for Durations {
    fn default() -> Self {
        Self {
            count: 0,
            min: u64::MAX,
            max: 0,
            exact: Vec::new(),
            counts: Paged::default(),
        }
    }
}

#[inline]
fn slot_of(duration: u64) -> usize {
    let shift = (duration | SLOTS as u64).ilog2() - SLOTS.ilog2();
    shift as usize * SLOTS + (duration >> shift) as usize
}

fn start_of(slot: usize) -> u64 {
    let shift = (slot / SLOTS).saturating_sub(1);
    u64::try_from(((slot - shift * SLOTS) as u128) << shift).unwrap_or(u64::MAX)
}

impl Durations {
    /// Adds one.
    #[inline]
    pub fn record(&mut self, duration: u64) {
        self.count += 1;
        self.min = self.min.min(duration);
        self.max = self.max.max(duration);
        match self.counts.existing(slot_of(duration)) {
            Some(count) => *count += 1,
            None => self.record_elsewhere(duration),
        }
    }

    #[cold]
    fn record_elsewhere(&mut self, duration: u64) {
        self.exact.push(duration);
        if self.count > EXACT as u64 {
            for slot in std::mem::take(&mut self.exact).into_iter().map(slot_of) {
                *self.counts.make(slot) += 1;
            }
        }
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The shortest, or 0.
    pub fn min(&self) -> u64 {
        self.min.min(self.max)
    }

    /// The longest, or 0.
    #[inline]
    pub fn max(&self) -> u64 {
        self.max
    }

    /// The 50th percentile.
    pub fn median(&self) -> u64 {
        self.percentile(50)
    }

    /// Within 0.8% of the least duration that `percent` of them don't exceed.
    pub fn percentile(&self, percent: u64) -> u64 {
        let rank = (self.count * percent).div_ceil(100).max(1);
        if self.counts.is_unused() {
            let mut sorted = self.exact.clone();
            sorted.sort_unstable();
            return sorted.get(rank as usize - 1).copied().unwrap_or(0);
        }
        let mut seen = 0;
        let found = self.slots().find(|&(_, count)| {
            seen += count;
            seen >= rank
        });
        found.map_or(self.max, |(slot, _)| {
            (start_of(slot).midpoint(start_of(slot + 1))).clamp(self.min, self.max)
        })
    }

    /// A histogram of at most `limit` (2 or more) adjoining buckets, on a logarithmic scale.
    pub fn buckets(&self, limit: usize) -> Vec<Bucket> {
        if self.count == 0 {
            return Vec::new();
        }
        let (low, high, mut width) = (slot_of(self.min), slot_of(self.max), 1);
        while high / width - low / width >= limit {
            width *= 2;
        }
        let bucket = |index: usize| Bucket {
            from: start_of(index * width),
            to: start_of((index + 1) * width),
            count: 0,
        };
        let mut buckets: Vec<_> = (low / width..=high / width).map(bucket).collect();
        let exact = self.exact.iter().map(|&duration| (slot_of(duration), 1));
        for (slot, count) in self.slots().chain(exact) {
            buckets[slot / width - low / width].count += count;
        }
        buckets
    }

    /// The slots that are in use, rising, with their counts.
    fn slots(&self) -> impl Iterator<Item = (usize, u64)> {
        self.counts.items().filter(|&(_, count)| count > 0)
    }
}

/// Nanoseconds, shown to three digits in a unit that suits them: `87ns`, `20.1ms`.
#[derive(Clone, Copy, Debug)]
pub struct Readable(pub u64);

impl fmt::Display for Readable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (scale, unit) = match self.0 {
            0..1000 => return f.pad(&format!("{}ns", self.0)),
            1000..999_500 => (1e3, "us"),
            999_500..999_500_000 => (1e6, "ms"),
            _ => (1e9, "s"),
        };
        let value = self.0 as f64 / scale;
        let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
        f.pad(&format!("{value:.decimals$}{unit}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_one_percent_and_buckets_are_exact() {
        for (count, bits) in [(1, 20), (128, 64), (129, 9), (5000, 40), (5000, 64)] {
            let scatter =
                |step: u64| step.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (63 - step % bits);
            let mut all: Vec<u64> = (1..=count).map(scatter).collect();
            let mut durations = Durations::default();
            all.iter().for_each(|&each| durations.record(each));
            all.sort_unstable();
            for percent in 1..=100 {
                let exact = all[(count * percent).div_ceil(100) as usize - 1];
                assert!(durations.percentile(percent).abs_diff(exact) <= exact / 100);
            }
            let buckets = durations.buckets(24);
            assert!(buckets.len() <= 24);
            assert_eq!(
                buckets.iter().map(|bucket| bucket.count).sum::<u64>(),
                count
            );
            for Bucket { from, to, count } in buckets {
                let inside = all.iter().filter(|each| (from..to).contains(each));
                assert_eq!(inside.count() as u64, count);
            }
        }
    }

    #[test]
    fn readable_times_have_three_digits() {
        let shown = [999, 1000, 9996, 20_060_000, 999_600, 1_234_000_000_000].map(Readable);
        assert_eq!(
            shown.map(|time| time.to_string()),
            ["999ns", "1.00us", "10.0us", "20.1ms", "1.00ms", "1234s"]
        );
    }
}
