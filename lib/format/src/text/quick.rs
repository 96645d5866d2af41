//! Parses a line that has the shape of a recent one, without a loop over its
//! bytes: digits where that had digits, and spaces where it had spaces. Any
//! other line is left to [`super::parse_line`], and teaches a new shape.

use super::{Fields, LineVisitor};
use crate::events::Kind;
use std::array::from_fn;
use std::hint::select_unpredictable;
use std::ops::Range;
use wide::u8x16;

/// The numeric columns must end within this many bytes.
const WINDOW: usize = 64;
/// A number is loaded as the word that ends with it, which may begin before the line.
const BEFORE: usize = 16;
const AFTER: usize = 8;
const MAX_SHAPES: usize = 8;

type Around = [u8; BEFORE + WINDOW + AFTER];
type Window = [u8x16; WINDOW / 16];

/// The latest few shapes, since threads and CPUs whose numbers differ in width take turns.
#[derive(Default)]
pub struct Shapes {
    known: Vec<Shape>,
    oldest: usize,
}

#[derive(Clone)]
struct Shape {
    bounds: Bounds,
    /// All ones in the bytes that seldom change: those of `time[0]`, `cpu` and `tid`.
    steady: Window,
    /// The digits of the time before its last eight bytes, `dddd.ddd`, and those bytes.
    time: [Number; 2],
    cpu: Number,
    tid: Number,
    call: Number,
    differences: Range<usize>,
}

/// Each byte of a line is at least `least`, and at most `spread` more.
#[derive(Clone, Copy)]
struct Bounds {
    least: Window,
    spread: Window,
}

impl Bounds {
    #[inline(always)]
    fn admit(&self, around: &Around) -> bool {
        let mut excess = u8x16::splat(0);
        for (at, piece) in window(&around[BEFORE..]).into_iter().enumerate() {
            excess |= (piece - self.least[at]).saturating_sub(self.spread[at]);
        }
        positions_of(0, excess) == 0xffff
    }

    /// These bounds, narrowed so that where `pins` has ones they admit only this line's own bytes.
    #[inline(always)]
    fn pinned(&self, around: &Around, pins: &Window) -> Self {
        let line = window(&around[BEFORE..]);
        Self {
            least: from_fn(|at| pins[at].blend(line[at], self.least[at])),
            spread: from_fn(|at| self.spread[at].saturating_sub(pins[at])),
        }
    }
}

#[inline(always)]
fn window(bytes: &[u8]) -> Window {
    from_fn(|at| u8x16::new(bytes.as_chunks().0[at]))
}

/// Where up to sixteen digits end, and which bytes of the two words before that they fill.
#[derive(Clone, Copy)]
struct Number {
    end: usize,
    masks: [u64; 2],
}

impl Number {
    fn new(digits: Range<usize>) -> Option<Self> {
        let unused = 16usize.checked_sub(digits.len())? as u32;
        let masks = u128::from_le_bytes([0x0f; 16]).unbounded_shl(8 * unused);
        Some(Self {
            end: digits.end,
            masks: [masks as u64, (masks >> 64) as u64],
        })
    }

    /// The last eight digits, one in each byte.
    #[inline(always)]
    fn digits(&self, around: &Around) -> u64 {
        word_at(around, BEFORE - 8 + self.end % WINDOW) & self.masks[1]
    }

