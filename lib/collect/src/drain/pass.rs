//! What one pass of the merge knows: how far it goes, and where each lane has stopped.

use super::Consumer;
use crate::clock::{Clock, Scales};
use crate::memory::Heading;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use trtools_replay::pairing::Stamps;
use trtools_runtime::layout::Event;

/// How far a pass goes.
#[derive(Clone, Copy)]
pub struct Horizon {
    /// It takes the records that are numbered before this.
    pub order: u32,
    /// No event that it takes can be later.
    pub now: u64,
}

impl Horizon {
    /// How long before the horizon a record was numbered; the sequence wraps.
    pub fn age(self, heading: &Heading) -> i32 {
        self.order.wrapping_sub(heading.order) as i32
    }

    pub fn stamps(self, scales: &Scales, heading: &Heading, switch_until: u64) -> Stamps {
        Stamps {
            epoch: scales.of(heading).epoch((heading.stamp >> 32) as u32),
            now: self.now,
            switch_until,
        }
    }
}

pub struct Pass<'a, C> {
    pub began: u64,
    pub horizon: Horizon,
    /// The lanes that are at a record, or in a turn that workers left unfinished: the record's age, the lane and its time.
    pub records: BinaryHeap<(i32, usize, u64)>,
    /// The lanes that are at a move onto another stack, or at an event after a sighting: its time, and the lane.
    pub stopped: BinaryHeap<Reverse<(u64, usize)>>,
    pub clock: &'a Clock,
    pub scales: Scales,
    pub consumer: &'a mut C,
}

impl<C: Consumer> Pass<'_, C> {
    pub fn age(&self, heading: &Heading) -> i32 {
        self.horizon.age(heading)
    }

    /// Whether `time` is before all that waits in the lanes, and before the queue's next record.
    pub fn is_first(&self, time: u64, queued: Option<u64>) -> bool {
        // A thread that loses its CPU between a record's number and its stamp puts times out of order.
        let records = self.records.iter().filter(|&&(age, ..)| age > 0);
        let stopped = self.stopped.peek().map(|&Reverse((time, _))| time);
        (records.map(|&(.., time)| time).chain(stopped).chain(queued)).all(|other| time < other)
    }

    pub fn stamps(&self, heading: &Heading, switch_until: u64) -> Stamps {
        self.horizon.stamps(&self.scales, heading, switch_until)
    }

    pub fn time(&self, heading: &Heading) -> u64 {
        self.scales.of(heading).time(heading.stamp)
    }

    pub fn take(&mut self, heading: &mut Heading, events: &[Event], stamps: Stamps) -> usize {
        let taken = self.consumer.take(heading, events, stamps);
        (heading.lost, heading.waited) = (0, 0);
        taken
    }
}
