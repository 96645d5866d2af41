//! Reads a CPU's buffers in the pool, behind writers that wait for room.

use super::lane::{EVENT_BYTES, RECORD_SLOTS};
use super::{Heading, LaneReader, Next};
use crate::sys::segment::{self, join_record};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use trtools_runtime::layout::pool::PoolLane;
use trtools_runtime::layout::{BUFFER_BYTES, Event, RECORD_EVENT};

/// The slots of a buffer. The first is its [`Buffer`](trtools_runtime::layout::pool::Buffer).
pub(super) const BUFFER_SLOTS: usize = (BUFFER_BYTES / EVENT_BYTES) as usize;

/// One CPU's share of the pool.
#[derive(Clone, Copy)]
pub struct Buffers<'a> {
    /// The CPU.
    pub cpu: u32,
    /// The words that its writers and the collector keep.
    pub head: &'a PoolLane,
    /// All the slots of its buffers. Every CPU has as many.
    pub slots: &'a [Event],
}

impl Buffers<'_> {
    /// Puts the cursor where the next record will begin the first buffer.
    pub fn reset(&self) {
        self.head.owner.store(0, SeqCst);
        self.head.reading.store(0, SeqCst);
        let end = (u64::from(self.cpu) + 1) * self.bytes();
        self.head.cursor.store(end, SeqCst);
    }

    /// Whether anything has ever been written to it.
    pub(crate) fn has_been_used(&self) -> bool {
        self.slots[0].place.load(SeqCst) != 0
    }

    /// How many slots lie before the cursor, from 1 to all of them, unless it makes no sense.
    pub(super) fn cursor(&self) -> Option<usize> {
        let bytes =
            (self.head.cursor.load(Acquire)).wrapping_sub(u64::from(self.cpu) * self.bytes());
        ((1..=self.bytes()).contains(&bytes) && bytes.is_multiple_of(EVENT_BYTES.into()))
            .then(|| (bytes / u64::from(EVENT_BYTES)) as usize)
    }

    fn bytes(&self) -> u64 {
        size_of_val(self.slots) as u64
    }
}

/// The record that begins `slots`, if there is room for one.
pub(crate) fn heading_at(slots: &[Event]) -> Option<Heading> {
    let record = slots.first_chunk::<RECORD_SLOTS>()?;
    Some(Heading::read(&join_record(record.each_ref())))
}

/// The collector's place in a CPU's [`Buffers`].
// Readers that share a cache line would slow down each other's workers.
#[repr(align(128))]
pub struct PoolReader<'a> {
    buffers: Buffers<'a>,
    /// The index of the next slot.
    at: usize,
    /// How many slots were written from there on, as of the latest look.
    waiting: usize,
    is_populated: bool,
}

impl<'a> PoolReader<'a> {
    /// Starts at the beginning.
    pub fn new(buffers: Buffers<'a>) -> Self {
        Self {
            buffers,
            at: 0,
            waiting: 0,
            is_populated: false,
        }
    }

    fn tell_writers(&self) {
        let (reading, buffer) = (&self.buffers.head.reading, (self.at / BUFFER_SLOTS) as u32);
        if reading.load(Relaxed) != buffer {
            reading.store(buffer, Release);
        }
    }
}

impl<'a> LaneReader<'a> for PoolReader<'a> {
    fn cpu(&self) -> u32 {
        self.buffers.cpu
    }

    fn is_for_workers(&self) -> bool {
        true
    }

    fn look(&mut self) -> Option<f32> {
        let all = self.buffers.slots.len();
        let Some(end) = self.buffers.cursor() else {
            (self.at, self.waiting) = (0, 0);
            self.buffers.reset();
            return None;
        };
        self.waiting = (end + all - self.at) % all;
        // A busy lane's pages are better made here than in the program's time.
        if !self.is_populated && self.at + self.waiting >= BUFFER_SLOTS {
            self.is_populated = true;
            segment::populate(self.buffers.slots);
        }
        self.tell_writers();
        Some(self.waiting as f32 / all as f32)
    }

    fn peek(&mut self) -> Next<'a> {
        while self.waiting > 0 {
            let in_buffer = BUFFER_SLOTS - self.at % BUFFER_SLOTS;
            let slots = &self.buffers.slots[self.at..][..in_buffer.min(self.waiting)];
            if in_buffer == BUFFER_SLOTS {
                self.advance(1);
            } else if slots[0].word.load(Relaxed) != RECORD_EVENT {
                return Next::Events(slots);
            } else if in_buffer < RECORD_SLOTS {
                // The record did not fit, and is in the next buffer.
                self.advance(slots.len());
            } else {
                return heading_at(slots).map_or(Next::Garbage, Next::Record);
            }
        }
        Next::End
    }

    fn skip_record(&mut self) -> Option<&'a Event> {
        self.advance(RECORD_SLOTS - 1);
        None
    }

    fn advance(&mut self, slots: usize) -> bool {
        let all = self.buffers.slots.len();
        self.at = (self.at + slots) % all;
        self.waiting = self.waiting.saturating_sub(slots);
        self.tell_writers();
        self.at
            .is_multiple_of((all / 4).next_multiple_of(BUFFER_SLOTS))
    }
}
