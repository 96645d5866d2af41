//! Everything that the ring still holds: the CPUs' lanes, the spill ring, and what was drained.

use super::breaks::{Breaks, Place};
use super::drained::Drained;
use super::run::{Run, ThreadKey, thread_of};
use crate::clock::Clock;
use crate::memory::{Heading, Laps, Ring};
use crate::recording::Recording;
use rustc_hash::FxHashSet;
use std::ops::{Range, RangeInclusive};

/// How far the writers had got at one time.
#[derive(Default)]
struct Mark {
    time: u64,
    /// By CPU: [`Laps::progress`].
    lanes: Vec<u64>,
    spilled: u64,
    drained_runs: u64,
    drained_events: u64,
}

impl Mark {
    /// The most slots that any one lane or ring has used since an `earlier` mark.
    fn progress_since(&self, earlier: &Self) -> u64 {
        (self.lanes.iter().zip(&earlier.lanes))
            .chain([
                (&self.spilled, &earlier.spilled),
                (&self.drained_events, &earlier.drained_events),
            ])
            .map(|(now, then)| now.saturating_sub(*then))
            .fold(0, u64::max)
    }
}

/// Runs that were copied, in no order.
#[derive(Clone, Default)]
pub struct Copied {
    pub runs: Vec<Run>,
    /// From this time on, none of the runs that were asked for is missing.
    pub horizon: u64,
    /// For a copy of every thread's runs: the time up to which that holds.
    pub until: u64,
}

pub struct History {
    clock: Clock,
    lanes: Vec<Laps<'static>>,
    spill: Ring<'static>,
    pub drained: Drained,
    pub breaks: Breaks,
    /// Oldest first, and sparser with age. The first is from before any event.
    marks: Vec<Mark>,
    /// When the latest look began. It found every earlier event.
    pub whole_until: u64,
    /// How often a lane's cursor made no sense.
    pub garbage: u64,
}

/// A buffer that a snapshot may need.
struct Candidate {
    cpu: usize,
    number: u64,
    /// From its first event to the first of the next buffer.
    times: Range<u64>,
    events: u64,
}

/// After its trigger, a snapshot has about one event for each so many before.
pub const AFTERWARDS_SHARE: u64 = 16;

/// Of some times, each with a number of events, the one that brings the sum to `count`.
pub fn time_of_nth(count: u64, mut times: impl Iterator<Item = (u64, u64)>) -> Option<u64> {
    let mut sum = 0u64;
    let last = times.find(|&(_, events)| {
        sum = sum.saturating_add(events);
        sum >= count
    });
    last.map(|(time, _)| time)
}

impl History {
    /// `capacity` is how many events the ring is to hold.
    pub fn new(recording: Recording, spill: Ring<'static>, capacity: u64, clock: Clock) -> Self {
        let start = Mark {
            lanes: vec![0; recording.pool.len()],
            ..Mark::default()
        };
        Self {
            clock,
            lanes: recording.pool.iter().copied().map(Laps::new).collect(),
            spill,
            drained: Drained::new(capacity),
            breaks: Breaks::default(),
            marks: vec![start],
            whole_until: 0,
            garbage: 0,
        }
    }

    /// Finds how far the writers have got; nothing later is copied. Returns whether they have moved.
    pub fn look(&mut self) -> bool {
        const MARKS: usize = 512;
        self.whole_until = self.clock.now();
        for lane in &mut self.lanes {
            self.garbage += u64::from(!lane.look());
        }
        let mark = Mark {
            lanes: self.lanes.iter().map(Laps::progress).collect(),
            spilled: self.spill.taken(self.newest_mark().spilled),
            drained_runs: self.drained.count,
            drained_events: self.drained.events,
            // Read last, so that an event with a later time is past the mark.
            time: self.clock.now(),
        };
        if mark.progress_since(self.newest_mark()) == 0 {
            return false;
        }
        if self.marks.len() == MARKS {
            let mut kept = (0..).map(|index| index % 2 == 0 || index > MARKS / 2);
            self.marks.retain(|_| kept.next() == Some(true));
        }
        self.marks.push(mark);
        true
    }

