//! Reads a kernel's lanes, in an order that keeps each task's events in theirs.
//!
//! The runtime makes a task's stacks look like one, so the pairing takes tasks
//! for the threads of a single process.

use super::memory::{Lane, Memory};
use crate::lane::{self, EVENT_BYTES, RECORD_BYTES, record_at, slot_at, slots_from};
use rustc_hash::FxHashMap;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use trtools_format::trace::Thread;
use trtools_replay::pairing::{Replay, Stamps, ThreadId, Writer};
use trtools_replay::scale::{Epoch, Scale};
use trtools_runtime::layout::kernel::{Board, DETAIL_ENDED, NAME_BYTES};
use trtools_runtime::layout::{Event, RECORD_EVENT, Record};

/// A task's stay on a CPU.
struct Turn {
    writer: Writer,
    epoch: Epoch,
    /// Events that it dropped before the next.
    lost: u32,
}

#[derive(Default)]
struct Position {
    at: u32,
    /// The cursor when this pass began.
    end: u32,
    turn: Option<Turn>,
}

/// The collector's place in a kernel's memory.
pub struct Drain<'a> {
    board: &'a Board,
    lanes: Vec<Lane<'a>>,
    scale: Scale,
    positions: Vec<Position>,
    /// By the runtime's key: the pairing's name for each living task, and the kernel's.
    tasks: FxHashMap<u64, (ThreadId, Thread)>,
    tasks_seen: u32,
    /// Where the events go.
    pub replay: Replay,
}

impl<'a> Drain<'a> {
    /// Starts at the beginning.
    pub fn new(memory: &'a Memory, scale: Scale, replay: Replay) -> Self {
        let lanes = memory.lanes();
        Self {
            board: memory.board(),
            positions: lanes.iter().map(|_| Position::default()).collect(),
            lanes,
            scale,
            tasks: FxHashMap::default(),
            tasks_seen: 0,
            replay,
        }
    }

    /// Takes all that was written before this call.
    pub fn pass(&mut self) {
        // A record numbered before the horizon has all its task's earlier
        // events within the cursors that are read after it.
        let horizon = self.board.sequence.load(SeqCst);
        let mut backlog = 0;
        for (lane, position) in self.lanes.iter().zip(&mut self.positions) {
            position.end = lane.cursor.load(Acquire);
            backlog = backlog.max(position.end.wrapping_sub(position.at));
        }
        (self.replay.store).set_backlog(backlog as f32 / size_of_val(self.lanes[0].events) as f32);
        let next_record = |drain: &mut Self, cpu| {
            let order = drain.take_events(cpu)?.order.load(Relaxed);
            Some((horizon.wrapping_sub(order) as i32, cpu)).filter(|&(age, _)| age > 0)
        };
        let cpus = 0..self.lanes.len();
        let mut records: BinaryHeap<_> = cpus.filter_map(|cpu| next_record(self, cpu)).collect();
        while let Some((_, cpu)) = records.pop() {
            self.take_record(cpu);
            records.extend(next_record(self, cpu));
        }
    }

    /// Marks events that a task dropped and never got to report.
    pub fn lose(&mut self, tid: u32, count: u32, time: u64) {
        let known = self.tasks.values().find(|(_, task)| task.tid == tid);
        let id = known.map(|&(id, _)| id).unwrap_or_else(|| {
            let id = self.new_id();
            let (pid, name) = (tid, "?".into());
            self.replay
                .introduce(&writer(id, 0), &Thread { tid, pid, name });
            id
        });
        self.replay.lose(id.tid, count.into(), time);
    }

    /// Takes a lane's events up to its next record, and returns that.
    fn take_events(&mut self, cpu: usize) -> Option<Record> {
        let (lane, position) = (&self.lanes[cpu], &mut self.positions[cpu]);
        loop {
            lane.drained.store(position.at, Release);
            let events = slots_from(lane.events, position.at, position.end);
            if events.first()?.word.load(Relaxed) == RECORD_EVENT {
                return Some(record_at(lane.events, position.at));
            }
            let taken = position.turn.as_mut().map_or(0, |turn| {
                let stamps = Stamps {
                    epoch: turn.epoch,
                    now: i64::MAX as u64,
                    switch_until: u64::MAX,
                };
                let lost = std::mem::take(&mut turn.lost);
                self.replay.take(&turn.writer, lost, events, stamps)
            });
            position.at = position.at.wrapping_add(taken.max(1) as u32 * EVENT_BYTES);
        }
    }

    fn take_record(&mut self, cpu: usize) {
        let (lane, at) = (&self.lanes[cpu], self.positions[cpu].at);
        let record = record_at(lane.events, at);
        let name = name_in(slot_at(lane.events, at.wrapping_add(RECORD_BYTES)));
        let epoch = self.scale.epoch(record.epoch.load(Relaxed));
        let time = (epoch.time(record.event.time.load(Relaxed)) as i64).max(0) as u64;
        let writer = self.identify(&record, &lane::name(&name), cpu, time);
        let lost = record.lost.load(Relaxed);
        let has_ended = record.details.load(Relaxed) & DETAIL_ENDED != 0;
        if has_ended {
            if lost > 0 {
                self.replay.lose(writer.id.tid, lost.into(), time);
            }
            self.replay.end_thread(writer.id, time);
            self.tasks.remove(&record.thread_pointer.load(Relaxed));
        }
        let position = &mut self.positions[cpu];
        position.at = at.wrapping_add(RECORD_BYTES + NAME_BYTES as u32);
        position.turn = (!has_ended).then_some(Turn {
            writer,
            epoch,
            lost,
        });
    }

    /// Tells the pairing whose turn it is.
    fn identify(&mut self, record: &Record, name: &str, cpu: usize, time: u64) -> Writer {
        let key = record.thread_pointer.load(Relaxed);
        let (tid, pid) = (record.tid.load(Relaxed), record.pid.load(Relaxed));
        // A thread that calls exec takes its leader's id, and goes on as another.
        if self.tasks.get(&key).is_none_or(|(_, task)| task.tid != tid) {
            let (id, name) = (self.new_id(), name.into());
            if let Some((before, task)) = self.tasks.insert(key, (id, Thread { tid, pid, name })) {
                self.replay.introduce(&writer(before, cpu), &task);
                self.replay.end_thread(before, time);
            }
        }
        let (id, task) = self.tasks.get_mut(&key).expect("it was just added");
        if *task.name != *name {
            task.name = name.into();
        }
        let writer = writer(*id, cpu);
        self.replay.introduce(&writer, task);
        writer
    }

    fn new_id(&mut self) -> ThreadId {
        self.tasks_seen = self.tasks_seen.wrapping_add(1);
        ThreadId {
            image: 0,
            pid: 0,
            tid: self.tasks_seen,
        }
    }
}

fn writer(id: ThreadId, cpu: usize) -> Writer {
    Writer {
        id,
        cpu: cpu as u32,
        thread_pointer: 0,
        resumes: 0,
    }
}

fn name_in(slot: &Event) -> [u8; NAME_BYTES] {
    let mut name = [0; NAME_BYTES];
    name[..8].copy_from_slice(&slot.place.load(Relaxed).to_ne_bytes());
    name[8..12].copy_from_slice(&slot.time.load(Relaxed).to_ne_bytes());
    name[12..].copy_from_slice(&slot.word.load(Relaxed).to_ne_bytes());
    name
}
