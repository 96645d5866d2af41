//! Estimates what each function's events have cost, from a few of the latest buffers and records.
//!
//! Cursors give the number of events exactly, and the sample shares them out among the functions.
//! It only reads, so it makes no difference whether the events have been drained, or ever will be.

use super::account::{LONG, Load, Usage};
use super::costs::Costs;
use crate::clock::Clock;
use crate::memory::{Heading, Laps, RECORD_SLOTS, queued_with_ticket};
use crate::recording::Recording;
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::catalog::{SlotCatalog, index_in};
use trtools_runtime::layout::pool::WATCHED;
use trtools_runtime::layout::{ENTER, Event, KIND_BITS, QUEUE_RECORDS, RECORD_EVENT, TAIL};

/// How many buffers are read of one lane, and of all together if that leaves each at least one.
const LANE_BUFFERS: u64 = 4;
const ALL_BUFFERS: u64 = 16;
/// Records are read in this many stretches of this length.
const STRETCHES: u64 = 8;
const STRETCH: u64 = 256;

/// What the events of a window of time cost.
#[derive(Default)]
pub struct Sample {
    pub by_cpu: Vec<Load>,
    /// The processes that wrote them.
    pub processes: FxHashSet<u32>,
    /// Whether a module has yet to turn off a function. Its events are not counted.
    pub has_stragglers: bool,
}

pub struct Sampler {
    recording: Recording,
    lanes: Vec<Laps<'static>>,
    /// How many tickets of the queue, and of the spill ring, had been taken at the latest look.
    queued: u32,
    spilled: u64,
    tally: Tally,
}

impl Sampler {
    pub fn new(recording: Recording, clock: Clock) -> Self {
        Self {
            recording,
            lanes: recording.pool.iter().copied().map(Laps::new).collect(),
            queued: 0,
            spilled: 0,
            tally: Tally {
                clock,
                costs: Costs::measure(&recording.plan),
                by_function: Vec::new(),
                seen: Vec::new(),
            },
        }
    }

    /// Samples what was written since the last call, unless it is sure to cost less than `negligible`.
    pub fn take(
        &mut self,
        window: Range<u64>,
        negligible: f64,
        catalog: &SlotCatalog,
    ) -> Option<Sample> {
        // No CPU writes an event in a nanosecond, so more comes from a stray write to a cursor.
        let most = window.end.saturating_sub(window.start);
        let advance = |lane: &mut Laps| {
            let before = lane.progress();
            lane.look_only();
            (before, lane.progress().saturating_sub(before).min(most))
        };
        let written = Vec::from_iter(self.lanes.iter_mut().map(advance));
        let (shared, spill) = (
            self.recording.shared,
            self.recording.flight.map(|it| it.spill()),
        );
        let head = shared.queue_head.load(Relaxed);
        let queued =
            u64::from(head.wrapping_sub(std::mem::replace(&mut self.queued, head))).min(most);
        let taken = spill.map_or(0, |ring| ring.taken(self.spilled));
        let spilled = (taken - std::mem::replace(&mut self.spilled, taken)).min(most);

        let costs = self.tally.costs;
        let slots: u64 = written.iter().map(|&(_, slots)| slots).sum();
        if slots as f64 * costs.event + (queued + spilled) as f64 * costs.record <= negligible {
            return None;
        }
        let mut sample = Sample::default();
        sample.by_cpu.resize_with(self.lanes.len(), Load::default);
        let busy = written.iter().filter(|&&(_, slots)| slots > 0).count() as u64;
        let buffers = (ALL_BUFFERS / busy.max(1)).clamp(1, LANE_BUFFERS);
        for (cpu, &(before, slots)) in written.iter().enumerate().filter(|(_, it)| it.1 > 0) {
            let numbers = self.lanes[cpu].buffers_since(before).0;
            let mut slots_read = 0;
            for number in spread(*numbers.start()..numbers.end() + 1, buffers) {
                for run in self.lanes[cpu].copy(number, |_| true).unwrap_or_default() {
                    sample.processes.insert(run.heading.writer.id.pid);
                    slots_read += self
                        .tally
                        .add(&run.heading, &run.events, window.start, catalog);
                }
            }
            (self.tally).settle(
                slots as f64 / slots_read.max(1) as f64,
                cpu,
                &mut sample,
                catalog,
            );
        }
        let in_queue = |age: u64| Some(queued_with_ticket(shared, head.wrapping_sub(age as u32)));
        self.take_records(queued, QUEUE_RECORDS.into(), in_queue, &mut sample, catalog);
        if let Some(ring) = spill {
            let in_ring = |age| ring.read(taken - age);
            self.take_records(spilled, ring.capacity(), in_ring, &mut sample, catalog);
        }
        Some(sample)
    }

