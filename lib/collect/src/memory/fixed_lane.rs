//! Reads a lane as a kernel and the runtime of release 0.1.0 write it: one circle of
//! slots, in which a record may lie anywhere. Places count bytes, modulo 2^32.

use super::lane::{EVENT_BYTES, RECORD_BYTES, RECORD_SLOTS};
use super::{Heading, LaneReader, Next};
use crate::sys::segment::{self, join_record};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use trtools_runtime::layout::{self, BUFFER_BYTES, Event, RECORD_EVENT};

/// The parts of a [`layout::Lane`]. A kernel's lanes have a length that is chosen at run time.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    /// The thread that may append without a record.
    pub owner: &'a AtomicU64,
    /// The bytes written so far.
    pub cursor: &'a AtomicU32,
    /// The bytes read so far.
    pub drained: &'a AtomicU32,
    /// The buffers: a power of two of them.
    pub events: &'a [Event],
}

impl<'a> From<&'a layout::Lane> for Lane<'a> {
    fn from(lane: &'a layout::Lane) -> Self {
        Self {
            owner: &lane.owner,
            cursor: &lane.cursor,
            drained: &lane.drained,
            events: &lane.events,
        }
    }
}

/// The collector's place in a [`Lane`].
pub struct FixedReader<'a> {
    lane: Lane<'a>,
    cpu: u32,
    is_kernels: bool,
    at: u32,
    /// The cursor, as of the latest look.
    end: u32,
    is_populated: bool,
}

impl<'a> FixedReader<'a> {
    /// Starts at the beginning.
    pub fn new(lane: Lane<'a>, cpu: u32, is_kernels: bool) -> Self {
        Self {
            lane,
            cpu,
            is_kernels,
            at: 0,
            end: 0,
            is_populated: is_kernels,
        }
    }

    /// The slot that is `ahead` of the next. A record may wrap around the lane's end.
    fn slot(&self, ahead: usize) -> &'a Event {
        &self.lane.events[self.index(ahead)]
    }

    fn index(&self, ahead: usize) -> usize {
        ((self.at / EVENT_BYTES) as usize + ahead) & (self.lane.events.len() - 1)
    }

    fn bytes(&self) -> u32 {
        size_of_val(self.lane.events) as u32
    }
}

impl<'a> LaneReader<'a> for FixedReader<'a> {
    fn cpu(&self) -> u32 {
        self.cpu
    }

    fn look(&mut self) -> Option<f32> {
        let lane = self.lane;
        self.end = lane.cursor.load(Acquire);
        let waiting = self.end.wrapping_sub(self.at);
        if waiting > self.bytes() || !waiting.is_multiple_of(EVENT_BYTES) {
            (self.at, self.end) = (0, 0);
            lane.owner.store(0, SeqCst);
            lane.cursor.store(0, SeqCst);
            lane.drained.store(0, SeqCst);
            return None;
        }
        // A busy lane's pages are better made here than in the program's time.
        if !self.is_populated && self.end >= BUFFER_BYTES {
            self.is_populated = true;
            segment::populate(lane.events);
        }
        if lane.drained.load(Relaxed) != self.at {
            lane.drained.store(self.at, Release);
        }
        Some(waiting as f32 / self.bytes() as f32)
    }

    fn peek(&mut self) -> Next<'a> {
        let waiting = self.end.wrapping_sub(self.at);
        let bytes = waiting.min(BUFFER_BYTES - self.at % BUFFER_BYTES);
        let slots = &self.lane.events[self.index(0)..][..(bytes / EVENT_BYTES) as usize];
        match slots.first() {
            None => Next::End,
            Some(first) if first.word.load(Relaxed) != RECORD_EVENT => Next::Events(slots),
            Some(_) if waiting >= RECORD_BYTES => {
                Next::Record(Heading::read(&join_record(std::array::from_fn(|part| {
                    self.slot(part)
                }))))
            }
            Some(_) => Next::Garbage,
        }
    }

    fn skip_record(&mut self) -> Option<&'a Event> {
        let name = self.is_kernels.then(|| self.slot(RECORD_SLOTS));
        self.advance(name.map_or(RECORD_SLOTS - 1, |_| RECORD_SLOTS + 1));
        name
    }

    fn advance(&mut self, slots: usize) -> bool {
        self.at = self.at.wrapping_add(slots as u32 * EVENT_BYTES);
        self.lane.drained.store(self.at, Release);
        self.at.is_multiple_of(self.bytes() / 4)
    }
}
