//! Ends a thread's calls: as they return, as they are unwound, and with the thread itself.

use super::stack::Stack;
use super::switch::Shown;
use super::thread::{RESUMES, Replayer};
use crate::store::{Reason, Trigger};
use trtools_format::trace::{Call, Ending};

impl Replayer<'_> {
    /// Ends the frames below `limit`.
    pub fn unwind(&mut self, time: u64, limit: u64) {
        self.drop_turned_off(time);
        while let Some(top) = self.thread.stack.top().filter(|top| top.sp() < limit) {
            self.pop_chain(
                time,
                if top.jumped {
                    Ending::Tail
                } else {
                    Ending::Unwind
                },
            );
            self.drop_turned_off(time);
        }
    }

    /// Ends all calls on a stack that is not the current one.
    pub fn abandon(&mut self, time: u64, stack: Stack) {
        let current = std::mem::replace(&mut self.thread.stack, stack);
        self.thread.in_run = false;
        self.unwind(time, u64::MAX);
        self.thread.stack = current;
        self.thread.in_run = false;
    }

    /// The thread has ended: so have its calls.
    pub fn end_thread(&mut self, time: u64) {
        self.end_time_off_cpu(time);
        // Its calls may have returned, unseen, during a pause.
        let resumes = self.thread.resumes;
        if self
            .process
            .paused_after
            .is_some_and(|then| resumes != (then + 1) % RESUMES)
        {
            return self.lose(time, 0);
        }
        self.decide_jump(None);
        if !self.thread.stack.is_own() {
            self.unwind(time, u64::MAX);
        }
        self.go_home(time);
        self.show_stack(time, time, false);
        // Until the process ends, another thread may resume what this one left.
        if self.process.threads == 1 {
            for stack in self.process.parked.take_all() {
                self.abandon(time, stack);
            }
        }
        self.unwind(time, u64::MAX);
    }

    /// Marks a gap. Any open call may have ended in it, so none is paired after it.
    pub fn lose(&mut self, time: u64, count: u64) {
        self.end_time_off_cpu(time);
        self.decide_jump(None);
        self.give_up_notes();
        self.thread.values.clear();
        let time = self.prepare(time);
        self.builder.lose(time, count);
        let thread = &mut *self.thread;
        thread.in_run = false;
        if let Some(own) = thread.own_stack.take() {
            thread.stack = own;
        }
        thread.stack.clear();
        thread.stack.left_at = None;
        (thread.departure, thread.shown, thread.unwound) =
            (None, Shown::default(), Default::default());
        self.process.parked.take_left_by(self.index);
    }

    /// Ends the innermost call, and those that reached it by tail calls.
    pub fn pop_chain(&mut self, time: u64, how: Ending) {
        let chain = self.thread.stack.top().map_or(0, |top| top.chain);
        for _ in 0..=chain {
            self.pop(time, how);
        }
    }

    /// Ends the innermost call alone.
    pub fn pop(&mut self, time: u64, how: Ending) {
        let Some(&frame) = self.thread.stack.top() else {
            return;
        };
        let call = Call {
            number: frame.call,
            depth: self.thread.stack.depth() - 1,
        };
        let function = frame.function();
        let is_left_out = self.leaves_out(function, time);
        let time = if is_left_out {
            self.thread.in_run = false;
            time
        } else {
            self.write_end(time, how, function, call)
        };
        self.thread.stack.open -= 1;
        if !self.thread.stack.notes.is_empty() {
            self.write_notes((!is_left_out).then_some(frame.call));
        }
        if frame.jumped {
            self.thread.stack.jumps.pop();
        }
        if let Some(limit) = self.catalog.shapes[function as usize].limit
            && let Some(began) = self.thread.stack.beginnings.pop()
            && time.saturating_sub(began) > limit
        {
            let reason = Reason::Slow {
                name: self.catalog.functions[function as usize].name.clone(),
                call: frame.call,
                began,
                took: time - began,
            };
            let (cpu, thread) = (self.thread.cpu, self.thread.identity.clone());
            (self.chunks).ask_for_snapshot(reason, Trigger { cpu, thread, time });
        }
    }

    /// Returns the time that the end was given.
    pub fn write_end(&mut self, time: u64, how: Ending, function: u32, call: Call) -> u64 {
        let time = self.prepare(time);
        self.builder
            .end(time, how, function, call, &self.catalog.functions);
        self.write_result(function, how);
        time
    }
}
