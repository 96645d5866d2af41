//! The ring's events are read long after they were written, so they need the scales of their own time.

use super::run::Run;
use crate::clock::{Break, Clock, Progress};
use crate::memory::{CopiedRun, Heading};
use std::collections::VecDeque;
use std::ops::Range;
use trtools_replay::scale::Scale;

/// Where in the ring an event is.
#[derive(Clone, Copy)]
pub enum Place {
    /// A CPU's lane, and the lane's progress before the event.
    Lane(usize, u64),
    /// The spill ring, and the tickets before the event's.
    Spill(u64),
}

impl Place {
    /// How many slots lie between it and `progress`; 0 if it is no earlier.
    fn distance_to(self, progress: &Progress) -> u64 {
        match self {
            Self::Lane(cpu, position) => progress.lanes[cpu].saturating_sub(position),
            Self::Spill(ticket) => progress.spilled.saturating_sub(ticket),
        }
    }
}

/// The recording's breaks, in order.
#[derive(Default)]
pub struct Breaks(VecDeque<Break>);

impl Breaks {
    pub fn add(&mut self, new: Break) {
        const KEPT: usize = 4096;
        // The oldest two become one, with all that lies between them.
        if self.0.len() == KEPT
            && let Some(second) = self.0.remove(1)
        {
            let first = &mut self.0[0];
            (first.times.end, first.written.end) = (second.times.end, second.written.end);
        }
        self.0.push_back(new);
    }

    /// Their intervals.
    pub fn times(&self) -> impl DoubleEndedIterator<Item = Range<u64>> {
        self.0.iter().map(|it| it.times.clone())
    }

    /// Gives a record the scale for its event at `place`. Returns for how many slots that holds.
    pub fn set_scale(&self, heading: &mut Heading, place: Place, clock: &Clock) -> u64 {
        let next = (self.0).partition_point(|it| place.distance_to(&it.written.end) == 0);
        let Some(next) = self.0.get(next) else {
            return u64::MAX;
        };
        let (scale, slots) = match place.distance_to(&next.written.start) {
            0 => (
                Scale::standing_at(next.times.start),
                place.distance_to(&next.written.end),
            ),
            slots if heading.is_monotonic() => (clock.scale_if_trusted(heading), slots),
            slots => (next.scale_before, slots),
        };
        heading.scale = Some(scale);
        slots
    }

    /// Adds to `runs` one from a CPU's lane, in several parts if breaks divide it.
    pub fn divide(&self, copy: CopiedRun, cpu: usize, clock: &Clock, runs: &mut Vec<Run>) {
        let (mut heading, mut position) = (copy.heading, copy.position);
        let mut rest = Some(Run::new(copy, clock));
        while let Some(run) = rest {
            heading.scale = None;
            let slots = self.set_scale(&mut heading, Place::Lane(cpu, position), clock);
            let (mut part, length) = (run, slots.try_into().unwrap_or(usize::MAX));
            rest = part.split_off(length, position);
            heading.scale.iter().for_each(|&it| part.set_scale(it));
            position += part.len() as u64;
            runs.push(part);
        }
    }
}
