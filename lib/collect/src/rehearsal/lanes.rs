//! Writes events and records as the runtime does, for threads that don't exist.

use crate::drain::Drain;
use crate::memory::Buffers;
use crate::recording::Recording;
use crate::sys::segment::Segment;
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::pairing::{ThreadId, Writer};
use trtools_runtime::layout::pool::{DETAIL_CHAINED, DETAIL_WAITED, wait_to_word};
use trtools_runtime::layout::*;

const SLOT_BYTES: usize = size_of::<Event>();
const BUFFER: usize = BUFFER_BYTES as usize;
const PAGE: usize = 4096;

/// An event with its whole time.
#[derive(Clone, Copy)]
pub struct Stamped {
    /// Nanoseconds.
    pub time: u64,
    /// As [`Event::word`].
    pub word: u32,
    /// As [`Event::place`].
    pub place: u64,
}

/// The way that events take.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// Their CPU's buffers in the pool.
    Lane,
    /// The same, after a record of the thread's that was begun and never written.
    LaneAfterFailure,
    /// The queue.
    Queue,
    /// CPU 0's lane of release 0.1.0, which must be the writer's CPU.
    OldLane,
}

/// Who writes some events, and how.
#[derive(Clone, Copy)]
pub struct Turn {
    /// The thread and the CPU.
    pub writer: Writer,
    /// The way.
    pub route: Route,
    /// How many events the thread dropped just before.
    pub lost: u32,
    /// For how many nanoseconds it waited, if it lost none.
    pub waited: u64,
}

/// The memory of a rehearsal.
pub struct Lanes {
    recording: Recording,
    segment: &'static Segment,
    pool: Vec<Buffers<'static>>,
    /// By CPU: the thread that may append without a record, and the time of its record.
    owners: Vec<Option<(ThreadId, u64)>>,
    /// By the low bits of a thread's id: the order and the CPU of its latest record.
    latest: FxHashMap<u32, (u32, u32)>,
}

impl Lanes {
    pub(super) fn new(recording: Recording, cpus: u32, buffers: usize) -> Result<Self> {
        let (lane_bytes, heads_at) = (buffers * BUFFER, cpus as usize * buffers * BUFFER);
        let segment = &*Box::leak(Box::new(Segment::create(heads_at + cpus as usize * PAGE)?));
        let lane = |cpu: u32| {
            Some(Buffers {
                cpu,
                head: segment.at(heads_at + cpu as usize * PAGE)?,
                slots: segment.slice(cpu as usize * lane_bytes, lane_bytes / SLOT_BYTES)?,
            })
        };
        let pool = (0..cpus)
            .map(lane)
            .collect::<Option<Vec<_>>>()
            .context("no room")?;
        pool.iter().for_each(Buffers::reset);
        Ok(Self {
            recording,
            segment,
            pool,
            owners: vec![None; cpus as usize],
            latest: FxHashMap::default(),
        })
    }

