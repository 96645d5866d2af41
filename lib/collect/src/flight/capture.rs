//! Copies out of the ring what a snapshot needs, before it is overwritten.

use super::FlightRecorder;
use super::decode::Contents;
use super::excerpt::Excerpt;
use super::history::Copied;
use super::run::{count_events, has_event};
use super::snapshots::Snapshot;
use super::watch::{SlowCall, earliest};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use trtools_cli::warn;
use trtools_replay::pairing::ThreadId;
use trtools_replay::store::{Reason, Totals};
use trtools_runtime::layout::Event;

impl FlightRecorder {
    /// Saves a snapshot for each slow call that has been found, and for each request.
    pub(super) fn take_snapshots(&mut self) {
        let mut slow = std::mem::take(&mut self.watch.slow);
        slow.sort_by_key(|call| call.ended);
        let mut admitted: Vec<(u32, SlowCall)> = Vec::new();
        for call in slow {
            if let Some(number) = self.snapshots.admit(Some(call.took())) {
                admitted.retain(|&(replaced, _)| replaced != number);
                admitted.push((number, call));
            }
        }
        // The calls' own events are saved first, since copying everything takes longer.
        let calls = admitted.iter().map(|(_, call)| call);
        let needs = calls.flat_map(|call| call.threads().map(|it| (it, call.entry.time_before())));
        self.watch.trails.extend(&earliest(needs), &self.history);
        for (number, call) in admitted {
            self.save_slow_call(number, &call);
        }
        for (reason, time) in std::mem::take(&mut self.requests) {
            if let Some(number) = self.snapshots.admit(None) {
                let contents = self.contents(self.excerpt(time, None));
                self.snapshots.save(Snapshot {
                    number,
                    reason,
                    contents,
                    shortfall: None,
                });
            }
        }
    }

    /// Writes the newest events as OUT.
    pub(super) fn write_newest(&mut self) -> io::Result<Totals> {
        let excerpt = self.excerpt(self.history.whole_until, None);
        let runs = || excerpt.pieces.iter().map(|piece| &piece.run);
        let held = count_events(runs().filter(|run| has_event(&run.heading)));
        let overwritten = match excerpt.times.start {
            0 => 0,
            _ => self
                .history
                .events()
                .saturating_sub(held + u64::from(self.flight.messages.load(Relaxed))),
        };
        let lost_earlier = (self.history.drained.lost)
            .saturating_sub(runs().map(|run| u64::from(run.heading.lost)).sum());
        if overwritten > 0 && held < self.size.events {
            warn(format_args!(
                "the ring held only {held} of {} events, since each change of thread on a CPU takes the room of three; raise --ring",
                self.size.events
            ));
        }
        let mut contents = self.contents(excerpt);
        let drops = self
            .recording
            .shared
            .threads
            .iter()
            .filter(|slot| slot.lost.load(Relaxed) != 0);
        contents.drops = drops
            .map(|slot| (slot.tid.load(Relaxed), slot.lost.swap(0, SeqCst).into()))
            .collect();
        let (totals, _) = contents.write(self.out.clone())?;
        Ok(Totals {
            overwritten,
            lost: totals.lost + lost_earlier,
            ..totals
        })
    }

    fn save_slow_call(&mut self, number: u32, call: &SlowCall) {
        let mut inside = Copied::default();
        for thread in call.threads().collect::<FxHashSet<_>>() {
            if let Some(trail) = self.watch.trails.by_thread.get(&thread) {
                inside.runs.extend_from_slice(&trail.runs);
                inside.horizon = inside.horizon.max(trail.horizon);
            }
        }
        let excerpt = self.excerpt(call.ended, Some((call, inside)));
        let shortfall = excerpt.missing.map(|missing| {
            let bytes = self.history.progress_since(call.entry.time_before()) * size_of::<Event>() as u64;
            format!(
                "that call began before the oldest event in the ring, so {:.3} ms of its inside is marked as a gap; \
                 --ring {}M would have held it",
                missing as f64 / 1e6,
                (bytes + bytes / 8).div_ceil(1 << 20),
            )
        });
        let mut contents = self.contents(excerpt);
        contents.slow_place = Some(call.entry.first().place.load(Relaxed));
        let reason = Reason::Slow {
            name: self.catalog.functions[call.function as usize].name.clone(),
            call: 0,
            began: call.entry.began(),
            took: call.took(),
        };
        self.snapshots.save(Snapshot {
            number,
            reason,
            contents,
            shortfall,
        });
    }

    fn excerpt(&self, end: u64, slow: Option<(&SlowCall, Copied)>) -> Excerpt {
        // Enough to show what other threads did just afterwards, such as leaving a function that held a lock.
        const AFTERWARDS: u64 = 1_000_000;
        let (around, until) = self.history.around(end, self.size.events);
        let until = until
            .min(end + AFTERWARDS)
            .min(self.history.whole_until.max(end));
        Excerpt::new(around, end, until, self.size.events, slow)
    }

    fn contents(&self, mut excerpt: Excerpt) -> Contents {
        let (mut lives, now) = (FxHashMap::default(), self.clock.now());
        for piece in &excerpt.pieces {
            let id: ThreadId = piece.run.heading.writer.id;
            lives
                .entry(id)
                .or_insert_with(|| self.threads.life(id, now.min(excerpt.times.end)));
        }
        excerpt.mark_starts(|run| lives[&run.heading.writer.id].began);
        let first = excerpt.pieces.iter().map(|piece| piece.run.began()).min();
        let stalls = self.stalls.iter().filter(|stall| Some(stall.end) >= first);
        Contents {
            threads: (lives
                .into_iter()
                .map(|(id, life)| (id, life, self.threads.image(id).clone())))
            .collect(),
            slow_place: None,
            stalls: stalls.cloned().collect(),
            drops: Vec::new(),
            until: excerpt.times.end,
            pieces: excerpt.pieces,
            catalog: self.catalog.clone(),
            syscalls: self.syscalls.clone(),
            clock: self.clock,
            header: self.header.clone(),
            cpus: self.recording.pool.len(),
        }
    }
}
