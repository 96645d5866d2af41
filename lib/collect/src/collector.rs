//! The loop that drains a recording: when it looks, when it sleeps, and how it ends.

use crate::budget::Budget;
use crate::clock::Origin;
use crate::coarse::Publisher;
use crate::door::{Attached, Door};
use crate::drain::Drain;
use crate::flight::{FlightPlan, FlightRecorder};
use crate::lossless::Lossless;
use crate::perf::Perf;
use crate::reception::may_be_running;
use crate::recorder::{Recorder, Rest, Waits};
use crate::recording::Recording;
use crate::survivors::{self, Survivors};
use crate::sys;
use crate::syscalls::Syscalls;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use trtools_cli::warn;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::{Image, ThreadId};
use trtools_replay::store::{Store, Totals};
use trtools_runtime::layout::*;

/// Between passes while little happens; a program wakes the collector when it has filled a few buffers.
const SLEEP: Duration = Duration::from_millis(20);
/// How often chunks are written, and ended threads are looked for.
const CHORES: Duration = Duration::from_millis(250);

/// Where a recording's events go.
pub enum Output {
    /// Every event goes to this store.
    Lossless(Box<Store>),
    /// Only the newest are kept. The recording must have been opened with [`Plan::ring_events`](crate::Plan::ring_events).
    Flight(FlightPlan),
}

/// Drains a recording.
pub struct Collector {
    recording: Recording,
    drain: Drain<'static>,
    recorder: Box<dyn Recorder>,
    publisher: Option<Rc<Publisher>>,
    budget: Option<Budget>,
    door: Door,
    last_chores: Instant,
}

/// What is left when a recording is over.
pub struct Outcome {
    /// The events' fate.
    pub totals: Totals,
    /// The modules that took part.
    pub catalog: SlotCatalog,
    /// How much the programs waited for the collector.
    pub waits: Waits,
    /// The traced processes that are still running.
    pub survivors: Survivors,
    /// Whether a warning has named a process that has trace points and was not traced.
    pub has_outcast: bool,
}

impl Collector {
    /// Gets ready to drain, and for the coarse clock to publish the time.
    /// The programs are this process's descendants, unless there is a `target`.
    pub fn new(
        recording: Recording,
        target: Option<Attached>,
        origin: &Origin,
        catalog: SlotCatalog,
        output: Output,
        syscalls: Syscalls,
    ) -> Self {
        let clock = origin.calibrate();
        let out = match &output {
            Output::Lossless(store) => store.destination(),
            Output::Flight(plan) => &plan.out,
        };
        out.origin().follow(origin.unix_ns, move || clock.now());
        let publisher =
            (recording.plan.is_coarse).then(|| Rc::new(Publisher::new(recording, clock)));
        let recorder: Box<dyn Recorder> = match output {
            Output::Lossless(store) => Box::new(Lossless::new(
                recording,
                clock,
                catalog,
                *store,
                syscalls,
                publisher.clone(),
            )),
            Output::Flight(plan) => Box::new(FlightRecorder::new(
                recording,
                plan,
                clock,
                catalog,
                syscalls,
                publisher.clone(),
            )),
        };
        // The flight recorder copies from the pool by itself.
        let pool = if recording.flight.is_some() {
            &[]
        } else {
            recording.pool
        };
        Self {
            recording,
            drain: Drain::new(recording.shared, recording.lanes, pool)
                .checking_stamps(clock, recording),
            recorder,
            publisher,
            budget: Budget::new(recording, clock),
            door: Door::open(recording, target),
            last_chores: Instant::now(),
        }
    }

    /// The catalog, for a caller that introduces modules itself.
    pub fn catalog(&mut self) -> &mut SlotCatalog {
        self.recorder.catalog()
    }

    /// What is known of the program that such a caller has attached to.
    pub fn attached_image(&mut self) -> &mut Image {
        self.recorder.attached_image()
    }

    /// Records context switches and page faults too.
    pub fn add_perf(&mut self, perf: Perf) {
        perf.introduce(self.recorder.catalog());
        self.recorder.add_perf(perf);
    }

