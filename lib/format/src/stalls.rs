//! The intervals in which the coarse clock stood still.

use crate::annotation::Annotation;
use std::collections::BTreeMap;
use std::ops::Range;

/// The stalls that a reader knows of and has not yet passed. A trace announces each
/// stall before the events in it, perhaps long before and perhaps more than once.
#[derive(Default)]
pub struct Stalls(BTreeMap<u64, u64>);

impl Stalls {
    /// Adds one.
    pub fn note(&mut self, stall: Range<u64>) {
        self.0.insert(stall.start, stall.end);
    }

    /// Adds an annotation's interval, if its kind hides the times of the events in it.
    pub fn note_annotation(&mut self, annotation: &Annotation) {
        if annotation.kind.hides_times {
            self.note(annotation.times.clone());
        }
    }

    /// Whether none lies ahead.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The stall that `time` is in. Earlier ones are forgotten.
    pub fn around(&mut self, time: u64) -> Option<Range<u64>> {
        loop {
            let first = self.0.first_entry().filter(|first| *first.key() <= time)?;
            if time < *first.get() {
                return Some(*first.key()..*first.get());
            }
            first.remove();
        }
    }
}
