//! The system calls that a follower, which watches the programs through ptrace, writes to the queue.

use crate::memory::{Heading, text_of_name};
use byteorder::{ByteOrder, NativeEndian};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::calls::SYSCALL_SOURCE;
use trtools_replay::pairing::{Replay, Stamps};
use trtools_runtime::layout::*;

/// In the number that a record carries: the call is a 32-bit program's.
pub const IS_32_BIT: u32 = 1 << 31;

/// Turns the follower's records into calls.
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
        let (id, place) = (heading.writer.id, event.place.load(Relaxed));
        let kind = match heading.kind {
            RECORD_SYSCALL_ENTRY => ENTER,
            RECORD_SYSCALL_EXIT => EXIT,
            RECORD_THREAD_END => return replay.end_observed(id.pid, id.tid, stamps.time(event)),
            RECORD_THREAD_NAME => {
                let mut name = [0; 16];
                NativeEndian::write_u64_into(&[heading.writer.thread_pointer, place], &mut name);
                return replay.name_thread(id, &text_of_name(&name));
            }
            _ => return,
        };
        let slot = self.slot(event.word.load(Relaxed), replay);
        let event = Event {
            place: place.into(),
            time: event.time.load(Relaxed).into(),
            word: (slot + kind).into(),
        };
        replay.take_observed(&heading.writer, heading.lost, event, stamps);
    }

    fn slot(&mut self, number: u32, replay: &mut Replay) -> u32 {
        // A program that tries every number must not fill the memory.
        const MOST: usize = 10_000;
        let is_known = self.slots.len() < MOST || self.slots.contains_key(&number);
        let number = if is_known { number } else { !IS_32_BIT };
        *(self.slots.entry(number)).or_insert_with(|| {
            replay
                .catalog
                .add_observed(SYSCALL_SOURCE, &(self.name)(number))
        })
    }
}
