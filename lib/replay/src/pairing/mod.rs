//! Turns raw events into calls, as they are drained.
//!
//! Doing it here, where a thread's events come in order whatever CPU they were
//! on, means that each CPU's file is exact alone, and that no reader guesses.

mod context;
mod doubt;
mod endings;
mod interruptions;
mod names;
mod notes;
mod numbers;
mod observed;
mod parked;
mod plain;
mod roster;
mod shared;
mod sightings;
mod stack;
mod switch;
#[cfg(test)]
mod tests;
mod thread;
mod turn;
mod turned_off;
mod values;

pub use context::{Image, Stamps, ThreadId, Writer};
pub use shared::{Common, Lobby, Station, Tools};
pub(crate) use sightings::SightedFunctions;
pub use sightings::{Sighted, Sighting};
pub use values::position_in_group;

use crate::catalog::{Shape, SlotCatalog};
use crate::store::Store;
use numbers::Numbers;
use roster::{Naming, Roster};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use thread::Replayer;
use trtools_format::names::SWITCHES_STACKS;
use trtools_format::trace::{ChunkBuilder, Thread};
use trtools_runtime::layout::values::is_value_slot;
use trtools_runtime::layout::{Event, KIND_BITS, STACK_BITS};

const KIND: u32 = (1 << KIND_BITS) - 1;
const STACK: u64 = (1 << STACK_BITS) - 1;

/// Stands for the place of a slot that holds a value instead.
const NO_PLACE: u64 = u64::MAX;

/// The place of a thread's next event, from which its stack is found if that is its first.
fn place_of(event: &Event) -> u64 {
    let word = event.word.load(Relaxed);
    match is_value_slot(word) && notes::note_ended_by(word).is_none() {
        true => NO_PLACE,
        false => event.place.load(Relaxed),
    }
}

/// The low bits of a function's address, from the place of its entry.
fn entry_address(place: u64, shape: &Shape) -> u32 {
    (place.wrapping_sub(u64::from(shape.hook_offset) << STACK_BITS) >> STACK_BITS) as u32
}

/// The open calls of every thread.
pub struct Replay {
    /// The functions.
    pub catalog: SlotCatalog,
    /// Where the calls go.
    pub store: Store,
    /// By [`ThreadId::image`].
    pub images: FxHashMap<u32, Image>,
    /// Stands for one that never introduced itself, because `tracex` attached to it.
    pub unknown_image: Image,
    /// Asks for a thread's own name, by process and thread; without one it has its image's.
    pub thread_name: fn(u32, u32) -> Option<String>,
    roster: Roster,
    /// The coarse clock's latest stalls, in order.
    stalls: VecDeque<Range<u64>>,
    numbers: Numbers,
}

impl Replay {
    /// Starts with no threads.
    pub fn new(catalog: SlotCatalog, store: Store) -> Self {
        Self {
            roster: Roster {
                latest: vec![None; store.cpus()],
                ..Roster::default()
            },
            catalog,
            store,
            images: FxHashMap::default(),
            unknown_image: Image::default(),
            thread_name: |_, _| None,
            stalls: VecDeque::new(),
            numbers: Numbers::new(),
        }
    }

    /// Takes a writer's events up to the next record, after a gap of `lost`
    /// events, or up to one that must wait. Returns how many it took.
    pub fn take(&mut self, writer: &Writer, lost: u32, events: &[Event], stamps: Stamps) -> usize {
        let Some(first) = events.first() else {
            return 0;
        };
        let index = self.thread_for(writer, place_of(first));
        self.put_on_cpu(index, writer.cpu);
        let Some(mut replayer) = self.replayer(index) else {
            return 0;
        };
        let taken = replayer.take(writer, lost, events, stamps);
        self.store.age_ring();
        taken
    }

    /// Notes that a module with these `traits` has joined. Returns the threads of
    /// the program that its process ran before, which have ended.
    pub fn welcome(
        &mut self,
        image: u32,
        pid: u32,
        name: &[u8],
        traits: u32,
        foreign: bool,
    ) -> Vec<ThreadId> {
        let is_new = !self.images.contains_key(&image) && !foreign;
        let replaced: Vec<_> = (is_new.then(|| self.roster.threads_of(pid)).into_iter())
            .flatten()
            .filter(|&old| !self.is_foreign(old))
            .filter(|old| old.image != image && old.image != observed::NO_IMAGE)
            .collect();
        // A library that an attached process loads is the first of its modules to introduce itself.
        let is_running = self.roster.processes.contains_key(&(image, pid));
        let inherited = is_running.then_some(&self.unknown_image);
        let known = self.images.entry(image).or_insert_with(|| Image {
            name: match inherited.filter(|it| !it.name.is_empty()) {
                Some(attached) => attached.name.clone(),
                None => String::from_utf8_lossy(name).into(),
            },
            switches_stacks: inherited.is_some_and(|it| it.switches_stacks),
            foreign,
        });
        known.switches_stacks |= traits & SWITCHES_STACKS != 0;
        replaced
    }

    /// Notes a stall of the coarse clock, before any event that was written during it is taken.
    pub fn note_stall(&mut self, stall: Range<u64>) {
        // Far more than there can be between an event and its draining.
        if self.stalls.len() == ChunkBuilder::STALLS_AT_ONCE {
            self.stalls.pop_front();
        }
        self.stalls.push_back(stall);
        // The next event of each CPU then has the stall written before it.
        for &index in self.roster.latest.iter().flatten() {
            if let Some(thread) = &mut self.roster.threads[index] {
                thread.in_run = false;
            }
        }
    }