    /// Whether some busy lane has yet to get all its pages.
    pub fn is_filling(&self) -> bool {
        self.lanes.iter().any(Laps::is_filling)
    }

    /// Makes the pages that busy lanes will soon need, after calling `before` if there are any.
    pub fn populate_ahead(&mut self, before: impl Fn()) {
        (self.lanes.iter_mut()).for_each(|lane| lane.populate_ahead(&before));
    }

    /// How many slots each lane has.
    pub fn lane_slots(&self) -> u64 {
        self.lanes.first().map_or(0, Laps::capacity)
    }

    /// How many events there have ever been.
    pub fn events(&self) -> u64 {
        let mark = self.newest_mark();
        self.lanes.iter().map(Laps::events).sum::<u64>() + mark.spilled + mark.drained_events
    }

    /// The time that stands for the latest look in the methods below.
    pub fn looked_at(&self) -> u64 {
        self.newest_mark().time + 1
    }

    /// How many slots a ring would need to have lost nothing since `time`, or somewhat more.
    pub fn progress_since(&self, time: u64) -> u64 {
        self.newest_mark().progress_since(self.mark_before(time))
    }

    /// The latest time since which some lane or ring has used `slots`, if there is one.
    pub fn time_before(&self, slots: u64) -> Option<u64> {
        let is_far = |mark: &Mark| self.newest_mark().progress_since(mark) >= slots;
        let far = self.marks.partition_point(is_far);
        self.marks
            .get(far)
            .filter(|_| far > 0)
            .map(|mark| mark.time)
    }

    /// Copies the runs of some threads from `time` on, and perhaps a few before.
    /// `has_cpu` says whether they may have written to a CPU's lane.
    pub fn of_threads(
        &self,
        threads: &FxHashSet<ThreadKey>,
        time: u64,
        has_cpu: impl Fn(u32) -> bool,
    ) -> Copied {
        let is_wanted = |heading: &Heading| threads.contains(&thread_of(heading));
        let (mark, mut copied) = (self.mark_before(time), Copied::default());
        for (cpu, (lane, &then)) in self.lanes.iter().zip(&mark.lanes).enumerate() {
            if lane.progress() != then && has_cpu(cpu as u32) {
                let (numbers, mut has_lost) = lane.buffers_since(then);
                for number in numbers {
                    if has_lost && let Some(start) = lane.start_of(number) {
                        copied.horizon =
                            copied
                                .horizon
                                .max(self.time_of_buffer(cpu, number, start.heading));
                    }
                    has_lost = !self.copy_buffer(cpu, number, is_wanted, &mut copied.runs);
                }
                if has_lost {
                    copied.horizon = copied.horizon.max(self.looked_at());
                }
            }
        }
        self.copy_records(mark, is_wanted, &mut copied);
        copied
    }

    /// Copies at least the newest `count` events before each of `ends`, as far as the ring has them, and a few after.
    pub fn around(&self, ends: RangeInclusive<u64>, count: u64) -> Copied {
        // Should the collector lose its CPU just now, it has at least these, which explain the most.
        const FIRST: usize = 4;
        let (mut copied, (first, last)) = (Copied::default(), ends.into_inner());
        let mut buffers = self.list_buffers(&mut copied.horizon);
        buffers.sort_by_key(|buffer| buffer.times.start);
        let weigh = |buffer: &Candidate| (buffer.times.start, buffer.events);
        let before = buffers.iter().rev().filter(|it| it.times.end <= first);
        let after = buffers.iter().filter(|it| it.times.start > last);
        let until = time_of_nth(count / AFTERWARDS_SHARE, after.map(weigh));
        copied.until = until.map_or(self.whole_until.max(last), |start| start - 1);
        copied.horizon = (copied.horizon).max(time_of_nth(count, before.map(weigh)).unwrap_or(0));
        buffers.retain(|it| it.times.start <= copied.until);

        // Then the oldest are copied, since the writers are on their way to them. If the writers
        // get ahead all the same, following them would be in vain, so it goes back from the newest.
        let (mut rest, mut copies, mut is_overtaken) = (buffers.iter(), 0, false);
        while let Some(buffer) = if copies < FIRST || is_overtaken {
            rest.next_back()
        } else {
            rest.next()
        } {
            if buffer.times.end < copied.horizon {
                continue;
            }
            if self.copy_buffer(buffer.cpu, buffer.number, |_| true, &mut copied.runs) {
                copies += 1;
            } else {
                copied.horizon = buffer.times.end;
                is_overtaken = copies != FIRST;
            }
        }
        self.copy_records(&self.marks[0], |_| true, &mut copied);
        copied
    }

