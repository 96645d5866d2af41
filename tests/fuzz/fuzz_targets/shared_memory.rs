//! The memory that `tracex` drains, written as the runtime writes it and then scribbled on.
//! Whatever it holds, the collector must get through it, and write files that read back whole.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use trtools_collect::Segment;
use trtools_collect::clock::{Clock, Origin};
use trtools_collect::drain::{Consumer, Drain};
use trtools_collect::memory::Heading;
use trtools_collect::syscalls::Syscalls;
use trtools_format::pattern::{Pattern, Selection};
use trtools_format::trace::{FileHeader, Recording, cpu_files};
use trtools_fuzz::Reading;
use trtools_fuzz::program::{Module, Move, Program};
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::{Replay, Stamps, ThreadId};
use trtools_replay::store::{Destination, Notice, Reason, RingSize, Store};
use trtools_runtime::layout::*;

const CPUS: usize = 3;
const EVENT_BYTES: u32 = size_of::<Event>() as u32;
/// Stamps below this are in the past, so that an input does the same at every run.
const PAST: u64 = 1 << 24;

/// It is large, so all runs use the same, and clear what they wrote.
struct Memory {
    shared: &'static Shared,
    lanes: &'static [Lane],
    clock: Clock,
}

static MEMORY: LazyLock<Memory> = LazyLock::new(|| {
    let segment = Segment::create(size_of::<Shared>() + CPUS * size_of::<Lane>()).unwrap();
    let segment = Box::leak(Box::new(segment));
    let clock = Origin::now(false).calibrate();
    std::thread::sleep(Duration::from_nanos(PAST));
    Memory {
        shared: &segment.slice(0, 1).unwrap()[0],
        lanes: segment.slice(size_of::<Shared>(), CPUS).unwrap(),
        clock,
    }
});

#[derive(Arbitrary, Debug)]
struct Input {
    /// The events that `--ring` keeps.
    ring: Option<u8>,
    first_order: u32,
    module: Module,
    steps: Vec<Step>,
}

#[derive(Arbitrary, Debug)]
enum Step {
    /// The current thread appends to its lane, after this many nanoseconds.
    Append(Move, u8),
    /// It appends two events over and over.
    Repeat([Move; 2], u8),
    /// It writes a record of this kind to the queue, and gets as far as this state.
    Enqueue(Move, u8, u8),
    /// Another thread runs, on this CPU.
    Switch(u8, u8),
    Wait(u32),
    Drop(u8),
    Resume,
    /// The current thread's process loads a module, after an `exec` or not.
    Load(Module, bool),
    Scribble(Target, u32),
    /// The rest are the collector's own doings.
    Pass,
    Flush,
    Stall(u16),
    FindEnded,
    FindDrops(u32),
}

#[derive(Arbitrary, Debug)]
enum Target {
    Sequence,
    QueueHead,
    Cursor,
    /// A word of an event in the lane, counted back from its cursor.
    Lane(u8, u8),
    /// A field of a record in the queue, likewise.
    Queue(u8, u8),
}

/// Stands for `tracex`'s own, which would look for processes and segments that the input names.
struct Collector {
    replay: Replay,
    syscalls: Syscalls,
}

impl Consumer for Collector {
    fn take(&mut self, heading: &Heading, events: &[Event], stamps: Stamps) -> usize {
        let some = &events[..events.len().min(100)];
        (self.replay).take(&heading.writer, heading.lost, some, stamps)
    }

    fn message(&mut self, heading: &Heading, event: &Event, stamps: Stamps) {
        match heading.kind {
            RECORD_SNAPSHOT => self.replay.store.ask_for_snapshot(Reason::Program),
            RECORD_PAUSE => self.replay.note_pause(&heading.writer),
            _ => (self.syscalls).take(heading, event, stamps, &mut self.replay),
        }
    }
}

/// The traced programs' side.
#[derive(Default)]
struct Writers {
    program: Program,
    thread: u8,
    image: u32,
    cpu: usize,
    /// Whether the thread has written a record to its lane since anything in that changed.
    is_owner: bool,
    time: u64,
    lost: u32,
    resumes: u32,
    written_events: Vec<&'static Event>,
    written_records: Vec<&'static Record>,
}

impl Writers {
    fn id(&self) -> ThreadId {
        ThreadId {
            image: self.image,
            pid: 1 + u32::from(self.thread == 3),
            tid: 1 + u32::from(self.thread),
        }
    }

    fn stamp(&self) -> u64 {
        let zero = MEMORY.clock.scale(true).epoch(0).time(0).wrapping_neg();
        zero + self.time % PAST
    }

