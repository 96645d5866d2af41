//! The usual way of recording: every event is paired and written as it is drained.

use crate::clock::{Break, Clock};
use crate::coarse::{Publisher, SLICE};
use crate::crew::{Crew, Work};
use crate::drain::{Consumer, Drain};
use crate::memory::{Heading, events_before_record};
use crate::perf::Perf;
use crate::reception::Reception;
use crate::recorder::{Pace, Recorder, Rest, Waits, own_name_of_thread};
use crate::recording::Recording;
use crate::syscalls::Syscalls;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use trtools_format::annotation::Annotation;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::monotonic_ns;
use trtools_replay::pairing::{Image, Replay, Sighting, Stamps, ThreadId};
use trtools_replay::store::{Store, Totals};
use trtools_runtime::layout::pool::RECORD_WAIT;
use trtools_runtime::layout::*;

/// Under load, the chores leave a chunk that began less than this many nanoseconds ago.
const YOUNG_CHUNK: u64 = 100_000_000;

/// Drains a recording into a store.
pub struct Lossless {
    recording: Recording,
    clock: Clock,
    replay: Replay,
    reception: Reception,
    /// Threads that were seen to have ended, and by when.
    ended: Vec<(ThreadId, u64)>,
    /// When this pass began.
    now: u64,
    syscalls: Syscalls,
    perf: Option<Perf>,
    /// What is to be said as soon as there is a file.
    remark: Option<Annotation>,
    publisher: Option<Rc<Publisher>>,
    waits: Waits,
    pace: Pace,
    crew: Crew,
    /// How many events the workers had taken at the latest chores.
    worked_before: u64,
}

impl Lossless {
    pub fn new(
        recording: Recording,
        clock: Clock,
        catalog: SlotCatalog,
        mut store: Store,
        syscalls: Syscalls,
        publisher: Option<Rc<Publisher>>,
    ) -> Self {
        if let Some(publisher) = publisher.clone() {
            let ticker = publisher.clone();
            store.while_packing = Some(Box::new(move || _ = ticker.tick()));
            store.before_packing = Some(Box::new(move || publisher.withdraw()));
        }
        let mut replay = Replay::new(catalog, store);
        replay.thread_name = own_name_of_thread;
        Self {
            recording,
            clock,
            replay,
            reception: Reception::new(recording),
            ended: Vec::new(),
            now: 0,
            syscalls,
            perf: None,
            remark: None,
            crew: Crew::new(recording.plan.workers, publisher.clone()),
            worked_before: 0,
            publisher,
            waits: Waits::default(),
            pace: Pace::new(),
        }
    }

    fn note_stalls(&mut self) {
        for stall in self.publisher.iter().flat_map(|it| it.take_stalls()) {
            self.replay.note_stall(stall);
        }
    }

    fn note_wait(&mut self, heading: &Heading, event: Option<&Event>) {
        let Some(times) = heading.wait(&self.clock) else {
            return;
        };
        let tally = match heading.kind {
            RECORD_WAIT => &mut self.waits.for_modules,
            _ => &mut self.waits.for_room,
        };
        if let Some(length) = self.replay.note_wait(&heading.writer, event, times) {
            tally.add(length);
        }
    }

    fn welcome(&mut self, heading: &Heading, event: &Event) {
        let id = heading.writer.id;
        let Some(new) = self
            .reception
            .introduce(heading, event, &mut self.replay.catalog)
        else {
            return;
        };
        let replaced = (self.replay).welcome(
            id.image,
            id.pid,
            new.name.as_bytes(),
            new.traits,
            new.foreign_as.is_some(),
        );
        (self.ended).extend(replaced.into_iter().map(|old| (old, self.now)));
    }
}

impl Recorder for Lossless {
    fn catalog(&mut self) -> &mut SlotCatalog {
        &mut self.replay.catalog
    }

    fn attached_image(&mut self) -> &mut Image {
        &mut self.replay.unknown_image
    }

    fn add_perf(&mut self, perf: Perf) {
        self.perf = Some(perf);
        self.remark = self.replay.catalog.mark_of_switches(0);
    }

