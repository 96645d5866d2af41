//! The collector's hot loop. It takes ordinary entries, exits and tail calls, and stops at
//! any other event. It is only a shortcut: `thread` would pair the same events in the same way.

use super::stack::{Frame, KEY_SHIFT, MAX_CHAIN, SPECIAL, Stack};
use super::{KIND, Stamps, entry_address};
use crate::catalog::SlotCatalog;
use crate::prefetch::prefetch;
use crate::scale::Epoch;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use trtools_format::trace::layout::section::LONG_DELTA;
use trtools_format::trace::{Blanks, Burst, ChunkBuilder, Ending};
use trtools_runtime::layout::{ENTER, EXIT, Event, KIND_BITS, STACK_BITS, TAIL};

/// How far ahead events are fetched from the core that wrote them.
pub const AHEAD: usize = 128;

/// What the loop needs for tail calls.
pub struct Jumps<'a> {
    pub catalog: &'a SlotCatalog,
    pub traced_addresses: &'a FxHashMap<u32, u32>,
}

/// Returns how many events it took.
#[inline(never)]
pub fn take(
    events: &[Event],
    stamps: Stamps,
    jumps: &Jumps,
    stack: &mut Stack,
    next_call: &mut u64,
    builder: &mut ChunkBuilder,
) -> usize {
    // The calls up to here began before the run, and their ends take operands.
    let earlier = stack.open - builder.open_in_run();
    // A chain of tail calls may hold one with a `--slower` limit, whose end must be checked, or with notes.
    let may_end_chains = stack.beginnings.is_empty() && stack.notes.is_empty();
    let mut calls = Calls {
        frames: &mut stack.frames[earlier..],
        open: builder.open_in_run(),
        next: *next_call,
        reach: stack.reach << KEY_SHIFT,
    };
    let mut burst = builder.burst();
    let mut rest = events;
    loop {
        let mut blanks = burst.blanks();
        let taken = calls.take_simplest(rest, &stamps.epoch, &mut blanks);
        let time = blanks.time;
        burst.keep(taken, time);
        rest = &rest[taken..];
        match calls.take_other(rest, stamps, jumps, may_end_chains, &mut burst) {
            Some(taken) => rest = &rest[taken..],
            None => break,
        }
    }
    let progress = burst.progress;
    builder.commit(progress, calls.open);
    (stack.open, *next_call) = (earlier + calls.open, calls.next);
    events.len() - rest.len()
}

/// The calls that began in this run.
struct Calls<'a> {
    /// The frame that encloses them, their own, and spare room.
    frames: &'a mut [Frame],
    /// How many are open.
    open: usize,
    /// The next one's number.
    next: u64,
    /// As [`Stack::reach`], in the units of keys.
    reach: u64,
}

