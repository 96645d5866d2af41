//! Reads a CPU's buffers, which are used in a circle. Places count bytes, modulo 2^32.

use super::Heading;
use crate::sys::segment::{self, join_record};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use trtools_runtime::layout::{self, BUFFER_BYTES, Event, RECORD_EVENT, Record};

const EVENT_BYTES: u32 = size_of::<Event>() as u32;
const RECORD_BYTES: u32 = size_of::<Record>() as u32;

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

/// What a [`LaneReader`] has come to.
pub enum Next<'a> {
    /// The end of what was written when it last looked.
    End,
    /// A record.
    Record(Heading),
    /// Slots up to the end of a buffer. The first is an event, and any other may begin a record.
    Events(&'a [Event]),
    /// One slot that makes no sense.
    Garbage,
}

/// The collector's place in a lane.
pub struct LaneReader<'a> {
    lane: Lane<'a>,
    at: u32,
    /// The cursor, as of the latest [`Self::look`].
    end: u32,
    is_populated: bool,
}

impl<'a> LaneReader<'a> {
    /// Starts at the beginning.
    pub fn new(lane: Lane<'a>) -> Self {
        Self {
            lane,
            at: 0,
            end: 0,
            is_populated: false,
        }
    }

    /// Finds how far the writers have got, and returns the share of the lane that is waiting.
    /// If the cursor makes no sense, it starts the lane afresh and returns `None`.
    pub fn look(&mut self) -> Option<f32> {
        let lane = self.lane;
        self.end = lane.cursor.load(Acquire);
        let waiting = self.end.wrapping_sub(self.at);
        if waiting > self.bytes() || !waiting.is_multiple_of(EVENT_BYTES) {
            *self = Self::new(lane);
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

    /// What comes next.
    pub fn peek(&self) -> Next<'a> {
        let waiting = self.end.wrapping_sub(self.at);
        let bytes = waiting.min(BUFFER_BYTES - self.at % BUFFER_BYTES);
        let slots = &self.lane.events[self.index(0)..][..(bytes / EVENT_BYTES) as usize];
        match slots.first() {
            None => Next::End,
            Some(first) if first.word.load(Relaxed) != RECORD_EVENT => Next::Events(slots),
            Some(_) if waiting >= RECORD_BYTES => Next::Record(self.heading()),
            Some(_) => Next::Garbage,
        }
    }

    /// The record that comes next. It may wrap around the lane's end.
    pub fn heading(&self) -> Heading {
        Heading::read(&join_record(std::array::from_fn(|part| self.slot(part))))
    }

    /// The slot that is `ahead` of the next.
    pub fn slot(&self, ahead: usize) -> &'a Event {
        &self.lane.events[self.index(ahead)]
    }

    /// Moves on, and gives the room back to the writers. Returns whether that ended a quarter of the lane.
    pub fn advance(&mut self, slots: usize) -> bool {
        self.at = self.at.wrapping_add(slots as u32 * EVENT_BYTES);
        self.lane.drained.store(self.at, Release);
        self.at.is_multiple_of(self.bytes() / 4)
    }

    fn index(&self, ahead: usize) -> usize {
        ((self.at / EVENT_BYTES) as usize + ahead) & (self.lane.events.len() - 1)
    }

    fn bytes(&self) -> u32 {
        size_of_val(self.lane.events) as u32
    }
}
