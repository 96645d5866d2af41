//! The collector's hot loop. It takes the events that need no thought, and
//! stops at the first that does; `thread` would do the same with any of them.

use super::stack::{Frame, KEY_SHIFT, MAX_CHAIN, SPECIAL, Stack};
use crate::catalog::Catalog;
use crate::clock::Epoch;
use std::sync::atomic::Ordering::Relaxed;
use trtools_format::trace::{ChunkBuilder, Ending};
use trtools_runtime::layout::{ENTER, EXIT, Event, KIND_BITS, TAIL};

const KIND: u32 = (1 << KIND_BITS) - 1;
/// The address in a key.
const ADDRESS: u64 = !0 << KEY_SHIFT;

/// Returns how many events it took.
#[inline(never)]
pub fn take(
    events: &[Event],
    epoch: Epoch,
    catalog: &Catalog,
    stack: &mut Stack,
    next_call: &mut u64,
    builder: &mut ChunkBuilder,
) -> usize {
    let (frames, mut open, reach) = (&mut stack.frames[..], stack.open, stack.reach << KEY_SHIFT);
    // The calls up to here began before the run, and their ends take operands.
    let earlier = open - builder.open_in_run();
    let mut burst = builder.burst();
    let mut call = *next_call;
    let mut rest = events;
    while let ([event, after @ ..], Some([top, next, ..])) = (rest, frames.get_mut(open..)) {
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
        } else if word & KIND == EXIT && key == top.key {
            if open <= earlier || !burst.try_end(time, Ending::Exit) {
                break;
            }
            (open, rest) = (open - 1, after);
        } else if word & KIND == EXIT {
            // The end of a chain of tail calls. Its callers may have limits of their own.
            let (calls, before) = (top.chain as usize + 1, burst.progress);
            let is_chain = key | SPECIAL == top.key && !top.jumped && stack.beginnings.is_empty();
            if !(is_chain
                && open >= earlier + calls
                && (0..calls).all(|_| burst.try_end(time, Ending::Exit)))
            {
                burst.progress = before;
                break;
            }
            (open, rest) = (open - calls, after);
        } else if word & KIND == TAIL
            && let (Some(jump), [callee, after @ ..]) =
                (catalog.tail_calls.get(index as usize), after)
            && top.key & !SPECIAL == address | u64::from(jump.function)
            && !top.jumped
            && top.chain < MAX_CHAIN
            && callee.word.load(Relaxed) == jump.callee << KIND_BITS | ENTER
            && callee.place.load(Relaxed) << KEY_SHIFT == top.key & ADDRESS
            && burst.try_enter(epoch.time(callee.time.load(Relaxed)), jump.callee)
        {
            // A tail call, straight into its callee.
            top.key |= SPECIAL;
            let key = address | SPECIAL | u64::from(jump.callee);
            *next = Frame {
                key,
                floor: address,
                call,
                chain: top.chain + 1,
                jumped: false,
            };
            (open, call, rest) = (open + 1, call + 1, after);
        } else {
            break;
        }
    }
    let progress = burst.progress;
    builder.commit(progress, open - earlier);
    (stack.open, *next_call) = (open, call);
    events.len() - rest.len()
}
