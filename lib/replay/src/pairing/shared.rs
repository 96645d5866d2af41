//! A replay that is taken apart, so that several workers can pair events at once.
//!
//! A worker has a [`Station`]: one CPU's chunk, and the thread that is on that CPU. It takes
//! only events that touch nothing else. Any other, such as a move to another stack, is left for
//! [`Replay::take`], whose caller puts all threads' events in order. So the calls come out the
//! same for any number of workers.

use super::numbers::Numbers;
use super::roster::{Naming, Process, Roster, ThreadState};
use super::thread::Replayer;
use super::{Replay, Stamps, ThreadId, Writer, place_of};
use crate::catalog::SlotCatalog;
use crate::store::{Outlet, Pacing};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use trtools_format::trace::{ChunkBuilder, Packer};
use trtools_runtime::layout::Event;

/// What all workers read.
#[derive(Clone, Copy)]
pub struct Common<'a> {
    catalog: &'a SlotCatalog,
    stalls: &'a VecDeque<Range<u64>>,
    numbers: &'a Numbers,
    outlet: Outlet<'a>,
}

/// What one worker takes from station to station.
pub struct Tools<'a> {
    /// What it shares with the others.
    pub common: Common<'a>,
    /// Its compressor.
    pub packer: &'a mut Packer,
    /// What it calls while it compresses.
    pub pacing: Pacing<'a>,
}

/// The threads that are at no station. Workers take turns at it.
pub struct Lobby<'a> {
    roster: &'a mut Roster,
    naming: Naming<'a>,
    /// By index: the CPU of each thread that is at a station.
    cpus: FxHashMap<usize, u32>,
}

/// One CPU's chunk, and the thread that wrote there last.
#[repr(align(128))]
pub struct Station<'a> {
    cpu: u32,
    builder: &'a mut Option<Box<ChunkBuilder>>,
    seat: Option<Seat>,
}

struct Seat {
    index: usize,
    thread: ThreadState,
    /// Stands in for the thread's process. It has no stacks, and nothing may change it.
    process: Process,
    /// Whether the real process has suspended stacks.
    has_parked: bool,
    /// Whether the thread has had no event since it came to this CPU.
    is_new: bool,
    /// Whether its turn here has been ended, so that it can leave.
    has_left: bool,
}

impl Replay {
    /// Puts the writer on its CPU. `event` is its next.
    pub fn seat(&mut self, writer: &Writer, event: &Event) {
        let index = self.thread_for(writer, place_of(event));
        self.put_on_cpu(index, writer.cpu);
    }

    /// Takes the replay apart while `work` runs. There is a station for each CPU.
    /// Workers write to the files, so the store must have no ring.
    pub fn share<R>(&mut self, work: impl FnOnce(Common, &mut Lobby, &mut [Station]) -> R) -> R {
        let (builders, outlet) = self.store.share();
        let mut lobby = Lobby {
            roster: &mut self.roster,
            naming: Naming {
                images: &self.images,
                unknown_image: &self.unknown_image,
                thread_name: self.thread_name,
                has_marked_switches: self.catalog.has_marked_switches(),
            },
            cpus: FxHashMap::default(),
        };
        let station = |(builder, cpu)| Station {
            cpu,
            builder,
            seat: lobby.roster.latest[cpu as usize].and_then(|index| lobby.lend(index, cpu)),
        };
        let mut stations: Vec<_> = builders.iter_mut().zip(0..).map(station).collect();
        let common = Common {
            catalog: &self.catalog,
            stalls: &self.stalls,
            numbers: &self.numbers,
            outlet,
        };
        let result = work(common, &mut lobby, &mut stations);
        for station in &mut stations {
            lobby.take_back(station);
            if let Some(seat) = station.seat.take() {
                lobby.roster.threads[seat.index] = Some(seat.thread);
            }
        }
        result
    }
}