    fn pass(&mut self, drain: &mut Drain) -> Rest {
        self.now = self.clock.now();
        // Only a pass that begins after a thread has ended is sure to take all its events.
        let ended = std::mem::take(&mut self.ended);
        let backlog = drain.pass(&self.clock.clone(), self);
        self.remark.take_if(|remark| self.replay.remark(remark));
        for (id, time) in ended {
            // Events that it dropped and never reported belong before its end.
            let slot = &self.recording.shared.threads[(id.tid % THREAD_SLOTS) as usize];
            report_drops(slot, &mut self.replay, time);
            self.replay.end_thread(id, time);
        }
        self.pace.rest_after(backlog)
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.replay.threads().collect()
    }

    fn find_ended(&mut self, is_alive: &dyn Fn(ThreadId, bool) -> bool) {
        let mut ended = self.threads();
        ended.retain(|&id| !is_alive(id, self.replay.is_foreign(id)));
        let now = self.clock.now();
        self.ended.extend(ended.into_iter().map(|id| (id, now)));
    }

    fn do_chores(&mut self) {
        self.reception.do_chores();
        self.replay.refresh_names();
        self.replay.forget_old_images();
        let (store, now) = (&mut self.replay.store, self.clock.now());
        let worked = self.crew.work.events;
        // Under load, one thread would take too long over all the CPUs' chunks.
        if std::mem::replace(&mut self.worked_before, worked) < worked {
            store.flush_older(YOUNG_CHUNK, now, monotonic_ns());
        } else {
            store.flush(now, monotonic_ns());
        }
    }

    fn work(&self) -> Work {
        self.crew.work
    }

    fn finish(mut self: Box<Self>) -> (Totals, SlotCatalog, Waits) {
        self.waits.for_room.merge(self.crew.waits);
        let (mut replay, now) = (self.replay, self.clock.now());
        if self.recording.may_drop() {
            for slot in &self.recording.shared.threads {
                report_drops(slot, &mut replay, now);
            }
        }
        replay.settle();
        let mut totals = replay.store.finish(now, monotonic_ns());
        totals.lost += self.perf.map_or(0, Perf::finish);
        (totals, replay.catalog, self.waits)
    }
}

impl Consumer for Lossless {
    fn take(&mut self, heading: &Heading, mut events: &[Event], stamps: Stamps) -> usize {
        if self.recording.leaves_out(heading.writer.id.pid) {
            return events_before_record(events);
        }
        if let Some(publisher) = &self.publisher {
            publisher.tick();
            self.note_stalls();
            events = &events[..events.len().min(SLICE)];
        }
        self.note_wait(heading, events.first());
        (self.replay).take(&heading.writer, heading.lost, events, stamps)
    }

    fn set_backlog(&mut self, backlog: f32) {
        self.replay.store.set_backlog(backlog);
    }

    fn note_break(&mut self, broken: Break) {
        self.note_stalls();
        self.replay.note_stall(broken.times);
    }

    fn new_sightings(&mut self) -> Vec<Sighting> {
        (self.perf.as_mut()).map_or(Vec::new(), |perf| perf.take(&self.clock))
    }

    fn take_sighting(&mut self, sighting: Sighting) {
        self.publisher.iter().for_each(|it| _ = it.tick());
        self.note_stalls();
        self.replay.take_sighting(sighting);
    }

    fn workers(&mut self) -> Option<(&mut Crew, &mut Replay)> {
        // A stall that is still going on may have events in this pass.
        self.publisher.iter().for_each(|it| it.end_stall());
        self.note_stalls();
        Some((&mut self.crew, &mut self.replay))
    }

    fn message(&mut self, heading: &Heading, event: &Event, stamps: Stamps) {
        self.publisher.iter().for_each(|it| it.withdraw());
        self.note_stalls();
        self.note_wait(heading, None);
        match heading.kind {
            kind if Reception::is_introduction(kind) => self.welcome(heading, event),
            kind if Reception::is_request(kind) => {
                if let Some((id, name)) = self.reception.attend(heading, event) {
                    self.replay.rename_thread(id, &name);
                }
            }
            _ if self.recording.leaves_out(heading.writer.id.pid) => {}
            // Everything is kept anyway.
            RECORD_SNAPSHOT => {}
            RECORD_PAUSE => self.replay.note_pause(&heading.writer),
            _ => (self.syscalls).take(heading, event, stamps, &mut self.replay),
        }
    }
}

fn report_drops(slot: &Thread, replay: &mut Replay, time: u64) {
    if slot.lost.load(Relaxed) != 0 {
        let count = slot.lost.swap(0, SeqCst);
        replay.lose(slot.tid.load(Relaxed), count.into(), time);
    }
}
