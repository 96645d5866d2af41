//! Writes records to the queue on behalf of a thread that is stopped. It is the
//! runtime's `write_to_queue`, from outside.

use super::queue::PHASE;
use crate::door::fetch_files;
use crate::recording::{FlightMemory, Recording};
use crate::sys::{self, segment::Segment};
use anyhow::{Context, Result};
use byteorder::{ByteOrder, NativeEndian};
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use trtools_replay::monotonic_ns;
use trtools_runtime::layout::desk::{PART_FIRST, PART_FLIGHT};
use trtools_runtime::layout::pool::*;
use trtools_runtime::layout::*;

/// What a record says.
#[derive(Clone, Copy, Default)]
pub struct Message {
    /// One of the `RECORD_` constants.
    pub kind: u32,
    /// The thread's process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The CPU that it last ran on.
    pub cpu: u32,
    /// For [`Event::word`].
    pub word: u32,
    /// For [`Event::place`].
    pub place: u64,
    /// For [`Record::thread_pointer`].
    pub thread_pointer: u64,
}

impl Message {
    fn is_event(&self) -> bool {
        matches!(self.kind, RECORD_SYSCALL_ENTRY | RECORD_SYSCALL_EXIT)
    }

    fn fill(&self, record: &Record, time: u64, order: u32, details: u32, lost: u32) {
        for (field, value) in [
            (&record.epoch, (time >> 32) as u32),
            (&record.order, order),
            (&record.kind, self.kind),
            (&record.tid, self.tid),
            (&record.pid, self.pid),
            (&record.image, 0),
            (&record.lost, lost),
            (&record.details, self.cpu & DETAIL_CPU | details),
            (&record.event.time, time as u32),
            (&record.event.word, self.word),
        ] {
            field.store(value, Relaxed);
        }
        record.thread_pointer.store(self.thread_pointer, Relaxed);
        record.event.place.store(self.place, Relaxed);
    }

    /// The message that gives the same thread this name, of which 16 bytes are kept.
    pub fn naming_thread(self, name: &[u8]) -> Self {
        let mut name = name.to_vec();
        name.resize(16, 0);
        Self {
            kind: RECORD_THREAD_NAME,
            thread_pointer: NativeEndian::read_u64(&name),
            place: NativeEndian::read_u64(&name[8..]),
            ..self
        }
    }
}

/// A recording, as a writer sees it.
pub struct QueueWriter {
    shared: &'static Shared,
    extension: &'static Extension,
    lanes: Vec<&'static PoolLane>,
    options: u32,
    flight: Option<FlightMemory>,
    /// Where the files are to be had if the recording moves; `None` if it can't.
    door: Option<u32>,
    /// Whether this process is the collector, which puts the files in the segments' places.
    is_collectors: bool,
}

fn lasting(segment: io::Result<Segment>) -> Option<&'static Segment> {
    Some(Box::leak(Box::new(segment.ok()?)))
}

impl QueueWriter {
    /// Opens the recording that is in `segment`, and has this `door`.
    pub fn new(segment: u32, door: Option<u32>) -> Result<Self> {
        let open = |id| lasting(Segment::open(id));
        Self::of_parts(open(segment), open, door).context("cannot attach the recording")
    }

    /// For a thread of the collector's own process, other than the one that drains.
    pub fn of(recording: Recording) -> Option<Self> {
        let writer = Self::of_parts(
            Some(recording.segment),
            |_| Some(recording.flight?.segment),
            recording.door(),
        );
        writer.map(|writer| Self {
            is_collectors: true,
            ..writer
        })
    }

    fn of_parts(
        first: Option<&'static Segment>,
        open_flight: impl FnOnce(u32) -> Option<&'static Segment>,
        door: Option<u32>,
    ) -> Option<Self> {
        let first = first?;
        let (shared, extension): (&Shared, &Extension) = (first.at(0)?, first.at(EXTENSION_AT)?);
        let cpus = shared.cpus.load(SeqCst) as usize;
        let stride = (first.bytes() - size_of::<Shared>()).checked_div(cpus)?;
        let lanes = (0..cpus).map(|cpu| first.at(size_of::<Shared>() + cpu * stride));
        let flight = match extension.spill_records.load(SeqCst) as usize {
            0 => None,
            records => {
                let segment = open_flight(extension.flight_segment.load(SeqCst))?;
                Some(FlightMemory::new(segment, records)?)
            }
        };
        Some(Self {
            shared,
            extension,
            lanes: lanes.collect::<Option<_>>()?,
            options: shared.options.load(SeqCst),
            flight,
            door: door.filter(|_| extension.whereabouts.load(SeqCst) != SETTLED),
            is_collectors: false,
        })
    }