    /// Marks events that a thread dropped and never got to report.
    pub fn lose(&mut self, tid: u32, count: u64, now: u64) {
        let known = self.roster.thread_with_id(tid);
        let writer = Writer {
            id: known.unwrap_or(ThreadId {
                image: 0,
                pid: tid,
                tid,
            }),
            cpu: 0,
            thread_pointer: 0,
            resumes: 0,
        };
        let index = self.thread_for(&writer, 0);
        if let Some(mut replayer) = self.reclaim_cpu(index) {
            replayer.lose(now, count);
        }
    }

    /// The writer's process has paused. Each thread's next event shows that; this is for those that have none.
    pub fn note_pause(&mut self, writer: &Writer) {
        if let Some(process) = self
            .roster
            .processes
            .get_mut(&(writer.id.image, writer.id.pid))
        {
            process.paused_after = Some(writer.resumes);
        }
    }

    /// Puts the writer on its CPU, and says what the trace is to call it.
    pub fn introduce(&mut self, writer: &Writer, identity: &Thread) {
        let index = self.thread_for(writer, 0);
        self.put_on_cpu(index, writer.cpu);
        if let Some(thread) = &mut self.roster.threads[index]
            && thread.identity != *identity
        {
            (thread.identity, thread.in_run) = (identity.clone(), false);
        }
    }

    /// The threads that are not known to have ended.
    pub fn threads(&self) -> impl Iterator<Item = ThreadId> {
        // Sorted, since their places depend on which worker met which thread first.
        Vec::from_iter(self.roster.all_threads()).into_iter()
    }

    /// Whether a thread's ids mean nothing in this PID namespace.
    pub fn is_foreign(&self, id: ThreadId) -> bool {
        self.images
            .get(&id.image)
            .is_some_and(|image| image.foreign)
    }

    /// Keeps a recording that runs millions of programs in bounded memory.
    pub fn forget_old_images(&mut self) {
        // Many are kept, since a running program that has had no event yet looks like one that has ended.
        const KEPT: usize = 50_000;
        if self.images.len() > KEPT {
            let running: FxHashSet<u32> = self.threads().map(|id| id.image).collect();
            self.images.retain(|image, _| running.contains(image));
        }
    }

    fn naming(&self) -> Naming<'_> {
        Naming {
            images: &self.images,
            unknown_image: &self.unknown_image,
            thread_name: self.thread_name,
            has_marked_switches: self.catalog.has_marked_switches(),
        }
    }

    /// A thread ended at or before `time`, and all its events have been taken.
    pub fn end_thread(&mut self, id: ThreadId, time: u64) {
        let Some(index) = self.roster.forget(id) else {
            return;
        };
        self.write_name(index);
        if let Some(mut replayer) = self.reclaim_cpu(index) {
            replayer.end_thread(time);
            replayer.process.threads -= 1;
            let (cpu, was_last) = (replayer.thread.cpu, replayer.process.threads == 0);
            self.roster.latest[cpu as usize] = None;
            if was_last {
                self.roster.processes.remove(&(id.image, id.pid));
            }
        }
        if self.roster.images_by_thread.get(&(id.pid, id.tid)) == Some(&id.image) {
            self.roster.images_by_thread.remove(&(id.pid, id.tid));
        }
        self.roster.threads[index] = None;
        self.roster.free.push(index);
    }

    /// Writes what is waiting on later events, as when the files are about to end.
    pub fn settle(&mut self) {
        for index in 0..self.roster.threads.len() {
            self.write_name(index);
            if (self.roster.threads[index].as_ref()).is_some_and(|it| it.has_notes())
                && let Some(mut replayer) = self.reclaim_cpu(index)
            {
                replayer.give_up_notes();
            }
        }
        for cpu in 0..self.roster.latest.len() {
            self.vacate(cpu as u32);
        }
    }

    fn thread_for(&mut self, writer: &Writer, place: u64) -> usize {
        let naming = Naming {
            images: &self.images,
            unknown_image: &self.unknown_image,
            thread_name: self.thread_name,
            has_marked_switches: self.catalog.has_marked_switches(),
        };
        self.roster.thread_for(writer, place, naming)
    }

    /// Ends the turn of the thread that wrote last on a CPU.
    fn vacate(&mut self, cpu: u32) {
        let latest = self.roster.latest[cpu as usize].take();
        if let Some(mut replayer) = latest.and_then(|index| self.replayer(index)) {
            replayer.end_turn();
        }
    }

    fn put_on_cpu(&mut self, index: usize, cpu: u32) {
        if self.roster.latest[cpu as usize] == Some(index) {
            return;
        }
        self.vacate(cpu);
        let Some(thread) = &self.roster.threads[index] else {
            return;
        };
        if self.roster.latest[thread.cpu as usize] == Some(index) {
            self.vacate(thread.cpu);
        }
        self.roster.latest[cpu as usize] = Some(index);
        if let Some(thread) = &mut self.roster.threads[index] {
            thread.cpu = cpu;
        }
    }

    /// Puts a thread back on its last CPU, for entries that the collector makes up.
    fn reclaim_cpu(&mut self, index: usize) -> Option<Replayer<'_>> {
        self.put_on_cpu(index, self.roster.threads[index].as_ref()?.cpu);
        self.replayer(index)
    }

    fn replayer(&mut self, index: usize) -> Option<Replayer<'_>> {
        let thread = self.roster.threads[index].as_mut()?;
        let (builder, chunks) = self.store.parts(thread.cpu);
        thread.in_run &= !builder.is_empty();
        Some(Replayer {
            index,
            process: self
                .roster
                .processes
                .get_mut(&(thread.id.image, thread.id.pid))?,
            thread,
            catalog: &self.catalog,
            is_worker: false,
            builder,
            chunks,
            numbers: &self.numbers,
            stalls: &self.stalls,
        })
    }
}
