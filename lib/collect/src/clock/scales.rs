//! Which scale a record's stamps are read with.

use crate::memory::Heading;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use trtools_replay::pairing::ThreadId;
use trtools_replay::scale::Scale;

/// An image, and one of the processes that run it or else all of them.
pub type Whose = (u32, Option<u32>);

/// The scales that are in force. They change only between events, so workers share a copy.
#[derive(Clone)]
pub struct Scales {
    pub(super) counter: Option<Scale>,
    /// `CLOCK_MONOTONIC` at time zero.
    pub(super) zero: u64,
    /// For processes in other time namespaces: by how much their `CLOCK_MONOTONIC` is ahead of ours.
    pub(super) offsets: Arc<FxHashMap<Whose, i64>>,
    /// While stamps can't be trusted: the time that all events get.
    pub(super) stands_at: Option<u64>,
}

impl Scales {
    /// The scale for a record's stamps.
    #[inline]
    pub fn of(&self, heading: &Heading) -> Scale {
        (heading.scale)
            .or(self.stands_at.map(Scale::standing_at))
            .unwrap_or_else(|| self.if_trusted(heading))
    }

    /// The same, supposing that they are right.
    #[inline]
    pub fn if_trusted(&self, heading: &Heading) -> Scale {
        (self.counter.filter(|_| !heading.is_monotonic())).unwrap_or_else(|| {
            Scale::nanoseconds(
                self.zero
                    .wrapping_add_signed(self.offset(heading.writer.id)),
            )
        })
    }

    pub(super) fn offset(&self, id: ThreadId) -> i64 {
        let find = |pid| self.offsets.get(&(id.image, pid)).copied();
        find(Some(id.pid)).or_else(|| find(None)).unwrap_or(0)
    }
}