    /// Drains once, and then sleeps unless `is_urgent` or there is more to drain.
    pub fn step(&mut self, is_urgent: impl Fn() -> bool) {
        if self.last_chores.elapsed() >= CHORES {
            self.do_chores();
        }
        if self.door.has_visitor() {
            self.answer_door();
        }
        if let Some(budget) = self.budget.as_mut().filter(|budget| budget.is_due()) {
            self.publisher.iter().for_each(|it| it.withdraw());
            budget.review(&mut *self.recorder);
        }
        let (state, limit) = match self.recorder.pass(&mut self.drain) {
            Rest::None => return,
            Rest::Nap(limit) => (NAPPING, limit),
            Rest::Sleep => (ASLEEP, SLEEP),
        };
        if state == NAPPING && (self.publisher.as_ref()).is_some_and(|it| it.spin()) {
            return;
        }
        self.withdraw_time();
        let limit = self.budget.as_ref().map_or(limit, |it| it.limit(limit));
        let doorbell = &self.recording.shared.doorbell;
        doorbell.store(state, SeqCst);
        let is_wanted =
            self.drain.has_message() || self.recorder.is_urgent() || self.door.has_visitor();
        if !is_urgent() && !is_wanted {
            sys::futex_wait(doorbell, state, limit);
        }
        doorbell.store(0, SeqCst);
    }

    /// Saves a snapshot of all that has happened so far, if this is a flight recording.
    pub fn snapshot(&mut self) {
        self.recorder.ask_for_snapshot();
        self.recorder.pass(&mut self.drain);
    }

    fn answer_door(&mut self) {
        self.withdraw_time();
        let recorder = RefCell::new(&mut self.recorder);
        let traced = || {
            recorder
                .borrow()
                .threads()
                .iter()
                .map(|id| id.pid)
                .collect()
        };
        self.door.answer(traced, || {
            recorder.borrow_mut().pass(&mut self.drain);
            self.publisher.iter().for_each(|it| it.withdraw());
        });
    }

    fn withdraw_time(&self) {
        self.publisher.iter().for_each(|it| it.withdraw());
    }

    fn do_chores(&mut self) {
        self.last_chores = Instant::now();
        self.withdraw_time();
        self.recording.write_header();
        (self.recorder).find_ended(&|id, is_foreign| is_foreign || may_be_running(id));
        self.recorder.do_chores();
    }

    /// Ends the recording. Calls stay open in threads that are still running.
    pub fn finish(mut self) -> Outcome {
        self.publisher.iter().for_each(|it| it.retire());
        self.door.close();
        let (recording, was_open) = (self.recording, self.recording.is_open());
        // Asked before closing, since a process unmaps the memory as soon as it sees that.
        let in_use = recording.is_in_use();
        let mut candidates = match in_use {
            true => survivors::attached(recording),
            false => Vec::new(),
        };
        recording.close();
        self.drain.wake_writers();
        self.recorder.pass(&mut self.drain);
        if in_use {
            candidates.extend(self.recorder.threads().iter().map(|id| id.pid));
        }
        candidates.retain(|&pid| !recording.leaves_out(pid));
        let survivors = survivors::among(candidates);
        let is_running = |id: ThreadId| {
            (id.pid >= desk::MADE_UP || survivors.contains_key(&id.pid)) && may_be_running(id)
        };
        // With nobody else attached every thread has ended, even in other PID namespaces.
        (self.recorder).find_ended(&|id, is_foreign| in_use && (is_foreign || is_running(id)));
        self.recorder.pass(&mut self.drain);

        warn_of_mishaps(recording, self.drain.garbage > 0 || !was_open);
        if let Some(pid) = recording.process_with_old_runtime()
            && self.drain.has_woken_writers()
        {
            warn(format_args!(
                "programs waited for tracex, and the trace can't show when process {pid} did, \
                 since it has the runtime of release 0.1.0; relink it"
            ));
        }
        let (mut totals, catalog, waits) = self.recorder.finish();
        if in_use {
            recording.wipe();
        }
        totals.lost += self.drain.garbage;
        if let Some(budget) = self.budget {
            budget.finish(&catalog);
        }
        Outcome {
            totals,
            catalog,
            waits,
            survivors,
            has_outcast: recording.family.has_outcast.load(SeqCst)
                || recording.shared.mismatched.load(SeqCst) != 0,
        }
    }
}

fn warn_of_mishaps(recording: Recording, is_damaged: bool) {
    if is_damaged {
        return warn(
            "a program wrote over the recording's memory, and more events may be missing than are counted",
        );
    }
    if let pid @ 1.. = recording.shared.mismatched.load(SeqCst) {
        let reason = match recording.admits_old_runtime() {
            true => "another release of trtools built it; rebuild it",
            false => {
                "its runtime is of release 0.1.0 or another that needs more memory; \
                      relink it, or leave out --buffer and raise `ulimit -v`"
            }
        };
        warn(format_args!("process {pid} was not traced: {reason}"));
    }
    recording.warn_of_those_left_behind();
}
