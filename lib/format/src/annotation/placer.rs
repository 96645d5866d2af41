//! Finds each annotation's place among the events that the filters have left.

use super::{Annotation, EventKey, Scope};
use crate::events::Event;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// An annotation, and where it belongs in a batch of events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed {
    /// The index of the event that it precedes or is attached to, or the batch's length.
    pub index: usize,
    /// What belongs there.
    pub annotation: Annotation,
}

/// Holds annotations until their events come.
#[derive(Default)]
pub struct Placer {
    /// By when they are due, and then in the order of their coming.
    by_time: BTreeMap<(u64, u64), Annotation>,
    added: u64,
    by_event: FxHashMap<EventKey, Vec<Annotation>>,
    /// For each kind that covers all threads, the end of the latest that was placed.
    placed_until: FxHashMap<u64, u64>,
}

impl Placer {
    /// Adds one, no later than the batch that it belongs in.
    pub fn add(&mut self, annotation: Annotation) {
        match annotation.event {
            Some(key) => self.by_event.entry(key).or_default().push(annotation),
            None => {
                _ = self
                    .by_time
                    .insert((due_time(&annotation), self.added), annotation)
            }
        }
        self.added += 1;
    }

    /// Returns the annotations that belong among the next events, in order. No later batch
    /// has an event before `complete_until`, so what still waits for such an event is dropped.
    pub fn place(&mut self, events: &[Event], complete_until: u64) -> Vec<Placed> {
        let mut placed = Vec::new();
        // Filters can hold many back for long, so those that can't be due are not looked at.
        let latest = complete_until.max(events.last().map_or(0, |last| last.time));
        let later = self.by_time.split_off(&(latest, u64::MAX));
        for (key @ (due, _), annotation) in std::mem::replace(&mut self.by_time, later) {
            let end = annotation.times.end;
            let index = events.partition_point(|event| event.time < due);
            let (is_shown, must_wait) = match (annotation.kind.scope, events.get(index)) {
                (Scope::AllThreads, Some(next)) => {
                    (next.time < end && self.is_first_copy(&annotation), false)
                }
                (Scope::AllThreads, None) => (false, end > complete_until),
                (_, Some(_)) => (true, false),
                (_, None) => (due <= complete_until, due > complete_until),
            };
            if is_shown {
                placed.push(Placed { index, annotation });
            } else if must_wait {
                self.by_time.insert(key, annotation);
            }
        }
        if !self.by_event.is_empty() {
            for (index, event) in events.iter().enumerate() {
                let attached = self.by_event.remove(&EventKey::of(event));
                let attached = attached.into_iter().flatten();
                placed.extend(attached.map(|annotation| Placed { index, annotation }));
            }
            self.by_event.retain(|key, _| key.time >= complete_until);
        }
        placed.sort_by_key(|each| each.index);
        placed
    }

    /// Every chunk with an event in an interval of all threads has a copy of its annotation.
    fn is_first_copy(&mut self, annotation: &Annotation) -> bool {
        let until = self.placed_until.entry(annotation.kind.number).or_default();
        let is_first = annotation.times.end > *until;
        *until = annotation.times.end.max(*until);
        is_first
    }
}

/// An annotation goes before the first event at this time or later. A thread's interval is
/// recorded only once it is over, so its end is the earliest that a reader surely has it.
fn due_time(annotation: &Annotation) -> u64 {
    match annotation.kind.scope {
        Scope::AllThreads => annotation.times.start,
        _ => annotation.times.end,
    }
}
