//! A call of a watched function that has not returned.
//!
//! The collector is told of its entry and of its exit. But an exception or `longjmp` gives it
//! no exit, and after a tail call the exit is another function's. So once the call is past its
//! limit, its thread's events are searched for its end, by the rules that the pairing follows.

use super::run::{Run, RunId, kind_in, stack_pointer, values_before};
use std::sync::atomic::Ordering::Relaxed;
use trtools_format::names::Mark;
use trtools_replay::catalog::{SlotCatalog, index_in, mark_in};
use trtools_runtime::layout::values::is_value_slot;
use trtools_runtime::layout::{
    ENTER, EXIT, Event, JUMP, RECORD_EVENT, SIGNAL_STACK, STACK_BITS, TAIL,
};

/// An event that is further above a call's frame than this is on another stack.
const SAME_STACK: u64 = 1 << 20;

pub struct OpenCall {
    /// Its entry alone.
    pub entry: Run,
    /// The value slots before its entry, once a search has passed that.
    pub arguments: Vec<Event>,
    /// Its function's index in the catalog.
    pub function: u32,
    /// When it passes its limit.
    pub deadline: u64,
    /// Its thread's events from this time on have not been searched.
    pub searched_until: u64,
    /// Whether its end is to be searched for before it is late.
    pub is_in_doubt: bool,
    /// Whether its thread's events are worth keeping; they are not once some had to be dropped.
    pub keeps_events: bool,
    /// The time of the latest event that is known to be inside it.
    pub last_seen: u64,
    /// The run that the search has come to, and how many of its events it has seen.
    place: Option<(RunId, usize)>,
    /// The latest event, if that was a tail call through a pointer. The next tells whether the callee is traced.
    jump: Option<Run>,
    /// Whether the search has come across missing events.
    has_holes: bool,
}

/// What a search found.
pub enum Fate {
    /// The call goes on.
    Open,
    /// The call has ended through a function that it jumped to.
    Passed(Run),
    /// The function has returned, as the collector will be told.
    Returned(Run),
    /// This is the first event after the call, which did not return.
    Unwound(Run),
    /// It ended with this tail call, to a function that is not traced.
    Jumped(Run),
    /// It has ended, perhaps among events that are missing.
    Unknown,
    /// Its process has paused its recording meanwhile, so the call has no length.
    Paused,
}

impl OpenCall {
    pub fn new(entry: Run, function: u32, limit: u64) -> Self {
        Self {
            function,
            arguments: Vec::new(),
            deadline: entry.began().saturating_add(limit),
            last_seen: entry.began(),
            searched_until: 0,
            is_in_doubt: false,
            keeps_events: true,
            place: None,
            jump: None,
            has_holes: false,
            entry,
        }
    }

    /// The time from which the search needs its thread's events.
    pub fn needs_events_from(&self) -> u64 {
        self.searched_until.max(self.entry.time_before())
    }

    /// The tail call through a pointer that is its thread's latest event, if that is one.
    pub fn take_jump(&mut self) -> Option<Run> {
        self.jump.take()
    }

    /// Searches its thread's `runs`, which are in order, and complete from `horizon` on.
    /// `switches_stacks` says whether the program makes coroutines.
    pub fn search(
        &mut self,
        runs: &[Run],
        horizon: u64,
        catalog: &SlotCatalog,
        switches_stacks: bool,
    ) -> Fate {
        if self.entry.heading.kind != RECORD_EVENT {
            // A system call always has an exit, unless its thread ends.
            return Fate::Open;
        }
        let found = runs
            .iter()
            .enumerate()
            .rev()
            .find_map(|(at, run)| match self.place {
                Some((id, seen)) => (run.id == id).then_some((at, seen)),
                None => run.find(&self.entry).map(|index| (at, index + 1)),
            });
        if let Some((at, after)) = found.filter(|_| self.place.is_none()) {
            self.arguments = values_before(runs, at, after - 1);
        }
        let (first, mut seen) = found.unwrap_or_else(|| {
            self.has_holes = true;
            (
                runs.partition_point(|run| run.began() <= self.entry.began()),
                0,
            )
        });
        for (at, run) in runs.iter().enumerate().skip(first) {
            self.has_holes |=
                at > first && (run.heading.lost > 0 || runs[at - 1].is_cut_off_from(run, horizon));
            if run.heading.kind == RECORD_EVENT {
                if run.heading.writer.resumes != self.entry.heading.writer.resumes {
                    return Fate::Paused;
                }
                match self.search_run(run, seen, catalog, switches_stacks) {
                    Fate::Open => {}
                    Fate::Passed(_) | Fate::Unwound(_) | Fate::Jumped(_) if self.has_holes => {
                        return Fate::Unknown;
                    }
                    fate => return fate,
                }
            }
            (self.place, seen) = (Some((run.id, run.len())), 0);
        }
        Fate::Open
    }

