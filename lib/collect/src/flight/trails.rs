//! Copies of the events of threads that are in a long watched call, kept from being overwritten.

use super::history::History;
use super::run::{Run, RunId, ThreadKey, count_events, merge};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::Ordering::SeqCst;
use trtools_runtime::layout::{Shared, THREAD_SLOTS};

/// What has been copied of one thread.
#[derive(Default)]
pub struct Trail {
    /// In order.
    pub runs: Vec<Run>,
    /// From this time on, none of its events was overwritten before it was copied.
    pub horizon: u64,
    /// The times that the copies have covered.
    copied: Option<(u64, u64)>,
}

pub struct Trails {
    shared: &'static Shared,
    pub by_thread: FxHashMap<ThreadKey, Trail>,
}

impl Trails {
    pub fn new(shared: &'static Shared) -> Self {
        Self {
            shared,
            by_thread: FxHashMap::default(),
        }
    }

    /// Brings the trails of some threads up to date, each from the time that is given for it.
    pub fn extend(&mut self, wanted: &FxHashMap<ThreadKey, u64>, history: &History) {
        let (mut from, mut cpus) = (u64::MAX, Some(FxHashSet::default()));
        for (&thread, &time) in wanted {
            let trail = self.by_thread.entry(thread).or_default();
            let covered = trail
                .copied
                .filter(|&(start, end)| (start..=end).contains(&time));
            from = from.min(covered.map_or(time, |(_, end)| end));
            trail.copied = Some((
                covered.map_or(time, |(start, _)| start),
                history.looked_at(),
            ));
            // A thread that has written no record since can only have added to its latest run.
            let latest = RunId::whole(
                self.shared.threads[(thread.1 % THREAD_SLOTS) as usize]
                    .order
                    .load(SeqCst),
            );
            match (
                trail
                    .runs
                    .last()
                    .filter(|run| covered.is_some() && run.id == latest),
                &mut cpus,
            ) {
                (Some(run), Some(cpus)) => {
                    cpus.extend(run.may_grow.then_some(run.heading.writer.cpu))
                }
                _ => cpus = None,
            }
        }
        if wanted.is_empty() {
            return;
        }
        let has_cpu = |cpu| cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu));
        let copied = history.of_threads(&wanted.keys().copied().collect(), from, has_cpu);
        let mut grown = FxHashSet::default();
        for run in copied.runs {
            grown.insert(run.thread());
            self.by_thread
                .entry(run.thread())
                .or_default()
                .runs
                .push(run);
        }
        for (thread, trail) in &mut self.by_thread {
            if wanted.contains_key(thread) {
                trail.horizon = trail.horizon.max(copied.horizon);
            }
            if grown.contains(thread) {
                trail.runs = merge(std::mem::take(&mut trail.runs));
            }
        }
    }

    /// Keeps only the trails of the `wanted` threads, each from the time that is given for it.
    pub fn trim(&mut self, wanted: &FxHashMap<ThreadKey, u64>) {
        self.by_thread.retain(|thread, trail| {
            let Some(&time) = wanted.get(thread) else {
                return false;
            };
            // The latest run stays, to show whether the next follows on from it.
            let stale = trail.runs.partition_point(|run| run.ended() < time);
            trail
                .runs
                .drain(..stale.min(trail.runs.len().saturating_sub(1)));
            if let Some((start, end)) = &mut trail.copied {
                *start = time.clamp(*start, *end);
            }
            true
        });
    }

    /// If all trails together have more than `capacity` events: the thread with the longest, and the time of its middle.
    pub fn longest_if_over(&self, capacity: u64) -> Option<(ThreadKey, u64)> {
        let lengths = self
            .by_thread
            .values()
            .map(|trail| count_events(&trail.runs));
        if lengths.sum::<u64>() <= capacity {
            return None;
        }
        let (&thread, trail) = self
            .by_thread
            .iter()
            .max_by_key(|(_, trail)| count_events(&trail.runs))?;
        Some((thread, trail.runs.get(trail.runs.len() / 2)?.ended()))
    }
}