    #[inline(always)]
    fn short(&self, around: &Around) -> u64 {
        value_of(self.digits(around))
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
    /// Shows `visit` the lines from `start` on, for as long as each has a known shape.
    /// Returns where they end, and their number. It looks at the bytes around a
    /// line too, and declines the few lines at a block's edges.
    #[inline(never)]
    pub fn visit(
        &self,
        block: &[u8],
        mut start: usize,
        visit: &mut impl LineVisitor,
    ) -> (usize, u64) {
        let mut count = 0;
        while let Some(mut line) = around(block, start)
            && let Some(shape) = self.known.iter().find(|shape| shape.bounds.admit(line))
        {
            // The steady numbers are read once, for all the lines that repeat them.
            let bounds = shape.bounds.pinned(line, &shape.steady);
            let epoch = shape.time[0].short(line) * 10_000_000;
            let (cpu, tid) = (shape.cpu.short(line) as u16, shape.tid.short(line) as u32);
            loop {
                let (text, call_end) = (&block[start..], shape.call.end % WINDOW);
                let length = find(text, call_end, b'\n', true);
                let kind = usual_kind(word_at(line, BEFORE + call_end));
                let Some(kind) = kind.filter(|_| text[length - 1] > b' ') else {
                    return (start, count);
                };
                let low = shape.time[1].digits(line);
                let without_point = low >> 40 << 40 | (low & 0xffff_ffff) << 8;
                let fields = Fields {
                    time: epoch + value_of(without_point),
                    cpu,
                    tid,
                    call: shape.call.long(line),
                    kind,
                    differences: shape.differences.clone(),
                    event_end: call_end + "  exit".len() + usize::from(kind == Kind::Enter),
                };
                visit.event(text, length, &fields);
                (start, count) = (start + length + 1, count + 1);
                match around(block, start) {
                    Some(next) if bounds.admit(next) => line = next,
                    _ => break,
                }
            }
        }
        (start, count)
    }

    /// Takes note of the line at `start`, which the general parser accepted.
    pub fn learn(&mut self, block: &[u8], start: usize, fields: &Fields) {
        let is_new = |line: &&Around| !self.known.iter().any(|shape| shape.bounds.admit(line));
        let line = around(block, start).filter(is_new);
        let Some(shape) = line.and_then(|line| Shape::of(&line[BEFORE..], fields)) else {
            return;
        };
        if self.known.len() < MAX_SHAPES {
            self.known.push(shape);
        } else {
            self.known[self.oldest] = shape;
            self.oldest = (self.oldest + 1) % MAX_SHAPES;
        }
    }
}

impl Shape {
    fn of(line: &[u8], fields: &Fields) -> Option<Self> {
        let call_end = (fields.event_end - fields.kind.word().len()).checked_sub(2)?;
        let numbers = line[..WINDOW].get(..call_end + 1)?;
        (fields.kind != Kind::Lost && fields.call != 0).then_some(())?;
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
        let whole = digits_to(numbers[..decimals.start].strip_suffix(b".")?.len());
        if decimals.len() != 3
            || call.is_empty()
            || whole.len() > 12
            || cpu.len() > 4
            || tid.len() > 8
        {
            return None;
        }
        let split = whole.end.saturating_sub(4).max(whole.start);
        let mut steady = [0; WINDOW];
        steady[whole.start..split].fill(u8::MAX);
        steady.get_mut(cpu.start..tid.end)?.fill(u8::MAX);
        Some(Self {
            bounds: Bounds {
                least: window(&least),
                spread: window(&spread),
            },
            steady: window(&steady),
            time: [
                Number::new(whole.start..split)?,
                Number::new(split..decimals.end)?,
            ],
            cpu: Number::new(cpu)?,
            tid: Number::new(tid)?,
            call: Number::new(call)?,
            differences: fields.differences.clone(),
        })
    }
}

#[inline(always)]
fn around(block: &[u8], start: usize) -> Option<&Around> {
    block.get(start.checked_sub(BEFORE)?..)?.first_chunk()
}

/// Whether a call begins or ends is hard to predict, so this doesn't branch on that.
#[inline(always)]
fn usual_kind(word: u64) -> Option<Kind> {
    let [enter, exit, tail] = [*b"  enter ", *b"  exit  ", *b"  tail  "].map(u64::from_le_bytes);
    let begins = word == enter;
    match select_unpredictable(begins, exit, word) == exit {
        true => Some(select_unpredictable(begins, Kind::Enter, Kind::Exit)),
        false => (word == tail).then_some(Kind::Tail),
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

/// The number whose eight digits are a word's bytes. Each multiplication joins
/// every pair of neighbouring groups: into two digits, then four, then eight.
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

    impl LineVisitor for Option<Fields> {
        fn event(&mut self, _: &[u8], _: usize, fields: &Fields) {
            *self = Some(fields.clone());
        }

        fn other(&mut self, _: &[u8]) {}
    }

    #[test]
    fn a_shorter_call_number_does_not_hide_the_shape_of_a_longer() {
        let (mut shapes, mut seen) = (Shapes::default(), None);
        for call in [999_999, 1_000_000] {
            let line = format!("       1.000    3   4242 {call}  enter   main");
            let block = format!("{:BEFORE$}{line}\n{:99}", "", "").into_bytes();
            let Ok(Line::Event(fields)) = parse_line(line.as_bytes()) else {
                panic!("{line}");
            };
            shapes.learn(&block, BEFORE, &fields);
            shapes.visit(&block, BEFORE, &mut seen);
            assert_eq!(seen, Some(fields));
        }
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
            differences in select(&["", "      0.046          -", "      1.000     22.333"]),
            kind in select(&["enter", "exit", "tail"]),
            typos in prop::array::uniform3((0..60usize, select(b" .-09x#\t"))),
        ) {
            let (time, call) = (value >> shift, value >> 25 >> shift);
            let mut line = format!("{:>12}{differences}    3   4242 {call:6}  {kind:6}  main", Micros(time)).into_bytes();
            let mut shapes = Shapes::default();
            for (round, (at, typo)) in typos.into_iter().enumerate() {
                let general = parse_line(&line);
                let block = [&[b'7'; BEFORE][..], &line, b"\n", &[b'7'; 99]].concat();
                if let Ok(Line::Event(fields)) = &general {
                    shapes.learn(&block, BEFORE, fields);
                }
                let mut seen = None;
                shapes.visit(&block, BEFORE, &mut seen);
                match seen {
                    Some(fields) => prop_assert_eq!(general, Ok(Line::Event(fields))),
                    None => prop_assert!(round > 0 || time > 1 << 48 || call == 0u64),
                }
                let (at, unread) = (at % line.len(), 12..36 + 9);
                if differences.is_empty() || !unread.contains(&at) {
                    line[at] = typo;
                }
            }
        }
    }
}
