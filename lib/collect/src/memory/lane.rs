//! Reads a CPU's buffers, which are used in a circle. Places count bytes, modulo 2^32.

use crate::sys::segment::join_record;
use std::borrow::Cow;
use trtools_runtime::layout::{BUFFER_BYTES, Event, Record};

pub const EVENT_BYTES: u32 = size_of::<Event>() as u32;
pub const RECORD_BYTES: u32 = size_of::<Record>() as u32;

/// The slot at `at`.
pub fn slot_at(lane: &[Event], at: u32) -> &Event {
    &lane[(at / EVENT_BYTES) as usize % lane.len()]
}

/// The slots from `at` up to `end`, or to the end of their buffer.
pub fn slots_from(lane: &[Event], at: u32, end: u32) -> &[Event] {
    let bytes = end.wrapping_sub(at).min(BUFFER_BYTES - at % BUFFER_BYTES);
    &lane[(at / EVENT_BYTES) as usize % lane.len()..][..(bytes / EVENT_BYTES) as usize]
}

/// A copy of the record at `at`, which may wrap around the lane's end.
pub fn record_at(lane: &[Event], at: u32) -> Record {
    let part = |index| slot_at(lane, at.wrapping_add(index as u32 * EVENT_BYTES));
    join_record(std::array::from_fn(part))
}

/// The name of a thread or process, which ends at a NUL if it is short.
pub fn name(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}