    fn search_run(
        &mut self,
        run: &Run,
        seen: usize,
        catalog: &SlotCatalog,
        switches_stacks: bool,
    ) -> Fate {
        let frame = stack_pointer(self.entry.first());
        let barrier = run.heading.writer.thread_pointer & ((1 << STACK_BITS) - 1);
        for (index, event) in run.events().iter().enumerate().skip(seen) {
            if event.word.load(Relaxed) == SIGNAL_STACK || is_value_slot(event.word.load(Relaxed)) {
                continue;
            }
            let sp = stack_pointer(event);
            // A handler on an alternate stack, which may lie anywhere, has left by `siglongjmp`.
            let has_escaped = mark_in(event.word.load(Relaxed)) == Some(Mark::Landing)
                && !switches_stacks
                && barrier.wrapping_sub(sp) < barrier.wrapping_sub(frame);
            if sp < frame && self.jump.is_none() && !has_escaped {
                self.last_seen = run.time(event);
                continue;
            }
            let (word, Some(alone)) = (event.word.load(Relaxed), run.slice(index..index + 1))
            else {
                break;
            };
            if let Some(jump) = self.jump.take() {
                if sp == frame && is_callee(jump.first(), event, catalog) {
                    continue;
                } else if sp >= frame || !is_traced_symbol(jump.first(), catalog) {
                    return Fate::Jumped(jump);
                }
                // A signal has come between the jump and its callee.
                self.jump = Some(jump);
            } else if has_escaped {
                return Fate::Unwound(alone);
            } else if sp > frame {
                if !switches_stacks && sp - frame <= SAME_STACK && !(frame..=sp).contains(&barrier)
                {
                    return Fate::Unwound(alone);
                }
            } else {
                match kind_in(word) {
                    EXIT if index_in(word) == self.function => return Fate::Returned(alone),
                    EXIT => return Fate::Passed(alone),
                    ENTER => return Fate::Unwound(alone),
                    TAIL if !is_traced_symbol(event, catalog) => return Fate::Jumped(alone),
                    _ => self.jump = Some(alone),
                }
            }
        }
        Fate::Open
    }
}

/// Whether an event is a tail call to a symbol that some enabled function has.
pub fn is_traced_symbol(event: &Event, catalog: &SlotCatalog) -> bool {
    let word = event.word.load(Relaxed);
    let jump = catalog.tail_calls.get(index_in(word) as usize);
    kind_in(word) == TAIL && jump.is_some_and(|jump| catalog.is_enabled(jump.target))
}

/// Whether `event` is the entry of the function that `jump` went to.
fn is_callee(jump: &Event, event: &Event, catalog: &SlotCatalog) -> bool {
    let word = event.word.load(Relaxed);
    let shape = catalog.shapes.get(index_in(word) as usize);
    kind_in(word) == ENTER
        && shape.is_some_and(|shape| match kind_in(jump.word.load(Relaxed)) {
            JUMP => {
                let offset = u64::from(shape.hook_offset) << STACK_BITS;
                (event.place.load(Relaxed).wrapping_sub(offset) ^ jump.place.load(Relaxed))
                    >> STACK_BITS
                    == 0
            }
            _ => is_traced_symbol(jump, catalog),
        })
}
