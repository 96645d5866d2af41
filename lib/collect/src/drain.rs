//! Reads the lanes and the queue, in an order that keeps each thread's events in theirs.
//!
//! Threads are otherwise independent, except that one may resume a coroutine that
//! another left. So a lane stops at such an event until the others have caught up.
//!
//! Nothing here is trusted: a program may have scribbled on any of it.

use crate::clock::Clock;
use crate::lane::{EVENT_BYTES, RECORD_BYTES, record_at, slots_from};
use crate::sys;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use trtools_replay::pairing::{Replay, Stamps, ThreadId, Writer};
use trtools_runtime::layout::*;

const PHASE: u32 = QUEUE_RECORDS - 1;

/// A record, copied out of shared memory.
#[derive(Clone, Copy)]
pub struct Heading {
    /// One of the `RECORD_` constants.
    pub kind: u32,
    /// Who wrote it.
    pub writer: Writer,
    order: u32,
    /// How many events its thread dropped just before it.
    pub lost: u32,
    epoch: u32,
    /// The low half of its event's stamp.
    stamp: u32,
    monotonic: bool,
}

impl Heading {
    fn read(record: &Record) -> Self {
        let details = record.details.load(Relaxed);
        Self {
            kind: record.kind.load(Relaxed),
            writer: Writer {
                id: ThreadId {
                    image: record.image.load(Relaxed),
                    pid: record.pid.load(Relaxed),
                    tid: record.tid.load(Relaxed),
                },
                cpu: details & DETAIL_CPU,
                thread_pointer: record.thread_pointer.load(Relaxed),
                resumes: details >> DETAIL_RESUMES_SHIFT,
            },
            order: record.order.load(Relaxed),
            lost: record.lost.load(Relaxed),
            epoch: record.epoch.load(Relaxed),
            stamp: record.event.time.load(Relaxed),
            monotonic: details & DETAIL_NANOSECONDS != 0,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Position {
    at: u32,
    /// The cursor when this pass began.
    end: u32,
    /// The latest record.
    heading: Option<Heading>,
    populated: bool,
}

/// What takes the drained records.
pub trait Consumer {
    /// Where events go.
    fn replay(&mut self) -> &mut Replay;
    /// Handles a record that is not a function's event.
    fn message(&mut self, heading: &Heading, event: &Event, stamps: Stamps);
    /// Called before each slice of events is taken. Returns the most that it may have.
    fn pace(&mut self) -> usize;
}

/// The collector's place in the shared memory.
pub struct Drain {
    shared: &'static Shared,
    lanes: &'static [Lane],
    positions: Vec<Position>,
    ticket: u32,
    /// How many events' worth of memory made no sense.
    pub garbage: u64,
}

impl Drain {
    /// Starts at the beginning.
    pub fn new(shared: &'static Shared, lanes: &'static [Lane]) -> Self {
        Self {
            shared,
            lanes,
            positions: vec![Position::default(); lanes.len()],
            ticket: 0,
            garbage: 0,
        }
    }

    /// Takes all that was written before this call. Returns the largest share,
    /// from 0 to 1, of a lane or of the queue that was waiting.
    pub fn pass(&mut self, clock: &Clock, consumer: &mut impl Consumer) -> f32 {
        let began = clock.now();
        // A record numbered before the horizon has all its thread's earlier
        // events within the cursors that are read after it.
        let horizon = self.shared.sequence.load(SeqCst);
        let tickets = self
            .shared
            .queue_head
            .load(SeqCst)
            .wrapping_sub(self.ticket);
        if tickets > QUEUE_RECORDS {
            self.garbage += 1;
            self.shared.queue_head.store(self.ticket, SeqCst);
        }
        let head = self
            .ticket
            .wrapping_add(if tickets > QUEUE_RECORDS { 0 } else { tickets });
        let mut backlog = head.wrapping_sub(self.ticket) as f32 / QUEUE_RECORDS as f32;
        for cpu in 0..self.lanes.len() {
            backlog = backlog.max(self.read_cursor(cpu) as f32 / LANE_BYTES as f32);
        }
        consumer.replay().store.set_backlog(backlog);
        let mut pass = Pass {
            // Other CPUs' counters may be a little ahead.
            now: clock.now() + 1_000_000,
            horizon,
            records: BinaryHeap::new(),
            stopped: BinaryHeap::new(),
            clock,
            consumer,
        };
        for cpu in 0..self.lanes.len() {
            self.take_run(cpu, 0, &mut pass);
        }
        while self.take_next(head, began, &mut pass) || self.take_false_orders(head, &mut pass) {}
        self.shared.queue_tail.store(self.ticket, SeqCst);
        self.wake_writers();
        backlog
    }

    /// Takes whatever must come next. Returns false if the rest is for a later pass.
    fn take_next<C: Consumer>(&mut self, head: u32, began: u64, pass: &mut Pass<C>) -> bool {
        let in_lane = pass.records.peek().copied().filter(|&(age, ..)| age > 0);
        // A queued record read the sequence: it comes before the record that took that number.
        let queued = (self.next_queued(head).map(Heading::read))
            .filter(|queued| pass.age(queued) >= in_lane.map_or(0, |(age, ..)| age));
        let record_time = queued
            .map(|queued| pass.time(&queued))
            .or(in_lane.map(|(.., time)| time));
        match pass.stopped.peek().copied() {
            Some(Reverse((time, cpu))) if record_time.is_none_or(|record| time <= record) => {
                if time > began {
                    return false;
                }
                pass.stopped.pop();
                let other = pass.stopped.peek().map(|&Reverse((time, _))| time);
                let until = [record_time, other]
                    .into_iter()
                    .flatten()
                    .fold(began, u64::min);
                self.take_run(cpu, until, pass);
            }
            _ if queued.is_some() => self.take_queued(pass),
            _ => {
                let Some((_, cpu, _)) = in_lane else {
                    return false;
                };
                pass.records.pop();
                self.start_run(cpu);
                self.take_run(cpu, 0, pass);
            }
        }
        true
    }

    /// A record from the future would hold up its lane for good. Returns whether it found any.
    fn take_false_orders<C: Consumer>(&mut self, head: u32, pass: &mut Pass<C>) -> bool {
        // The sequence is read after the record, whose writer may only just have finished.
        let sequence = &self.shared.sequence;
        let is_false = |it: Heading| (sequence.load(SeqCst).wrapping_sub(it.order) as i32) < 0;
        let garbage = self.garbage;
        for waiting @ (_, cpu, _) in std::mem::take(&mut pass.records) {
            if is_false(self.record_in_lane(cpu)) {
                self.garbage += 1;
                self.start_run(cpu);
                self.take_run(cpu, u64::MAX, pass);
            } else {
                pass.records.push(waiting);
            }
        }
        while self
            .next_queued(head)
            .map(Heading::read)
            .is_some_and(is_false)
        {
            self.garbage += 1;
            self.take_queued(pass);
        }
        self.garbage > garbage
    }

    /// Returns the bytes that are waiting.
    fn read_cursor(&mut self, cpu: usize) -> u32 {
        let (lane, position) = (&self.lanes[cpu], &mut self.positions[cpu]);
        position.end = lane.cursor.load(Acquire);
        let waiting = position.end.wrapping_sub(position.at);
        if waiting > LANE_BYTES || !waiting.is_multiple_of(EVENT_BYTES) {
            self.garbage += 1;
            *position = Position::default();
            lane.owner.store(0, SeqCst);
            lane.cursor.store(0, SeqCst);
            lane.drained.store(0, SeqCst);
            return 0;
        }
        // A busy lane's pages are better made here than in the program's time.
        if !position.populated && position.end >= BUFFER_BYTES {
            position.populated = true;
            sys::segment::populate(lane);
        }
        if lane.drained.load(Relaxed) != position.at {
            lane.drained.store(position.at, Release);
        }
        waiting
    }

    /// The record at a lane's position.
    fn record_in_lane(&self, cpu: usize) -> Heading {
        Heading::read(&record_at(&self.lanes[cpu].events, self.positions[cpu].at))
    }

    fn start_run(&mut self, cpu: usize) {
        let mut heading = self.record_in_lane(cpu);
        heading.writer.cpu = cpu as u32;
        let position = &mut self.positions[cpu];
        position.heading = Some(heading);
        position.at = position.at.wrapping_add(RECORD_BYTES - EVENT_BYTES);
    }

    /// Takes a lane's events up to its next record, or to a move onto another
    /// stack later than `until`, and notes in `pass` what it stopped at.
    fn take_run<C: Consumer>(&mut self, cpu: usize, until: u64, pass: &mut Pass<C>) {
        let lane = &self.lanes[cpu];
        loop {
            let position = &mut self.positions[cpu];
            let waiting = position.end.wrapping_sub(position.at);
            let events = slots_from(&lane.events, position.at, position.end);
            let Some(event) = events.first() else { return };
            let is_record = event.word.load(Relaxed) == RECORD_EVENT;
            if is_record && waiting >= RECORD_BYTES {
                let heading = self.record_in_lane(cpu);
                return pass
                    .records
                    .push((pass.age(&heading), cpu, pass.time(&heading)));
            }
            let taken = match &mut position.heading {
                Some(heading) if !is_record => match pass.take(heading, events, until) {
                    0 if pass.stamps(heading, until).must_wait(event) => {
                        let time = pass.stamps(heading, until).time(event);
                        return pass.stopped.push(Reverse((time, cpu)));
                    }
                    taken => taken,
                },
                _ => 0,
            };
            self.garbage += u64::from(taken == 0);
            position.at = position.at.wrapping_add(taken.max(1) as u32 * EVENT_BYTES);
            lane.drained.store(position.at, Release);
            // Not at the first room: each wake costs both sides a system call.
            if position.at.is_multiple_of(LANE_BYTES / 4) {
                self.wake_writers();
            }
        }
    }

    /// The queue's next complete record.
    fn next_queued(&mut self, head: u32) -> Option<&'static Record> {
        while self.ticket != head {
            let record = &self.shared.queue[(self.ticket & PHASE) as usize];
            let lap = self.ticket & !PHASE;
            let state = record.state.load(Acquire);
            if state == lap | SLOT_DONE {
                return Some(record);
            }
            // Its writer may be dead or stopped, so nothing waits behind it. If
            // nothing is behind it, it gets its time.
            if self.ticket.wrapping_add(1) == head {
                return None;
            }
            let next = match state & PHASE {
                SLOT_WRITING | SLOT_PASSED => state & !PHASE | SLOT_PASSED,
                _ => lap.wrapping_add(QUEUE_RECORDS) | SLOT_FREE,
            };
            if record
                .state
                .compare_exchange(state, next, SeqCst, SeqCst)
                .is_ok()
            {
                self.ticket = self.ticket.wrapping_add(1);
            }
        }
        None
    }

    fn take_queued<C: Consumer>(&mut self, pass: &mut Pass<C>) {
        let record = &self.shared.queue[(self.ticket & PHASE) as usize];
        let mut heading = Heading::read(record);
        // A CPU that was added after the start.
        heading.writer.cpu %= self.lanes.len() as u32;
        if heading.kind != RECORD_EVENT {
            let stamps = pass.stamps(&heading, u64::MAX);
            pass.consumer.message(&heading, &record.event, stamps);
        } else {
            self.garbage += u64::from(
                pass.take(&mut heading, std::slice::from_ref(&record.event), u64::MAX) == 0,
            );
        }
        let next_lap = (self.ticket & !PHASE).wrapping_add(QUEUE_RECORDS);
        record.state.store(next_lap | SLOT_FREE, Release);
        self.ticket = self.ticket.wrapping_add(1);
        if self.ticket.is_multiple_of(QUEUE_RECORDS / 4) {
            self.shared.queue_tail.store(self.ticket, SeqCst);
            self.wake_writers();
        }
    }

    /// Whether the queue ends with a message from a program. Its writer may have rung before anybody listened.
    pub fn has_message(&self) -> bool {
        let newest = self.shared.queue_head.load(SeqCst).wrapping_sub(1);
        let record = &self.shared.queue[(newest & PHASE) as usize];
        record.state.load(SeqCst) == newest & !PHASE | SLOT_DONE
            && matches!(record.kind.load(Relaxed), RECORD_HELLO | RECORD_SNAPSHOT)
    }

    /// Wakes the threads that wait for room.
    pub fn wake_writers(&self) {
        if self.shared.waiting.load(SeqCst) != 0 {
            self.shared.waiting.store(0, SeqCst);
            sys::futex_wake(&self.shared.waiting);
        }
    }
}

struct Pass<'a, C> {
    now: u64,
    horizon: u32,
    /// The lanes that are at a record: its age, the CPU and its time.
    records: BinaryHeap<(i32, usize, u64)>,
    /// The lanes that are at a move onto another stack: its time, and the CPU.
    stopped: BinaryHeap<Reverse<(u64, usize)>>,
    clock: &'a Clock,
    consumer: &'a mut C,
}

impl<C: Consumer> Pass<'_, C> {
    /// How long before the horizon a record was numbered; the sequence wraps.
    fn age(&self, heading: &Heading) -> i32 {
        self.horizon.wrapping_sub(heading.order) as i32
    }

