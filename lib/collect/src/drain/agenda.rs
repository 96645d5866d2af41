//! The kernel's sightings that wait for their turn among the events.
//!
//! A file's times never go back, so a sighting must be written after the earlier events of its
//! CPU, and before the later ones. A thread comes to a CPU and leaves it by sightings there. So a
//! lane that stops at its own CPU's next sighting also keeps each thread's in order with its events.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::pairing::{Sighting, Stamps};
use trtools_runtime::layout::{Event, RECORD_EVENT};

#[derive(Default)]
pub struct Agenda {
    by_cpu: Vec<VecDeque<Sighting>>,
    /// The time of each CPU's first, and that CPU.
    firsts: BinaryHeap<Reverse<(u64, u32)>>,
}

impl Agenda {
    /// Adds one after the others of its CPU.
    pub fn add(&mut self, sighting: Sighting) {
        let cpu = sighting.cpu as usize;
        (self.by_cpu).resize_with(self.by_cpu.len().max(cpu + 1), VecDeque::new);
        if self.by_cpu[cpu].is_empty() {
            self.firsts.push(Reverse((sighting.time, sighting.cpu)));
        }
        self.by_cpu[cpu].push_back(sighting);
    }

    /// The time of the earliest.
    pub fn next_time(&self) -> Option<u64> {
        self.firsts.peek().map(|&Reverse((time, _))| time)
    }

    /// Removes the earliest.
    pub fn take(&mut self) -> Option<Sighting> {
        let Reverse((_, cpu)) = self.firsts.pop()?;
        let waiting = &mut self.by_cpu[cpu as usize];
        let taken = waiting.pop_front();
        (self.firsts).extend(waiting.front().map(|next| Reverse((next.time, cpu))));
        taken
    }

    /// The time of a CPU's next sighting.
    pub fn next_on(&self, cpu: u32) -> Option<u64> {
        Some(self.by_cpu.get(cpu as usize)?.front()?.time)
    }

    /// Those of a CPU's `events` that may be taken before its next sighting.
    pub fn before_next<'a>(&self, cpu: u32, events: &'a [Event], stamps: Stamps) -> &'a [Event] {
        let Some(next) = self.next_on(cpu) else {
            return events;
        };
        // A stamp from the future is garbage, and would hold up its lane for good.
        let is_later = |event: &Event| {
            event.word.load(Relaxed) == RECORD_EVENT
                || (next + 1..stamps.now).contains(&stamps.time(event))
        };
        &events[..events.iter().position(is_later).unwrap_or(events.len())]
    }
}
