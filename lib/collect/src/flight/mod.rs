//! The flight recorder. Programs go round their lanes and never wait, and the collector
//! reads only a small ring with the events of watched functions, until a snapshot is due.
//!
//! [`listen`] takes that ring, and [`watch`] finds the slow calls in it. [`history`] copies from
//! the lanes, [`excerpt`] chooses a snapshot's events, and [`decode`] writes them.

mod breaks;
mod capture;
mod decode;
mod drained;
mod excerpt;
mod history;
mod listen;
mod open_call;
mod run;
mod sightings;
mod snapshots;
mod threads;
mod trails;
mod watch;

use crate::clock::Clock;
use crate::coarse::Publisher;
use crate::drain::Drain;
use crate::memory::RingReader;
use crate::perf::Perf;
use crate::reception::Reception;
use crate::recorder::{Recorder, Rest, Waits};
use crate::recording::Recording;
use crate::syscalls::Syscalls;
use history::History;
use rustc_hash::FxHashMap;
use snapshots::Snapshots;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use threads::Threads;
use trtools_cli::{note, warn};
use trtools_format::demangle::demangle;
use trtools_format::trace::FileHeader;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::{Image, ThreadId};
use trtools_replay::store::{Destination, Reason, RingSize, Totals};
use trtools_runtime::layout::THREAD_SLOTS;
use trtools_runtime::layout::pool::{Flight, LIMITS};
use watch::Watch;

/// What a flight recording keeps, and where.
pub struct FlightPlan {
    /// How many events, and how many snapshots.
    pub size: RingSize,
    /// Whether a slower call replaces the mildest snapshot once there are that many.
    pub keeps_worst: bool,
    /// The files.
    pub out: Destination,
    /// Their header.
    pub header: FileHeader,
}

pub struct FlightRecorder {
    recording: Recording,
    flight: &'static Flight,
    clock: Clock,
    size: RingSize,
    out: Destination,
    header: FileHeader,
    /// Snapshots that wait to be written share it.
    catalog: Arc<SlotCatalog>,
    reception: Reception,
    syscalls: Syscalls,
    publisher: Option<Rc<Publisher>>,
    /// The coarse clock's latest stalls.
    stalls: VecDeque<Range<u64>>,
    history: History,
    perf: Option<Perf>,
    sightings: sightings::Kept,
    /// It is taken out while it is being read.
    watched: Option<RingReader<'static>>,
    watch: Watch,
    threads: Threads,
    /// Threads that were seen to have ended, and by when.
    ended: Vec<(ThreadId, u64)>,
    /// The snapshots that were asked for, and when.
    requests: Vec<(Reason, u64)>,
    snapshots: Snapshots,
    waits: Waits,
    /// [`Flight::slow_calls`] when the latest pass began.
    slow_calls: u32,
    /// When the programs were last seen to have written.
    last_moved: u64,
}

impl FlightRecorder {
    pub fn new(
        recording: Recording,
        plan: FlightPlan,
        clock: Clock,
        catalog: SlotCatalog,
        syscalls: Syscalls,
        publisher: Option<Rc<Publisher>>,
    ) -> Self {
        let memory = recording.flight.expect("the recording has no ring");
        let recorder = Self {
            recording,
            flight: memory.head,
            clock,
            size: plan.size,
            snapshots: Snapshots::new(plan.out.clone(), plan.size, plan.keeps_worst),
            out: plan.out,
            header: plan.header,
            catalog: Arc::new(catalog),
            reception: Reception::new(recording),
            syscalls,
            publisher,
            stalls: VecDeque::new(),
            history: History::new(recording, memory.spill(), plan.size.events, clock),
            perf: None,
            sightings: sightings::Kept::new(plan.size.events),
            watched: Some(RingReader::new(memory.watched())),
            watch: Watch::new(recording.shared),
            threads: Threads::default(),
            ended: Vec::new(),
            requests: Vec::new(),
            waits: Waits::default(),
            slow_calls: 0,
            last_moved: 0,
        };
        recorder.write_limits();
        recorder
    }

