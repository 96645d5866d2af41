//! Copies from a CPU's buffers in the flight recorder, whose writers go round them and never wait.

use super::Heading;
use super::lane::{RECORD_SLOTS, copy_event, events_before_record};
use super::pool_lane::{BUFFER_SLOTS, Buffers, heading_at};
use crate::sys::segment;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;
use trtools_runtime::layout::{Event, RECORD_EVENT};

const SLOTS: u64 = BUFFER_SLOTS as u64;

/// A lane, as of the latest [`Laps::look`]. Its buffers are known by their numbers, which count from 1.
pub struct Laps<'a> {
    buffers: Buffers<'a>,
    /// The number of the buffer that the cursor is in.
    newest: u64,
    /// How many of the lane's slots lie before the cursor.
    cursor: usize,
    /// How many of them have their pages.
    populated: usize,
}

/// What the first slots of a buffer say.
pub struct BufferStart {
    /// Its first record.
    pub heading: Heading,
    /// How many events the lane had before it.
    pub events_before: u64,
}

/// A record and the events that follow it, copied out of a buffer.
pub struct CopiedRun {
    pub heading: Heading,
    pub events: Arc<[Event]>,
    /// Whether it ends at the cursor, so that its thread may add to it.
    pub may_grow: bool,
    /// The lane's [`Laps::progress`] before its first event.
    pub position: u64,
}

impl<'a> Laps<'a> {
    pub fn new(buffers: Buffers<'a>) -> Self {
        Self {
            buffers,
            newest: 0,
            cursor: buffers.slots.len(),
            populated: 0,
        }
    }

    /// Finds how far the writers have got. If the cursor makes no sense, it resets it and returns false.
    pub fn look(&mut self) -> bool {
        let is_sound = self.look_only();
        if !is_sound {
            self.buffers.reset();
        }
        is_sound
    }

    /// The same, but leaves such a cursor to the lane's own reader.
    pub fn look_only(&mut self) -> bool {
        let index_of = |cursor: usize| (cursor - 1) / BUFFER_SLOTS;
        while let Some(before) = self.buffers.cursor() {
            let number = self.buffers.slots[index_of(before) * BUFFER_SLOTS]
                .place
                .load(Acquire);
            if let Some(after) = self
                .buffers
                .cursor()
                .filter(|&it| index_of(it) == index_of(before))
            {
                // A stray write to the number must not make the sums overflow.
                (self.newest, self.cursor) = (number.min(u64::MAX >> 24), after);
                return true;
            }
        }
        false
    }

    /// How many slots the cursor has ever passed.
    pub fn progress(&self) -> u64 {
        (self.newest * SLOTS).saturating_sub((BUFFER_SLOTS - self.slots_in_newest()) as u64)
    }

    /// The progress at which a buffer begins.
    pub fn progress_before(number: u64) -> u64 {
        number.saturating_sub(1) * SLOTS
    }

    /// How many events have ever been written.
    pub fn events(&self) -> u64 {
        (self.progress()).saturating_sub(self.buffers.head.overhead.load(Relaxed))
    }

    /// How many slots it has.
    pub fn capacity(&self) -> u64 {
        self.buffers.slots.len() as u64
    }

    /// Whether it is busy, and has yet to get all its pages.
    pub fn is_filling(&self) -> bool {
        self.newest > 1 && self.populated < self.buffers.slots.len()
    }

    /// Makes the pages that a busy lane will soon need, which is better done here than in the
    /// program's time. That takes a while, so it calls `before` first.
    pub fn populate_ahead(&mut self, before: impl Fn()) {
        const AHEAD: usize = 128 * BUFFER_SLOTS;
        let wanted = (self.newest as usize * BUFFER_SLOTS + AHEAD).min(self.buffers.slots.len());
        if self.is_filling() && wanted > self.populated {
            before();
            segment::populate(&self.buffers.slots[self.populated..wanted]);
            self.populated = wanted;
        }
    }

    /// The buffers that it still had, from the one that was being written at this [`Self::progress`].
    /// Also returns whether any from that one on were gone.
    pub fn buffers_since(&self, progress: u64) -> (RangeInclusive<u64>, bool) {
        let oldest = self.newest.saturating_sub(self.capacity() / SLOTS) + 1;
        let first = progress.div_ceil(SLOTS).max(1);
        (first.max(oldest)..=self.newest, first < oldest)
    }

    /// The start of a buffer, unless it has been overwritten.
    pub fn start_of(&self, number: u64) -> Option<BufferStart> {
        self.read(number, |slots| {
            let [low, high] =
                [&slots[0].time, &slots[0].word].map(|half| u64::from(half.load(Relaxed)));
            Some(BufferStart {
                heading: heading_at(&slots[1..])?,
                events_before: ((number - 1) * SLOTS).saturating_sub(high << 32 | low),
            })
        })
    }

    /// The runs of a buffer whose records are wanted, unless it has been overwritten.
    pub fn copy(
        &self,
        number: u64,
        is_wanted: impl Fn(&Heading) -> bool,
    ) -> Option<Vec<CopiedRun>> {
        self.read(number, |slots| {
            let (mut rest, mut runs) = (&slots[1..], Vec::new());
            // A record that did not fit at the end is in the next buffer.
            while let Some(mut heading) = heading_at(rest).filter(|it| it.kind == RECORD_EVENT) {
                let events;
                let index = slots.len() - rest.len() + RECORD_SLOTS - 1;
                let length = 1 + events_before_record(&rest[RECORD_SLOTS..]);
                (events, rest) = rest[RECORD_SLOTS - 1..].split_at(length);
                heading.writer.cpu = self.buffers.cpu;
                if is_wanted(&heading) {
                    runs.push(CopiedRun {
                        heading,
                        events: events.iter().map(copy_event).collect(),
                        may_grow: number == self.newest && rest.is_empty(),
                        position: Self::progress_before(number) + index as u64,
                    });
                }
            }
            Some(runs)
        })
    }

    /// Gives `reader` the slots that were written of a buffer, and checks afterwards that they were that buffer's.
    pub fn read<T>(&self, number: u64, reader: impl FnOnce(&[Event]) -> Option<T>) -> Option<T> {
        let (all, back) = (self.buffers.slots.len(), (self.newest - number) as usize);
        let first = (self.cursor - self.slots_in_newest() + all - back * BUFFER_SLOTS) % all;
        let length = if back == 0 {
            self.slots_in_newest()
        } else {
            BUFFER_SLOTS
        };
        let slots = &self.buffers.slots[first..][..length];
        let is_there = || slots[0].place.load(Acquire) == number;
        let result = is_there().then(|| reader(slots))??;
        fence(Acquire);
        is_there().then_some(result)
    }

    fn slots_in_newest(&self) -> usize {
        (self.cursor - 1) % BUFFER_SLOTS + 1
    }
}
