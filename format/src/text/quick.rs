//! Parses a line that has the shape of a recent one, without a loop over its
//! bytes: digits where that had digits, and spaces where it had spaces. Any
//! other line is left to [`super::parse_line`], and teaches a new shape.

use super::Fields;
use crate::events::Kind;
use std::ops::Range;
use wide::u8x16;

/// The numeric columns must end within this many bytes.
const WINDOW: usize = 64;
/// A number is loaded as the word that ends with it, which may begin before the line.
const BEFORE: usize = 16;
const AFTER: usize = 8;

type Around = [u8; BEFORE + WINDOW + AFTER];

/// The latest few shapes, since threads and CPUs whose numbers differ in width take turns.
#[derive(Default)]
pub struct Shapes([Option<Shape>; 4]);

#[derive(Clone)]
struct Shape {
    /// Each byte is at least `least`, and at most `spread` more.
    least: [u8; WINDOW],
    spread: [u8; WINDOW],
    microseconds: Number,
    decimals: Number,
    cpu: Number,
    tid: Number,
    call: Number,
    differences: Range<usize>,
}

/// Where up to sixteen digits end, and which bytes of the two words before that they fill.
#[derive(Clone, Copy)]
struct Number {
    end: usize,
    masks: [u64; 2],
}

impl Number {
    fn new(digits: Range<usize>) -> Option<Self> {
        let masks = 0x0f0f_0f0f_0f0f_0f0f_0f0f_0f0f_0f0f_0f0f_u128
            .checked_shl(8 * 16u32.checked_sub(digits.len() as u32)?)?;
        Some(Self {
            end: digits.end,
            masks: [masks as u64, (masks >> 64) as u64],
        })
    }

    /// The last eight digits.
    #[inline(always)]
    fn short(&self, around: &Around) -> u64 {
        value_of(word_at(around, BEFORE - 8 + self.end % WINDOW) & self.masks[1])
    }

    #[inline(always)]
    fn long(&self, around: &Around) -> u64 {
        match self.masks[0] {
            0 => self.short(around),
            mask => {
                let high = value_of(word_at(around, BEFORE - 16 + self.end % WINDOW) & mask);
                high * 100_000_000 + self.short(around)
            }
        }
    }
}

impl Shapes {
    /// Parses the numbers and event of the line at `start`. It looks at the bytes
    /// around the line too, and declines the few lines at a block's edges.
    #[inline(always)]
    pub fn parse(&self, block: &[u8], start: usize) -> Option<Fields> {
        let around: &Around = block.get(start.checked_sub(BEFORE)?..)?.first_chunk()?;
        let shape = self.0.iter().flatten().find(|shape| shape.fits(around))?;
        let kind = match &word_at(around, BEFORE + shape.call.end % WINDOW).to_le_bytes() {
            b"  enter " => Kind::Enter,
            b"  exit  " => Kind::Exit,
            b"  tail  " => Kind::Tail,
            _ => return None,
        };
        Some(Fields {
            time: shape.microseconds.long(around) * 1000 + shape.decimals.short(around),
            cpu: shape.cpu.short(around) as u16,
            tid: shape.tid.short(around) as u32,
            call: shape.call.long(around),
            kind,
            differences: shape.differences.clone(),
            event_end: shape.call.end + 2 + kind.word().len(),
        })
    }

    /// Takes note of a line that the general parser accepted.
    pub fn learn(&mut self, line: &[u8], fields: &Fields) {
        if matches!(fields.kind, Kind::Enter | Kind::Exit)
            && let Some(shape) = Shape::of(line, fields)
        {
            self.0.rotate_right(1);
            self.0[0] = Some(shape);
        }
    }
}

