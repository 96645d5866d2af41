//! `--budget`: turns off the short, hot functions until tracing adds no more than a share of the time.
//!
//! Between passes, [`sample`] estimates what each function's events have cost. An [`account`] for
//! each CPU, and one for the programs' CPU time, say when that is too much, and which functions
//! must go. They go into the catalog, for the pairing, and into a list in shared memory. Each
//! module reads that list when it next takes its slow path, and clears its own bits.

mod account;
mod costs;
mod cpu_time;
mod sample;

use crate::clock::Clock;
use crate::recorder::Recorder;
use crate::recording::Recording;
use account::{Account, Load};
use cpu_time::CpuTime;
use sample::Sampler;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use trtools_cli::{first_few, note, warn};
use trtools_format::demangle::demangle;
use trtools_replay::catalog::{Bit, SlotCatalog};
use trtools_runtime::layout::pool::OffList;

/// How often the buffers are sampled while events flow.
const LOOK: Duration = Duration::from_millis(4);
/// The nanoseconds over which CPU time is compared. The kernel updates it only at its ticks.
const PERIOD: u64 = 100_000_000;
/// After this many messages about functions, the rest are only counted.
const MOST_MESSAGES: usize = 10;

pub struct Budget {
    recording: Recording,
    clock: Clock,
    list: &'static OffList,
    /// What tracing may add, as a share of the programs' own time.
    share: f64,
    sampler: Sampler,
    /// When the latest look was, and whether it found events flowing.
    looked: u64,
    is_busy: bool,
    by_cpu: Vec<Account>,
    overall: Account,
    /// The load on all CPUs since the period began, and when that was.
    period: (Load, u64),
    cpu_time: CpuTime,
    /// How many of the list's entries are filled.
    listed: usize,
    messages: usize,
    /// How many of the catalog's kept modules have been warned of.
    warned_modules: usize,
    has_warned_of_kept: bool,
}

impl Budget {
    /// Starts, if the recording has a budget.
    pub fn new(recording: Recording, clock: Clock) -> Option<Self> {
        let (share, list) = recording.plan.budget.zip(recording.off_list())?;
        let now = clock.now();
        Some(Self {
            recording,
            clock,
            list,
            share,
            sampler: Sampler::new(recording, clock),
            looked: now,
            is_busy: true,
            by_cpu: vec![Account::new(share); recording.pool.len()],
            overall: Account::new(share),
            period: (Load::default(), now),
            cpu_time: CpuTime::default(),
            listed: 0,
            messages: 0,
            warned_modules: 0,
            has_warned_of_kept: false,
        })
    }

    /// Shortens a rest of the collector that would last past the next look.
    pub fn limit(&self, rest: Duration) -> Duration {
        if self.is_busy { rest.min(LOOK) } else { rest }
    }

    /// Whether it is time for [`Self::review`].
    pub fn is_due(&self) -> bool {
        self.clock.now().saturating_sub(self.looked) >= LOOK.as_nanos() as u64 * 3 / 4
    }

    /// Turns off what no longer fits. No pass may be under way, and no coarse time published.
    pub fn review(&mut self, recorder: &mut dyn Recorder) {
        let catalog = recorder.catalog();
        self.warn_of_modules(catalog);
        let now = self.clock.now();
        let window = std::mem::replace(&mut self.looked, now)..now;
        let length = window.end.saturating_sub(window.start) as f64;
        let sample = (self.sampler).take(
            window,
            Account::least_allowance(self.share, length),
            catalog,
        );
        self.is_busy = sample.is_some();
        let sample = sample.unwrap_or_default();

        let mut chosen = Vec::new();
        let idle = Load::default();
        for (cpu, account) in self.by_cpu.iter_mut().enumerate() {
            let load = sample.by_cpu.get(cpu).unwrap_or(&idle);
            chosen.extend(account.charge(load, length, length));
            self.period.0.absorb(load);
        }
        self.cpu_time.follow(&sample.processes);
        let period = now.saturating_sub(self.period.1);
        if period >= PERIOD || !chosen.is_empty() {
            let (load, _) = std::mem::replace(&mut self.period, (Load::default(), now));
            let used = self.cpu_time.take().map(|used| used as f64);
            // Much less than the events must have taken means that the ids are of another namespace.
            if let Some(used) = used.filter(|&used| chosen.is_empty() && used > load.total() / 2.0)
            {
                chosen = self.overall.charge(&load, used, period as f64);
            }
        }
        if !chosen.is_empty() {
            self.turn_off(&chosen, catalog);
        }
        if !chosen.is_empty() || sample.has_stragglers {
            self.interrupt_writers();
        }
        self.warn_of_kept_functions();
    }

    /// Says what the budget has done.
    pub fn finish(mut self, catalog: &SlotCatalog) {
        self.warn_of_modules(catalog);
        if let count @ 1.. = catalog.turned_off().len() {
            note(format_args!(
                "--budget turned off {count} functions in all; hist marks them [cut short]"
            ));
        }
    }

    fn turn_off(&mut self, chosen: &[u32], catalog: &mut SlotCatalog) {
        let room = &self.list.entries[self.listed..];
        // The time comes first, so that no event before it can be missing.
        let time = self.clock.now();
        let bits = catalog.turn_off(&chosen[..chosen.len().min(room.len())], time);
        for (entry, bit) in room.iter().zip(&bits) {
            entry.table_bytes.store(bit.table_bytes, Relaxed);
            entry.slot.store(bit.slot, Relaxed);
            entry.word.store(bit.word, Relaxed);
            entry.ordinal.store(bit.ordinal, Relaxed);
            self.listed += 1;
        }
        self.list.count.store(self.listed as u32, SeqCst);
        self.announce(bits, chosen, time, catalog);
    }

    fn announce(&mut self, mut bits: Vec<Bit>, chosen: &[u32], time: u64, catalog: &SlotCatalog) {
        if bits.is_empty() || self.messages == MOST_MESSAGES {
            return;
        }
        self.messages += 1;
        let rank = |bit: &Bit| chosen.iter().position(|&each| each == bit.function);
        bits.sort_by_cached_key(|bit| rank(bit).unwrap_or(usize::MAX));
        let name = |bit: &Bit| demangle(&catalog.functions[bit.function as usize].name);
        let names = first_few(bits.iter().map(name));
        let last = match self.messages {
            MOST_MESSAGES => "; any later ones are named only in the trace",
            _ => "",
        };
        let seconds = time as f64 / 1e9;
        note(format_args!(
            "--budget: at {seconds:.3} s, turned off {names}{last}"
        ));
    }

    /// Sends each CPU's next event down the slow path, where its module reads the list.
    fn interrupt_writers(&self) {
        self.list.count.store(self.listed as u32, SeqCst);
        self.recording.disown_lanes();
    }

    fn warn_of_modules(&mut self, catalog: &SlotCatalog) {
        let modules = catalog.kept_modules();
        for (path, reason) in &modules[self.warned_modules..] {
            warn(format_args!(
                "--budget cannot turn off the functions of {path}: {reason}"
            ));
        }
        self.warned_modules = modules.len();
    }

    fn warn_of_kept_functions(&mut self) {
        let mut accounts = self.by_cpu.iter().chain([&self.overall]);
        // A module that is kept on has had a warning of its own.
        if !self.has_warned_of_kept
            && self.warned_modules == 0
            && accounts.any(Account::is_hopeless)
        {
            self.has_warned_of_kept = true;
            warn(
                "the functions that --slower watches take more than --budget allows, and stay on; \
                 watch a function that is called less often",
            );
        }
    }
}
