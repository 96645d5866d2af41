//! Inserts the two columns.

use crate::open_calls::OpenCalls;
use rustc_hash::FxHashMap;
use std::hint::select_unpredictable;
use std::ops::Range;
use trtools_analysis::Gaps;
use trtools_format::events::Kind;
use trtools_format::stalls::Stalls;
use trtools_format::text::{Columns, Fields, LineVisitor, Micros, parse_annotation, short_micros};

const WIDTH: usize = 10;
const HEADINGS: &[u8] = b"      delta   duration";
const NO_DURATION: &[u8; WIDTH + 1] = b"          -";
/// The time of an event in a stall of the coarse clock.
const UNKNOWN: u64 = u64::MAX;

/// Collects the lines, with the two columns added.
pub struct Differences {
    buffer: Vec<u8>,
    length: usize,
    open: OpenCalls,
    /// The thread and time of the line before.
    previous: Option<(u32, u64)>,
    /// With `--per-thread`, the time of each other thread's latest line.
    others: Option<FxHashMap<u32, u64>>,
    stalls: Stalls,
    gaps: Gaps,
}

impl Differences {
    pub fn new(per_thread: bool) -> Self {
        Self {
            buffer: Vec::new(),
            length: 0,
            open: OpenCalls::new(),
            previous: None,
            others: per_thread.then(FxHashMap::default),
            stalls: Stalls::default(),
            gaps: Gaps::default(),
        }
    }

    /// The text that was added since the last call.
    pub fn take_text(&mut self) -> &[u8] {
        &self.buffer[..std::mem::take(&mut self.length)]
    }

    /// What is unpaired so far.
    pub fn gaps(&self) -> Gaps {
        self.gaps
    }

    /// Whether any line was an event.
    pub fn has_events(&self) -> bool {
        self.previous.is_some()
    }

    /// Where to append a line, given its length before the columns are added.
    #[inline]
    fn room_for(&mut self, length: usize) -> Columns<'_> {
        let needed = self.length + length + Columns::SLACK;
        if self.buffer.len() < needed {
            self.buffer.resize(2 * needed, 0);
        }
        Columns::new(&mut self.buffer, self.length)
    }

    /// The time of the line before; on a first line, its own.
    #[inline]
    fn time_before(&mut self, fields: &Fields) -> u64 {
        let previous = self.previous.replace((fields.tid, fields.time));
        match (previous, &mut self.others) {
            (Some((tid, time)), Some(others)) if tid != fields.tid => {
                others.insert(tid, time);
                others.get(&fields.tid).copied().unwrap_or(fields.time)
            }
            _ => previous.map_or(fields.time, |(_, time)| time),
        }
    }

    /// Adds a line of ordinary length and short times, as nearly all are, or does nothing.
    /// Every copy has a fixed size, and nothing branches on whether a call begins or ends.
    #[inline(always)]
    fn add_usual(
        &mut self,
        text: &[u8],
        length: usize,
        before: u64,
        fields: &Fields,
    ) -> Option<()> {
        const TIME: usize = 16;
        const REST: usize = 128;
        let Range { start: at, end } = fields.differences;
        (at <= TIME && length - end < REST && fields.kind != Kind::Lost).then_some(())?;
        let (time, rest) = (
            text.first_chunk::<TIME>()?,
            text[end..].first_chunk::<REST>()?,
        );
        let out = self.buffer.get_mut(self.length..)?;
        let out = out.first_chunk_mut::<{ TIME + HEADINGS.len() + REST }>()?;

        let begins = fields.kind == Kind::Enter;
        let slot = self.open.usual_slot(fields.call, begins)?;
        let delta = short_micros(fields.time.checked_sub(before)?)?;
        let start = select_unpredictable(begins, fields.time, slot.1);
        let duration = u64::from_le_bytes(short_micros(fields.time.checked_sub(start)?)?);
        let duration = select_unpredictable(begins, u64::from_le_bytes(*b"       -"), duration);
        *slot = (select_unpredictable(begins, fields.call, 0), fields.time);
        self.gaps.unended = self.gaps.unended + 2 * u64::from(begins) - 1;

        out[..TIME].copy_from_slice(time);
        out[at..][..16].fill(b' ');
        out[at + WIDTH + 1 - 8..][..8].copy_from_slice(&delta);
        out[at + HEADINGS.len() - 8..][..8].copy_from_slice(&duration.to_le_bytes());
        out[at + HEADINGS.len()..][..REST].copy_from_slice(rest);
        self.length += at + HEADINGS.len() + length + 1 - end;
        Some(())
    }

    #[cold]
    fn add_stalled(&mut self, line: &[u8], mut fields: Fields) {
        fields.time = UNKNOWN;
        let before = self.time_before(&fields);
        self.add_any(line, before, fields);
    }

    #[inline(never)]
    fn add_any(&mut self, line: &[u8], before: u64, fields: Fields) {
        let start = self.start_of_call(&fields);
        let mut out = self.room_for(line.len());
        out.text(&line[..fields.differences.start]);
        put_difference(&mut out, before, fields.time);
        put_difference(&mut out, start.unwrap_or(UNKNOWN), fields.time);
        out.text(&line[fields.differences.end..]);
        self.length = out.length;
    }

    #[inline]
    fn start_of_call(&mut self, fields: &Fields) -> Option<u64> {
        let mut start = None;
        match fields.kind {
            Kind::Enter => {
                self.open.begin(fields.call, fields.time);
                self.gaps.unended += 1;
            }
            Kind::Lost => self.gaps.lost = self.gaps.lost.saturating_add(fields.call),
            Kind::Exit | Kind::Tail | Kind::Unwind => {
                start = self.open.end(fields.call);
                self.gaps.unended -= u64::from(start.is_some());
                self.gaps.unbegun += u64::from(start.is_none());
            }
        }
        start
    }
}

impl LineVisitor for Differences {
    #[inline(always)]
    fn event(&mut self, text: &[u8], length: usize, fields: &Fields) {
        if !self.stalls.is_empty() && self.stalls.around(fields.time).is_some() {
            return self.add_stalled(&text[..=length], fields.clone());
        }
        let before = self.time_before(fields);
        if self.add_usual(text, length, before, fields).is_none() {
            self.add_any(&text[..=length], before, fields.clone());
        }
    }

    fn other(&mut self, line: &[u8]) {
        if let Some(annotation) = parse_annotation(line) {
            self.stalls.note_annotation(&annotation);
        }
        let comment = line.iter().position(|&byte| byte == b'#').unwrap_or(0);
        let mut words = line[comment..]
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        let lacks_headings = [&b"#"[..], b"time", b"cpu"]
            .iter()
            .all(|&word| words.next() == Some(word));
        let time = line.windows(4).rposition(|word| word == b"time");
        let mut out = self.room_for(line.len());
        match time.filter(|_| lacks_headings) {
            Some(at) => out.text(&[&line[..at + 4], HEADINGS, &line[at + 4..]].concat()),
            None => out.text(line),
        }
        out.put(b"\n", 1);
        self.length = out.length;
    }
}

#[inline(always)]
fn put_difference(out: &mut Columns, from: u64, to: u64) {
    if from == UNKNOWN || to == UNKNOWN {
        return out.put(NO_DURATION, WIDTH + 1);
    }
    out.put(b" ", 1);
    match to.checked_sub(from) {
        Some(difference) => out.micros(difference, WIDTH),
        // Text that was sorted or joined can go back in time.
        None => out.text(format!("{:>WIDTH$}", format!("-{}", Micros(from - to))).as_bytes()),
    }
}