impl Shape {
    fn of(line: &[u8], fields: &Fields) -> Option<Self> {
        let call_end = (fields.event_end - fields.kind.word().len()).checked_sub(2)?;
        let numbers = line.get(..call_end).filter(|_| call_end < WINDOW)?;
        let (mut least, mut spread) = ([0; WINDOW], [u8::MAX; WINDOW]);
        for (at, &byte) in numbers.iter().enumerate() {
            (least[at], spread[at]) = match byte {
                // Nothing reads `tdiff`'s columns, so their digits may come and go.
                _ if at > fields.differences.start && at < fields.differences.end => {
                    (b' ', b'9' - b' ')
                }
                b'0'..=b'9' => (b'0', 9),
                _ => (byte, 0),
            };
        }
        let digits_to = |end: usize| {
            let count = numbers[..end]
                .iter()
                .rev()
                .take_while(|byte| byte.is_ascii_digit());
            end - count.count()..end
        };
        let word_before =
            |word: &Range<usize>| digits_to(numbers[..word.start].trim_ascii_end().len());
        let (call, decimals) = (digits_to(call_end), digits_to(fields.differences.start));
        let tid = word_before(&call);
        let cpu = word_before(&tid);
        if decimals.len() != 3 || cpu.len() > 4 || tid.len() > 8 {
            return None;
        }
        Some(Self {
            least,
            spread,
            microseconds: Number::new(digits_to(decimals.start.checked_sub(1)?))?,
            decimals: Number::new(decimals)?,
            cpu: Number::new(cpu)?,
            tid: Number::new(tid)?,
            call: Number::new(call)?,
            differences: fields.differences.clone(),
        })
    }

    #[inline(always)]
    fn fits(&self, around: &Around) -> bool {
        let piece = |bytes: &[u8], index: usize| u8x16::new(bytes.as_chunks().0[index]);
        let mut excess = u8x16::splat(0);
        for index in 0..WINDOW / 16 {
            let above = piece(&around[BEFORE..], index) - piece(&self.least, index);
            excess |= above.saturating_sub(piece(&self.spread, index));
        }
        positions_of(0, excess) == 0xffff
    }
}

/// The first position from `at` on whose byte is `byte`, or with `!wanted` is not.
#[inline(always)]
pub fn find(block: &[u8], mut at: usize, byte: u8, wanted: bool) -> usize {
    while let Some(bytes) = block[at..].first_chunk::<64>() {
        let pieces = bytes.as_chunks().0.iter().enumerate();
        let found = pieces.fold(0, |found, (index, &piece)| {
            found | positions_of(byte, u8x16::new(piece)) << (16 * index)
        });
        match if wanted { found } else { !found } {
            0 => at += 64,
            found => return at + found.trailing_zeros() as usize,
        }
    }
    at + block[at..]
        .iter()
        .take_while(|&&each| (each == byte) != wanted)
        .count()
}

#[inline(always)]
fn positions_of(byte: u8, piece: u8x16) -> u64 {
    piece.cmp_eq(u8x16::splat(byte)).move_mask() as u64
}

#[inline(always)]
fn word_at(around: &Around, at: usize) -> u64 {
    u64::from_le_bytes(around[at..].first_chunk().copied().unwrap_or_default())
}

/// The number whose eight digits are a word's bytes. It joins all neighbours at once.
#[inline(always)]
fn value_of(digits: u64) -> u64 {
    let twos = digits.wrapping_mul(10 << 8 | 1) >> 8;
    let fours = (twos & 0x00ff_00ff_00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16;
    (fours & 0x0000_ffff_0000_ffff).wrapping_mul(10_000 << 32 | 1) >> 32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::{Line, Micros, parse_line};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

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
            differences in select(&["", "      0.046          -", "      1.000     22.333"]),
            kind in select(&["enter", "exit"]),
            typos in prop::array::uniform3((0..60usize, select(b" .-09x#\t"))),
        ) {
            let (time, call) = (value >> shift, value >> 25 >> shift);
            let mut line = format!("{:>12}{differences}    3   4242 {call:6}  {kind:6}  main", Micros(time)).into_bytes();
            let mut shapes = Shapes::default();
            let quickly = |shapes: &Shapes, line: &[u8]| {
                shapes.parse(&[&[b'7'; BEFORE][..], line, b"\n", &[b'7'; 99]].concat(), BEFORE)
            };
            for (round, (at, typo)) in typos.into_iter().enumerate() {
                let general = parse_line(&line);
                if let Ok(Line::Event(fields)) = &general {
                    shapes.learn(&line, fields);
                }
                match quickly(&shapes, &line) {
                    Some(fields) => prop_assert_eq!(general, Ok(Line::Event(fields))),
                    None => prop_assert!(round > 0 || time > 1 << 48),
                }
                let (at, unread) = (at % line.len(), 12..36 + 9);
                if differences.is_empty() || !unread.contains(&at) {
                    line[at] = typo;
                }
            }
        }
    }
}
