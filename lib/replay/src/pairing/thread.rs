//! Pairs one thread's events into calls.

use super::notes::note_ended_by;
use super::numbers::Numbers;
use super::roster::{Process, ThreadState};
use super::stack::{Frame, MAX_CHAIN, SPECIAL, Stack, Target};
use super::switch::{Arrival, below_locals};
use super::{KIND, NO_PLACE, STACK, Stamps, entry_address, place_of, plain, values};
use crate::calls::SYSCALL_SOURCE;
use crate::catalog::values::{END_OF_SYSCALL_WITH_RESULT, has_group};
use crate::catalog::{END_OF_SYSCALL, SlotCatalog, index_in, mark_in};
use crate::store::ChunkWriter;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use trtools_format::names::Mark;
use trtools_format::trace::{Call, ChunkBuilder, Ending};
use trtools_runtime::layout::{
    ENTER, Event, JUMP, RECORD_EVENT, SIGNAL_STACK, SIGNAL_STACK_UNIT, STACK_BITS, TAIL,
};

/// A record counts resumes modulo this.
pub const RESUMES: u32 = 1 << (32 - trtools_runtime::layout::DETAIL_RESUMES_SHIFT);

/// A thread, and all that its events can touch.
pub struct Replayer<'a> {
    pub index: usize,
    pub thread: &'a mut ThreadState,
    pub process: &'a mut Process,
    /// Whether other threads' events are being taken at the same time. If so, it stops
    /// at an event that would change the process, or that depends on such a change.
    pub is_worker: bool,
    pub catalog: &'a SlotCatalog,
    /// The chunk of the thread's CPU.
    pub builder: &'a mut ChunkBuilder,
    pub chunks: ChunkWriter<'a>,
    pub numbers: &'a Numbers,
    pub stalls: &'a VecDeque<Range<u64>>,
}

