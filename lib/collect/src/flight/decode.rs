//! Pairs the events of an excerpt and writes them, as a lossless recording would have.

use super::excerpt::{Excerpt, Piece};
use super::sightings::Selected;
use super::threads::Life;
use crate::clock::Clock;
use crate::drain::{Consumer, Drain};
use crate::memory::{Heading, LaneReader, Next};
use crate::syscalls::Syscalls;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use trtools_format::annotation::Annotation;
use trtools_format::trace::FileHeader;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::monotonic_ns;
use trtools_replay::pairing::{Image, Replay, Sighting, Stamps, ThreadId};
use trtools_replay::store::{Destination, Notice, Store, Totals};
use trtools_runtime::layout::{Event, RECORD_EVENT, RECORD_PAUSE};

/// All that it takes, besides the events, to write a snapshot on any thread.
pub struct Context {
    /// The threads that have events.
    pub threads: FxHashMap<ThreadId, (Life, Image)>,
    /// The coarse clock's stalls, in order.
    pub stalls: Vec<Range<u64>>,
    pub sightings: Selected,
    pub catalog: Arc<SlotCatalog>,
    pub syscalls: Syscalls,
    pub clock: Clock,
    pub header: FileHeader,
    pub cpus: usize,
}

impl Context {
    /// Writes the files, and returns their totals and the number of the slow call, or 0.
    /// `drops` has threads' ids, and how many events they dropped and never reported.
    pub fn write(
        &self,
        mut excerpt: Excerpt,
        drops: &[(u32, u64)],
        trigger: Option<Annotation>,
        destination: Destination,
    ) -> io::Result<(Totals, u64)> {
        excerpt.mark_starts(|run| self.threads.get(&run.heading.writer.id)?.0.began);
        let sightings = self.sightings.within(&excerpt);
        let unseen = (self.sightings.missing_in(&excerpt)).map(|times| {
            Annotation::unseen(times, "the ring no longer had these switches and faults")
        });
        let switches = self.catalog.mark_of_switches(excerpt.times.start);
        let (mut pieces, until) = (excerpt.pieces, excerpt.times.end);
        let store = Store::reporting_to(
            Notice::print,
            destination,
            self.header.clone(),
            self.cpus,
            None,
        )?;
        let mut replay = Replay::new(SlotCatalog::clone(&self.catalog), store);
        let mut ends = Vec::new();
        for (&id, (life, image)) in &self.threads {
            replay.images.insert(id.image, image.clone());
            life.name
                .iter()
                .for_each(|name| replay.name_thread(id, name));
            ends.extend(
                life.ended
                    .filter(|&time| time <= until)
                    .map(|time| (time, id)),
            );
        }
        ends.sort_by_key(|&(time, _)| Reverse(time));

        // The merge goes by the records' numbers, which now also say which piece it has come to.
        let mut gaps = FxHashMap::default();
        for (piece, order) in pieces.iter_mut().zip(0..) {
            gaps.extend(piece.gap.take().map(|gap| (order, gap)));
            piece.run.heading.order = order;
        }
        let mut decoder = Decoder {
            replay,
            pieces: &pieces,
            gaps,
            slow_place: excerpt.slow_place,
            slow_arguments: excerpt.slow_arguments,
            slow_call: 0,
            sightings,
            remarks: [switches, unseen, trigger].into_iter().flatten().collect(),
            ends,
            stalls: self.stalls.iter().rev().cloned().collect(),
            syscalls: self.syscalls.clone(),
            clock: self.clock,
        };
        let sequence = AtomicU32::new(pieces.len() as u32);
        Drain::of_lanes(&sequence, lanes_of(&pieces, self.cpus)).pass(&self.clock, &mut decoder);

        for &(tid, count) in drops {
            decoder.replay.lose(tid, count, until);
        }
        decoder.catch_up(u64::MAX, 0);
        decoder.replay.settle();
        let now = self.clock.now();
        let monotonic = monotonic_ns().saturating_sub(now.saturating_sub(until));
        let totals = decoder.replay.store.finish(until.min(now), monotonic);
        Ok((totals, decoder.slow_call))
    }
}

