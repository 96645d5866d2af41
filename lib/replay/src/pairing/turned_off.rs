//! Functions that `--budget` turns off in mid-run.
//!
//! Each module clears a function's bit a little after the time that the catalog gives, so the
//! function's events from that time on are ignored. A call of it that is open then gets no end.
//! It leaves its stack as soon as it is the innermost, and so before it could adopt a later call.

use super::stack::Target;
use super::thread::Replayer;
use trtools_format::annotation::{Annotation, OFF};
use trtools_format::trace::Ending;

impl Replayer<'_> {
    /// Whether the hot loop may go on. It knows nothing of all this, so the CPU's file must be
    /// past every mark, and the innermost call must be one that will end.
    #[inline]
    pub fn is_clear_of_turned_off(&mut self) -> bool {
        let count = self.catalog.turned_off().len();
        count == 0 || {
            self.drop_turned_off(0);
            self.thread.in_run && self.builder.turned_off() == count
        }
    }

    /// Whether an event of `function` at `time` is to be left out.
    #[inline]
    pub fn leaves_out(&mut self, function: u32, time: u64) -> bool {
        let since = self.catalog.off_since(function);
        let is_off = since.is_some_and(|since| self.has_reached(since, time));
        if is_off {
            self.mark_turned_off(time);
        }
        is_off
    }

    /// Ends the innermost calls whose own exits will never come, as of `time`.
    #[inline(always)]
    pub fn drop_turned_off(&mut self, time: u64) {
        if !self.catalog.turned_off().is_empty()
            && let Some(top) = self.thread.stack.top()
            && (top.jumped || self.catalog.off_since(top.function()).is_some())
        {
            self.drop_innermost(time);
        }
    }

    #[cold]
    fn drop_innermost(&mut self, time: u64) {
        while let Some(since) = self.innermost_off_since()
            && self.has_reached(since, time)
        {
            // Those that reached it by tail calls have jumped to what the trace no longer follows.
            self.pop_chain(since, Ending::Tail);
        }
    }

    /// Whether the function that a jump at `time` went to had been turned off.
    pub fn is_target_off(&mut self, target: Target, time: u64) -> bool {
        (self.target_off_since(target)).is_some_and(|since| self.has_reached(since, time))
    }

    /// Says, in the CPU's file, which functions have gone off up to `time`.
    #[inline]
    pub fn mark_turned_off(&mut self, time: u64) {
        let list = self.catalog.turned_off();
        while !list.is_empty()
            && let Some(&(function, since)) = list.get(self.builder.turned_off())
            && self.has_reached(since, time)
        {
            // The hot loop ends no call of an earlier run, so it can't uncover one that has no end.
            self.thread.in_run = false;
            self.make_room(since);
            let mark =
                Annotation::on_function(&OFF, since, &self.catalog.functions[function as usize]);
            self.builder.turn_off(function, &mark);
        }
    }

    /// When the innermost call's function went off, or else the function that it has jumped to.
    fn innermost_off_since(&self) -> Option<u64> {
        let stack = &self.thread.stack;
        let top = stack.top().filter(|_| self.thread.undecided.is_none())?;
        let target = stack.jumps.last().filter(|_| top.jumped);
        let callee = target.and_then(|&target| self.target_off_since(target));
        callee
            .into_iter()
            .chain(self.catalog.off_since(top.function()))
            .min()
    }

    fn target_off_since(&self, target: Target) -> Option<u64> {
        match target {
            Target::Symbol(symbol) => self.catalog.symbol_off_since(symbol),
            Target::Address(address) => {
                (self.catalog).off_since(*self.process.traced_addresses.get(&address)?)
            }
        }
    }

    /// Whether an event at `time` would be written at `moment` or later.
    fn has_reached(&mut self, moment: u64, time: u64) -> bool {
        moment <= time.max(self.thread.not_before).max(self.builder.time())
    }
}
