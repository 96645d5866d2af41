//! Turns the records of all lanes into reports, in order of time.
//!
//! A *pass* takes the time, and then every record that is stamped before it. An event that led to
//! another was complete before that one was stamped, so the two are never swapped. A record that
//! comes late was being written as the pass began, and gets the pass's time.

use super::pool::{Meaning, Pool, Seat};
use super::record::Record;
use crate::probes::{Hit, Report};
use crate::sys::clock::Reading;
use crate::{Registers, memory, procfs};
use std::cmp::Ordering;
use std::collections::VecDeque;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::time::{Duration, Instant};
use trtools_runtime::layout::capture::{HEADING_WORDS, LANE_WORDS, RECORD_WORDS};

/// When something happened.
#[derive(Clone, Copy)]
pub struct Moment {
    /// By `CLOCK_MONOTONIC`. No report has an earlier time than the one before it.
    pub nanoseconds: u64,
    /// Where the thread was, if it has gone on since.
    pub cpu: Option<u32>,
    /// Two reports that have the same number here have no stop of any thread between them.
    pub pass: u64,
}

impl Moment {
    /// The same time, as the standard library has it.
    pub fn instant(&self) -> Instant {
        static START: std::sync::LazyLock<(Instant, u64)> =
            std::sync::LazyLock::new(|| (Instant::now(), Reading::now(false).nanoseconds));
        let (instant, start) = *START;
        match self.nanoseconds.checked_sub(start) {
            Some(later) => instant + Duration::from_nanos(later),
            None => instant - Duration::from_nanos(start - self.nanoseconds),
        }
    }
}

/// A lane that has more records in this pass.
struct Cursor {
    /// That of its next record.
    stamp: u64,
    head: u64,
    pool: Rc<Pool>,
    seat: Rc<Seat>,
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.stamp == other.stamp
    }
}

impl Eq for Cursor {}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other.stamp.cmp(&self.stamp)
    }
}

/// A probe that has been served from outside, and whose thread waits.
pub struct Served {
    pub pid: u32,
    pub tid: u32,
    pub seat: Option<Rc<Seat>>,
    pub meaning: Meaning,
    pub registers: Registers,
}

pub struct Reader {
    pub uses_counter: bool,
    pub pools: Vec<Rc<Pool>>,
    /// These come after the pass's records.
    pub served: VecDeque<Served>,
    pub moment: Option<Moment>,
    /// Whether the last report was its own.
    pub is_from_site: bool,
    /// Whether a program has written over a lane.
    has_seen_garbage: bool,
    cursors: BinaryHeap<Cursor>,
    record: Record,
    /// The clock at the start of the previous pass and of this one. Times lie on the line between.
    span: [Reading; 2],
    /// Nanoseconds for each tick, in 32 bits' fixed point.
    slope: u128,
    latest: u64,
    passes: u64,
}

impl Reader {
    pub fn new() -> Self {
        let uses_counter = procfs::counter_is_steady();
        Self {
            uses_counter,
            pools: Vec::new(),
            served: VecDeque::new(),
            moment: None,
            is_from_site: false,
            has_seen_garbage: false,
            cursors: BinaryHeap::new(),
            record: Record::new(),
            span: [Reading::now(uses_counter); 2],
            slope: 0,
            latest: 0,
            passes: 0,
        }
    }

    /// Has the hooks ring when they need us. Gives false if one does already.
    pub fn doze(&self) -> bool {
        let is_calm = || !self.pools.iter().any(|pool| pool.is_urgent());
        is_calm() && {
            (self.pools.iter()).for_each(|pool| pool.memory.board().is_asleep.store(1, SeqCst));
            is_calm()
        }
    }

    pub fn begin_pass(&mut self) {
        // While we detach, passes go unread, and their records keep their place on the line.
        let from = self.span[usize::from(self.cursors.is_empty())];
        self.cursors.clear();
        self.pools
            .retain(|pool| pool.tidy() || Rc::strong_count(pool) > 1);
        let to = Reading::now(self.uses_counter);
        let ticks = to.stamp.saturating_sub(from.stamp).max(1);
        self.slope = (u128::from(to.nanoseconds - from.nanoseconds) << 32) / u128::from(ticks);
        (self.span, self.passes) = ([from, to], self.passes + 1);
        for pool in &self.pools {
            pool.memory.board().is_asleep.store(0, Relaxed);
            for seat in pool.seats.borrow().iter().flatten() {
                let head = pool.lane(seat).head.load(Acquire);
                match next_stamp(pool, seat, head, to.stamp) {
                    Some(stamp) => self.cursors.push(Cursor {
                        stamp,
                        head,
                        pool: pool.clone(),
                        seat: seat.clone(),
                    }),
                    None => pool.release(seat),
                }
            }
        }
    }

