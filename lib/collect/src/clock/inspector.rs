//! Checks, before a pass takes any event, that the stamps which it will find can be trusted.
//!
//! The counter must have kept to `CLOCK_MONOTONIC`, and the programs' stamps must lie between
//! the previous inspection and this one. Otherwise the pass is a [`Break`].

use super::Clock;
use super::judge::Judge;
use super::reading::Reading;
use super::samples::{Allowance, Finding, LaneSampler, sample_records};
use crate::memory::{Heading, Laps, waiting_with_ticket};
use crate::recording::Recording;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use trtools_cli::warn;
use trtools_replay::scale::Scale;
use trtools_runtime::layout::QUEUE_RECORDS;

/// For this many nanoseconds after the counter has changed, a thread may still write a stamp from before.
const AFTERMATH: u64 = 100_000_000;

/// An interval whose stamps can't be trusted. Its events get its first time, and the trace marks it as a stall.
#[derive(Clone)]
pub struct Break {
    /// The interval, in the trace's time.
    pub times: Range<u64>,
    /// The scale for the counter's stamps before it.
    pub(crate) scale_before: Scale,
    /// What was written in it.
    pub(crate) written: Range<Progress>,
}

/// How far the writers had got.
#[derive(Clone, Default)]
pub struct Progress {
    /// By CPU: [`Laps::progress`].
    pub lanes: Vec<u64>,
    /// The tickets that were taken of the spill ring.
    pub spilled: u64,
    /// The queue's next ticket.
    queued: u32,
}

pub struct Inspector {
    clock: Clock,
    /// A kernel has none, and reads the same counter as the collector.
    recording: Option<Recording>,
    lanes: Vec<LaneSampler>,
    judge: Judge,
    allowance: Allowance,
    /// As of the latest look, and of the one before.
    progress: Progress,
    earlier: Progress,
    /// No stamp that was taken after the latest look is before this.
    floor: Reading,
    /// The trace's time up to which stamps have been checked.
    checked_until: u64,
    /// The trace's time when the counter was last measured anew.
    changed_at: Option<u64>,
    has_warned_of_process: bool,
}

impl Inspector {
    pub fn new(clock: Clock, recording: Option<Recording>) -> Self {
        let pool = recording.map_or(&[][..], |it| it.pool);
        let progress = Progress {
            lanes: vec![0; pool.len()],
            ..Progress::default()
        };
        Self {
            clock,
            recording,
            lanes: (pool.iter().map(|&it| LaneSampler::new(Laps::new(it)))).collect(),
            judge: Judge::new(clock),
            allowance: Allowance::default(),
            earlier: progress.clone(),
            progress,
            floor: clock.origin(),
            checked_until: 0,
            changed_at: None,
            has_warned_of_process: false,
        }
    }

    /// Checks all that has been written. If that fails, it calls `look_again`, which must find
    /// the events up to then, and the clock stands still for them until the next inspection.
    pub fn inspect(&mut self, look_again: impl FnOnce()) -> Option<Break> {
        let (floor, scale_before) = (self.floor, self.clock.scale(false));
        self.look();
        let from = self.earlier.clone();
        match self.clock.check() {
            Some((now, time)) if self.are_stamps_right(floor, now, time) => {
                self.checked_until = self.checked_until.max(time);
                return None;
            }
            Some(_) => {}
            None => self.start_afresh(),
        }
        look_again();
        let start = self.clock.stand_still(self.checked_until);
        self.checked_until = self.clock.mark_until(start);
        Some(Break {
            times: start..self.checked_until,
            scale_before,
            written: from..self.progress.clone(),
        })
    }

    /// Finds which clock a process that has just joined stamps its events from.
    pub fn greet(&mut self, heading: &Heading) {
        self.judge.greet(heading);
    }

    fn look(&mut self) {
        self.floor = self.clock.read();
        let Some(recording) = self.recording else {
            return;
        };
        if let published @ 1.. = recording.shared.now.load(SeqCst) {
            self.floor.ticks = self.floor.ticks.min(published);
        }
        std::mem::swap(&mut self.earlier, &mut self.progress);
        for (lane, progress) in self.lanes.iter_mut().zip(&mut self.progress.lanes) {
            lane.laps.look_only();
            *progress = lane.laps.progress();
        }
        self.progress.queued = recording.shared.queue_head.load(SeqCst);
        if let Some(flight) = recording.flight {
            self.progress.spilled = flight.spill().taken(self.earlier.spilled);
        }
    }

    /// The counter has changed, and is measured anew.
    fn start_afresh(&mut self) {
        self.clock.recalibrate();
        if self.changed_at.replace(self.clock.now()).is_none() {
            warn(format_args!(
                "the cycle counter jumped or changed its rate {:.3} s into the recording, as after a \
                 suspend or the move of a virtual machine; calls that began or ended just then have \
                 no duration, and --clock monotonic avoids that",
                self.checked_until as f64 / 1e9
            ));
        }
        self.look();
        self.lanes.iter_mut().for_each(LaneSampler::skip);
    }

    fn are_stamps_right(&mut self, floor: Reading, now: Reading, time: u64) -> bool {
        self.judge.open_window(floor, now);
        (self.allowance).grow(time.saturating_sub(self.checked_until));
        let findings = self.sample();
        let is_aftermath = self.changed_at.is_some_and(|then| time < then + AFTERMATH);
        for finding in &findings {
            if let Finding::Wrong(heading) = finding
                && !is_aftermath
            {
                self.judge.convict(heading);
                self.warn_of_process(heading);
            }
        }
        findings.is_empty()
    }

    fn sample(&mut self) -> Vec<Finding> {
        let Some(recording) = self.recording else {
            return Vec::new();
        };
        let (judge, allowance) = (&mut self.judge, &mut self.allowance);
        let (earlier, progress) = (&self.earlier, &self.progress);
        let waiting = (progress.queued.wrapping_sub(earlier.queued)).min(QUEUE_RECORDS);
        let tickets = u64::from(earlier.queued)..u64::from(earlier.queued) + u64::from(waiting);
        let queued = |ticket| waiting_with_ticket(recording.shared, ticket as u32);
        let mut findings = Vec::from_iter(sample_records(tickets, queued, judge, allowance));
        if let Some(spill) = recording.flight.map(|it| it.spill()) {
            let first = (earlier.spilled).max(progress.spilled.saturating_sub(spill.capacity()));
            let spilled = |ticket| Some(spill.read(ticket)?.0);
            let tickets = first..progress.spilled;
            findings.extend(sample_records(tickets, spilled, judge, allowance));
        }
        for (lane, &new) in self.lanes.iter_mut().zip(&earlier.lanes) {
            findings.extend(lane.sample(new, !recording.plan.is_coarse, judge, allowance));
        }
        findings
    }

    fn warn_of_process(&mut self, heading: &Heading) {
        if std::mem::replace(&mut self.has_warned_of_process, true) {
            return;
        }
        let (clock, cure) = match heading.is_monotonic() {
            true => ("CLOCK_MONOTONIC", "run tracex in its time namespace"),
            false => ("the cycle counter", "record with --clock monotonic"),
        };
        warn(format_args!(
            "from about {:.3} s into the recording, {clock} read differently in process {} than in \
             tracex; calls that began or ended while that lasted have no duration, and the last few \
             before may have a wrong one; {cure}",
            self.checked_until as f64 / 1e9,
            heading.writer.id.pid,
        ));
    }
}
