//! The collector's hot loop. It takes the events that need no thought, and
//! stops at the first that does; `thread` would do the same with any of them.

use super::stack::{Frame, KEY_SHIFT, MAX_CHAIN, SPECIAL, Stack};
use super::{KIND, entry_address};
use crate::catalog::Catalog;
use crate::prefetch::prefetch;
use crate::scale::Epoch;
use rustc_hash::FxHashSet;
use std::sync::atomic::Ordering::Relaxed;
use trtools_format::trace::{Burst, ChunkBuilder, Ending};
use trtools_runtime::layout::{ENTER, EXIT, Event, KIND_BITS, STACK_BITS, TAIL};

/// How far ahead events are fetched from the core that wrote them.
const AHEAD: usize = 64;

/// What the loop needs for tail calls.
pub struct Jumps<'a> {
    pub catalog: &'a Catalog,
    pub traced_addresses: &'a mut FxHashSet<u32>,
}

/// Returns how many events it took.
#[inline(never)]
pub fn take(
    events: &[Event],
    epoch: Epoch,
    jumps: &mut Jumps,
    stack: &mut Stack,
    next_call: &mut u64,
    builder: &mut ChunkBuilder,
) -> usize {
    let (frames, mut open, reach) = (&mut stack.frames[..], stack.open, stack.reach << KEY_SHIFT);
    // The calls up to here began before the run, and their ends take operands.
    let earlier = open - builder.open_in_run();
    // A call with a limit may be anywhere in a chain.
    let may_end_chains = stack.beginnings.is_empty();
    let mut burst = builder.burst();
    let mut call = *next_call;
    let mut rest = events;
    while let ([event, after @ ..], Some([top, next, ..])) = (rest, frames.get_mut(open..)) {
        prefetch(rest.as_ptr().wrapping_add(AHEAD));
        let (word, address) = (
            event.word.load(Relaxed),
            event.place.load(Relaxed) << KEY_SHIFT,
        );
        let time = epoch.time(event.time.load(Relaxed));
        let index = word >> KIND_BITS;
        let key = address | u64::from(index);
        if word & KIND == ENTER {
            if top.floor.wrapping_sub(key) > reach || !burst.try_enter(time, index) {
                break;
            }
            *next = Frame {
                key,
                floor: address,
                call,
                chain: 0,
                jumped: false,
            };
            (open, call, rest) = (open + 1, call + 1, after);
            continue;
        }
        if word & KIND == EXIT && key == top.key {
            if open <= earlier || !burst.try_end(time, Ending::Exit) {
                break;
            }
            (open, rest) = (open - 1, after);
            continue;
        }
        let chain = top.chain as usize + 1;
        let how = match jumps.classify(event, after.first(), top) {
            Step::Ends(how) if may_end_chains && open >= earlier + chain => how,
            Step::Calls(callee, stamp) if burst.try_enter(epoch.time(stamp), callee) => {
                top.key |= SPECIAL;
                let key = address | SPECIAL | u64::from(callee);
                *next = Frame {
                    key,
                    floor: address,
                    call,
                    chain: top.chain + 1,
                    jumped: false,
                };
                (open, call, rest) = (open + 1, call + 1, &after[1..]);
                continue;
            }
            _ => break,
        };
        if !end_all(&mut burst, time, how, chain) {
            break;
        }
        (open, rest) = (open - chain, after);
    }
    let progress = burst.progress;
    builder.commit(progress, open - earlier);
    (stack.open, *next_call) = (open, call);
    events.len() - rest.len()
}

#[inline]
fn end_all(burst: &mut Burst, time: u64, how: Ending, calls: usize) -> bool {
    let before = burst.progress;
    let ended = (0..calls).all(|_| burst.try_end(time, how));
    if !ended {
        burst.progress = before;
    }
    ended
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
    #[inline(never)]
    fn classify(&mut self, event: &Event, next: Option<&Event>, top: &Frame) -> Step {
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
            Some(jump) if shape.symbols.contains(&jump.target) => {}
            None if entry_address(next_place, shape) == target => {
                self.traced_addresses.insert(target);
            }
            _ => return Step::Unclear,
        }
        Step::Calls(callee, next.time.load(Relaxed))
    }
}
