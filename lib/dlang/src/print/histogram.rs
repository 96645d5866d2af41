//! The buckets of `quantize`, `lquantize` and `llquantize`, and their bars.

use super::put;
use std::collections::BTreeMap;

const MAX_BUCKETS: usize = 65_535;
const TOO_MANY: &str = "this makes more than 65535 buckets; take larger steps";

/// The index of the bucket for zero, among the 127 buckets of `quantize`.
const ZERO_BUCKET: usize = 63;

const BAR_WIDTH: usize = 40;

/// Counts by the index of their bucket.
pub type Buckets = BTreeMap<usize, i64>;

#[derive(Debug, PartialEq, Eq)]
pub enum Scale {
    PowersOfTwo,
    /// The least value of each bucket but the first, which takes all below.
    Bounds(Vec<i64>),
}

impl Scale {
    pub fn linear(low: i64, high: i64, step: i64) -> Result<Self, &'static str> {
        let span = i128::from(high) - i128::from(low);
        if span <= 0 {
            return Err("lquantize(value, low, high, step) needs low to be below high");
        }
        if step <= 0 || i128::from(step) > span {
            return Err("lquantize(value, low, high, step) needs a step from 1 to high - low");
        }
        let levels = span / i128::from(step);
        if levels > MAX_BUCKETS as i128 {
            return Err(TOO_MANY);
        }
        let bound = |level| (i128::from(low) + level * i128::from(step)) as i64;
        Ok(Self::Bounds((0..=levels).map(bound).collect()))
    }

    pub fn log_linear(factor: i64, low: i64, high: i64, steps: i64) -> Result<Self, &'static str> {
        let is_even = steps > 0 && (steps % factor.max(1) == 0 || factor % steps == 0);
        if factor < 2 || low < 0 || low > high || !is_even {
            return Err(
                "llquantize(value, factor, low, high, steps) needs a factor of 2 or more, \
                 magnitudes with 0 <= low <= high, and steps that divide the factor or are a multiple of it",
            );
        }
        let power = |order: i64| {
            let power = u32::try_from(order)
                .ok()
                .and_then(|it| factor.checked_pow(it));
            power.ok_or("llquantize's highest magnitude does not fit in 64 bits")
        };
        let mut bounds = Vec::new();
        for order in low..=high {
            let (from, to) = (power(order)?, power(order + 1)?);
            if to > steps && to % steps != 0 {
                return Err("llquantize's steps must divide a power of its factor evenly");
            }
            let step = (to / steps).max(1);
            let later = ((from / step + 1) * step..to).step_by(step as usize);
            bounds.extend(std::iter::once(from).chain(later).take(MAX_BUCKETS + 1));
            if bounds.len() > MAX_BUCKETS {
                return Err(TOO_MANY);
            }
        }
        bounds.push(power(high + 1)?);
        Ok(Self::Bounds(bounds))
    }

    pub fn bucket(&self, value: i64) -> usize {
        match self {
            Self::Bounds(bounds) => bounds.partition_point(|&bound| bound <= value),
            Self::PowersOfTwo => {
                let bits = value
                    .unsigned_abs()
                    .checked_ilog2()
                    .map_or(0, |log| log + 1);
                ZERO_BUCKET.saturating_add_signed(bits as isize * value.signum() as isize)
            }
        }
    }

    /// The value that stands for a bucket.
    pub fn value(&self, bucket: usize) -> i64 {
        match self {
            Self::Bounds(bounds) if bucket == 0 => bounds[0].saturating_sub(1),
            Self::Bounds(bounds) => bounds[bucket - 1],
            Self::PowersOfTwo => {
                let magnitude = (1_u64 << bucket.abs_diff(ZERO_BUCKET) >> 1) as i64;
                if bucket < ZERO_BUCKET {
                    -magnitude
                } else {
                    magnitude
                }
            }
        }
    }

    fn last(&self) -> usize {
        match self {
            Self::Bounds(bounds) => bounds.len(),
            Self::PowersOfTwo => 2 * ZERO_BUCKET,
        }
    }

    fn label(&self, bucket: usize) -> String {
        match self {
            Self::Bounds(bounds) if bucket == 0 => format!("< {}", bounds[0]),
            Self::Bounds(_) if bucket == self.last() => format!(">= {}", self.value(bucket)),
            _ => self.value(bucket).to_string(),
        }
    }

    pub(super) fn print(&self, out: &mut Vec<u8>, buckets: &Buckets, divisor: i64) {
        let mut used = buckets.iter().filter(|it| *it.1 != 0).map(|it| *it.0);
        let first = used.next().unwrap_or(match self {
            Self::PowersOfTwo => ZERO_BUCKET,
            Self::Bounds(_) => 1,
        });
        let last = used.next_back().unwrap_or(first);
        let total: u128 = (buckets.values().map(|it| u128::from(it.unsigned_abs()))).sum();
        // Negative counts grow to the left of the axis, and share the width.
        let has = |sign| buckets.values().any(|count| count.signum() == sign);
        let (left, right) = match (has(-1), has(1)) {
            (false, _) => (0, BAR_WIDTH),
            (true, false) => (BAR_WIDTH, 0),
            (true, true) => (BAR_WIDTH / 2, BAR_WIDTH / 2),
        };
        let bar = |count: i64, width: usize| {
            let doubled = 2 * u128::from(count.unsigned_abs()) * width as u128;
            "@".repeat(((doubled + total) / (2 * total).max(1)) as usize)
        };
        let heading = format!("{:-^BAR_WIDTH$}", " Distribution ");
        put!(out, "\n{:>16}  {heading} {:9}\n", "value", "count");
        for bucket in first.saturating_sub(1)..=(last + 1).min(self.last()) {
            let count = buckets.get(&bucket).copied().unwrap_or(0);
            let (below, above) = (bar(count.min(0), left), bar(count.max(0), right));
            let (label, count) = (self.label(bucket), count.wrapping_div(divisor));
            put!(
                out,
                "{label:>16} {below:>left$}|{above:right$} {count:<9}\n"
            );
        }
    }
}