impl Lobby<'_> {
    /// The CPU whose station has this thread, if any does.
    pub fn cpu_of(&self, id: ThreadId) -> Option<u32> {
        self.cpus.get(self.roster.indexes.get(&id)?).copied()
    }

    /// Takes a station's thread, if [`Station::end_turn`] has let it go.
    pub fn take_back(&mut self, station: &mut Station) {
        if let Some(seat) = station.seat.take_if(|seat| seat.has_left) {
            self.roster.threads[seat.index] = Some(seat.thread);
            self.cpus.remove(&seat.index);
            self.roster.latest[station.cpu as usize] = None;
        }
    }

    /// Puts the writer, which is at no station, at an empty one. `event` is its next.
    pub fn seat(&mut self, station: &mut Station, writer: &Writer, event: &Event) {
        debug_assert!(station.seat.is_none());
        let index = self.roster.thread_for(writer, place_of(event), self.naming);
        station.seat = self.lend(index, station.cpu);
        if let Some(seat) = &mut station.seat {
            (seat.thread.cpu, seat.is_new) = (station.cpu, true);
            self.roster.latest[station.cpu as usize] = Some(index);
        }
    }

    fn lend(&mut self, index: usize, cpu: u32) -> Option<Seat> {
        let id = self.roster.threads[index].as_ref()?.id;
        let process = self.roster.processes.get(&(id.image, id.pid))?;
        self.cpus.insert(index, cpu);
        Some(Seat {
            index,
            thread: self.roster.threads[index].take()?,
            process: Process {
                threads: process.threads,
                parked: Default::default(),
                paused_after: process.paused_after,
                traced_addresses: process.traced_addresses.clone(),
            },
            has_parked: !process.parked.is_empty(),
            is_new: false,
            has_left: false,
        })
    }
}

impl Station<'_> {
    /// Whether this thread is here.
    pub fn has(&self, id: ThreadId) -> bool {
        (self.seat.as_ref()).is_some_and(|seat| seat.thread.id == id && !seat.has_left)
    }

    /// Whether a worker may begin on the writer's events, after a gap of `lost` events.
    pub fn can_take(&self, writer: &Writer, lost: u32) -> bool {
        let can_lose =
            |seat: &Seat| !seat.has_parked && seat.thread.unknown_target(&seat.process).is_none();
        let has_gap = |seat: &Seat| lost > 0 || seat.thread.resumes != writer.resumes;
        self.has(writer.id) && (self.seat.iter()).all(|seat| !has_gap(seat) || can_lose(seat))
    }

    /// As [`Replay::note_wait`], once [`Self::can_take`] has agreed.
    pub fn note_wait(&mut self, tools: &mut Tools, times: Range<u64>) -> Option<u64> {
        let is_new = self.seat.as_ref()?.is_new;
        let mut replayer = self.replayer(tools)?;
        let since = replayer.latest_time(is_new);
        Some(replayer.note_wait(times, since))
    }

    /// As [`Replay::take`], once [`Self::can_take`] has agreed. It also stops at an event that is not for a worker.
    pub fn take(
        &mut self,
        tools: &mut Tools,
        writer: &Writer,
        lost: u32,
        events: &[Event],
        stamps: Stamps,
    ) -> usize {
        self.seat.iter_mut().for_each(|seat| seat.is_new = false);
        let replayer = self.replayer(tools);
        replayer.map_or(0, |mut it| it.take(writer, lost, events, stamps))
    }

    /// Ends the turn of the thread that is here, if any. Returns false if that is not for a worker.
    pub fn end_turn(&mut self, tools: &mut Tools) -> bool {
        let Some(seat) = self.seat.as_mut().filter(|seat| !seat.has_left) else {
            return true;
        };
        if seat.thread.unknown_target(&seat.process).is_some() {
            return false;
        }
        seat.has_left = true;
        self.replayer(tools).iter_mut().for_each(Replayer::end_turn);
        true
    }

    fn replayer<'a>(&'a mut self, tools: &'a mut Tools) -> Option<Replayer<'a>> {
        let (seat, common) = (self.seat.as_mut()?, tools.common);
        let builder = self.builder.get_or_insert_default();
        seat.thread.in_run &= !builder.is_empty();
        Some(Replayer {
            index: seat.index,
            thread: &mut seat.thread,
            process: &mut seat.process,
            is_worker: true,
            catalog: common.catalog,
            builder,
            chunks: common.outlet.writer(tools.packer, tools.pacing),
            numbers: common.numbers,
            stalls: common.stalls,
        })
    }
}