    /// The words of a record, up to its event, as events: `place`, `time` and `word`.
    fn heading(&mut self, order: u32, state: u32, kind: u32) -> [(u64, u32, u32); 3] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let (id, lost) = (self.id(), std::mem::take(&mut self.lost));
        let details = self.cpu as u32 | self.resumes << DETAIL_RESUMES_SHIFT;
        [
            (pair((self.stamp() >> 32) as u32, order), state, kind),
            (pair(id.tid, id.pid), id.image, lost),
            (0, details, 0),
        ]
    }

    /// The event that is this many before the lane's cursor.
    fn in_lane(&mut self, back: usize) -> &'static Event {
        let lane = &MEMORY.lanes[self.cpu];
        let next = (lane.cursor.load(Relaxed) / EVENT_BYTES) as usize;
        let event = &lane.events[next.wrapping_sub(back) % lane.events.len()];
        self.written_events.push(event);
        event
    }

    /// The record that is this many before the queue's head.
    fn in_queue(&mut self, back: u32) -> &'static Record {
        let ticket = MEMORY.shared.queue_head.load(Relaxed).wrapping_sub(back);
        let record = &MEMORY.shared.queue[(ticket % QUEUE_RECORDS) as usize];
        self.written_records.push(record);
        record
    }

    fn append(&mut self, next: Move) {
        let Some((word, place)) = self.program.make(self.thread, next) else {
            return;
        };
        let heading = (!std::mem::replace(&mut self.is_owner, true)).then(|| {
            let order = MEMORY.shared.sequence.fetch_add(1, Relaxed);
            self.heading(order, 0, RECORD_EVENT)
        });
        let event = (place, self.stamp() as u32, word);
        for part in heading.into_iter().flatten().chain([event]) {
            fill(self.in_lane(0), part);
            (MEMORY.lanes[self.cpu].cursor).fetch_add(EVENT_BYTES, Relaxed);
        }
    }

    fn enqueue(&mut self, next: Move, kind: u32, state: u32) {
        let (word, place) = self.program.make(self.thread, next).unwrap_or_default();
        let record = self.in_queue(0);
        let lap = MEMORY.shared.queue_head.fetch_add(1, Relaxed) & !(QUEUE_RECORDS - 1);
        let heading = self.heading(MEMORY.shared.sequence.load(Relaxed), lap | state, kind);
        let words = heading.map(|(pair, a, b)| [pair as u32, (pair >> 32) as u32, a, b]);
        let words = words.as_flattened();
        for (field, &word) in fields(record)
            .iter()
            .zip(words[..8].iter().chain([&words[10]]))
        {
            field.store(word, Relaxed);
        }
        fill(&record.event, (place, self.stamp() as u32, word));
        self.is_owner = false;
    }

    fn scribble(&mut self, target: &Target, value: u32) {
        let word = match *target {
            Target::Sequence => &MEMORY.shared.sequence,
            Target::QueueHead => &MEMORY.shared.queue_head,
            Target::Cursor => &MEMORY.lanes[self.cpu].cursor,
            Target::Lane(back, part) => {
                let event = self.in_lane(back.into());
                match part % 4 {
                    0 => &event.word,
                    1 => &event.time,
                    half => {
                        let value = u64::from(value) << (32 * (half - 2));
                        event.place.fetch_xor(value, Relaxed);
                        return;
                    }
                }
            }
            Target::Queue(back, field) => {
                let fields = fields(self.in_queue(back.into()));
                fields[usize::from(field) % fields.len()]
            }
        };
        word.fetch_xor(value, Relaxed);
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        let shared = MEMORY.shared;
        let queued = self.written_records.iter().map(|record| &record.event);
        for event in queued.chain(self.written_events.iter().copied()) {
            fill(event, (0, 0, 0));
        }
        let records = self.written_records.iter().flat_map(|it| fields(it));
        let lanes = MEMORY.lanes.iter().flat_map(|it| [&it.cursor, &it.drained]);
        for word in records.chain(lanes).chain([&shared.queue_head]) {
            word.store(0, Relaxed);
        }
        // The collector marks the slots that it passes.
        for record in shared
            .queue
            .iter()
            .take(shared.queue_tail.swap(0, Relaxed) as usize)
        {
            record.state.store(0, Relaxed);
        }
    }
}

fn fields(it: &Record) -> [&AtomicU32; 9] {
    [
        &it.epoch,
        &it.order,
        &it.state,
        &it.kind,
        &it.tid,
        &it.pid,
        &it.image,
        &it.lost,
        &it.details,
    ]
}

fn fill(event: &Event, (place, time, word): (u64, u32, u32)) {
    event.place.store(place, Relaxed);
    event.time.store(time, Relaxed);
    event.word.store(word, Relaxed);
}

