//! Merges the lanes and the queue, in an order that keeps each thread's events in theirs.
//!
//! Threads are otherwise independent, except that one may resume a coroutine that
//! another left. So a lane stops at such an event until the others have caught up.
//!
//! Under load, workers do most of a pass in a [`shift`], and the merge takes what they leave.

mod agenda;
mod job;
mod links;
mod pass;
mod sharing;
mod shift;

use crate::clock::{Break, Clock, Inspector};
use crate::crew::Crew;
use crate::memory::{
    Buffers, FixedReader, Heading, Lane, LaneReader, Next, PoolReader, QueueReader,
};
use crate::reception::Reception;
use crate::recording::Recording;
use agenda::Agenda;
use links::Links;
use pass::{Horizon, Pass};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use trtools_replay::pairing::{Replay, Sighting, Stamps};
use trtools_runtime::layout::{self, Event, RECORD_EVENT, Shared};

/// What takes the drained records.
pub trait Consumer {
    /// Takes some of `events`, which the writer of `heading` wrote, and returns how many. It stops
    /// at a record, and may stop at an event that [must wait](Stamps::must_wait). A loss or a wait
    /// that the record told of is in `heading` only the first time.
    fn take(&mut self, heading: &Heading, events: &[Event], stamps: Stamps) -> usize;

    /// Is told, before each pass, the largest share of a lane or of the queue that is waiting.
    fn set_backlog(&mut self, _backlog: f32) {}

    /// Is told, before a pass, that its events' stamps can't be trusted.
    fn note_break(&mut self, _broken: Break) {}

    /// The kernel's sightings since the last call, each CPU's in order. It is asked once the
    /// pass knows how far the writers have got, so none that came before those events is missing.
    fn new_sightings(&mut self) -> Vec<Sighting> {
        Vec::new()
    }

    /// Takes one of those, in its turn among the events.
    fn take_sighting(&mut self, _sighting: Sighting) {}

    /// The workers that may take lanes' events in its place, and what they are to pair them in.
    fn workers(&mut self) -> Option<(&mut Crew, &mut Replay)> {
        None
    }

    /// Handles a record of the queue that is not a function's event.
    fn message(&mut self, _heading: &Heading, _event: &Event, _stamps: Stamps) {}

    /// Handles a kernel's record, which is followed by the task's `name`.
    /// Returns the heading for the events after it, if the task lives on.
    fn begin_turn(&mut self, heading: Heading, _name: &Event, _time: u64) -> Option<Heading> {
        Some(heading)
    }
}

/// The collector's place in the shared memory.
pub struct Drain<'a> {
    sequence: &'a AtomicU32,
    cpus: u32,
    lanes: Vec<Box<dyn LaneReader<'a> + 'a>>,
    /// By lane: its latest record, which says whose events come next.
    headings: Vec<Option<Heading>>,
    links: Links,
    agenda: Agenda,
    /// For each lane that workers may drain: the share of it that was waiting when the pass began.
    shares: Vec<f32>,
    queue: Option<QueueReader<'a>>,
    is_kernel: bool,
    inspector: Option<Inspector>,
    /// How many events' worth of memory made no sense.
    pub garbage: u64,
}

