//! Reads and writes a ring of records, whose writers overwrite the oldest.

use super::Heading;
use super::lane::copy_event;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use trtools_runtime::layout::pool::{STATE_BITS, TICKETS};
use trtools_runtime::layout::{Event, Record, SLOT_DONE, SLOT_WRITING};

/// A ring in shared memory.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    /// The next ticket.
    pub head: &'a AtomicU32,
    pub records: &'a [Record],
}

impl Ring<'_> {
    /// How many records it holds.
    pub fn capacity(&self) -> u64 {
        self.records.len() as u64
    }

    /// How many tickets have ever been taken, given a count from less than 2^29 tickets ago.
    pub fn taken(&self, earlier: u64) -> u64 {
        let tickets = u64::from(self.tickets());
        earlier + (u64::from(self.head.load(SeqCst)) + tickets - earlier % tickets) % tickets
    }

    /// The record that had this many before it, unless it is unfinished or overwritten.
    pub fn read(&self, number: u64) -> Option<(Heading, Event)> {
        let ticket = (number % u64::from(self.tickets())) as u32;
        let record = self.record(ticket);
        let is_there = || record.state.load(Acquire) == ticket << STATE_BITS | SLOT_DONE;
        let copy = is_there().then(|| (Heading::read(record), copy_event(&record.event)))?;
        fence(Acquire);
        is_there().then_some(copy)
    }

    /// Has `fill` overwrite the oldest record, as the runtime's `write_to_ring` does.
    /// Returns false only if a program has scribbled on the ring.
    pub fn write(&self, fill: impl FnOnce(&Record)) -> bool {
        let tickets = self.tickets();
        for _ in self.records {
            let next = |head| Some((head % tickets + 1) % tickets);
            let (Ok(found) | Err(found)) = self.head.fetch_update(SeqCst, SeqCst, next);
            let ticket = found % tickets;
            let (record, mine) = (self.record(ticket), ticket << STATE_BITS);
            let state = record.state.load(SeqCst);
            if state % (1 << STATE_BITS) != SLOT_WRITING
                && self.taken(ticket.into()) - u64::from(ticket) <= self.capacity()
                && (record
                    .state
                    .compare_exchange(state, mine | SLOT_WRITING, SeqCst, SeqCst))
                .is_ok()
            {
                fill(record);
                record.state.store(mine | SLOT_DONE, Release);
                return true;
            }
        }
        false
    }

    fn tickets(&self) -> u32 {
        TICKETS - TICKETS % self.records.len() as u32
    }

    fn record(&self, ticket: u32) -> &Record {
        &self.records[ticket as usize % self.records.len()]
    }
}

/// The collector's place in a ring that it reads as it is written.
pub struct RingReader<'a> {
    ring: Ring<'a>,
    next: u64,
    /// Earlier records whose writers had not finished. Their threads have written nothing since.
    unfinished: Vec<u64>,
    /// How many records were overwritten before they were read.
    pub missed: u64,
}

impl<'a> RingReader<'a> {
    pub fn new(ring: Ring<'a>) -> Self {
        Self {
            ring,
            next: 0,
            unfinished: Vec::new(),
            missed: 0,
        }
    }

    /// Gives `take` each new record, and `None` wherever some are missing.
    /// Returns the share of the ring that was waiting.
    pub fn read_new(&mut self, mut take: impl FnMut(Option<(Heading, Event)>)) -> f32 {
        let (ring, head) = (self.ring, self.ring.taken(self.next));
        let share = (head - self.next) as f32 / ring.capacity() as f32;
        self.unfinished.retain(|&number| match ring.read(number) {
            None => head - number < ring.capacity(),
            record => {
                take(record);
                false
            }
        });
        while self.next < head {
            let mut next = self.next + 1;
            match (ring.read(self.next), || {
                ring.taken(head).saturating_sub(ring.capacity())
            }) {
                (record @ Some(_), _) => take(record),
                (None, oldest) if oldest() <= self.next => self.unfinished.push(self.next),
                (None, oldest) => {
                    next = oldest();
                    self.missed += next - self.next;
                    self.unfinished.clear();
                    take(None);
                }
            }
            self.next = next;
        }
        share
    }
}
