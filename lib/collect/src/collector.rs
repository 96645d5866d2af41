//! The loop that drains a recording, and the chores that it does on the way.

use crate::clock::{Clock, Origin};
use crate::coarse::Publisher;
use crate::drain::{Consumer, Drain};
use crate::greeting::{Newcomer, greet};
use crate::memory::Heading;
use crate::recording::Recording;
use crate::survivors::{self, Survivors};
use crate::sys;
use crate::syscalls::Syscalls;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};
use trtools_procfs as procfs;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::monotonic_ns;
use trtools_replay::pairing::{Replay, Stamps, ThreadId};
use trtools_replay::store::{Reason, Store, Totals};
use trtools_runtime::layout::*;

/// Between passes while events flow: a small part of the time that a lane takes to fill.
const NAP: Duration = Duration::from_micros(400);
/// Between passes otherwise; a program wakes the collector when it has filled a few buffers.
const SLEEP: Duration = Duration::from_millis(20);
/// How often chunks are written, and ended threads are looked for.
const CHORES: Duration = Duration::from_millis(250);

/// Drains a recording into a store.
pub struct Collector {
    recording: Recording,
    clock: Clock,
    drain: Drain<'static>,
    state: State,
    last_chores: Instant,
}

struct State {
    cookie: u32,
    replay: Replay,
    /// Threads that were seen to have ended, and by when.
    ended: Vec<(ThreadId, u64)>,
    now: u64,
    syscalls: Syscalls,
    publisher: Option<Rc<Publisher>>,
}

/// What is left when a recording is over.
pub struct Outcome {
    /// The events' fate.
    pub totals: Totals,
    /// The modules that took part.
    pub catalog: SlotCatalog,
    /// The traced processes that are still running.
    pub survivors: Survivors,
}

impl Collector {
    /// Gets ready to drain, and for the coarse clock to publish the time.
    pub fn new(
        recording: Recording,
        origin: &Origin,
        catalog: SlotCatalog,
        mut store: Store,
        syscalls: Syscalls,
    ) -> Self {
        let clock = origin.calibrate();
        let publisher = store
            .is_coarse()
            .then(|| Rc::new(Publisher::new(&recording.shared.now, clock.scale(false))));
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
            drain: Drain::new(recording.shared, recording.lanes),
            state: State {
                cookie: recording.cookie(),
                replay,
                ended: Vec::new(),
                now: 0,
                syscalls,
                publisher,
            },
            last_chores: Instant::now(),
        }
    }

    /// The replay, for a caller that introduces modules itself.
    pub fn replay(&mut self) -> &mut Replay {
        &mut self.state.replay
    }

    /// Drains once, and then sleeps unless `is_urgent` or there is more to drain.
    pub fn step(&mut self, is_urgent: impl Fn() -> bool) {
        if self.last_chores.elapsed() >= CHORES {
            self.do_chores();
        }
        let backlog = self.pass();
        let doorbell = &self.recording.shared.doorbell;
        let (state, limit) = match backlog {
            0.25.. => return,
            0.002.. => (NAPPING, NAP),
            _ => (ASLEEP, SLEEP),
        };
        if state == NAPPING && (self.state.publisher.as_ref()).is_some_and(|it| it.spin(limit)) {
            return;
        }
        self.state.withdraw_time();
        doorbell.store(state, SeqCst);
        if !is_urgent() && !self.drain.has_message() {
            sys::futex_wait(doorbell, state, limit);
        }
        doorbell.store(0, SeqCst);
    }

    /// Saves a snapshot of all that has happened so far.
    pub fn snapshot(&mut self) {
        self.state.replay.store.ask_for_snapshot(Reason::Signal);
        self.pass();
    }

    fn pass(&mut self) -> f32 {
        self.state.now = self.clock.now();
        // Only a pass that begins after a thread has ended is sure to take all its events.
        let ended = std::mem::take(&mut self.state.ended);
        let backlog = self.drain.pass(&self.clock, &mut self.state);
        let replay = &mut self.state.replay;
        for (id, time) in ended {
            // Events that it dropped and never reported belong before its end.
            let slot = &self.recording.shared.threads[(id.tid % THREAD_SLOTS) as usize];
            report_drops(slot, replay, time);
            replay.end_thread(id, time);
        }
        if replay.store.wants_snapshot() {
            replay.settle();
            replay.store.take_snapshots(self.clock.now());
        }
        backlog
    }

    fn do_chores(&mut self) {
        self.last_chores = Instant::now();
        self.state.withdraw_time();
        self.recording.write_header();
        self.find_ended(|id| sys::thread_exists(id.pid, id.tid));
        self.state.replay.refresh_names();
        self.state.replay.forget_old_images();
        self.state
            .replay
            .store
            .flush(self.clock.now(), monotonic_ns());
    }

    fn find_ended(&mut self, is_alive: impl Fn(ThreadId) -> bool) {
        let replay = &self.state.replay;
        let ended: Vec<_> = replay
            .threads()
            .filter(|&id| !replay.is_foreign(id) && !is_alive(id))
            .collect();
        let now = self.clock.now();
        self.state
            .ended
            .extend(ended.into_iter().map(|id| (id, now)));
    }

    /// Ends the recording. Calls stay open in threads that are still running.
    pub fn finish(mut self) -> Outcome {
        self.state.withdraw_time();
        self.state.publisher = None;
        let was_open = self.recording.shared.collector.load(SeqCst) & COLLECTOR_ALIVE != 0;
        // Asked before closing, since a process unmaps the memory as soon as it sees that.
        let in_use = self.recording.is_in_use();
        let mut candidates = match in_use {
            true => survivors::attached(self.recording),
            false => Vec::new(),
        };
        self.recording.close();
        self.drain.wake_writers();
        self.pass();
        // With nobody else attached every thread has ended, even in other PID namespaces.
        if !in_use {
            self.state
                .replay
                .images
                .values_mut()
                .for_each(|image| image.foreign = false);
        }
        candidates.extend(
            self.state
                .replay
                .threads()
                .map(|id| id.pid)
                .filter(|_| in_use),
        );
        let survivors = survivors::among(candidates);
        self.find_ended(|id| survivors.contains_key(&id.pid) && sys::thread_exists(id.pid, id.tid));
        self.pass();

        let (shared, now) = (self.recording.shared, self.clock.now());
        let mut replay = self.state.replay;
        if self.recording.may_drop() {
            shared
                .threads
                .iter()
                .for_each(|slot| report_drops(slot, &mut replay, now));
        }
        replay.settle();
        let mismatched = shared.mismatched.load(SeqCst);
        let damaged = self.drain.garbage > 0 || !was_open;
        if damaged {
            trtools_cli::warn(
                "a program wrote over the recording's memory, and more events may be missing than are counted",
            );
        } else if mismatched != 0 {
            trtools_cli::warn(format_args!(
                "process {mismatched} was not traced: another release of trtools built it; rebuild it"
            ));
        }
        if in_use {
            self.recording.segment.wipe();
        }
        let mut totals = replay.store.finish(now, monotonic_ns());
        totals.lost += self.drain.garbage;
        Outcome {
            totals,
            catalog: replay.catalog,
            survivors,
        }
    }
}

