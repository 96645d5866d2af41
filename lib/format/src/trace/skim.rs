//! Finds the calls that cross the edges of a stretch of entries without operands.
//! This is several times faster than decoding the entries.

use super::layout::{code, section};
use crate::varint::take;

/// The positions, rising, of the ends of calls that began before these codes,
/// and of the beginnings of calls that end after them.
pub(super) fn unpaired(codes: &[[u8; 2]]) -> Vec<usize> {
    let step = |code: &[u8; 2]| 2 * i32::from(u16::from_le_bytes(*code) >= code::ENTER) - 1;
    // Reading forwards, an end is unpaired if it takes the depth to a new low.
    // Reading backwards, the same holds for a beginning.
    let ends = new_lows(codes.iter().map(step));
    let later = &codes[ends.last().map_or(0, |last| last + 1)..];
    let beginnings = new_lows(later.iter().rev().map(|code| -step(code)));
    let beginnings = beginnings.iter().rev().map(|back| codes.len() - 1 - back);
    ends.into_iter().chain(beginnings).collect()
}

fn new_lows(steps: impl Iterator<Item = i32>) -> Vec<usize> {
    let (mut lows, mut height) = (Vec::new(), 0);
    for (at, step) in steps.enumerate() {
        height += step;
        if height < 0 {
            height = 0;
            lows.push(at);
        }
    }
    lows
}

/// The sum of some deltas, with the long ones that they defer to.
pub(super) fn elapsed(deltas: &[u8], long_deltas: &mut &[u8]) -> Option<u64> {
    let short: u32 = deltas.iter().map(|&delta| u32::from(delta)).sum();
    let long = memchr::memchr_iter(section::LONG_DELTA, deltas).count();
    let short = u64::from(short) - long as u64 * u64::from(section::LONG_DELTA);
    (0..long).try_fold(short, |sum, _| sum.checked_add(take(long_deltas)?))
}
