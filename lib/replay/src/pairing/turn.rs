//! A thread's turn on a CPU: the numbers of its calls, and its runs in that CPU's chunk.

use super::roster::{Process, ThreadState};
use super::stack::Target;
use super::thread::Replayer;
use super::{Stamps, Writer};
use trtools_format::trace::Run;
use trtools_runtime::layout::Event;

impl ThreadState {
    /// Whether an event at `sp` is on the current stack. A signal's large frame can make its handler
    /// seem to be on another. Once that is empty, it must not draw the thread's own calls to it.
    pub fn stays_on_stack(&self, sp: u64) -> bool {
        let is_own = || self.own_stack.as_ref().is_some_and(|own| own.holds(sp));
        self.stack.holds(sp) && (self.stack.top().is_some() || !is_own())
    }

    /// Whether the readers know what stack it is on, so that its next event needs no annotation.
    pub fn is_settled(&self) -> bool {
        let shown = self.shown;
        self.departure.is_none() && !shown.is_stale && shown.has_coroutine != self.stack.is_own()
    }

    /// Where its latest event jumped to through a pointer, unless that is known to be a traced
    /// function. Another thread may be about to show that it is.
    pub fn unknown_target(&self, process: &Process) -> Option<u32> {
        match *self.undecided.and(self.stack.jumps.last())? {
            Target::Address(address) if !process.traced_addresses.contains_key(&address) => {
                Some(address)
            }
            _ => None,
        }
    }
}

impl Replayer<'_> {
    /// As [`Replay::take`](super::Replay::take).
    pub fn take(&mut self, writer: &Writer, lost: u32, events: &[Event], stamps: Stamps) -> usize {
        let Some(first) = events.first() else {
            return 0;
        };
        self.end_time_off_cpu(stamps.time(first));
        self.set_calls_aside(events.len() as u64);
        let resumed = std::mem::replace(&mut self.thread.resumes, writer.resumes) != writer.resumes;
        if lost > 0 || resumed {
            self.lose(stamps.time(first), lost.into());
        }
        let taken = self.take_events(events, stamps);
        // Spare numbers go back, so that calls count up without gaps where they can.
        if events.len() > 1 && !self.is_worker {
            let next = self.thread.calls.start;
            self.numbers.move_end(&mut self.thread.calls, next);
        }
        taken
    }

    /// The thread leaves its CPU.
    pub fn end_turn(&mut self) {
        self.decide_jump(None);
        self.thread.in_run = false;
        self.thread.not_before = self.builder.time();
    }

    /// Makes sure that the thread has numbers for so many calls.
    pub fn set_calls_aside(&mut self, count: u64) {
        // Threads whose events are taken by turns, or at once, get a block each. Otherwise
        // every event, or every buffer, would begin a run.
        let block = if self.is_worker { 1 << 16 } else { 1 << 10 };
        let thread = &mut *self.thread;
        let end = thread.calls.start + count;
        if thread.calls.end < end && !self.numbers.move_end(&mut thread.calls, end) {
            let least = if thread.in_run { block } else { 0 };
            thread.calls = self.numbers.calls(count.max(least));
            thread.in_run = false;
        }
    }

    /// Makes room for an entry in a run of this thread, and returns its time.
    pub fn prepare(&mut self, time: u64) -> u64 {
        self.mark_turned_off(time);
        self.make_room(time)
    }

    /// The same, without looking for functions that have been turned off.
    pub fn make_room(&mut self, time: u64) -> u64 {
        let (thread, builder) = (&mut *self.thread, &mut *self.builder);
        if builder.is_full() {
            self.chunks.finish(thread.cpu, builder);
        }
        let time = time.max(builder.time()).max(thread.not_before);
        if !thread.in_run || builder.is_empty() {
            let run = Run {
                thread: thread.identity.clone(),
                order: self.numbers.run(),
                next_call: thread.calls.start,
                depth: thread.stack.depth(),
            };
            builder.start_run(time, &run);
            (thread.in_run, thread.name.is_unwritten) = (true, false);
        }
        // Those to come as well, since the hot loop doesn't look.
        let current = self
            .stalls
            .iter()
            .rev()
            .take_while(|stall| time < stall.end && !builder.has_stall(stall))
            .count();
        (self.stalls.range(self.stalls.len() - current..)).for_each(|stall| builder.stall(stall));
        time
    }
}