    /// The buffers that the lanes still have. Raises `horizon` past those that they have lost.
    fn list_buffers(&self, horizon: &mut u64) -> Vec<Candidate> {
        let mut buffers = Vec::new();
        for (cpu, lane) in self.lanes.iter().enumerate() {
            let (numbers, mut has_lost) = lane.buffers_since(0);
            let (mut next_time, mut next_events) = (self.looked_at(), None);
            for number in numbers.rev() {
                let Some(start) = lane.start_of(number) else {
                    has_lost = true;
                    break;
                };
                let time = self.time_of_buffer(cpu, number, start.heading);
                buffers.push(Candidate {
                    cpu,
                    number,
                    times: time..next_time,
                    events: next_events
                        .map_or(0, |next: u64| next.saturating_sub(start.events_before)),
                });
                (next_time, next_events) = (time, Some(start.events_before));
            }
            if has_lost {
                *horizon = next_time.max(*horizon);
            }
        }
        buffers
    }

    /// Returns false if the buffer has been overwritten.
    fn copy_buffer(
        &self,
        cpu: usize,
        number: u64,
        is_wanted: impl Fn(&Heading) -> bool,
        runs: &mut Vec<Run>,
    ) -> bool {
        let copy = self.lanes[cpu].copy(number, is_wanted);
        let is_there = copy.is_some();
        for run in copy.into_iter().flatten() {
            self.breaks.divide(run, cpu, &self.clock, runs);
        }
        is_there
    }

    /// The time of a buffer's first record.
    fn time_of_buffer(&self, cpu: usize, number: u64, mut first: Heading) -> u64 {
        let place = Place::Lane(cpu, Laps::progress_before(number));
        self.breaks.set_scale(&mut first, place, &self.clock);
        first.time(&self.clock)
    }

    /// Copies from the spill ring, and from what was drained.
    fn copy_records(&self, mark: &Mark, is_wanted: impl Fn(&Heading) -> bool, copied: &mut Copied) {
        // So many records may have been half written at the mark.
        let first = mark.spilled.saturating_sub(self.lanes.len() as u64);
        let end = self.newest_mark().spilled;
        let oldest = || self.spill.taken(end).saturating_sub(self.spill.capacity());
        let (mut has_lost, mut number) = (first < oldest(), first.max(oldest()));
        while number < end {
            if let Some((mut heading, event)) = self.spill.read(number) {
                (self.breaks).set_scale(&mut heading, Place::Spill(number), &self.clock);
                if std::mem::take(&mut has_lost) {
                    copied.horizon = copied.horizon.max(heading.time(&self.clock));
                }
                // The writer may be on a CPU that was added after the recording began.
                heading.writer.cpu %= self.lanes.len() as u32;
                (copied.runs)
                    .extend(is_wanted(&heading).then(|| Run::of_one(heading, event, &self.clock)));
            } else if number < oldest() {
                (has_lost, number) = (true, oldest());
            }
            number += 1;
        }
        if has_lost {
            copied.horizon = copied.horizon.max(self.looked_at());
        }
        let (runs, has_lost) = self.drained.since(mark.drained_runs);
        copied
            .runs
            .extend(runs.filter(|run| is_wanted(&run.heading)).cloned());
        if has_lost {
            copied.horizon = copied.horizon.max(self.drained.horizon);
        }
    }

    fn newest_mark(&self) -> &Mark {
        &self.marks[self.marks.len() - 1]
    }

    fn mark_before(&self, time: u64) -> &Mark {
        &self.marks[self
            .marks
            .partition_point(|mark| mark.time < time)
            .saturating_sub(1)]
    }
}