    /// Writes `message` after its thread's earlier events, and before its later ones.
    pub fn send(&mut self, message: Message) -> Result<()> {
        while let Some(door) = self.door {
            let Extension {
                follower_gate,
                whereabouts,
                ..
            } = self.extension;
            if follower_gate
                .compare_exchange(MOVABLE, SETTLED, SeqCst, SeqCst)
                .is_ok()
            {
                self.write(message);
                follower_gate.store(MOVABLE, SeqCst);
                return Ok(());
            }
            match whereabouts.load(SeqCst) {
                MOVED if self.is_collectors => self.door = None,
                MOVED => {
                    *self = self
                        .moved(door)
                        .context("cannot follow the recording into files")?
                }
                MOVING if self.is_open() => {
                    sys::futex_wait(whereabouts, MOVING, Duration::from_millis(10))
                }
                _ => break,
            }
        }
        self.write(message);
        Ok(())
    }

    fn moved(&self, door: u32) -> Option<Self> {
        let files = fetch_files(door, self.shared.cookie.load(SeqCst)).ok()?;
        let open = |part: u32| lasting(Segment::of_file(&files[part as usize]));
        Self::of_parts(open(PART_FIRST), |_| open(PART_FLIGHT), None)
    }

    fn is_open(&self) -> bool {
        self.shared.collector.load(SeqCst) & COLLECTOR_ALIVE != 0
    }

    fn write(&self, message: Message) {
        let shared = self.shared;
        let thread = &shared.threads[(message.tid % THREAD_SLOTS) as usize];
        let is_event = message.is_event();
        let mut lost = if is_event {
            thread.lost.swap(0, SeqCst)
        } else {
            0
        };
        let mut waiting_since = None;
        while self.is_open() {
            // The thread's next event must come after this record, and so must the next on its
            // CPU. A lane without an owner makes each of them write a record with a later number.
            for cpu in [thread.lane.load(SeqCst).wrapping_sub(1), message.cpu] {
                if let Some(lane) = self.lanes.get(cpu as usize) {
                    lane.owner.store(0, SeqCst);
                }
            }
            if let Some(flight) = self.flight {
                return self.write_to_rings(flight, thread, &message);
            }
            let (tail, ticket) = (
                shared.queue_tail.load(SeqCst),
                shared.queue_head.load(SeqCst),
            );
            if ticket.wrapping_sub(tail) < QUEUE_RECORDS {
                if self.try_write(ticket, &message, lost, waiting_since) {
                    return;
                }
                continue;
            }
            self.ring();
            if self.options & OPTION_DROP != 0 {
                lost = lost.saturating_add(is_event.into());
                thread.tid.store(message.tid, SeqCst);
                thread.lost.fetch_add(lost, SeqCst);
                return;
            }
            waiting_since.get_or_insert_with(|| self.stamp().0);
            shared.waiting.store(1, SeqCst);
            sys::futex_wait(&shared.waiting, 1, Duration::from_millis(10));
        }
    }

    /// Wakes the collector, if it sleeps.
    pub fn ring(&self) {
        if self.shared.doorbell.swap(0, SeqCst) != 0 {
            sys::futex_wake(&self.shared.doorbell);
        }
    }

    /// The time, and the detail that names its clock.
    fn stamp(&self) -> (u64, u32) {
        match sys::counter().filter(|_| self.options & OPTION_NO_COUNTER == 0) {
            Some(ticks) => (ticks, 0),
            None => (monotonic_ns(), DETAIL_NANOSECONDS),
        }
    }

    /// Writes to the flight recorder's spill ring, and tells the collector, which may be watching for the call.
    fn write_to_rings(&self, flight: FlightMemory, thread: &Thread, message: &Message) {
        let (time, clock) = self.stamp();
        let order = self.shared.sequence.fetch_add(1, SeqCst);
        let previous = thread.order.swap(order, SeqCst);
        if !message.is_event() {
            flight.head.messages.fetch_add(1, Relaxed);
        }
        for ring in [flight.spill(), flight.watched()] {
            ring.write(|record| {
                message.fill(record, time, order, clock | DETAIL_CHAINED, 0);
                record.spare.store(previous, Relaxed);
            });
        }
    }

    fn try_write(
        &self,
        ticket: u32,
        message: &Message,
        lost: u32,
        waiting_since: Option<u64>,
    ) -> bool {
        let shared = self.shared;
        let (time, clock) = self.stamp();
        let (lost, waited) = match waiting_since {
            Some(began) => (wait_to_word(time.saturating_sub(began)), DETAIL_WAITED),
            None => (lost, 0),
        };
        let order = shared.sequence.load(SeqCst);
        let record = &shared.queue[(ticket & PHASE) as usize];
        let lap = ticket & !PHASE;
        let advance =
            |from, to| (record.state).compare_exchange(lap | from, lap | to, SeqCst, SeqCst);
        let taken =
            (shared.queue_head).compare_exchange(ticket, ticket.wrapping_add(1), SeqCst, SeqCst);
        if taken.is_err() || advance(SLOT_FREE, SLOT_WRITING).is_err() {
            return false;
        }
        message.fill(record, time, order, clock | waited, lost);
        let is_done = advance(SLOT_WRITING, SLOT_DONE).is_ok();
        if !is_done {
            record.state.store(lap | SLOT_FREE, SeqCst);
        }
        is_done
    }
}