impl Calls<'_> {
    /// Takes the entries and exits that each make one entry with a short delta, as nine in ten do.
    /// Returns how many it took, and moves the time of `blanks` on.
    #[inline(always)]
    fn take_simplest(&mut self, events: &[Event], epoch: &Epoch, blanks: &mut Blanks) -> usize {
        let count = events.len().min(blanks.deltas.len());
        let (events, codes, deltas) = (
            &events[..count],
            &mut blanks.codes[..count],
            &mut blanks.deltas[..count],
        );
        // Both are indexed by the number of calls that are open outside the one in question.
        let frames = Cell::from_mut(&mut *self.frames).as_slice_of_cells();
        let (callers, callees) = (&frames[..frames.len() - 1], &frames[1..]);
        let (mut open, mut call, mut before) =
            (self.open, self.next, epoch.since_start(blanks.time));
        let mut at = 0;
        while at < count {
            let event = &events[at];
            prefetch(std::ptr::from_ref(event).wrapping_add(AHEAD));
            let time = epoch.offset(event.time.load(Relaxed));
            let delta = time.wrapping_sub(before);
            if delta >= LONG_DELTA.into() {
                break;
            }
            deltas[at] = delta as u8;
            let address = event.place.load(Relaxed) << KEY_SHIFT;
            // With its kind in the top bits, only an entry's word is an index.
            let index = event.word.load(Relaxed).rotate_right(KIND_BITS);
            if let Some(&code) = blanks.enter_codes.get(index as usize) {
                let key = address | u64::from(index);
                if code == 0
                    || open >= callers.len()
                    || callers[open].get().floor.wrapping_sub(key) > self.reach
                {
                    break;
                }
                callees[open].set(Frame::plain(key, address, call));
                codes[at] = code.to_le_bytes();
                (open, call) = (open + 1, call + 1);
            } else {
                let function = index ^ EXIT.rotate_right(KIND_BITS);
                let is_exit = |top: &Cell<Frame>| top.get().key ^ address == u64::from(function);
                if function >= SPECIAL as u32
                    || !callees.get(open.wrapping_sub(1)).is_some_and(is_exit)
                {
                    break;
                }
                codes[at] = (Ending::Exit as u16).to_le_bytes();
                open -= 1;
            }
            (at, before) = (at + 1, time);
        }
        (self.open, self.next, blanks.time) = (open, call, epoch.after_start(before));
        at
    }

    /// Takes a late entry, a late exit, or what a tail call makes. Returns how many events that was.
    #[inline(always)]
    fn take_other(
        &mut self,
        events: &[Event],
        stamps: Stamps,
        jumps: &Jumps,
        may_end_chains: bool,
        burst: &mut Burst,
    ) -> Option<usize> {
        let time_of = |stamp| Some(stamps.epoch.time(stamp)).filter(|&time| time <= stamps.now);
        let (event, [top, new]) = (
            events.first()?,
            self.frames.get_mut(self.open..self.open + 2)?,
        ) else {
            return None;
        };
        let (word, stamp) = (event.word.load(Relaxed), event.time.load(Relaxed));
        let address = event.place.load(Relaxed) << KEY_SHIFT;
        let chain = top.chain as usize + 1;
        if word & KIND == ENTER {
            let key = address | u64::from(word >> KIND_BITS);
            if top.floor.wrapping_sub(key) > self.reach
                || !burst.try_enter(time_of(stamp)?, word >> KIND_BITS)
            {
                return None;
            }
            *new = Frame::plain(key, address, self.next);
            (self.open, self.next) = (self.open + 1, self.next + 1);
            return Some(1);
        }
        match jumps.classify(event, events.get(1), top) {
            Step::Ends(how)
                if may_end_chains
                    && self.open >= chain
                    && burst.try_end_all(time_of(stamp)?, how, chain) =>
            {
                self.open -= chain;
                Some(1)
            }
            Step::Calls(callee, stamp) if burst.try_enter(time_of(stamp)?, callee) => {
                top.key |= SPECIAL;
                *new = Frame::plain(address | SPECIAL | u64::from(callee), address, self.next);
                new.chain = chain as u32;
                (self.open, self.next) = (self.open + 1, self.next + 1);
                Some(2)
            }
            _ => None,
        }
    }
}

enum Step {
    /// The innermost call ends, with those that reached it by tail calls.
    Ends(Ending),
    /// It jumps to this function, whose entry is the next event and has this stamp.
    Calls(u32, u32),
    Unclear,
}

impl Jumps<'_> {
    /// Makes sense of an event that leaves a function.
    #[inline(always)]
    fn classify(&self, event: &Event, next: Option<&Event>, top: &Frame) -> Step {
        let (word, place) = (event.word.load(Relaxed), event.place.load(Relaxed));
        let index = word >> KIND_BITS;
        let jump = self
            .catalog
            .tail_calls
            .get(index as usize)
            .filter(|_| word & KIND == TAIL);
        let function = match (jump, word & KIND) {
            (Some(jump), _) => jump.function,
            (None, TAIL) => 0,
            (None, _) => index,
        };
        if function == 0
            || top.jumped
            || top.key & !SPECIAL != place << KEY_SHIFT | u64::from(function)
        {
            return Step::Unclear;
        }
        if word & KIND == EXIT {
            return Step::Ends(Ending::Exit);
        }
        if jump.is_some_and(|jump| !self.catalog.is_enabled(jump.target)) {
            return Step::Ends(Ending::Tail);
        }
        let Some(next) = next.filter(|_| top.chain < MAX_CHAIN) else {
            return Step::Unclear;
        };
        let (next_word, next_place) = (next.word.load(Relaxed), next.place.load(Relaxed));
        let callee = next_word >> KIND_BITS;
        let Some(shape) = self.catalog.shapes.get(callee as usize) else {
            return Step::Unclear;
        };
        if next_word & KIND != ENTER || next_place << KEY_SHIFT != place << KEY_SHIFT {
            return Step::Unclear;
        }
        let target = (place >> STACK_BITS) as u32;
        match jump {
            Some(jump) if shape.symbols.first() == Some(&jump.target) => {}
            None if entry_address(next_place, shape) == target
                && self.traced_addresses.contains_key(&target) => {}
            _ => return Step::Unclear,
        }
        Step::Calls(callee, next.time.load(Relaxed))
    }
}
