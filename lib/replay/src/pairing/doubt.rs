//! Notices a call that was taken for abandoned, and then returns.
//!
//! With no mark, a switch to a higher stack close by makes the same events as a `longjmp`.
//! The `unwind` is in the trace by the time that the mistake shows, so it can only be owned up to.

use super::stack::Frame;
use super::thread::Replayer;
use rustc_hash::FxHashMap;
use trtools_format::annotation::DOUBT;

/// When each of a thread's latest unwound calls was ended, by its address and function.
#[derive(Default)]
pub struct Unwound(FxHashMap<(u64, u32), u64>);

impl Unwound {
    /// Coroutines that are being confused show it again and again, so a few are enough.
    const KEPT: usize = 4096;

    fn note(&mut self, frame: &Frame, time: u64) {
        if self.0.len() == Self::KEPT {
            self.0.clear();
        }
        self.0.insert((frame.sp(), frame.function()), time);
    }
}

impl Replayer<'_> {
    /// Ends the frames below `limit`, which only their addresses show to be dead.
    pub fn unwind_unmarked(&mut self, time: u64, limit: u64) {
        let stack = &self.thread.stack;
        let dead = stack.frames[1..=stack.open].iter().rev();
        for frame in dead.take_while(|frame| frame.sp() < limit) {
            self.thread.unwound.note(frame, time);
        }
        self.unwind(time, limit);
    }

    /// A call that is not open is about to end. Says so in the trace if it was unwound.
    pub fn check_for_revival(&mut self, time: u64, sp: u64, function: u32) {
        let thread = &mut *self.thread;
        if let Some(ended) = thread.unwound.0.remove(&(sp, function)) {
            let own = thread.own_stack.as_mut().unwrap_or(&mut thread.stack);
            own.expect_neighbours();
            self.annotate(&DOUBT, ended..time, Vec::new());
        }
    }
}