    fn stamps(&self, heading: &Heading, switch_until: u64) -> Stamps {
        Stamps {
            epoch: self.clock.scale(heading.monotonic).epoch(heading.epoch),
            now: self.now,
            switch_until,
        }
    }

    fn time(&self, heading: &Heading) -> u64 {
        self.stamps(heading, 0).epoch.time(heading.stamp)
    }

    fn take(&mut self, heading: &mut Heading, events: &[Event], switch_until: u64) -> usize {
        let stamps = self.stamps(heading, switch_until);
        let lost = std::mem::take(&mut heading.lost);
        let events = &events[..events.len().min(self.consumer.pace())];
        self.consumer
            .replay()
            .take(&heading.writer, lost, events, stamps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Origin;
    use crate::sys::segment::Segment;
    use trtools_format::pattern::Selection;
    use trtools_format::trace::FileHeader;
    use trtools_replay::catalog::Catalog;
    use trtools_replay::store::{Destination, Store};

    impl Consumer for Replay {
        fn replay(&mut self) -> &mut Replay {
            self
        }

        fn message(&mut self, _: &Heading, _: &Event, _: Stamps) {}

        fn pace(&mut self) -> usize {
            100
        }
    }

    #[test]
    fn one_pass_gets_through_any_number_of_false_orders_and_counts_them() {
        let segment = Segment::create(size_of::<Shared>() + size_of::<Lane>()).unwrap();
        let segment = Box::leak(Box::new(segment));
        let shared: &Shared = &segment.slice(0, 1).unwrap()[0];
        let lanes: &[Lane] = segment.slice(size_of::<Shared>(), 1).unwrap();
        let records: &[Record] = (segment)
            .slice(size_of::<Shared>() + std::mem::offset_of!(Lane, events), 10)
            .unwrap();
        for (record, order) in records.iter().zip([1, 1 << 30].into_iter().cycle()) {
            record.kind.store(RECORD_EVENT, Relaxed);
            record.order.store(order, Relaxed);
        }
        lanes[0].cursor.store(10 * RECORD_BYTES, Relaxed);
        shared.sequence.store(2, Relaxed);

        let folder = tempfile::tempdir().unwrap();
        let out = Destination::check(&folder.path().join("out")).unwrap();
        let header = FileHeader {
            cpu: 0,
            clock: 0,
            recording: 1,
            start_unix_ns: 0,
        };
        let catalog = Catalog::new(Selection::from_args(&[], &[]).unwrap(), Vec::new());
        let mut replay = Replay::new(catalog, Store::new(out, header, 1, None).unwrap());
        let mut drain = Drain::new(shared, lanes);
        drain.pass(&Origin::now(false).calibrate(), &mut replay);
        assert_eq!(lanes[0].drained.load(Relaxed), 10 * RECORD_BYTES);
        assert_eq!(drain.garbage, 5);
    }
}
