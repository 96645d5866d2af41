//! The threads and processes of a recording, and which thread each CPU had last.

use super::doubt::Unwound;
use super::names::{GivenNames, NameState};
use super::parked::Parked;
use super::stack::Stack;
use super::switch::{Departure, Shown};
use super::values::Waiting;
use super::{Image, NO_PLACE, STACK, ThreadId, Writer};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use trtools_format::trace::{Call, Thread};

pub struct ThreadState {
    pub id: ThreadId,
    pub identity: Thread,
    pub name: NameState,
    pub stack: Stack,
    /// Its own stack, while it is on another.
    pub own_stack: Option<Stack>,
    /// Its latest event, if that was the mark of a switch. Its stack is then its own, for want of a better.
    pub departure: Option<Departure>,
    pub shown: Shown,
    pub unwound: Unwound,
    /// When its latest event, a jump, was; the next tells if the callee is traced.
    pub undecided: Option<u64>,
    /// Call numbers that are set aside for it.
    pub calls: Range<u64>,
    pub cpu: u32,
    /// Whether its next entry continues the latest run of that CPU.
    pub in_run: bool,
    /// Its time when it last left a CPU.
    pub not_before: u64,
    pub resumes: u32,
    pub values: Waiting,
    /// Whether it has had nothing but values so far, so that its stack's place is not known.
    pub is_unplaced: bool,
    /// The function of its open `sched:` call, that call, and when it began.
    pub off_cpu: Option<(u32, Call, u64)>,
}

impl ThreadState {
    pub fn has_notes(&self) -> bool {
        let mut stacks = self.own_stack.iter().chain([&self.stack]);
        stacks.any(|stack| !stack.notes.is_empty())
    }
}

#[derive(Default)]
pub struct Process {
    pub threads: usize,
    pub parked: Parked,
    /// Its count of resumes when it last paused.
    pub paused_after: Option<u32>,
    /// Targets of computed jumps that turned out to be enabled functions, and those functions.
    pub traced_addresses: Arc<FxHashMap<u32, u32>>,
}

/// What is known of a new thread, from the fields of [`Replay`](super::Replay).
#[derive(Clone, Copy)]
pub struct Naming<'a> {
    pub images: &'a FxHashMap<u32, Image>,
    pub unknown_image: &'a Image,
    pub thread_name: fn(u32, u32) -> Option<String>,
    /// Whether marks will show where threads leave their own stacks, so that gaps need not.
    pub has_marked_switches: bool,
}

impl Naming<'_> {
    pub fn kernel_name(&self, id: ThreadId) -> Option<Arc<str>> {
        let is_foreign = (self.images.get(&id.image)).is_some_and(|image| image.foreign);
        let name = (!is_foreign).then(|| (self.thread_name)(id.pid, id.tid));
        name.flatten().map(Into::into)
    }
}

#[derive(Default)]
pub struct Roster {
    /// A place is empty if it is free, or while a worker has its thread.
    pub threads: Vec<Option<ThreadState>>,
    pub free: Vec<usize>,
    pub given_names: GivenNames,
    /// By process and thread: the image that it last wrote from.
    pub images_by_thread: FxHashMap<(u32, u32), u32>,
    pub indexes: FxHashMap<ThreadId, usize>,
    /// The same threads, by process, thread and image.
    pub by_pid: BTreeSet<(u32, u32, u32)>,
    /// The same, by thread, process and image.
    pub by_tid: BTreeSet<(u32, u32, u32)>,
    pub processes: FxHashMap<(u32, u32), Process>,
    /// By CPU: the thread that wrote there last.
    pub latest: Vec<Option<usize>>,
}

impl Roster {
    /// The index of the writer's thread. A new one is added, whose first event is at `place`.
    pub fn thread_for(&mut self, writer: &Writer, place: u64, naming: Naming) -> usize {
        let id = writer.id;
        if let Some(&index) = self.indexes.get(&id) {
            return index;
        }
        let image = naming.images.get(&id.image).unwrap_or(naming.unknown_image);
        let mut stack = Stack::own(
            place & STACK,
            writer.thread_pointer & STACK,
            id.tid == id.pid,
        );
        if image.switches_stacks && !naming.has_marked_switches {
            stack.expect_neighbours();
        }
        let given_name = self.given_names.remove(&id);
        let state = ThreadState {
            id,
            name: NameState::new(given_name.is_some()),
            identity: Thread {
                tid: id.tid,
                pid: id.pid,
                name: given_name
                    .or_else(|| naming.kernel_name(id))
                    .unwrap_or_else(|| image.name.clone()),
            },
            stack,
            own_stack: None,
            departure: None,
            shown: Shown::default(),
            unwound: Unwound::default(),
            undecided: None,
            calls: 0..0,
            cpu: writer.cpu,
            in_run: false,
            not_before: 0,
            resumes: writer.resumes,
            values: Waiting::default(),
            is_unplaced: place == NO_PLACE,
            off_cpu: None,
        };
        self.processes
            .entry((id.image, id.pid))
            .or_default()
            .threads += 1;
        let index = self.free.pop().unwrap_or_else(|| {
            self.threads.push(None);
            self.threads.len() - 1
        });
        self.threads[index] = Some(state);
        self.indexes.insert(id, index);
        self.by_pid.insert((id.pid, id.tid, id.image));
        self.by_tid.insert((id.tid, id.pid, id.image));
        self.images_by_thread.insert((id.pid, id.tid), id.image);
        index
    }

    /// Makes a thread's id unknown, and returns the index that it had.
    pub fn forget(&mut self, id: ThreadId) -> Option<usize> {
        self.by_pid.remove(&(id.pid, id.tid, id.image));
        self.by_tid.remove(&(id.tid, id.pid, id.image));
        self.indexes.remove(&id)
    }

    /// Every thread, in the order of their ids.
    pub fn all_threads(&self) -> impl Iterator<Item = ThreadId> {
        (self.by_pid.iter()).map(|&(pid, tid, image)| ThreadId { image, pid, tid })
    }

    /// The threads of one process, in the same order.
    pub fn threads_of(&self, pid: u32) -> impl Iterator<Item = ThreadId> {
        (self.by_pid.range((pid, 0, 0)..=(pid, u32::MAX, u32::MAX)))
            .map(|&(pid, tid, image)| ThreadId { image, pid, tid })
    }

    /// Some thread with this id.
    pub fn thread_with_id(&self, tid: u32) -> Option<ThreadId> {
        let mut found = self.by_tid.range((tid, 0, 0)..=(tid, u32::MAX, u32::MAX));
        found
            .next()
            .map(|&(tid, pid, image)| ThreadId { image, pid, tid })
    }
}
