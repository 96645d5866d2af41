//! Gives each group of value slots to the event that follows it.
//!
//! A signal handler may write groups and events of its own in the middle of one. They are
//! finished before the thread goes on, so the slots that are still waiting form a stack.

use super::plain::AHEAD;
use super::stack::{Frame, KEY_SHIFT, Stack};
use super::thread::Replayer;
use super::{KIND, Replay, Stamps, Writer};
use crate::catalog::values::{END_OF_SYSCALL_WITH_RESULT, Values};
use crate::prefetch::prefetch;
use std::sync::atomic::Ordering::Relaxed;
use trtools_format::trace::{ChunkBuilder, Ending};
use trtools_format::values::{Item, Items};
use trtools_runtime::layout::values::*;
use trtools_runtime::layout::{ENTER, EXIT, Event, JUMP, KIND_BITS};

/// More are left only by handlers that never returned, or by garbage.
const MOST_WAITING: usize = 1 << 12;

/// A value slot's position in its group.
pub fn position_in_group(word: u32) -> usize {
    ((word % (1 << HOLDS_SHIFT)) >> POSITION_SHIFT) as usize
}

/// A value slot's `HOLDS_` or `ENDS_` constant.
pub(super) fn holding(word: u32) -> u32 {
    (word % (1 << LENGTH_SHIFT)) >> HOLDS_SHIFT
}

/// A thread's value slots, until their event comes.
#[derive(Default)]
pub struct Waiting {
    /// The word and place of each.
    slots: Vec<(u32, u64)>,
    /// The string that is being put together.
    text: Vec<u8>,
    /// The latest group that was read.
    pub items: Items,
    /// While a return is being paired: how its result was captured, as in the catalog. Otherwise 0.
    pub result_method: u32,
}

impl Waiting {
    pub fn push(&mut self, slot: &Event) {
        let begins_group = position_in_group(slot.word.load(Relaxed)) == 0;
        if self.slots.len()
            >= if begins_group {
                MOST_WAITING
            } else {
                2 * MOST_WAITING
            }
        {
            self.slots.clear();
        }
        (self.slots).push((slot.word.load(Relaxed), slot.place.load(Relaxed)));
    }

    pub fn clear(&mut self) {
        self.slots.clear();
    }

    /// Reads the latest group into [`Self::items`], and returns how many slots it has.
    /// Unless it is whole and has `expected` items, it gives none.
    pub fn read_group(&mut self, expected: usize) -> usize {
        self.items.clear();
        let Some(&(last, _)) = self.slots.last().filter(|_| expected > 0) else {
            return 0;
        };
        let group = &self.slots[self.slots.len().saturating_sub(position_in_group(last) + 1)..];
        let (text, mut is_whole) = (&mut self.text, true);
        text.clear();
        for (position, &(word, place)) in group.iter().enumerate() {
            is_whole &= position_in_group(word) == position;
            let length = ((word & VALUE_DETAILS) >> LENGTH_SHIFT).min(8) as usize;
            text.extend_from_slice(&place.to_le_bytes()[..length]);
            self.items.push(match holding(word) {
                HOLDS_PIECE => continue,
                HOLDS_WORD => Item::Word(place),
                holds @ (HOLDS_END | HOLDS_CUT) => Item::Text(text, holds == HOLDS_CUT),
                _ => Item::Unreadable,
            });
            text.clear();
        }
        if !is_whole || self.items.count() != expected {
            self.items.clear();
        }
        group.len()
    }

    /// Removes the group that has been read, now that its event has been taken.
    pub fn drop_group(&mut self, slots: usize) {
        self.slots.truncate(self.slots.len().saturating_sub(slots));
    }
}

impl Replay {
    /// Gives a thread's next event these value slots, in place of any that came before it.
    pub fn give_values(&mut self, writer: &Writer, slots: &[Event]) {
        let Some(first) = slots.first() else {
            return;
        };
        let index = self.thread_for(writer, super::place_of(first));
        if let Some(thread) = &mut self.roster.threads[index] {
            thread.values.clear();
            slots.iter().for_each(|slot| thread.values.push(slot));
        }
    }
}

