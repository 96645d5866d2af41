//! Sums of the annotations that a reader was given.

use crate::Readable;
use std::collections::BTreeMap;
use trtools_format::annotation::{AnnotationKind, KINDS, Placed};

/// How many annotations of each kind there were, and how long their intervals are together.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The count and the nanoseconds, by the kind's number.
    by_kind: BTreeMap<u64, (u64, u64)>,
    turned_off: BTreeMap<String, u64>,
    is_damaged: bool,
}

impl Totals {
    /// Counts the annotations of one batch.
    pub fn add(&mut self, annotations: &[Placed]) {
        for Placed { annotation, .. } in annotations {
            let (count, time) = self.by_kind.entry(annotation.kind.number).or_default();
            (*count, *time) = (*count + 1, time.saturating_add(annotation.length()));
            if annotation.kind.ends_function {
                let label = annotation.text.clone();
                self.turned_off
                    .entry(label)
                    .or_insert(annotation.times.start);
            }
        }
    }

    /// Takes note of the damage that reading one batch came across.
    pub fn add_damage(&mut self, damage: &[String]) {
        self.is_damaged |= !damage.is_empty();
    }

    /// Whether any part of the input had to be skipped, or is missing.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    /// The labels of the functions that the recorder turned off, each with the time.
    pub fn turned_off(&self) -> &BTreeMap<String, u64> {
        &self.turned_off
    }

    /// A note for the user on each kind of overhead that was seen.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        KINDS
            .iter()
            .filter(|kind| kind.is_overhead)
            .filter_map(|kind| {
                let times = match self.count(kind) {
                    0 => return None,
                    1 => "Once".to_owned(),
                    count => format!("{count} times"),
                };
                let (title, meaning, time) =
                    (kind.title?, kind.meaning?, Readable(self.time(kind)));
                Some(format!("{title} {times}, for {time} in all. {meaning}"))
            })
    }

    /// How many there were of one kind.
    pub fn count(&self, kind: &AnnotationKind) -> u64 {
        self.by_kind.get(&kind.number).map_or(0, |sums| sums.0)
    }

    /// The sum of one kind's intervals, in nanoseconds.
    pub fn time(&self, kind: &AnnotationKind) -> u64 {
        self.by_kind.get(&kind.number).map_or(0, |sums| sums.1)
    }
}