/// Both sides of a recording, taking turns.
struct Run {
    writers: Writers,
    drain: Drain<'static>,
    collector: Collector,
}

impl Run {
    fn new(input: &Input, out: &Path) -> Self {
        let header = FileHeader {
            cpu: 0,
            clock: 0,
            recording: 1,
            start_unix_ns: 0,
        };
        let ring = input.ring.map(|events| RingSize {
            events: u64::from(events) + 1,
            snapshots: 2,
        });
        let store = Store::reporting_to(
            Notice::print,
            Destination::check(out).unwrap(),
            header,
            CPUS,
            ring,
        )
        .unwrap();
        let selection = Selection::from_args(&[], &["off".into()]).unwrap();
        let catalog = SlotCatalog::new(selection, vec![(Pattern::parse("slow").unwrap(), 100)]);
        MEMORY.shared.sequence.store(input.first_order, Relaxed);
        Self {
            writers: Writers::default(),
            drain: Drain::new(MEMORY.shared, MEMORY.lanes, &[]),
            collector: Collector {
                replay: Replay::new(catalog, store),
                syscalls: Syscalls::new(|number| number.to_string()),
            },
        }
    }

    fn load(&mut self, module: &Module) {
        let (replay, id) = (&mut self.collector.replay, self.writers.id());
        if let Ok(answer) = replay.catalog.add(module.encode(), String::new) {
            self.writers.program.load(&answer.table);
            for old in replay.welcome(id.image, id.pid, b"name", answer.traits, false) {
                replay.end_thread(old, self.writers.time % PAST);
            }
        }
    }

    fn pass(&mut self) {
        self.drain.pass(&MEMORY.clock, &mut self.collector);
        let replay = &mut self.collector.replay;
        if replay.store.wants_snapshot() {
            replay.settle();
            replay.store.take_snapshots(MEMORY.clock.now());
        }
    }

    fn take(&mut self, step: &Step) {
        let (writers, replay) = (&mut self.writers, &mut self.collector.replay);
        let (id, now) = (writers.id(), writers.time % PAST);
        writers.is_owner &= !matches!(
            step,
            Step::Switch(..) | Step::Drop(_) | Step::Resume | Step::Load(..)
        );
        match *step {
            Step::Append(next, nanoseconds) => {
                writers.time += u64::from(nanoseconds);
                writers.append(next);
            }
            Step::Repeat(moves, count) => {
                (moves.into_iter().cycle().take(count.into())).for_each(|next| writers.append(next))
            }
            Step::Enqueue(next, kind, state) => {
                let message = RECORD_HELLO + u32::from(kind);
                let kind = if kind < 8 { message } else { RECORD_EVENT };
                let state = if state < 4 { state.into() } else { SLOT_DONE };
                writers.enqueue(next, kind, state);
            }
            Step::Switch(thread, cpu) => {
                (writers.thread, writers.cpu) = (thread % 4, usize::from(cpu) % CPUS)
            }
            Step::Wait(nanoseconds) => writers.time += u64::from(nanoseconds),
            Step::Drop(count) => writers.lost += u32::from(count),
            Step::Resume => writers.resumes += 1,
            Step::Load(ref module, is_new_image) => {
                writers.image += u32::from(is_new_image);
                self.load(module);
            }
            Step::Scribble(ref target, value) => writers.scribble(target, value),
            Step::Pass => self.pass(),
            Step::Flush => replay.store.flush(now, 0),
            Step::Stall(length) => replay.note_stall(now..now + u64::from(length)),
            Step::FindEnded => replay.end_thread(id, now),
            Step::FindDrops(count) => replay.lose(id.tid, count.into(), now),
        }
    }

    /// No garbage may hold up a lane: its program would wait for room for ever.
    fn drain_the_rest(&mut self) {
        for _ in 0..3 {
            self.pass();
            MEMORY.shared.sequence.fetch_add(1, Relaxed);
        }
        for lane in MEMORY.lanes {
            assert_eq!(lane.drained.load(Relaxed), lane.cursor.load(Relaxed));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let mut run = Run::new(&input, &out);
    run.load(&input.module);
    input.steps.iter().for_each(|step| run.take(step));
    run.drain_the_rest();

    let mut replay = run.collector.replay;
    replay.settle();
    let totals = replay.store.finish(MEMORY.clock.now(), 0);
    let reading = Reading::of_recorded(Recording::open(&cpu_files(&out).unwrap()).unwrap());
    assert_eq!(reading.calls().count() as u64, totals.events);
    if input.ring.is_none() {
        assert_eq!(reading.lost(), totals.lost);
        reading.check_numbers();
    }
});