    /// Tells the programs the limits of `--slower`, or mends them after a stray write.
    fn write_limits(&self) {
        const NEVER: u64 = i64::MAX as u64;
        let (nanoseconds, ticks) = self.flight.limits.split_at(LIMITS as usize);
        for (words, is_monotonic) in [(nanoseconds, true), (ticks, false)] {
            let scale = self.clock.scale(is_monotonic);
            let mut limits = self
                .catalog
                .indexed_limits()
                .map(|limit| scale.ticks_in(limit));
            for word in words {
                word.store(limits.next().unwrap_or(NEVER).min(NEVER), SeqCst);
            }
        }
    }

    fn has_limits(&self) -> bool {
        self.catalog.indexed_limits().next().is_some()
    }

    /// Returns the share of the ring that was waiting.
    fn read_watched(&mut self) -> f32 {
        let Some(mut reader) = self.watched.take() else {
            return 0.0;
        };
        let share = reader.read_new(|record| self.hear(record));
        self.watched = Some(reader);
        share
    }

    fn keep_sightings(&mut self) {
        if let Some(perf) = &mut self.perf {
            self.sightings.add(perf.take(&self.clock));
        }
    }

    fn withdraw_time(&self) {
        self.publisher.iter().for_each(|it| it.withdraw());
    }

    fn note_stalls(&mut self) {
        const KEPT: usize = 1 << 16;
        self.stalls
            .extend(self.publisher.iter().flat_map(|it| it.take_stalls()));
        self.stalls.drain(..self.stalls.len().saturating_sub(KEPT));
    }

    /// Notes that threads have ended, by the time given for each. All their records have been heard.
    fn end_threads(&mut self, ended: Vec<(ThreadId, u64)>) {
        let (mut ends, mut last_ends) = (FxHashMap::default(), FxHashMap::default());
        for (id, time) in ended {
            self.threads.end(id, time);
            self.history.drained.forget((id.pid, id.tid));
            // A later thread with the same id must announce itself again.
            self.flight.announced[(id.tid % THREAD_SLOTS) as usize].store(0, SeqCst);
            ends.entry(id).or_insert(time);
            let last = last_ends.entry((id.image, id.pid)).or_insert(time);
            *last = time.max(*last);
        }
        if ends.is_empty() {
            return;
        }
        let threads = &self.threads;
        self.watch.end_with_threads(|entry| {
            let id = entry.heading.writer.id;
            if !threads.image(id).switches_stacks {
                return ends.get(&id).copied();
            }
            // Until the process ends, another thread may resume a coroutine.
            let last = last_ends.get(&(id.image, id.pid)).copied();
            last.filter(|_| {
                !threads
                    .of_process(id.pid)
                    .any(|other| other.image == id.image)
            })
        });
    }

    /// Copies the events of the threads whose watched calls are late or long, and looks for those calls' ends.
    fn follow_calls(&mut self, now: u64) {
        let old = self
            .history
            .time_before(self.size.events.max(self.history.lane_slots() / 2) / 2);
        let wanted = self.watch.threads_to_follow(now, old);
        if !wanted.is_empty() {
            self.withdraw_time();
            self.watch.trails.extend(&wanted, &self.history);
            (self.watch).search(now, old, &self.history, &self.catalog, &self.threads);
        }
    }

    /// Says what the snapshots lack.
    fn report_misses(&self) {
        let overwritten = self.watched.as_ref().map_or(0, |reader| reader.missed);
        let missed = (self.flight.slow_calls.load(SeqCst)).wrapping_sub(self.watch.counted_exits);
        if overwritten > 0 && self.has_limits() {
            warn(format_args!(
                "tracex was stopped or fell behind, and missed {overwritten} events of watched functions; \
                 the programs counted {missed} slow calls among them, which have no snapshot"
            ));
        }
        if self.watch.untimed > 0 {
            warn(format_args!(
                "{} watched calls ended without returning, among events that were overwritten, \
                 and may have been slow; raise --ring",
                self.watch.untimed
            ));
        }
        if let count @ 1.. = self.snapshots.doubtful_left_out() {
            warn(format_args!(
                "{count} more watched calls never returned, and may have been slow; such calls get a tenth of --max-snapshots"
            ));
        }
        let now = self.history.whole_until;
        if let Some((function, began)) = self.watch.overdue(now).min_by_key(|&(_, began)| began) {
            warn(format_args!(
                "{} watched calls were past their limits, and still open, when the recording ended; \
                 {} had taken {:.3} ms",
                self.watch.overdue(now).count(),
                demangle(&self.catalog.functions[function as usize].name),
                (now - began) as f64 / 1e6,
            ));
        }
        if let Some(pid) = self.recording.process_with_old_runtime() {
            note(format_args!(
                "process {pid} has the runtime of release 0.1.0, which waits for tracex when it is ahead; \
                 relink it, and the ring will never hold it up"
            ));
        }
    }
}

