//! The flight recorder's memory.

use super::{Chunk, Reason, RingSize, Totals};
use std::collections::VecDeque;
use trtools_format::annotation::{Annotation, TRIGGER};
use trtools_format::trace::{ChunkBuilder, Effort, Packer, Run, Thread};

/// The chunks of all CPUs between two cuts. They are forgotten together, so
/// that no thread's history has a hole where it was on a busier CPU.
#[derive(Default)]
struct Generation {
    chunks: Vec<Chunk>,
    events: u64,
}

/// The end of a slow call.
pub(crate) struct Trigger {
    pub cpu: u32,
    pub thread: Thread,
    pub time: u64,
}

/// A snapshot's number, and why it is wanted.
pub(super) type Request = (u32, Reason, Option<Trigger>);

pub(super) struct Ring {
    size: RingSize,
    generations: VecDeque<Generation>,
    newest: Generation,
    events: u64,
    forgotten: Totals,
    forgotten_until: u64,
    requests: Vec<Request>,
    asked: u32,
}

impl Ring {
    pub(super) fn new(size: RingSize) -> Self {
        Self {
            size,
            generations: VecDeque::new(),
            newest: Generation::default(),
            events: 0,
            forgotten: Totals::default(),
            forgotten_until: 0,
            requests: Vec::new(),
            asked: 0,
        }
    }

    pub(super) fn add(&mut self, chunk: Chunk) {
        self.newest.events += u64::from(chunk.header.events);
        self.newest.chunks.push(chunk);
    }

    pub(super) fn is_generation_due(&self, building: u64) -> bool {
        self.newest.events + building >= self.size.events / 8
    }

    pub(super) fn end_generation(&mut self) {
        if !self.newest.chunks.is_empty() {
            self.events += self.newest.events;
            self.generations.push_back(std::mem::take(&mut self.newest));
        }
        // What led up to a request stays until it is written.
        if !self.is_asked() {
            self.trim();
        }
    }

    pub(super) fn trim(&mut self) {
        while self
            .generations
            .front()
            .is_some_and(|old| self.events - old.events >= self.size.events)
        {
            let oldest = self.generations.pop_front().unwrap_or_default();
            self.events -= oldest.events;
            let ends = oldest.chunks.iter().map(|chunk| chunk.header.last_time);
            self.forgotten_until = ends.fold(self.forgotten_until, u64::max);
            self.forgotten.overwritten += oldest.events;
            self.forgotten.lost += oldest
                .chunks
                .iter()
                .map(|chunk| chunk.header.lost)
                .sum::<u64>();
        }
    }

    /// The time of the newest event that it no longer has.
    pub(super) fn forgotten_until(&self) -> u64 {
        self.forgotten_until
    }

    pub(super) fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.generations
            .iter()
            .flat_map(|generation| &generation.chunks)
    }

    /// A chunk that names the slow call, to go before the others of its CPU.
    pub(super) fn trigger_chunk(&self, trigger: Trigger, name: &str, packer: &mut Packer) -> Chunk {
        let Trigger { cpu, thread, time } = trigger;
        let annotation = Annotation::on_moment(&TRIGGER, time, &format!("{} {name}", thread.tid));
        let first = self.chunks().find(|chunk| chunk.cpu == cpu);
        let run = Run {
            thread,
            order: 0,
            next_call: 1,
            depth: 0,
        };
        let mut builder = Box::<ChunkBuilder>::default();
        builder.start_run(first.map_or(time, |it| it.header.first_time), &run);
        builder.annotate(&annotation);
        let (header, bytes) = builder.finish(packer, Effort::Light);
        Chunk { cpu, header, bytes }
    }

    pub(super) fn ask(&mut self, reason: Reason, trigger: Option<Trigger>) {
        self.asked = self.asked.saturating_add(1);
        if self.asked <= self.size.snapshots {
            self.requests.push((self.asked, reason, trigger));
        }
    }

    pub(super) fn is_asked(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(super) fn take_requests(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.requests)
    }

    pub(super) fn add_forgotten(&self, totals: &mut Totals) {
        totals.overwritten = self.forgotten.overwritten;
        totals.lost += self.forgotten.lost;
        totals.refused_snapshots = self.asked.saturating_sub(self.size.snapshots);
    }
}