impl Replayer<'_> {
    /// Pairs an event of `function` that has a group of values, by calling `pair`.
    /// Returns false, as that does, if the event is not for a worker.
    pub fn with_group(
        &mut self,
        word: u32,
        function: u32,
        pair: impl Fn(&mut Self) -> bool,
    ) -> bool {
        let ends = self.catalog.values.of(function);
        let (expected, result_method) = match word & KIND {
            ENTER => (ends.entry.items, 0),
            JUMP => (0, 0),
            _ if word == END_OF_SYSCALL_WITH_RESULT => (1, ends.result_method),
            _ => (ends.exit.items, ends.result_method),
        };
        let slots = self.thread.values.read_group(expected);
        self.thread.values.result_method = result_method;
        let is_taken = pair(self);
        self.thread.values.result_method = 0;
        if is_taken && word & KIND == ENTER {
            self.write_values(ends.entry.shape);
        }
        self.thread
            .values
            .drop_group(if is_taken { slots } else { 0 });
        is_taken
    }

    /// Adds the result that is being paired to the end of a call of `function`, if it is that call's too.
    pub fn write_result(&mut self, function: u32, how: Ending) {
        let method = self.thread.values.result_method;
        if method != 0 && how == Ending::Exit {
            let ends = self.catalog.values.of(function);
            if ends.result_method == method {
                self.write_values(ends.exit.shape);
            }
        }
    }

    fn write_values(&mut self, shape: u32) {
        if shape != 0 {
            let shapes = &self.catalog.values.shapes;
            (self.builder).add_values(shape, &self.thread.values.items, shapes);
        }
    }
}

/// A shortcut like [`super::plain`], for ordinary entries and exits that directly follow their groups
/// of words. Returns how many slots it took.
#[inline(never)]
pub fn take_quickly(
    events: &[Event],
    stamps: Stamps,
    values: &Values,
    stack: &mut Stack,
    next_call: &mut u64,
    builder: &mut ChunkBuilder,
) -> usize {
    let (mut open_in_run, mut rest) = (builder.open_in_run(), events);
    let mut burst = builder.burst();
    let mut take_next = |events: &[Event]| {
        prefetch(events.as_ptr().wrapping_add(AHEAD));
        let is_word = |(slot, position): &(&Event, u32)| {
            slot.word.load(Relaxed) == VALUE_SLOT | position << POSITION_SHIFT
        };
        let count = events
            .iter()
            .zip(0..QUICK_VALUES)
            .take_while(is_word)
            .count();
        let event = events.get(count)?;
        // Any other flag puts the index out of range.
        let word = event.word.load(Relaxed) ^ VALUED;
        let (function, is_entry) = (word >> KIND_BITS, word & KIND == ENTER);
        let ends = values.ends.get(function as usize)?;
        let end = if is_entry { ends.entry } else { ends.exit };
        let time = stamps.epoch.time(event.time.load(Relaxed));
        if end.items != count
            || time > stamps.now
            || end.shape != 0 && !burst.has_room_for(end.shape)
        {
            return None;
        }
        let address = event.place.load(Relaxed) << KEY_SHIFT;
        let (key, top) = (address | u64::from(function), &stack.frames[stack.open]);
        if is_entry {
            let is_callee = top.floor.wrapping_sub(key) <= stack.reach << KEY_SHIFT;
            (is_callee && burst.try_enter(time, function)).then_some(())?;
            stack.push(Frame::plain(key, address, *next_call));
            (open_in_run, *next_call) = (open_in_run + 1, *next_call + 1);
        } else {
            let is_return = word & KIND == EXIT && top.key == key && open_in_run > 0;
            (is_return && burst.try_end(time, Ending::Exit)).then_some(())?;
            (open_in_run, stack.open) = (open_in_run - 1, stack.open - 1);
        }
        if end.shape != 0 {
            let words = events[..count].iter().map(|slot| slot.place.load(Relaxed));
            burst.add_words(end.shape, words);
        }
        Some(count + 1)
    };
    while let Some(taken) = take_next(rest) {
        rest = &rest[taken..];
    }
    let progress = burst.progress;
    builder.commit(progress, open_in_run);
    events.len() - rest.len()
}
