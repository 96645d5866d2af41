//! The collector's hot loop. It takes ordinary entries, exits and tail calls, and stops at
//! any other event. It is only a shortcut: `thread` would pair the same events in the same way.

use super::stack::{Frame, KEY_SHIFT, MAX_CHAIN, SPECIAL, Stack};
use super::{KIND, entry_address};
use crate::catalog::SlotCatalog;
use crate::prefetch::prefetch;
use crate::scale::Epoch;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use trtools_format::trace::{ChunkBuilder, Ending};
use trtools_runtime::layout::{ENTER, EXIT, Event, KIND_BITS, STACK_BITS, TAIL};

/// How far ahead events are fetched from the core that wrote them.
const AHEAD: usize = 64;

/// What the loop needs for tail calls.
pub struct Jumps<'a> {
    pub catalog: &'a SlotCatalog,
    pub traced_addresses: &'a FxHashMap<u32, u32>,
}

/// Marks the rarer paths, so that the others get the registers.
#[cold]
fn rare() {}

/// Returns how many events it took. It makes no calls, so that its state stays in registers.
#[inline(never)]
pub fn take(
    events: &[Event],
    epoch: Epoch,
    jumps: &Jumps,
    stack: &mut Stack,
    next_call: &mut u64,
    builder: &mut ChunkBuilder,
) -> usize {
    let (frames, mut open, reach) = (&mut stack.frames[..], stack.open, stack.reach << KEY_SHIFT);
    // The calls up to here began before the run, and their ends take operands.
    let earlier = open - builder.open_in_run();
    // A chain of tail calls may hold one with a `--slower` limit, whose end must be checked.
    let may_end_chains = stack.beginnings.is_empty();
    let mut burst = builder.burst();
    let mut call = *next_call;
    let mut rest = events;
    let last = frames.len().saturating_sub(1);
    while let [event, after @ ..] = rest
        && open < last
    {
        prefetch(rest.as_ptr().wrapping_add(AHEAD));
        let word = event.word.load(Relaxed);
        let address = event.place.load(Relaxed) << KEY_SHIFT;
        let time = epoch.time(event.time.load(Relaxed));
        let index = word >> KIND_BITS;
        let key = address | u64::from(index);
        let top = &frames[open];
        if word & KIND == ENTER {
            if top.floor.wrapping_sub(key) > reach || !burst.try_enter(time, index) {
                rare();
                break;
            }
            frames[open + 1] = Frame {
                key,
                floor: address,
                call,
                chain: 0,
                jumped: false,
            };
            (open, call) = (open + 1, call + 1);
        } else if word & KIND == EXIT && key == top.key {
            if open <= earlier || !burst.try_end(time, Ending::Exit) {
                rare();
                break;
            }
            open -= 1;
        } else {
            rare();
            let chain = top.chain as usize + 1;
            match jumps.classify(event, after.first(), top) {
                Step::Ends(how)
                    if may_end_chains
                        && open >= earlier + chain
                        && burst.try_end_all(time, how, chain) =>
                {
                    open -= chain;
                }
                Step::Calls(callee, stamp) if burst.try_enter(epoch.time(stamp), callee) => {
                    frames[open].key |= SPECIAL;
                    frames[open + 1] = Frame {
                        key: address | SPECIAL | u64::from(callee),
                        floor: address,
                        call,
                        chain: chain as u32,
                        jumped: false,
                    };
                    (open, call) = (open + 1, call + 1);
                    rest = &after[1..];
                    continue;
                }
                _ => break,
            }
        }
        rest = after;
    }
    let progress = burst.progress;
    builder.commit(progress, open - earlier);
    (stack.open, *next_call) = (open, call);
    events.len() - rest.len()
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