impl Replayer<'_> {
    /// Takes events up to the next record, and returns how many that was.
    pub fn take_events(&mut self, events: &[Event], stamps: Stamps) -> usize {
        let mut taken = 0;
        loop {
            if self.thread.in_run
                && self.thread.undecided.is_none()
                && self.thread.is_settled()
                && self.is_clear_of_turned_off()
            {
                taken += self.take_plain_events(&events[taken..], stamps);
            }
            taken += events[taken..]
                .iter()
                .take_while(|slot| self.take_if_value(slot))
                .count();
            match events.get(taken) {
                Some(event) if self.can_take(event, stamps) && self.take_event(event, stamps) => {
                    taken += 1
                }
                _ => return taken,
            }
        }
    }

    /// Keeps a value slot for its event, and returns whether this was one.
    fn take_if_value(&mut self, event: &Event) -> bool {
        let (thread, place) = (&mut *self.thread, place_of(event));
        if place == NO_PLACE {
            thread.values.push(event);
        } else if std::mem::take(&mut thread.is_unplaced) {
            (thread.stack).place_at(place & STACK, thread.id.tid == thread.id.pid);
        }
        place == NO_PLACE
    }

    fn can_take(&self, event: &Event, stamps: Stamps) -> bool {
        let sp = event.place.load(Relaxed) & STACK;
        let mut mine = [&self.thread.stack]
            .into_iter()
            .chain(&self.thread.own_stack);
        let word = event.word.load(Relaxed);
        let sp = if mark_in(word).is_some() {
            below_locals(sp)
        } else {
            sp
        };
        word != RECORD_EVENT && (!stamps.must_wait(event) || mine.any(|stack| stack.holds(sp)))
    }

    fn take_plain_events(&mut self, events: &[Event], stamps: Stamps) -> usize {
        let ThreadState { stack, calls, .. } = &mut *self.thread;
        let jumps = plain::Jumps {
            catalog: self.catalog,
            traced_addresses: &self.process.traced_addresses,
        };
        let (all_values, mut taken) = (&self.catalog.values, 0);
        let (next_call, builder) = (&mut calls.start, &mut *self.builder);
        loop {
            taken += plain::take(&events[taken..], stamps, &jumps, stack, next_call, builder);
            if all_values.ends.is_empty() {
                return taken;
            }
            match values::take_quickly(
                &events[taken..],
                stamps,
                all_values,
                stack,
                next_call,
                builder,
            ) {
                0 => return taken,
                more => taken += more,
            }
        }
    }

    /// Returns false if the event is not for a worker.
    fn take_event(&mut self, event: &Event, stamps: Stamps) -> bool {
        let (word, place) = (event.word.load(Relaxed), event.place.load(Relaxed));
        let (index, sp, code) = (index_in(word), place & STACK, (place >> STACK_BITS) as u32);
        if let Some(mark) = mark_in(word) {
            return self.take_mark(stamps.time(event), mark, below_locals(sp));
        }
        if let Some(shape) = note_ended_by(word) {
            return self.take_note(stamps.time(event), sp, shape);
        }
        if word == SIGNAL_STACK {
            let range = sp..sp + u64::from(code * SIGNAL_STACK_UNIT);
            if let Some(own) = &mut self.thread.own_stack {
                own.signal_stack = range.clone();
            }
            self.thread.stack.signal_stack = range;
            return true;
        }
        let (function, target) = match word & KIND {
            TAIL if matches!(word, END_OF_SYSCALL | END_OF_SYSCALL_WITH_RESULT) => {
                (self.syscall_at(sp), None)
            }
            TAIL => match self.catalog.tail_calls.get(index as usize) {
                Some(jump) => (jump.function, Some(Target::Symbol(jump.target))),
                None => (u32::MAX, None),
            },
            JUMP => (index, Some(Target::Address(code))),
            _ => (index, None),
        };
        if function == 0 {
            // A result may be of a system call that is not recorded.
            let slots =
                (self.thread.values).read_group((word == END_OF_SYSCALL_WITH_RESULT).into());
            self.thread.values.drop_group(slots);
            // Two ordfiles gave one module's functions the same bit, and only the other is enabled.
            return true;
        }
        let time = stamps.time(event);
        if function as usize >= self.catalog.functions.len() {
            if !self.is_worker {
                self.lose(time, 1);
            }
            return !self.is_worker;
        }
        if self.leaves_out(function, time) {
            return true;
        }
        let pair = |it: &mut Self| match word & KIND {
            ENTER => it.enter(time, function, place),
            _ => it.leave(time, function, sp, target),
        };
        match has_group(word) {
            true => self.with_group(word, function, pair),
            false => pair(self),
        }
    }

    /// The system call that is open at `sp`; or 0.
    fn syscall_at(&self, sp: u64) -> u32 {
        let is_syscall =
            |&function: &u32| &*self.catalog.functions[function as usize].source == SYSCALL_SOURCE;
        // A signal handler may have run on another stack meanwhile.
        let stacks = [&self.thread.stack]
            .into_iter()
            .chain(&self.thread.own_stack);
        let frames = stacks.filter_map(|stack| {
            let mut open = stack.frames[1..=stack.open].iter().rev();
            open.find(|frame| frame.sp() >= sp)
                .filter(|frame| frame.sp() == sp)
        });
        frames.map(Frame::function).find(is_syscall).unwrap_or(0)
    }

    /// Settles the latest jump, whose callee is not the event at `sp`, and ends the frames below
    /// that event. Returns false if that is not for a worker; the event can then be taken afresh.
    pub fn arrive(&mut self, time: u64, sp: u64, arrival: Arrival) -> bool {
        if self.is_worker
            && self.thread.unknown_target(self.process).is_some()
            && !self.has_returned(sp)
        {
            return false;
        }
        self.decide_jump(Some(sp));
        self.drop_turned_off(time);
        if self.is_worker && !self.thread.stays_on_stack(sp) {
            return false;
        }
        self.move_to(time, sp, arrival);
        // It was a local array of a function that has now returned.
        if sp >= self.thread.stack.signal_stack.end {
            self.thread.stack.signal_stack = 0..0;
        }
        match arrival {
            Arrival::Mark(Mark::Landing) => {
                let signal_stack = self.thread.stack.signal_stack.clone();
                if sp < signal_stack.start && self.thread.stack.is_in_handler() {
                    self.unwind_unmarked(time, signal_stack.end);
                }
                self.unwind(time, sp + 1)
            }
            Arrival::Mark(_) => self.unwind_unmarked(time, sp + 1),
            Arrival::Entry | Arrival::Exit => self.unwind_unmarked(time, sp),
        }
        true
    }

    /// Whether an event at `sp` shows that the innermost frame is gone.
    fn has_returned(&self, sp: u64) -> bool {
        let stack = &self.thread.stack;
        stack.top().is_some_and(|top| sp >= top.sp()) && stack.holds(sp)
    }

    fn enter(&mut self, time: u64, function: u32, place: u64) -> bool {
        let shape = &self.catalog.shapes[function as usize];
        let (sp, address) = (place & STACK, entry_address(place, shape));
        let is_callee = |stack: &Stack| {
            stack.top().is_some_and(|top| top.jumped && top.sp() == sp)
                && stack.jumps.last().is_some_and(|&target| match target {
                    Target::Symbol(symbol) => shape.symbols.contains(&symbol),
                    Target::Address(target) => target == address,
                })
        };
        let jumped_at = self.thread.undecided;
        if is_callee(&self.thread.stack) {
            if self.is_worker && self.thread.unknown_target(self.process).is_some() {
                return false;
            }
            self.thread.undecided = None;
        } else if !self.arrive(time, sp, Arrival::Entry) {
            return false;
        }
        let mut chain = 0;
        if is_callee(&self.thread.stack) {
            chain = self.follow_jump(function, jumped_at.unwrap_or(time));
        } else {
            self.unwind_unmarked(time, sp + 1);
        }
        let time = self.prepare(time);
        self.builder.enter(time, function, &self.catalog.functions);
        let mut frame = Frame::new(sp, function, shape.clearance, self.thread.calls.start);
        frame.chain = chain;
        if chain > 0 || shape.limit.is_some() {
            frame.key |= SPECIAL;
        }
        self.thread
            .stack
            .beginnings
            .extend(shape.limit.map(|_| time));
        self.thread.stack.push(frame);
        self.thread.calls.start += 1;
        true
    }

    /// The innermost frame's callee has come. Returns the callee's [`Frame::chain`].
    fn follow_jump(&mut self, callee: u32, jumped_at: u64) -> u32 {
        let stack = &mut self.thread.stack;
        if let Some(Target::Address(address)) = stack.jumps.pop()
            && self.process.traced_addresses.get(&address) != Some(&callee)
        {
            Arc::make_mut(&mut self.process.traced_addresses).insert(address, callee);
        }
        let Some(caller) = stack.top_mut() else {
            return 0;
        };
        caller.jumped = false;
        if caller.chain < MAX_CHAIN {
            return caller.chain + 1;
        }
        self.pop(jumped_at, Ending::Tail);
        MAX_CHAIN
    }

    fn leave(&mut self, time: u64, function: u32, sp: u64, target: Option<Target>) -> bool {
        if !self.arrive(time, sp, Arrival::Exit) {
            return false;
        }
        let ours = |top: &&mut Frame| top.sp() == sp && top.function() == function && !top.jumped;
        let stack = &mut self.thread.stack;
        match (stack.top_mut().filter(ours), target) {
            (Some(_), None) => self.pop_chain(time, Ending::Exit),
            (Some(top), Some(target)) => {
                (top.jumped, top.key) = (true, top.key | SPECIAL);
                stack.jumps.push(target);
                self.thread.undecided = Some(time);
                // As in the hot loop. Left for later, the end would fall after any wait that follows.
                if matches!(target, Target::Symbol(symbol) if !self.catalog.is_enabled(symbol)) {
                    self.decide_jump(None);
                }
            }
            (None, _) => {
                self.check_for_revival(time, sp, function);
                self.unwind_unmarked(time, sp + 1);
                // In a run of its own, or it would read as the end of an open call.
                self.thread.in_run = false;
                let call = Call {
                    number: 0,
                    depth: self.thread.stack.depth(),
                };
                let how = if target.is_some() {
                    Ending::Tail
                } else {
                    Ending::Exit
                };
                self.write_end(time, how, function, call);
            }
        }
        true
    }

    /// Settles the latest jump, whose callee was not the next event. That event
    /// is at `next_sp`; without one, the jump can't wait for it.
    pub fn decide_jump(&mut self, next_sp: Option<u64>) {
        let Some(time) = self.thread.undecided.take() else {
            return;
        };
        let stack = &self.thread.stack;
        let has_returned = next_sp.is_some_and(|sp| self.has_returned(sp));
        // A signal or a context switch can come between a jump and its callee.
        let callee_will_come = !has_returned
            && stack.jumps.last().is_some_and(|&target| match target {
                Target::Symbol(symbol) => self.catalog.is_enabled(symbol),
                Target::Address(address) => self.process.traced_addresses.contains_key(&address),
            });
        let target = stack.jumps.last().copied();
        if !callee_will_come || target.is_some_and(|target| self.is_target_off(target, time)) {
            self.pop_chain(time, Ending::Tail);
        }
    }
}