    /// Samples `count` new records, of which the latest `capacity` are still there. The newest has an age of 1.
    fn take_records(
        &mut self,
        count: u64,
        capacity: u64,
        read: impl Fn(u64) -> Option<(Heading, Event)>,
        sample: &mut Sample,
        catalog: &SlotCatalog,
    ) {
        let there = count.min(capacity);
        let stretches = spread(0..there.div_ceil(STRETCH), STRETCHES);
        let ages = stretches.flat_map(|at| (at * STRETCH..there.min((at + 1) * STRETCH)).rev());
        let mut records = Vec::from_iter(ages.filter_map(|age| read(age + 1)));
        let weight = count as f64 / records.len().max(1) as f64;
        let cpus = self.lanes.len();
        let cpu_of = |(heading, _): &(Heading, Event)| heading.writer.cpu as usize % cpus;
        records.retain(|(heading, _)| heading.kind == RECORD_EVENT);
        records.sort_by_key(cpu_of);
        for on_one_cpu in records.chunk_by(|one, other| cpu_of(one) == cpu_of(other)) {
            for (heading, event) in on_one_cpu {
                sample.processes.insert(heading.writer.id.pid);
                (self.tally).add(heading, std::slice::from_ref(event), 0, catalog);
            }
            (self.tally).settle(weight, cpu_of(&on_one_cpu[0]), sample, catalog);
        }
    }
}

/// At most `count` of `numbers`, evenly apart.
fn spread(numbers: Range<u64>, count: u64) -> impl Iterator<Item = u64> {
    let all = numbers.end.saturating_sub(numbers.start);
    let count = count.min(all);
    (0..count).map(move |index| numbers.start + (2 * index + 1) * all / (2 * count))
}

/// The events that have been read of one CPU.
struct Tally {
    clock: Clock,
    costs: Costs,
    /// Each function's usage, and the thread and time of its latest entry.
    by_function: Vec<(Usage, Option<(u32, u64)>)>,
    /// The functions that have any.
    seen: Vec<u32>,
}

impl Tally {
    /// Counts those events of a record that are from `since` on. Returns how many slots they take.
    fn add(
        &mut self,
        heading: &Heading,
        events: &[Event],
        since: u64,
        catalog: &SlotCatalog,
    ) -> usize {
        self.by_function
            .resize(catalog.functions.len(), Default::default());
        let epoch = (self.clock.scale_if_trusted(heading)).epoch((heading.stamp >> 32) as u32);
        let time_of = |event: &Event| epoch.time(event.time.load(Relaxed));
        let first = events.partition_point(|event| time_of(event) < since);
        let has_record = first == 0 && !events.is_empty();
        let mut next_cost = if has_record {
            self.costs.record
        } else {
            self.costs.event
        };
        for event in &events[first..] {
            let mut cost = std::mem::replace(&mut next_cost, self.costs.event);
            let (word, now) = (
                event.word.load(Relaxed),
                (heading.writer.id.tid, time_of(event)),
            );
            let (kind, mut function) = (word % (1 << KIND_BITS), index_in(word));
            if kind == TAIL {
                let jump = catalog.tail_calls.get(function as usize);
                function = jump.map_or(0, |jump| jump.function);
            }
            let Some((usage, entered)) = self.by_function.get_mut(function as usize) else {
                continue;
            };
            if usage.cost == 0.0 {
                self.seen.push(function);
            }
            if word & WATCHED != 0 {
                cost += self.costs.watching;
            }
            usage.cost += cost;
            if kind == ENTER {
                *entered = Some(now);
            } else if let Some((_, began)) = entered.take_if(|(tid, _)| *tid == now.0) {
                usage.timed_calls += 1.0;
                usage.length += LONG.min(now.1.wrapping_sub(began) as f64);
            }
        }
        events.len() - first + usize::from(has_record) * (RECORD_SLOTS - 1)
    }

    /// Adds what was counted to a CPU's load, `weight` times over, and starts afresh.
    fn settle(&mut self, weight: f64, cpu: usize, sample: &mut Sample, catalog: &SlotCatalog) {
        let load = &mut sample.by_cpu[cpu];
        for function in self.seen.drain(..) {
            let (mut usage, _) = std::mem::take(&mut self.by_function[function as usize]);
            usage.cost *= weight;
            if catalog.off_since(function).is_some() {
                sample.has_stragglers = true;
            } else if catalog.is_kept_on(function) {
                load.kept += usage.cost;
            } else if function != 0 {
                load.functions.entry(function).or_default().absorb(usage);
            }
        }
    }
}