impl Recorder for FlightRecorder {
    fn catalog(&mut self) -> &mut SlotCatalog {
        Arc::make_mut(&mut self.catalog)
    }

    fn attached_image(&mut self) -> &mut Image {
        &mut self.threads.unknown_image
    }

    fn add_perf(&mut self, perf: Perf) {
        self.perf = Some(perf);
    }

    fn pass(&mut self, drain: &mut Drain) -> Rest {
        // A program that has been quiet for this many nanoseconds wakes the collector when it goes on.
        const QUIET: u64 = 100_000_000;
        let now = self.clock.now();
        self.slow_calls = self.flight.slow_calls.load(SeqCst);
        // Only a pass that begins after a thread has ended is sure to find all its events.
        let ended = std::mem::take(&mut self.ended);
        let backlog = drain.pass(&self.clock.clone(), self);
        let watched = self.read_watched();
        self.end_threads(ended);
        if self.history.look() {
            self.last_moved = now;
        }
        drain.garbage += std::mem::take(&mut self.history.garbage);
        self.keep_sightings();
        self.follow_calls(now);
        if !self.watch.slow.is_empty() || !self.requests.is_empty() {
            self.withdraw_time();
            self.note_stalls();
            self.take_snapshots();
        }
        if !self.watch.trails.by_thread.is_empty() {
            self.watch
                .trim_trails(self.size.events.max(self.history.lane_slots()));
        }
        (self.history).populate_ahead(|| self.publisher.iter().for_each(|it| it.withdraw()));
        match Rest::after(backlog) {
            Rest::Sleep if watched >= 0.5 => Rest::None,
            Rest::Sleep if now.saturating_sub(self.last_moved) > QUIET => Rest::Sleep,
            // A thread takes at least 10 ns for a slot, so a call that is not yet followed survives this nap.
            Rest::Sleep if self.history.is_filling() || self.has_limits() => Rest::Nap(
                Duration::from_nanos(4 * self.history.lane_slots()).min(Duration::from_millis(8)),
            ),
            Rest::Sleep => Rest::Nap(Duration::from_millis(20)),
            rest => rest,
        }
    }

    fn is_urgent(&self) -> bool {
        self.flight.slow_calls.load(SeqCst) != self.slow_calls || !self.ended.is_empty()
    }

    fn ask_for_snapshot(&mut self) {
        self.requests.push((Reason::Signal, self.clock.now()));
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.threads.running().collect()
    }

    fn find_ended(&mut self, is_alive: &dyn Fn(ThreadId, bool) -> bool) {
        let mut ended = self.threads();
        ended.retain(|&id| !is_alive(id, self.threads.image(id).foreign));
        let now = self.clock.now();
        self.ended.extend(ended.into_iter().map(|id| (id, now)));
    }

    fn do_chores(&mut self) {
        self.write_limits();
        self.note_stalls();
        self.threads.do_chores();
        self.reception.do_chores();
    }

    fn finish(mut self: Box<Self>) -> (Totals, SlotCatalog, Waits) {
        self.note_stalls();
        let written = self.write_newest();
        self.snapshots.finish();
        self.report_misses();
        let mut totals = written.unwrap_or_else(|error| {
            warn(format_args!("cannot write {}: {error}", self.out));
            Totals {
                lost: self.history.events(),
                is_cut_short: true,
                ..Totals::default()
            }
        });
        totals.lost += self.perf.map_or(0, Perf::finish);
        totals.refused_snapshots = self.snapshots.refused;
        (totals, Arc::unwrap_or_clone(self.catalog), self.waits)
    }
}