struct Decoder<'a> {
    replay: Replay,
    pieces: &'a [Piece],
    /// The gaps that are still to come, by the number of the piece after each.
    gaps: FxHashMap<u32, Range<u64>>,
    slow_place: Option<u64>,
    slow_arguments: Vec<Event>,
    slow_call: u64,
    sightings: Vec<Sighting>,
    /// The annotations that are yet to be written.
    remarks: Vec<Annotation>,
    /// The ends of threads that are still to come, latest first.
    ends: Vec<(u64, ThreadId)>,
    /// The stalls, likewise.
    stalls: Vec<Range<u64>>,
    syscalls: Syscalls,
    clock: Clock,
}

impl Decoder<'_> {
    /// Tells the pairing what it must know before it takes events from `first` to `last`.
    fn catch_up(&mut self, first: u64, last: u64) {
        while let Some(stall) = self.stalls.pop_if(|stall| stall.start <= last) {
            self.replay.note_stall(stall);
        }
        while let Some((time, id)) = self.ends.pop_if(|&mut (time, _)| time < first) {
            self.replay.end_thread(id, time);
        }
    }
}

impl Consumer for Decoder<'_> {
    fn take(&mut self, heading: &Heading, mut events: &[Event], stamps: Stamps) -> usize {
        let (piece, writer) = (&self.pieces[heading.order as usize], &heading.writer);
        let first = &events[0];
        self.catch_up(stamps.time(first), piece.run.ended());
        if let Some(gap) = self.gaps.remove(&heading.order) {
            self.replay
                .note_gap(writer, first, gap, self.slow_place.as_slice());
        }
        if let Some(times) = heading.wait(&self.clock) {
            self.replay.note_wait(
                writer,
                (heading.kind == RECORD_EVENT).then_some(first),
                times,
            );
        }
        let is_last = |event| {
            piece
                .run
                .events()
                .last()
                .is_some_and(|it| std::ptr::eq(it, event))
        };
        let is_slow_entry = |event| piece.enters_slow_call && is_last(event);
        if is_slow_entry(first) {
            self.replay.give_values(writer, &self.slow_arguments);
        } else if let Some((_, before)) = events.split_last().filter(|it| is_slow_entry(it.0)) {
            events = before;
        }
        let mut taken = 1;
        match heading.kind {
            RECORD_EVENT => taken = self.replay.take(writer, heading.lost, events, stamps),
            RECORD_PAUSE => self.replay.note_pause(writer),
            _ => self.syscalls.take(heading, first, stamps, &mut self.replay),
        }
        if is_slow_entry(first) && taken > 0 {
            self.slow_call = self.replay.innermost_call(writer.id).unwrap_or(0);
        }
        // They go early, since a reader must have each before its time. A file needs an event first.
        self.remarks.retain(|remark| !self.replay.remark(remark));
        taken
    }

    fn new_sightings(&mut self) -> Vec<Sighting> {
        std::mem::take(&mut self.sightings)
    }

    fn take_sighting(&mut self, sighting: Sighting) {
        self.catch_up(sighting.time, sighting.time);
        self.replay.take_sighting(sighting);
    }
}

/// One CPU's pieces, as a lane for the merge.
struct PieceLane<'a> {
    cpu: u32,
    /// Those still to come, latest first.
    pieces: Vec<&'a Piece>,
    /// What is left of the current one.
    events: &'a [Event],
}

fn lanes_of(pieces: &[Piece], cpus: usize) -> Vec<Box<dyn LaneReader<'_> + '_>> {
    let empty = |cpu| PieceLane {
        cpu,
        pieces: Vec::new(),
        events: &[],
    };
    let mut lanes: Vec<_> = (0..cpus as u32).map(empty).collect();
    for piece in pieces.iter().rev() {
        lanes[piece.run.heading.writer.cpu as usize % cpus]
            .pieces
            .push(piece);
    }
    lanes.into_iter().map(|lane| Box::new(lane) as _).collect()
}

impl<'a> LaneReader<'a> for PieceLane<'a> {
    fn cpu(&self) -> u32 {
        self.cpu
    }

    fn look(&mut self) -> Option<f32> {
        Some(0.0)
    }

    fn peek(&mut self) -> Next<'a> {
        match (self.events, self.pieces.last()) {
            ([], None) => Next::End,
            ([], Some(piece)) => Next::Record(piece.run.heading),
            (events, _) => Next::Events(events),
        }
    }

    fn skip_record(&mut self) -> Option<&'a Event> {
        self.events = self.pieces.pop()?.run.events();
        None
    }

    fn advance(&mut self, slots: usize) -> bool {
        self.events = &self.events[slots..];
        false
    }
}
