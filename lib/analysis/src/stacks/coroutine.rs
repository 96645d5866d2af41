//! Puts one coroutine's calls on top of a thread's own, in place of another's.

use super::{Observer, Stack, Stacks};
use trtools_format::annotation::Destination;
use trtools_format::events::{Catalog, Event};

/// The place under a resumed coroutine where its outer calls belong, which are still suspended.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// The level of the outermost call that was resumed.
    pub level: usize,
    /// The number of its caller.
    pub caller: u64,
}

impl<O: Observer> Stack<O> {
    /// How many frames, from the bottom, need more than a plain end.
    pub(super) fn guarded_frames(&self) -> usize {
        let cut = self.cut.map_or(0, |cut| cut.level + O::RESUMED_CALLS / 2);
        self.indexed.max(cut).max(self.own_frames.unwrap_or(0))
    }
}

impl<O: Observer> Stacks<O> {
    /// The thread of `event` goes to another stack.
    pub(super) fn switch(&mut self, destination: Destination, event: &Event, catalog: &Catalog) {
        let track = catalog.track(event.thread);
        if let Some(own) = self.stacks[track].own_frames.take() {
            self.suspend_above(track, own, event, catalog);
        }
        if destination == Destination::Own {
            return self.emptied.push(track);
        }
        self.stacks[track].own_frames = Some(self.stacks[track].frames.len());
        let Destination::Call(call) = destination else {
            return;
        };
        // The thread that left it may have had no event since.
        if !self.suspended.contains_key(&call)
            && let Some((owner, level)) = self.find(call).filter(|&(owner, _)| owner != track)
        {
            let own = self.stacks[owner].own_frames.filter(|&own| own <= level);
            self.suspend_above(owner, own.unwrap_or(level), event, catalog);
        }
        self.resume(track, call, event, catalog);
    }

    /// Puts a suspended call and its callers on a stack.
    pub(super) fn resume(&mut self, track: usize, call: u64, event: &Event, catalog: &Catalog) {
        let stack = &mut self.stacks[track];
        let room = if stack.cut.is_none() && stack.own_frames.is_some() {
            O::RESUMED_CALLS
        } else {
            usize::MAX
        };
        let (mut coroutine, mut caller) = (Vec::new(), call);
        while coroutine.len() < room
            && let Some((frame, under)) = self.suspended.remove(&caller)
        {
            coroutine.push(frame);
            caller = under;
        }
        if coroutine.len() == room && caller != 0 {
            let level = stack.frames.len();
            stack.cut = Some(Cut { level, caller });
        }
        for (level, mut frame) in coroutine.into_iter().rev().enumerate() {
            frame.is_base = level == 0;
            self.put_back(track, frame, event, catalog);
        }
    }

    /// Resumes more of a coroutine's calls, if few of those that were resumed are left.
    pub(super) fn resume_outer_calls(&mut self, track: usize, event: &Event, catalog: &Catalog) {
        let stack = &self.stacks[track];
        if let (Some(cut), Some(innermost)) = (stack.cut, stack.frames.last())
            && stack.frames.len() < cut.level + O::RESUMED_CALLS / 2
        {
            let call = innermost.call;
            self.suspend_above(track, cut.level, event, catalog);
            self.resume(track, call, event, catalog);
        }
    }
}
