//! Private copies of what a writer says about itself.

use crate::clock::Clock;
use byteorder::{ByteOrder, NativeEndian};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::pairing::{ThreadId, Writer};
use trtools_replay::scale::Scale;
use trtools_runtime::layout::kernel::{DETAIL_ENDED, NAME_BYTES};
use trtools_runtime::layout::pool::{DETAIL_CHAINED, DETAIL_SLOW, DETAIL_WAITED, wait_from_word};
use trtools_runtime::layout::*;

/// A record without its event, copied out of shared memory.
#[derive(Clone, Copy)]
pub struct Heading {
    /// One of the `RECORD_` constants.
    pub kind: u32,
    /// Who wrote it.
    pub writer: Writer,
    /// How many events its thread dropped just before it.
    pub lost: u32,
    /// How long its thread had just waited for the collector, in the units of its stamps.
    pub(crate) waited: u64,
    /// Its number in the sequence that all records share.
    pub(crate) order: u32,
    /// The number of its thread's previous record, if it says.
    pub(crate) previous: Option<u32>,
    /// The whole stamp of its event.
    pub(crate) stamp: u64,
    /// The scale for its stamps, if it has been kept from a time when another may have been in force.
    pub(crate) scale: Option<Scale>,
    details: u32,
}

impl Heading {
    pub(super) fn read(record: &Record) -> Self {
        let details = record.details.load(Relaxed);
        let (high, low) = (record.epoch.load(Relaxed), record.event.time.load(Relaxed));
        let (lost, waited) = match (record.lost.load(Relaxed), details & DETAIL_WAITED) {
            (lost, 0) => (lost, 0),
            (length, _) => (0, wait_from_word(length)),
        };
        Self {
            kind: record.kind.load(Relaxed),
            writer: Writer {
                id: ThreadId {
                    image: record.image.load(Relaxed),
                    pid: record.pid.load(Relaxed),
                    tid: record.tid.load(Relaxed),
                },
                cpu: details & DETAIL_CPU,
                thread_pointer: record.thread_pointer.load(Relaxed),
                resumes: details >> DETAIL_RESUMES_SHIFT,
            },
            lost,
            waited,
            order: record.order.load(Relaxed),
            previous: (details & DETAIL_CHAINED != 0).then(|| record.spare.load(Relaxed)),
            stamp: u64::from(high) << 32 | u64::from(low),
            scale: None,
            details,
        }
    }

    /// Whether its stamps are from `CLOCK_MONOTONIC`, and not from the cycle counter.
    pub(crate) fn is_monotonic(&self) -> bool {
        self.details & DETAIL_NANOSECONDS != 0
    }

    /// The time of its event in the trace.
    pub(crate) fn time(&self, clock: &Clock) -> u64 {
        clock.scale_of(self).time(self.stamp)
    }

    /// The interval in which its thread waited for the collector, if it did.
    pub(crate) fn wait(&self, clock: &Clock) -> Option<Range<u64>> {
        if self.waited == 0 {
            return None;
        }
        let scale = clock.scale_of(self);
        let (began, ended) = (
            scale.time(self.stamp.saturating_sub(self.waited)),
            scale.time(self.stamp),
        );
        // Other CPUs' counters may be a little ahead, but a wait that ends any later is garbage.
        (ended <= clock.now() + 1_000_000).then_some(began..ended)
    }

    /// Whether its thread has found that the event begins or ends a slow call.
    pub(crate) fn is_slow(&self) -> bool {
        self.details & DETAIL_SLOW != 0
    }

    /// Whether a kernel says that the task has ended.
    pub(crate) fn has_ended(&self) -> bool {
        self.details & DETAIL_ENDED != 0
    }
}

/// The bytes of the slot in which a kernel has written a task's name.
pub fn name_in_slot(slot: &Event) -> [u8; NAME_BYTES] {
    let mut name = [0; NAME_BYTES];
    NativeEndian::write_u64(&mut name, slot.place.load(Relaxed));
    let rest = [slot.time.load(Relaxed), slot.word.load(Relaxed)];
    NativeEndian::write_u32_into(&rest, &mut name[size_of::<u64>()..]);
    name
}

/// The name of a thread or process, which ends at a NUL if it is short.
pub fn text_of_name(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}
