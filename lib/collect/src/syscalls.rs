//! The system calls that a follower, which watches the programs through ptrace, writes to the queue.

use crate::memory::{Heading, copy_event, text_of_name};
use byteorder::{ByteOrder, NativeEndian};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::calls::SYSCALL_SOURCE;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::{Replay, Stamps};
use trtools_runtime::layout::*;

/// The name of the follower's process.
pub const FOLLOWER: &str = "tracex-syscalls";

/// In the number that a record carries: the call is a 32-bit program's.
pub const IS_32_BIT: u32 = 1 << 31;

/// Turns the follower's records into calls.
#[derive(Clone)]
pub struct Syscalls {
    /// By a call's number: its slot, as the catalog gives it.
    slots: FxHashMap<u32, u32>,
    name: fn(u32) -> String,
}

impl Syscalls {
    /// Starts with no calls known. `name` gives the name for the number in a record.
    pub fn new(name: fn(u32) -> String) -> Self {
        Self {
            slots: FxHashMap::default(),
            name,
        }
    }

    /// Takes a record, if it is one of the follower's.
    pub fn take(&mut self, heading: &Heading, event: &Event, stamps: Stamps, replay: &mut Replay) {
        let id = heading.writer.id;
        match heading.kind {
            RECORD_THREAD_END => replay.end_observed(id.pid, id.tid, stamps.time(event)),
            RECORD_THREAD_NAME => replay.name_thread(id, &name_of_thread(heading, event)),
            _ => {
                if let Some(word) = self.word(heading, event, &mut replay.catalog) {
                    let event = Event {
                        word: word.into(),
                        ..copy_event(event)
                    };
                    replay.take_observed(&heading.writer, heading.lost, event, stamps);
                }
            }
        }
    }

    /// The word that a hook would have written, if the record is a call's entry or exit.
    pub(crate) fn word(
        &mut self,
        heading: &Heading,
        event: &Event,
        catalog: &mut SlotCatalog,
    ) -> Option<u32> {
        let kind = match heading.kind {
            RECORD_SYSCALL_ENTRY => ENTER,
            RECORD_SYSCALL_EXIT => EXIT,
            _ => return None,
        };
        Some(self.slot(event.word.load(Relaxed), catalog) + kind)
    }

    fn slot(&mut self, number: u32, catalog: &mut SlotCatalog) -> u32 {
        // A program that tries every number must not fill the memory.
        const MOST: usize = 10_000;
        let is_known = self.slots.len() < MOST || self.slots.contains_key(&number);
        let number = if is_known { number } else { !IS_32_BIT };
        *(self.slots.entry(number))
            .or_insert_with(|| catalog.add_observed(SYSCALL_SOURCE, &(self.name)(number)))
    }
}

/// The name in a [`RECORD_THREAD_NAME`], or in a `RECORD_RENAME`.
pub(crate) fn name_of_thread(heading: &Heading, event: &Event) -> String {
    let mut name = [0; 16];
    NativeEndian::write_u64_into(
        &[heading.writer.thread_pointer, event.place.load(Relaxed)],
        &mut name,
    );
    text_of_name(&name).into_owned()
}
