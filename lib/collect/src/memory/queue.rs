//! Reads the queue. A writer takes a *ticket*, which names a slot and a lap, and then fills that slot.

use super::Heading;
use crate::sys;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use trtools_runtime::layout::desk::{RECORD_BOOTH, RECORD_ERRAND, RECORD_WHO};
use trtools_runtime::layout::*;

/// In a ticket, the bits that name the slot; in a slot's state, one of the `SLOT_` constants.
/// In both, the other bits are the lap.
pub(super) const PHASE: u32 = QUEUE_RECORDS - 1;

/// What the slot of a ticket holds, whether or not it has been drained. It may be half written.
pub fn queued_with_ticket(shared: &Shared, ticket: u32) -> (Heading, Event) {
    let record = &shared.queue[(ticket & PHASE) as usize];
    (
        Heading::read(record),
        super::lane::copy_event(&record.event),
    )
}

/// The record with a ticket, if it is complete and has not been drained.
pub fn waiting_with_ticket(shared: &Shared, ticket: u32) -> Option<Heading> {
    let record = &shared.queue[(ticket & PHASE) as usize];
    (record.state.load(Acquire) == ticket & !PHASE | SLOT_DONE).then(|| Heading::read(record))
}

/// The collector's place in the queue.
pub struct QueueReader<'a> {
    shared: &'a Shared,
    ticket: u32,
    /// The first ticket that was not yet taken, as of the latest [`Self::look`].
    head: u32,
    /// Whether any writer has had to wait for room.
    pub has_woken: AtomicBool,
}

impl<'a> QueueReader<'a> {
    /// Starts at the beginning.
    pub fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            ticket: 0,
            head: 0,
            has_woken: false.into(),
        }
    }

    /// Finds how far the writers have got, and returns the share of the queue that is waiting.
    /// If the head makes no sense, it empties the queue and returns `None`.
    pub fn look(&mut self) -> Option<f32> {
        self.head = self.shared.queue_head.load(SeqCst);
        let waiting = self.head.wrapping_sub(self.ticket);
        if waiting > QUEUE_RECORDS {
            self.head = self.ticket;
            self.shared.queue_head.store(self.ticket, SeqCst);
            return None;
        }
        Some(waiting as f32 / QUEUE_RECORDS as f32)
    }

    /// The next complete record, and its event.
    pub fn peek(&mut self) -> Option<(Heading, &'a Event)> {
        while self.ticket != self.head {
            let record = self.slot(self.ticket);
            let lap = self.ticket & !PHASE;
            let state = record.state.load(Acquire);
            if state == lap | SLOT_DONE {
                return Some((Heading::read(record), &record.event));
            }
            // The newest slot is most likely being filled just now, and holds nobody up.
            if self.ticket.wrapping_add(1) == self.head {
                return None;
            }
            // Any other is passed over, since its writer may be dead or stopped.
            // One that is alive sees that, and writes its record again.
            let passed = match state & PHASE {
                SLOT_WRITING | SLOT_PASSED => state & !PHASE | SLOT_PASSED,
                _ => lap.wrapping_add(QUEUE_RECORDS) | SLOT_FREE,
            };
            if (record.state.compare_exchange(state, passed, SeqCst, SeqCst)).is_ok() {
                self.ticket = self.ticket.wrapping_add(1);
            }
        }
        None
    }

    /// Frees the record that [`Self::peek`] gave.
    pub fn advance(&mut self) {
        let next_lap = (self.ticket & !PHASE).wrapping_add(QUEUE_RECORDS);
        (self.slot(self.ticket).state).store(next_lap | SLOT_FREE, Release);
        self.ticket = self.ticket.wrapping_add(1);
        if self.ticket.is_multiple_of(QUEUE_RECORDS / 4) {
            self.announce_room();
        }
    }

    /// Tells the writers how far it has read, and wakes those that wait for room, here or in a lane.
    pub fn announce_room(&self) {
        self.shared.queue_tail.store(self.ticket, SeqCst);
        if self.shared.waiting.load(SeqCst) != 0 {
            self.has_woken.store(true, Relaxed);
            self.shared.waiting.store(0, SeqCst);
            sys::futex_wake(&self.shared.waiting);
        }
    }

    /// Whether the queue ends with a message from a program. Its writer may have rung before anybody listened.
    pub fn has_message(&self) -> bool {
        let newest = self.shared.queue_head.load(SeqCst).wrapping_sub(1);
        let record = self.slot(newest);
        record.state.load(SeqCst) == newest & !PHASE | SLOT_DONE
            && matches!(
                record.kind.load(Relaxed),
                RECORD_HELLO | RECORD_SNAPSHOT | RECORD_BOOTH | RECORD_WHO | RECORD_ERRAND
            )
    }

    fn slot(&self, ticket: u32) -> &'a Record {
        &self.shared.queue[(ticket & PHASE) as usize]
    }
}
