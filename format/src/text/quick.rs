//! Parses a line that is spaced as our own tools space it, without a loop over
//! its bytes. Any other line is left to [`super::parse_line`].

use super::Fields;
use crate::events::Kind;
use wide::u8x16;

/// The numeric columns must end within this many bytes.
const WINDOW: usize = 64;
/// A number is loaded as the word that ends with it, which may begin before the line.
const BEFORE: usize = 16;
const AFTER: usize = 16;

/// Parses the line at `start`. It looks at the bytes around the line too, and
/// declines the few lines at a block's edges.
#[inline(always)]
pub fn parse(block: &[u8], start: usize) -> Option<Fields> {
    let around: &[u8; BEFORE + WINDOW + AFTER] =
        block.get(start.checked_sub(BEFORE)?..)?.first_chunk()?;
    let (mut spaces, mut digits) = (0, 0);
    for (index, &piece) in around[BEFORE..][..WINDOW].as_chunks().0.iter().enumerate() {
        let piece = u8x16::new(piece);
        let value = piece - u8x16::splat(b'0');
        spaces |= equal(piece, u8x16::splat(b' ')) << (16 * index);
        digits |= equal(value, value.min(u8x16::splat(9))) << (16 * index);
    }
    // One bit at each word's first byte, and one just past its last.
    let (mut starts, mut ends) = (!spaces & (spaces << 1 | 1), spaces & !spaces << 1);
    let mut next = || {
        let word = (
            starts.trailing_zeros() as usize,
            ends.trailing_zeros() as usize,
        );
        (starts, ends) = (starts & starts.wrapping_sub(1), ends & ends.wrapping_sub(1));
        word
    };
    let byte = |at: usize| around[BEFORE + at % WINDOW];
    // The bit of the point in a word that has three decimals.
    let point = |(from, to): (usize, usize)| {
        (to - from > 4 && byte(to - 4) == b'.').then(|| 1u64 << (to - 4))
    };

    let (time, mut cpu) = (next(), next());
    let (mut punctuation, mut differences) = (point(time)?, time.1..time.1);
    if let Some(delta_point) = point(cpu) {
        let duration = next();
        let is_dash = duration.1 - duration.0 == 1 && byte(duration.0) == b'-';
        punctuation |= delta_point
            | if is_dash {
                1 << duration.0
            } else {
                point(duration)?
            };
        (differences.end, cpu) = (duration.1, next());
    }
    let (tid, call) = (next(), next());
    if call.1 >= WINDOW || !(spaces | digits) & ((1 << call.1) - 1) != punctuation {
        return None;
    }
    let kind = match around[BEFORE + call.1..].first_chunk()? {
        b"  enter " => Kind::Enter,
        b"  exit  " => Kind::Exit,
        b"  tail  " => Kind::Tail,
        _ => return None,
    };

    let eight = |from: usize, to: usize| {
        let word = around[BEFORE - 8 + to % WINDOW..]
            .first_chunk()
            .copied()
            .unwrap_or_default();
        value_of(u64::from_le_bytes(word) & u64::MAX << (64 - 8 * (to - from)))
    };
    let number = |(from, to): (usize, usize)| match to - from {
        ..=8 => Some(eight(from, to)),
        9..=16 => Some(eight(from, to - 8) * 100_000_000 + eight(to - 8, to)),
        _ => None,
    };
    Some(Fields {
        time: number((time.0, time.1 - 4))? * 1000 + eight(time.1 - 3, time.1),
        cpu: number(cpu)?.try_into().ok()?,
        tid: number(tid)?.try_into().ok()?,
        call: number(call)?,
        kind,
        differences,
        event_end: call.1 + 2 + kind.word().len(),
    })
}

/// A line's function, without its indentation.
#[inline(always)]
pub fn function<'a>(line: &'a [u8], fields: &Fields) -> &'a [u8] {
    let mut rest = &line[fields.event_end..];
    while let Some(&word) = rest.first_chunk() {
        let spaces =
            (u64::from_le_bytes(word) ^ u64::from_le_bytes([b' '; 8])).trailing_zeros() / 8;
        if spaces < 8 {
            return rest[spaces as usize..].trim_ascii();
        }
        rest = &rest[8..];
    }
    rest.trim_ascii()
}

#[inline(always)]
fn equal(left: u8x16, right: u8x16) -> u64 {
    left.cmp_eq(right).move_mask() as u64
}

/// The number that eight digits or zero bytes spell. It joins all neighbours at once.
#[inline(always)]
fn value_of(word: u64) -> u64 {
    let twos = (word & 0x0f0f_0f0f_0f0f_0f0f).wrapping_mul(10 << 8 | 1) >> 8;
    let fours = (twos & 0x00ff_00ff_00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16;
    (fours & 0x0000_ffff_0000_ffff).wrapping_mul(10_000 << 32 | 1) >> 32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::{Line, Micros, parse_line};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn quickly(line: &[u8]) -> Option<Fields> {
        parse(
            &[&[b'7'; BEFORE][..], line, b"\n", &[b'7'; 99]].concat(),
            BEFORE,
        )
    }

    proptest! {
        #![proptest_config(Config {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn it_agrees_with_the_general_parser_or_declines(
            (value, shift) in (any::<u64>(), 0..64),
            differences in prop::sample::select(&["", "      0.046          -", "      1.000     22.333"]),
            kind in prop::sample::select(&["enter", "exit", "tail"]),
            (at, typo) in (0..70usize, prop::sample::select(b" .-9x#\t")),
        ) {
            let (time, call) = (value >> shift, value >> 25 >> shift);
            let text = format!("{:>12}{differences}    3   4242 {call:6}  {kind:6}  main", Micros(time));
            let mut line = text.into_bytes();
            prop_assert!(quickly(&line).is_some() || time > 1 << 48);
            for _ in 0..2 {
                if let Some(fields) = quickly(&line) {
                    prop_assert_eq!(parse_line(&line), Ok(Line::Event(fields)));
                }
                let at = at % line.len();
                line[at] = typo;
            }
        }
    }
}
