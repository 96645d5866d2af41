//! What the merge needs of a lane, whichever runtime wrote it.

use super::Heading;
use std::sync::atomic::Ordering::Relaxed;
use trtools_runtime::layout::{Event, RECORD_EVENT, Record};

pub(super) const EVENT_BYTES: u32 = size_of::<Event>() as u32;
pub(super) const RECORD_BYTES: u32 = size_of::<Record>() as u32;
pub(crate) const RECORD_SLOTS: usize = size_of::<Record>() / size_of::<Event>();

/// How many of `slots` come before the first that begins a record.
pub fn events_before_record(slots: &[Event]) -> usize {
    let is_record = |slot: &Event| slot.word.load(Relaxed) == RECORD_EVENT;
    slots.iter().position(is_record).unwrap_or(slots.len())
}

/// A private copy of an event.
pub fn copy_event(event: &Event) -> Event {
    Event {
        place: event.place.load(Relaxed).into(),
        time: event.time.load(Relaxed).into(),
        word: event.word.load(Relaxed).into(),
    }
}

/// What a [`LaneReader`] has come to.
pub enum Next<'a> {
    /// The end of what was written when it last looked.
    End,
    /// A record.
    Record(Heading),
    /// Slots up to the end of a buffer. The first is an event, and any other may begin a record.
    Events(&'a [Event]),
    /// One slot that makes no sense.
    Garbage,
}

/// The collector's place in a lane.
pub trait LaneReader<'a>: Send {
    /// The CPU whose events the lane has. A CPU may have several lanes.
    fn cpu(&self) -> u32;

    /// Whether workers may drain it, which is so for at most one of a CPU's lanes.
    /// Its records must say which came before them.
    fn is_for_workers(&self) -> bool {
        false
    }

    /// Finds how far the writers have got, and returns the share of the lane that is waiting.
    /// If the cursor makes no sense, it starts the lane afresh and returns `None`.
    fn look(&mut self) -> Option<f32>;

    /// What comes next.
    fn peek(&mut self) -> Next<'a>;

    /// Moves past the record that comes next, to its first event. A kernel's
    /// record has no event, and is followed by a slot with the task's name, which is returned.
    fn skip_record(&mut self) -> Option<&'a Event>;

    /// Moves past some events, and gives their room back to the writers. Returns whether
    /// that freed enough to be worth waking any that wait.
    fn advance(&mut self, slots: usize) -> bool;
}
