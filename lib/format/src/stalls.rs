//! The intervals in which the coarse clock stood still.

use std::collections::BTreeMap;
use std::ops::Range;

/// The stalls that a reader has been told of and has not passed. Each is told
/// before the events in it, and perhaps early or more than once.
#[derive(Default)]
pub struct Stalls(BTreeMap<u64, u64>);

impl Stalls {
    /// Adds one.
    pub fn note(&mut self, stall: Range<u64>) {
        self.0.insert(stall.start, stall.end);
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
