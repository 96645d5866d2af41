//! Tells the pairing whose turn it is in a kernel's lane.
//!
//! The runtime makes a task's stacks look like one, so the pairing takes tasks
//! for the threads of a single process.

use crate::clock::Break;
use crate::drain::Consumer;
use crate::memory::{Heading, name_in_slot, text_of_name};
use rustc_hash::FxHashMap;
use trtools_format::trace::Thread;
use trtools_replay::pairing::{Replay, Stamps, ThreadId, Writer};
use trtools_runtime::layout::Event;

/// A kernel's living tasks.
pub struct Tasks {
    /// By the runtime's key: the pairing's name for each, and the kernel's.
    living: FxHashMap<u64, (ThreadId, Thread)>,
    /// By CPU: the key of the task whose turn it is.
    running: FxHashMap<u32, u64>,
    seen: u32,
    /// Where the events go.
    pub replay: Replay,
}

impl Tasks {
    /// Starts with none.
    pub fn new(replay: Replay) -> Self {
        Self {
            living: FxHashMap::default(),
            running: FxHashMap::default(),
            seen: 0,
            replay,
        }
    }

    /// Marks events that a task dropped and never got to report.
    pub fn lose(&mut self, tid: u32, count: u32, time: u64) {
        let known = self.living.values().find(|(_, task)| task.tid == tid);
        let id = known.map(|&(id, _)| id).unwrap_or_else(|| {
            let id = self.new_id();
            let (pid, name) = (tid, "?".into());
            self.replay
                .introduce(&writer(id, 0), &Thread { tid, pid, name });
            id
        });
        self.replay.lose(id.tid, count.into(), time);
    }

    /// Introduces to the pairing the task that a record was `written` by. Returns it as the pairing knows it.
    fn identify(&mut self, written: &Writer, name: &str, time: u64) -> Writer {
        let (key, ThreadId { pid, tid, .. }) = (written.thread_pointer, written.id);
        self.running.insert(written.cpu, key);
        if (self.living.get(&key)).is_some_and(|(_, task)| task.tid != tid) {
            self.give_up_id(written, time);
        }
        if !self.living.contains_key(&key) {
            let (id, name) = (self.new_id(), name.into());
            self.living.insert(key, (id, Thread { tid, pid, name }));
        }
        let (id, task) = self.living.get_mut(&key).expect("it was just added");
        if *task.name != *name {
            task.name = name.into();
        }
        let writer = writer(*id, written.cpu);
        self.replay.introduce(&writer, task);
        writer
    }

    /// A thread that calls exec exchanges ids with its dying leader, and each goes on as another.
    /// Both end at once, or two tasks would have calls open under one id.
    fn give_up_id(&mut self, written: &Writer, time: u64) {
        let holder = (self.living.iter()).find(|(_, (_, task))| task.tid == written.id.tid);
        let holder = holder.map(|(&key, _)| key);
        // The rest of its turn is still under that id, so the exchange waits.
        if self.running.values().any(|&key| Some(key) == holder) {
            return;
        }
        for key in holder.into_iter().chain([written.thread_pointer]) {
            if let Some((id, task)) = self.living.remove(&key) {
                self.replay.introduce(&writer(id, written.cpu), &task);
                self.replay.end_thread(id, time);
            }
        }
    }

    fn new_id(&mut self) -> ThreadId {
        self.seen = self.seen.wrapping_add(1);
        ThreadId {
            image: 0,
            pid: 0,
            tid: self.seen,
        }
    }
}

impl Consumer for Tasks {
    fn take(&mut self, heading: &Heading, events: &[Event], stamps: Stamps) -> usize {
        (self.replay).take(&heading.writer, heading.lost, events, stamps)
    }

    fn set_backlog(&mut self, backlog: f32) {
        self.replay.store.set_backlog(backlog);
    }

    fn note_break(&mut self, broken: Break) {
        self.replay.note_stall(broken.times);
    }

    fn begin_turn(&mut self, mut heading: Heading, name: &Event, time: u64) -> Option<Heading> {
        let key = heading.writer.thread_pointer;
        heading.writer = self.identify(&heading.writer, &text_of_name(&name_in_slot(name)), time);
        if !heading.has_ended() {
            return Some(heading);
        }
        let id = heading.writer.id;
        if heading.lost > 0 {
            self.replay.lose(id.tid, heading.lost.into(), time);
        }
        self.replay.end_thread(id, time);
        self.living.remove(&key);
        None
    }
}

fn writer(id: ThreadId, cpu: u32) -> Writer {
    Writer {
        id,
        cpu,
        thread_pointer: 0,
        resumes: 0,
    }
}