    pub(super) fn drain(&self) -> Drain<'static> {
        Drain::new(
            self.recording.shared,
            &self.recording.lanes[..1],
            &self.pool,
        )
    }

    /// Writes a thread's events. Nothing waits here, so it panics if the lane is full.
    pub fn write(&mut self, mut turn: Turn, events: &[Stamped]) {
        let cpu = turn.writer.cpu as usize;
        if turn.route != Route::Lane || turn.lost > 0 || turn.waited > 0 {
            self.owners[cpu] = None;
        }
        for event in events {
            match turn.route {
                Route::Queue => self.write_to_queue(&turn, event),
                Route::OldLane => self.write_to_old_lane(&turn, event),
                Route::Lane | Route::LaneAfterFailure => {
                    self.write_to_lane(&turn, event);
                    turn.route = Route::Lane;
                }
            }
            (turn.lost, turn.waited) = (0, 0);
        }
    }

    fn write_to_lane(&mut self, turn: &Turn, event: &Stamped) {
        let (cpu, id) = (turn.writer.cpu as usize, turn.writer.id);
        let Buffers { head, slots, .. } = self.pool[cpu];
        let (first, mut at) = (cpu * size_of_val(slots), head.cursor.load(Relaxed) as usize);
        let room = at.wrapping_neg() % BUFFER;
        let owns = |(owner, then): (ThreadId, u64)| owner == id && then >> 32 == event.time >> 32;
        if room > 0 && self.owners[cpu].is_some_and(owns) {
            fill_event(&slots[(at - first) / SLOT_BYTES], event);
            return head.cursor.store((at + SLOT_BYTES) as u64, Relaxed);
        }
        if room < size_of::<Record>() {
            if room > 0 {
                (slots[(at - first) / SLOT_BYTES].word).store(RECORD_EVENT, Relaxed);
            }
            let buffers = size_of_val(slots) / BUFFER;
            let next = (at + room - first) / BUFFER % buffers;
            let reading = head.reading.load(Relaxed) as usize;
            assert_ne!((next + 1) % buffers, reading, "lane {cpu} is full");
            at = first + next * BUFFER + SLOT_BYTES;
        }
        if turn.route == Route::LaneAfterFailure {
            self.take_order(&turn.writer);
        }
        let record: &Record = self.segment.at(at).expect("it is in the lane");
        let (previous, order) = self.take_order(&turn.writer);
        fill_record(record, turn, order, event);
        record.details.fetch_or(DETAIL_CHAINED, Relaxed);
        record.spare.store(previous, Relaxed);
        head.cursor
            .store((at + size_of::<Record>()) as u64, Relaxed);
        self.owners[cpu] = Some((id, event.time));
    }

    fn write_to_queue(&mut self, turn: &Turn, event: &Stamped) {
        let shared = self.recording.shared;
        self.release_lane(&turn.writer);
        let ticket = shared.queue_head.fetch_add(1, Relaxed);
        let record = &shared.queue[(ticket % QUEUE_RECORDS) as usize];
        fill_record(record, turn, shared.sequence.load(Relaxed), event);
        (record.state).store(ticket & !(QUEUE_RECORDS - 1) | SLOT_DONE, Relaxed);
    }

    /// Every event is a record here, so none lies across the lane's end.
    fn write_to_old_lane(&mut self, turn: &Turn, event: &Stamped) {
        let cursor = &self.recording.lanes[0].cursor;
        let at = cursor.fetch_add(size_of::<Record>() as u32, Relaxed) % LANE_BYTES;
        let at = size_of::<Shared>() + std::mem::offset_of!(Lane, events) + at as usize;
        let record = self.recording.segment.at(at).expect("it is in the lane");
        fill_record(record, turn, self.take_order(&turn.writer).1, event);
    }

    /// Returns the orders of the writer's previous record and of its next.
    fn take_order(&mut self, writer: &Writer) -> (u32, u32) {
        self.release_lane(writer);
        let order = self.recording.shared.sequence.fetch_add(1, Relaxed);
        let previous = (self.latest).insert(writer.id.tid % THREAD_SLOTS, (order, writer.cpu));
        (previous.map_or(0, |(order, _)| order), order)
    }

    fn release_lane(&mut self, writer: &Writer) {
        if let Some(&(_, cpu)) = self.latest.get(&(writer.id.tid % THREAD_SLOTS)) {
            let shares_word =
                |owner: ThreadId| (owner.tid ^ writer.id.tid).is_multiple_of(THREAD_SLOTS);
            self.owners[cpu as usize].take_if(|(owner, _)| shares_word(*owner));
        }
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        self.segment.wipe();
        self.recording.wipe();
    }
}

fn fill_event(slot: &Event, event: &Stamped) {
    slot.place.store(event.place, Relaxed);
    slot.time.store(event.time as u32, Relaxed);
    slot.word.store(event.word, Relaxed);
}

fn fill_record(record: &Record, turn: &Turn, order: u32, event: &Stamped) {
    let Writer {
        id, cpu, resumes, ..
    } = turn.writer;
    let (lost, waited) = match turn.waited {
        0 => (turn.lost, 0),
        length => (wait_to_word(length), DETAIL_WAITED),
    };
    for (word, value) in [
        (&record.epoch, (event.time >> 32) as u32),
        (&record.order, order),
        (&record.kind, RECORD_EVENT),
        (&record.tid, id.tid),
        (&record.pid, id.pid),
        (&record.image, id.image),
        (&record.lost, lost),
        (
            &record.details,
            cpu | DETAIL_NANOSECONDS | waited | resumes << DETAIL_RESUMES_SHIFT,
        ),
    ] {
        word.store(value, Relaxed);
    }
    (record.thread_pointer).store(turn.writer.thread_pointer, Relaxed);
    fill_event(&record.event, event);
}
