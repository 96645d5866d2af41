//! Copies out of the ring what snapshots need, before it is overwritten.

use super::FlightRecorder;
use super::decode::Context;
use super::excerpt::Excerpt;
use super::history::Copied;
use super::run::{Run, count_events, has_event};
use super::snapshots::{Batch, Order, Trigger};
use super::watch::{SlowCall, earliest};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use trtools_cli::warn;
use trtools_replay::store::Totals;

impl FlightRecorder {
    /// Saves a snapshot for each slow call that has been found, and for each request.
    pub(super) fn take_snapshots(&mut self) {
        let mut orders = self.order_slow_calls();
        for (reason, end) in std::mem::take(&mut self.requests) {
            orders.extend(self.snapshots.admit_request(&reason).map(|number| Order {
                number,
                end,
                trigger: Trigger::Request(reason),
            }));
        }
        let ends = || orders.iter().map(|order| order.end);
        let Some((first, last)) = ends().min().zip(ends().max()) else {
            return;
        };
        // Waiting for the writer would cost later calls their insides, and copying on would fill the memory.
        let is_crowded = self.snapshots.waiting_events() > 4 * self.size.events.max(1 << 20);
        let count = self.size.events / if is_crowded { 16 } else { 1 };
        let around = self.history.around(first..=last, count);
        self.keep_sightings();
        let own_runs = orders.iter().flat_map(|order| order.trigger.runs());
        let context = self.context(around.runs.iter().chain(own_runs));
        self.snapshots.save(Batch {
            orders,
            around,
            context,
        });
    }

    /// Writes the newest events as OUT.
    pub(super) fn write_newest(&mut self) -> io::Result<Totals> {
        let (end, count) = (self.history.whole_until, self.size.events);
        let around = self.history.around(end..=end, count);
        let context = self.context(around.runs.iter());
        let excerpt = Excerpt::new(around, end, count, None);
        let runs = || excerpt.pieces.iter().map(|piece| &piece.run);
        let held = count_events(runs().filter(|run| has_event(&run.heading)));
        let messages = u64::from(self.flight.messages.load(Relaxed));
        let overwritten = match excerpt.times.start {
            0 => 0,
            _ => self.history.events().saturating_sub(held + messages),
        };
        if overwritten > 0 && held < count {
            warn(format_args!(
                "the ring held only {held} of {count} events, since each change of thread \
                 on a CPU takes the room of three; raise --ring"
            ));
        }
        let lost_here: u64 = runs().map(|run| u64::from(run.heading.lost)).sum();
        let (totals, _) =
            context.write(excerpt, &self.unreported_drops(), None, self.out.clone())?;
        Ok(Totals {
            overwritten,
            lost: totals.lost + self.history.drained.lost.saturating_sub(lost_here),
            ..totals
        })
    }

    /// Numbers the slow calls that are to be saved, and copies their own events. That comes
    /// first, since copying every thread's takes longer.
    fn order_slow_calls(&mut self) -> Vec<Order> {
        let mut slow = std::mem::take(&mut self.watch.slow);
        slow.sort_by_key(|call| call.ended);
        let mut admitted: Vec<(u32, SlowCall)> = Vec::new();
        for call in slow {
            if let Some(number) = self.snapshots.admit_call(&call) {
                admitted.retain(|&(replaced, _)| replaced != number);
                admitted.push((number, call));
            }
        }
        let calls = admitted.iter().map(|(_, call)| call);
        let needs = calls.flat_map(|call| call.threads().map(|it| (it, call.entry.time_before())));
        self.watch.trails.extend(&earliest(needs), &self.history);
        let order = |(number, call): (u32, SlowCall)| Order {
            number,
            end: call.ended,
            trigger: Trigger::Slow {
                inside: self.inside_of(&call),
                needed_slots: self.history.progress_since(call.entry.time_before()),
                call: Box::new(call),
            },
        };
        admitted.into_iter().map(order).collect()
    }

    fn inside_of(&self, call: &SlowCall) -> Copied {
        let mut inside = Copied::default();
        let overlaps =
            |run: &&Run| run.ended() >= call.entry.time_before() && run.time_before() <= call.ended;
        for thread in call.threads().collect::<FxHashSet<_>>() {
            if let Some(trail) = self.watch.trails.by_thread.get(&thread) {
                inside
                    .runs
                    .extend(trail.runs.iter().filter(overlaps).cloned());
                inside.horizon = inside.horizon.max(trail.horizon);
            }
        }
        inside
    }

    fn unreported_drops(&self) -> Vec<(u32, u64)> {
        (self.recording.shared.threads.iter())
            .filter(|slot| slot.lost.load(Relaxed) != 0)
            .map(|slot| (slot.tid.load(Relaxed), slot.lost.swap(0, SeqCst).into()))
            .collect()
    }

    fn context<'a>(&self, runs: impl Iterator<Item = &'a Run>) -> Context {
        let (mut threads, mut first) = (FxHashMap::default(), u64::MAX);
        for run in runs {
            let id = run.heading.writer.id;
            let describe = || {
                (
                    self.threads.life(id, self.history.whole_until),
                    self.threads.image(id).clone(),
                )
            };
            threads.entry(id).or_insert_with(describe);
            first = first.min(run.began());
        }
        let stalls = (self.stalls.iter().cloned()).chain(self.history.breaks.times());
        let mut stalls: Vec<_> = stalls.filter(|stall| stall.end >= first).collect();
        stalls.sort_by_key(|stall| stall.start);
        Context {
            threads,
            stalls,
            sightings: self.sightings.since(first),
            catalog: self.catalog.clone(),
            syscalls: self.syscalls.clone(),
            clock: self.clock,
            header: self.header.clone(),
            cpus: self.recording.pool.len(),
        }
    }
}