    /// Reads on until there is something to report, or the pass is over.
    #[inline(always)]
    fn advance(&mut self) {
        while self.record.is_spent() && self.read_record().or_else(|| self.take_served()).is_some()
        {
        }
        self.is_from_site = !self.record.is_spent();
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<Report> {
        self.advance();
        self.record.next_report()
    }

    #[inline(always)]
    pub fn next_hit(&mut self) -> Option<Rc<Hit>> {
        self.advance();
        self.record.next_hit().cloned()
    }

    fn take_served(&mut self) -> Option<()> {
        memory::forget_copies();
        self.set_moment(self.span[1].nanoseconds, None);
        let served = self.served.pop_front()?;
        self.record.take_served(&served);
        Some(())
    }

    pub fn has_more(&self) -> bool {
        !(self.record.is_spent() && self.cursors.is_empty() && self.served.is_empty())
    }

    fn set_moment(&mut self, nanoseconds: u64, cpu: Option<u32>) {
        self.latest = self.latest.max(nanoseconds);
        self.moment = Some(Moment {
            nanoseconds: self.latest,
            cpu,
            pass: self.passes,
        });
    }

    fn read_record(&mut self) -> Option<()> {
        let mut top = self.cursors.peek_mut()?;
        let Cursor {
            stamp,
            head,
            pool,
            seat,
        } = &*top;
        let (start, stamp, [from, to]) = (seat.read.get(), *stamp, self.span);
        let words = &pool.memory.buffer(seat.index)[(start % u64::from(LANE_WORDS)) as usize..];
        let (first, cpu) = (words[0].load(Relaxed), words[2].load(Relaxed) as u32);
        let (size, point) = (u64::from(first as u32), (first >> 32) as usize);
        let is_whole = size <= head.wrapping_sub(start).min(RECORD_WORDS.into())
            && head.wrapping_sub(start) <= LANE_WORDS.into();
        let is_sound = {
            let meanings = pool.meanings.borrow();
            let meaning = meanings.get(point.wrapping_sub(1)).filter(|_| is_whole);
            meaning
                .and_then(|it| {
                    let words = words[..size as usize].get(HEADING_WORDS as usize..)?;
                    self.record.decode(it, words, seat)
                })
                .is_some()
        };
        if !is_sound && !std::mem::replace(&mut self.has_seen_garbage, true) {
            let warning = format!(
                "process {} has written over its probes' records, so some are lost",
                seat.pid
            );
            self.record.warning = Some(warning);
        }
        seat.read.set(if is_sound { start + size } else { *head });
        let next = next_stamp(pool, seat, *head, to.stamp);
        if next.is_none() || start ^ seat.read.get() >= u64::from(LANE_WORDS / 4) {
            pool.release(seat);
        }
        match next {
            Some(next) => {
                top.stamp = next;
                drop(top);
            }
            None => drop(PeekMut::pop(top)),
        }
        let since = (u128::from(stamp.saturating_sub(from.stamp)) * self.slope) >> 32;
        self.set_moment(
            from.nanoseconds
                .saturating_add(since as u64)
                .min(to.nanoseconds),
            Some(cpu),
        );
        Some(())
    }
}

/// The stamp of a lane's next record, if that is before `limit`.
#[inline]
fn next_stamp(pool: &Pool, seat: &Seat, head: u64, limit: u64) -> Option<u64> {
    /// A stamp that is further ahead is from before the counter was reset, and must not hold up the lane.
    const FARTHEST: u64 = 1 << 32;
    let start = Some(seat.read.get()).filter(|&it| it != head)?;
    let stamp =
        pool.memory.buffer(seat.index)[(start % u64::from(LANE_WORDS)) as usize + 1].load(Relaxed);
    (stamp.wrapping_sub(limit) > FARTHEST).then_some(stamp)
}