impl<'a> Drain<'a> {
    /// Starts at the beginning of the programs' memory: the lanes of release 0.1.0, the `pool` and the queue.
    pub fn new(shared: &'a Shared, lanes: &'a [layout::Lane], pool: &[Buffers<'a>]) -> Self {
        let fixed = (lanes.iter().zip(0..))
            .map(|(lane, cpu)| boxed(FixedReader::new(lane.into(), cpu, false)));
        let pooled = pool.iter().map(|&buffers| boxed(PoolReader::new(buffers)));
        Self {
            queue: Some(QueueReader::new(shared)),
            ..Self::of_lanes(&shared.sequence, fixed.chain(pooled).collect())
        }
    }

    /// Starts at the beginning of a kernel's memory.
    pub fn of_kernel(sequence: &'a AtomicU32, lanes: impl IntoIterator<Item = Lane<'a>>) -> Self {
        let readers = (lanes.into_iter().zip(0..))
            .map(|(lane, cpu)| boxed(FixedReader::new(lane, cpu, true)));
        Self {
            is_kernel: true,
            ..Self::of_lanes(sequence, readers.collect())
        }
    }

    /// Starts on any lanes of programs, whose records took their numbers from `sequence`.
    pub fn of_lanes(sequence: &'a AtomicU32, lanes: Vec<Box<dyn LaneReader<'a> + 'a>>) -> Self {
        Self {
            sequence,
            cpus: lanes.iter().map(|lane| lane.cpu() + 1).max().unwrap_or(1),
            headings: vec![None; lanes.len()],
            lanes,
            links: Links::default(),
            agenda: Agenda::default(),
            shares: Vec::new(),
            queue: None,
            is_kernel: false,
            inspector: None,
            garbage: 0,
        }
    }

    /// Has each pass check the stamps in a recording before it takes them.
    pub fn checking_stamps(self, clock: Clock, recording: Recording) -> Self {
        Self {
            inspector: Some(Inspector::new(clock, Some(recording))),
            ..self
        }
    }

    /// Takes all that was written before this call. Returns the largest share,
    /// from 0 to 1, of a lane or of the queue that was waiting.
    pub fn pass(&mut self, clock: &Clock, consumer: &mut impl Consumer) -> f32 {
        let (began, order, backlog) = self.look_and_inspect(clock, consumer);
        consumer.set_backlog(backlog);
        (consumer.new_sightings().into_iter()).for_each(|it| self.agenda.add(it));
        let now = match self.is_kernel {
            true => i64::MAX as u64,
            // Other CPUs' counters may be a little ahead.
            false => clock.now() + 1_000_000,
        };
        let workers = (consumer.workers()).map_or(1, |(crew, _)| crew.muster(&self.shares));
        let mut pass = Pass {
            began,
            horizon: Horizon { order, now },
            records: BinaryHeap::new(),
            stopped: BinaryHeap::new(),
            clock,
            scales: clock.scales(),
            consumer,
        };
        for lane in 0..self.lanes.len() {
            if workers == 1 || !self.lanes[lane].is_for_workers() {
                self.take_events(lane, 0, &mut pass);
            }
        }
        match workers {
            1 => while self.step(&mut pass) {},
            _ => self.share(workers, &mut pass),
        }
        self.wake_writers();
        backlog
    }

    /// Whether a program's message waits in the queue.
    pub fn has_message(&self) -> bool {
        self.queue.as_ref().is_some_and(QueueReader::has_message)
    }

    /// Whether any thread has had to wait for room.
    pub fn has_woken_writers(&self) -> bool {
        self.queue
            .as_ref()
            .is_some_and(|queue| queue.has_woken.load(SeqCst))
    }

    /// Wakes the threads that wait for room.
    pub fn wake_writers(&mut self) {
        self.queue.iter().for_each(QueueReader::announce_room);
    }

    /// Returns when the pass begins, the order of its horizon, and its backlog.
    fn look_and_inspect(&mut self, clock: &Clock, consumer: &mut impl Consumer) -> (u64, u32, f32) {
        // A record numbered before the horizon has all its thread's earlier
        // events within the cursors that are read after it.
        let look = |drain: &mut Self| (clock.now(), drain.sequence.load(SeqCst), drain.look());
        let mut found = look(self);
        let for_kernel = || self.is_kernel.then(|| Inspector::new(*clock, None));
        if let Some(mut inspector) = self.inspector.take().or_else(for_kernel) {
            if let Some(broken) = inspector.inspect(|| found = look(self)) {
                consumer.note_break(broken);
            }
            self.inspector = Some(inspector);
        }
        found
    }

    /// Finds how far the writers have got. Returns the largest share that is waiting.
    fn look(&mut self) -> f32 {
        let queued = self.queue.as_mut().map_or(Some(0.0), QueueReader::look);
        self.garbage += u64::from(queued.is_none());
        let mut backlog = queued.unwrap_or(0.0);
        self.shares.clear();
        for (lane, heading) in self.lanes.iter_mut().zip(&mut self.headings) {
            let share = lane.look().unwrap_or_else(|| {
                (*heading, self.garbage) = (None, self.garbage + 1);
                0.0
            });
            backlog = backlog.max(share);
            self.shares.extend(lane.is_for_workers().then_some(share));
        }
        backlog
    }

    /// Takes the merge one step on. Returns false if the rest is for a later pass.
    fn step<C: Consumer>(&mut self, pass: &mut Pass<C>) -> bool {
        self.take_next(pass) || self.take_false_orders(pass)
    }

    /// Takes whatever must come next. Returns false if the rest is for a later pass.
    fn take_next<C: Consumer>(&mut self, pass: &mut Pass<C>) -> bool {
        let began = pass.began;
        let in_lane = pass.records.peek().copied().filter(|&(age, ..)| age > 0);
        // A queued record reads the sequence without taking a number, so it
        // comes before the lane's record that has the same one.
        let queued = (self.peek_queue())
            .filter(|(queued, _)| pass.age(queued) >= in_lane.map_or(0, |(age, ..)| age));
        let record_time = queued
            .map(|(queued, _)| pass.time(&queued))
            .or(in_lane.map(|(.., time)| time));
        let queued_time = queued.map(|(queued, _)| pass.time(&queued));
        if let Some(time) = self
            .agenda
            .next_time()
            .filter(|&it| pass.is_first(it, queued_time))
        {
            let due = (time <= began).then(|| self.agenda.take()).flatten();
            return due.map(|it| pass.consumer.take_sighting(it)).is_some();
        }
        match (pass.stopped.peek().copied(), queued, in_lane) {
            (Some(Reverse((time, lane))), ..)
                if record_time.is_none_or(|record| time <= record) =>
            {
                if time > began {
                    return false;
                }
                pass.stopped.pop();
                let other = pass.stopped.peek().map(|&Reverse((time, _))| time);
                let until = [record_time, other]
                    .into_iter()
                    .flatten()
                    .fold(began, u64::min);
                self.take_events(lane, until, pass);
            }
            (_, Some((heading, event)), _) => self.take_queued(heading, event, pass),
            (.., Some((_, lane, _))) => {
                pass.records.pop();
                self.take_record(lane, pass);
                self.take_events(lane, 0, pass);
            }
            _ => return false,
        }
        true
    }

    /// Takes the records whose numbers have not been given out yet, and counts them as garbage:
    /// left alone, each would hold up its lane for good. Returns whether it found any.
    fn take_false_orders<C: Consumer>(&mut self, pass: &mut Pass<C>) -> bool {
        // The sequence is read after the record, whose writer may only just have finished.
        let sequence = self.sequence;
        let is_false = |it: &Heading| (sequence.load(SeqCst).wrapping_sub(it.order) as i32) < 0;
        let garbage = self.garbage;
        for waiting @ (_, lane, _) in std::mem::take(&mut pass.records) {
            if matches!(self.lanes[lane].peek(), Next::Record(heading) if is_false(&heading)) {
                self.garbage += 1;
                self.take_record(lane, pass);
                self.take_events(lane, u64::MAX, pass);
            } else {
                pass.records.push(waiting);
            }
        }
        while let Some((heading, event)) = self.peek_queue().filter(|(it, _)| is_false(it)) {
            self.garbage += 1;
            self.take_queued(heading, event, pass);
        }
        self.garbage > garbage
    }

    fn take_record<C: Consumer>(&mut self, lane: usize, pass: &mut Pass<C>) {
        let reader = &mut self.lanes[lane];
        // Workers may have taken it already, or a program may have scribbled on it.
        let Next::Record(mut heading) = reader.peek() else {
            return;
        };
        heading.writer.cpu = reader.cpu();
        self.finish_turn_of(&heading, pass);
        self.links.note(&heading);
        self.headings[lane] = match self.lanes[lane].skip_record() {
            Some(name) => (pass.consumer).begin_turn(heading, name, pass.time(&heading)),
            None => Some(heading),
        };
    }

    /// Takes the rest of any turn that the writer of `next` has stopped in. Stamps usually
    /// see to that, but those of a stalled clock can be older than their thread's earlier ones.
    fn finish_turn_of<C: Consumer>(&mut self, next: &Heading, pass: &mut Pass<C>) {
        let is_its =
            |lane: usize| self.headings[lane].is_some_and(|it| it.writer.id == next.writer.id);
        if let Some(&stop @ Reverse((_, lane))) = pass.stopped.iter().find(|it| is_its(it.0.1)) {
            pass.stopped.retain(|&other| other != stop);
            let agenda = std::mem::take(&mut self.agenda);
            self.take_events(lane, u64::MAX, pass);
            self.agenda = agenda;
        }
    }

    /// Takes a lane's events up to its next record, its CPU's next sighting, or a move onto
    /// another stack later than `until`. It notes in `pass` what it stopped at.
    fn take_events<C: Consumer>(&mut self, lane: usize, until: u64, pass: &mut Pass<C>) {
        // The kernel's runtime makes a task's stacks look like one, which no other task uses.
        let until = if self.is_kernel { u64::MAX } else { until };
        loop {
            let taken = match (self.lanes[lane].peek(), &mut self.headings[lane]) {
                (Next::End, _) => return,
                (Next::Record(heading), _) => {
                    let waiting = (pass.age(&heading), lane, pass.time(&heading));
                    return pass.records.push(waiting);
                }
                (Next::Events(events), Some(heading)) => {
                    let stamps = pass.stamps(heading, until);
                    let due = self.agenda.before_next(heading.writer.cpu, events, stamps);
                    match (!due.is_empty()).then(|| pass.take(heading, due, stamps)) {
                        Some(taken) if taken > 0 || !stamps.must_wait(&events[0]) => taken,
                        _ => return pass.stopped.push(Reverse((stamps.time(&events[0]), lane))),
                    }
                }
                (Next::Events(_) | Next::Garbage, _) => 0,
            };
            self.garbage += u64::from(taken == 0);
            // Not at the first room: each wake costs both sides a system call.
            if self.lanes[lane].advance(taken.max(1)) {
                self.wake_writers();
            }
        }
    }

    fn peek_queue(&mut self) -> Option<(Heading, &'a Event)> {
        self.queue.as_mut()?.peek()
    }

    fn take_queued<C: Consumer>(
        &mut self,
        mut heading: Heading,
        event: &Event,
        pass: &mut Pass<C>,
    ) {
        // The writer may be on a CPU that was added after the recording began.
        heading.writer.cpu %= self.cpus;
        if let Some(inspector) = &mut self.inspector
            && Reception::is_introduction(heading.kind)
        {
            inspector.greet(&heading);
            pass.scales = pass.clock.scales();
        }
        self.finish_turn_of(&heading, pass);
        let stamps = pass.stamps(&heading, u64::MAX);
        if heading.kind != RECORD_EVENT {
            pass.consumer.message(&heading, event, stamps);
        } else if pass.take(&mut heading, std::slice::from_ref(event), stamps) == 0 {
            self.garbage += 1;
        }
        self.queue.iter_mut().for_each(QueueReader::advance);
    }
}

fn boxed<'a>(reader: impl LaneReader<'a> + 'a) -> Box<dyn LaneReader<'a> + 'a> {
    Box::new(reader)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Origin;
    use crate::sys::segment::Segment;
    use std::sync::atomic::Ordering::Relaxed;
    use trtools_format::pattern::Selection;
    use trtools_format::trace::FileHeader;
    use trtools_replay::catalog::SlotCatalog;
    use trtools_replay::store::{Destination, Notice, Store};
    use trtools_runtime::layout::{Lane, Record};

    const RECORD_BYTES: u32 = size_of::<Record>() as u32;

    impl Consumer for Replay {
        fn take(&mut self, heading: &Heading, events: &[Event], stamps: Stamps) -> usize {
            self.take(&heading.writer, heading.lost, events, stamps)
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
        let catalog = SlotCatalog::new(Selection::from_args(&[], &[]).unwrap(), Vec::new());
        let mut replay = Replay::new(
            catalog,
            Store::reporting_to(Notice::print, out, header, 1, None).unwrap(),
        );
        let mut drain = Drain::new(shared, lanes, &[]);
        drain.pass(&Origin::now(false).calibrate(), &mut replay);
        assert_eq!(lanes[0].drained.load(Relaxed), 10 * RECORD_BYTES);
        assert_eq!(drain.garbage, 5);
    }
}