/// The name of a thread other than the first, whose name is its process's.
fn own_name_of_thread(pid: u32, tid: u32) -> Option<String> {
    // The first thread may already be running another program, under that one's name.
    let name = procfs::Thread::new(pid, tid)
        .name()
        .filter(|_| pid != tid)?;
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into_owned())
}

fn report_drops(slot: &Thread, replay: &mut Replay, time: u64) {
    if slot.lost.load(Relaxed) != 0 {
        replay.lose(
            slot.tid.load(Relaxed),
            slot.lost.swap(0, SeqCst).into(),
            time,
        );
    }
}

impl Consumer for State {
    fn replay(&mut self) -> &mut Replay {
        &mut self.replay
    }

    fn pace(&mut self) -> usize {
        // Few enough to take within a few microseconds.
        const SLICE: usize = 2048;
        let Some(publisher) = &self.publisher else {
            return usize::MAX;
        };
        publisher.tick();
        self.note_stalls();
        SLICE
    }

    fn message(&mut self, heading: &Heading, event: &Event, stamps: Stamps) {
        let (id, value) = (heading.writer.id, event.word.load(Relaxed));
        self.withdraw_time();
        match heading.kind {
            RECORD_SNAPSHOT => self.replay.store.ask_for_snapshot(Reason::Program),
            RECORD_PAUSE => self.replay.note_pause(&heading.writer),
            RECORD_HELLO => self.welcome(id, value),
            _ => (self.syscalls).take(heading, event, stamps, &mut self.replay),
        }
    }
}

impl State {
    /// Call before anything that may take longer than a few microseconds.
    fn withdraw_time(&mut self) {
        self.publisher.iter().for_each(|it| it.withdraw());
        self.note_stalls();
    }

    fn note_stalls(&mut self) {
        for stall in self.publisher.iter().flat_map(|it| it.take_stalls()) {
            self.replay.note_stall(stall);
        }
    }

    /// Answers a module's introduction, which waits in `segment`.
    fn welcome(&mut self, id: ThreadId, segment: u32) {
        match greet(segment, self.cookie, &mut self.replay.catalog) {
            Ok(Newcomer { name, pid, traits }) => {
                let is_foreign = pid != id.pid;
                let replaced =
                    (self.replay).welcome(id.image, id.pid, name.as_bytes(), traits, is_foreign);
                (self.ended).extend(replaced.into_iter().map(|old| (old, self.now)));
            }
            // A process that was killed while it waited has missed nothing.
            Err(_) if procfs::name_if_running(id.pid).is_none() => {}
            Err(error) => trtools_cli::warn(format_args!(
                "a module of process {} is not traced: {error:#}",
                id.pid
            )),
        }
    }
}
