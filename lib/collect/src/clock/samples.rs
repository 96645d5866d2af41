//! Picks stamps out of the shared memory for the [`Judge`]: all of them while events
//! are few, and otherwise the first of each buffer and as many as an [`Allowance`] permits.

use super::judge::{Judge, Verdict};
use crate::memory::{Heading, Laps, RECORD_SLOTS, heading_at};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use trtools_runtime::layout::{Event, RECORD_EVENT};

/// How many slots may be read. It grows with time, which keeps the cost to a small share of a CPU.
#[derive(Default)]
pub struct Allowance(u64);

impl Allowance {
    pub fn grow(&mut self, nanoseconds: u64) {
        const NANOSECONDS_A_SLOT: u64 = 500;
        const MOST: u64 = 1 << 15;
        self.0 = (self.0 + nanoseconds / NANOSECONDS_A_SLOT).min(MOST);
    }

    fn spend(&mut self, slots: u64) -> bool {
        // A quiet lane is read whatever the busy ones have taken.
        const FREE: u64 = 64;
        let left = self.0.checked_sub(if slots <= FREE { 0 } else { slots });
        left.map(|left| self.0 = left).is_some()
    }
}

/// Why the stamps of a window can't be trusted.
pub enum Finding {
    /// This record, or an event after it, has a wrong stamp.
    Wrong(Heading),
    /// A process that lately had one has written more.
    Suspect,
}

/// The place that has been reached in a CPU's lane.
pub struct LaneSampler {
    pub laps: Laps<'static>,
    place: Place,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// In the units of [`Laps::progress`].
    next: u64,
    /// The record whose events come next, if it was read.
    heading: Option<Heading>,
    /// No later event's stamp of the counter is before this.
    floor: u64,
}

impl LaneSampler {
    pub fn new(laps: Laps<'static>) -> Self {
        let place = Place::default();
        Self { laps, place }
    }

    /// Leaves all that has been written unread.
    pub fn skip(&mut self) {
        self.place = Place {
            next: self.laps.progress(),
            ..Place::default()
        };
    }

    /// Judges what has been written. The slots from `new` on are those of the judge's window.
    /// The stamps `are_ordered` unless some are from the coarse clock.
    pub fn sample(
        &mut self,
        new: u64,
        are_ordered: bool,
        judge: &mut Judge,
        allowance: &mut Allowance,
    ) -> Option<Finding> {
        if self.place.next == self.laps.progress() {
            return None;
        }
        let mut walk = Walk {
            place: self.place,
            new,
            are_ordered,
            has_had_new: false,
            judge,
            finding: None,
        };
        for number in self.laps.buffers_since(self.place.next).0 {
            let before = walk.finding.take();
            let start = Laps::progress_before(number);
            let read = |slots: &[Event]| {
                walk.through(slots, start, allowance);
                Some(())
            };
            if self.laps.read(number, read).is_none() {
                // The flight recorder's writers were overwriting it.
                (walk.place, walk.finding) = (Place::default(), None);
            }
            walk.finding = walk.finding.or(before);
        }
        self.place = walk.place;
        walk.finding
    }
}

struct Walk<'a> {
    place: Place,
    new: u64,
    are_ordered: bool,
    /// Whether an event of the window has been met. Only the first can be late.
    has_had_new: bool,
    judge: &'a mut Judge,
    finding: Option<Finding>,
}

impl Walk<'_> {
    /// Reads on in a buffer, whose first slot is at `start` in the lane's progress.
    fn through(&mut self, slots: &[Event], start: u64, allowance: &mut Allowance) {
        let mut at = self.place.next.saturating_sub(start) as usize;
        if at == 0 {
            self.record(slots.get(1..).unwrap_or_default(), start + 1);
            at = 1 + RECORD_SLOTS;
        }
        if allowance.spend(slots.len().saturating_sub(at) as u64) {
            while let Some(slot) = slots.get(at) {
                if slot.word.load(Relaxed) == RECORD_EVENT {
                    self.record(&slots[at..], start + at as u64);
                    at += RECORD_SLOTS;
                } else {
                    self.event(slot, start + at as u64);
                    at += 1;
                }
            }
        } else if start + slots.len() as u64 > self.new {
            self.note_suspect();
        }
        self.place.next = start + at.min(slots.len()) as u64;
    }

    fn record(&mut self, slots: &[Event], position: u64) {
        self.place.heading = heading_at(slots).filter(|it| it.kind == RECORD_EVENT);
        if let Some(heading) = self.place.heading {
            let verdict = self.judge.on_record(&heading);
            self.conclude(verdict, position);
            if !heading.is_monotonic() {
                self.follow(heading.stamp, position);
            }
        }
    }

    #[inline]
    fn event(&mut self, event: &Event, position: u64) {
        if let Some(heading) = self.place.heading.as_ref().filter(|it| !it.is_monotonic()) {
            let stamp = heading.stamp >> 32 << 32 | u64::from(event.time.load(Relaxed));
            self.conclude(self.judge.on_ticks(stamp), position);
            self.follow(stamp, position);
        }
    }

    #[inline]
    fn conclude(&mut self, verdict: Verdict, position: u64) {
        let is_new = position >= self.new;
        if verdict == Verdict::Wrong || verdict == Verdict::Late && is_new && self.has_had_new {
            self.convict();
        } else if is_new {
            self.note_suspect();
        }
        self.has_had_new |= is_new;
    }

    #[inline]
    fn follow(&mut self, stamp: u64, position: u64) {
        if self.judge.steps_back(self.place.floor, stamp) {
            self.convict();
        }
        // A stamp from the future must not make the right ones after it seem to step back.
        let is_floor = self.are_ordered && self.judge.on_ticks(stamp) != Verdict::Wrong;
        self.place.floor = if is_floor { stamp } else { 0 };
        if position >= self.new {
            self.place.floor = self.place.floor.max(self.judge.first_tick());
        }
    }

    fn convict(&mut self) {
        self.finding = self.place.heading.map(Finding::Wrong);
    }

    #[inline]
    fn note_suspect(&mut self) {
        let is_suspect = |heading: &Heading| self.judge.suspects(heading);
        if self.finding.is_none() && self.place.heading.as_ref().is_some_and(is_suspect) {
            self.finding = Some(Finding::Suspect);
        }
    }
}

/// Judges the records of the queue or of the spill ring that have these `tickets`.
pub fn sample_records(
    tickets: Range<u64>,
    read: impl Fn(u64) -> Option<Heading>,
    judge: &mut Judge,
    allowance: &mut Allowance,
) -> Option<Finding> {
    const AT_EACH_END: u64 = 8;
    let count = tickets.end.saturating_sub(tickets.start);
    let left_out = match allowance.spend(count * RECORD_SLOTS as u64) {
        true => tickets.end..tickets.end,
        false => tickets.start + AT_EACH_END..tickets.end - AT_EACH_END,
    };
    let picked = (tickets.start..left_out.start).chain(left_out.end..tickets.end);
    let mut finding = None;
    for heading in picked.filter_map(read) {
        let is_wrong = match judge.on_record(&heading) {
            Verdict::Plausible => false,
            Verdict::Late => heading.kind == RECORD_EVENT && judge.is_late_again(&heading),
            Verdict::Wrong => true,
        };
        if is_wrong {
            return Some(Finding::Wrong(heading));
        }
        finding = finding.or(judge.suspects(&heading).then_some(Finding::Suspect));
    }
    finding
}
