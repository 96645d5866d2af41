//! Tells when a record can be taken ahead of older ones.
//!
//! A record names the one before it of the same thread. Threads whose ids have the same low bits
//! share one such *chain*, since they share the word in which the runtime keeps its end.

use crate::memory::Heading;
use rustc_hash::FxHashMap;
use trtools_runtime::layout::THREAD_SLOTS;

/// By chain: the order of the latest record that was taken.
#[derive(Default)]
pub struct Links(FxHashMap<u32, u32>);

/// The chain that a record is on.
pub fn chain_of(heading: &Heading) -> u32 {
    heading.writer.id.tid % THREAD_SLOTS
}

impl Links {
    /// Notes that a record has been taken.
    pub fn note(&mut self, heading: &Heading) {
        self.0.insert(chain_of(heading), heading.order);
    }

    /// Whether the record before this one is the latest that was taken of its chain. If that
    /// one was begun and never written, this stays false, and the merge takes the record in its turn.
    pub fn is_next(&self, heading: &Heading) -> bool {
        // The first record of a chain has 0 for the one before.
        heading.previous == Some(self.0.get(&chain_of(heading)).copied().unwrap_or(0))
    }
}
