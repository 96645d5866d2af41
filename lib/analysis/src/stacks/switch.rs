//! The events that don't nest plainly: coroutine switches, losses and cut traces.

use super::{Frame, Observer, Stacks, Step};
use rustc_hash::FxHashSet;
use trtools_format::events::{Catalog, Event, Kind};

impl<O: Observer> Stacks<O> {
    /// Takes an event that [`Self::feed_plain`] has seen and declined.
    #[cold]
    pub(super) fn feed_unusual(&mut self, track: usize, event: &Event, catalog: &Catalog) {
        match event.kind {
            Kind::Enter => {
                if !std::mem::replace(&mut self.has_overflowed, true) {
                    super::warn_of_open_calls(self.max_open);
                }
                let mut starts: Vec<u64> = (self.stacks.iter().flat_map(|stack| &stack.frames))
                    .chain(self.suspended.values().map(|(frame, _)| frame))
                    .map(|frame| frame.start)
                    .collect();
                let half = starts.len() / 2;
                self.abandon_older(*starts.select_nth_unstable(half).1, event, catalog);
                self.feed_plain(track, std::slice::from_ref(event), catalog);
                return;
            }
            Kind::Lost => {
                self.gaps.lost = self.gaps.lost.saturating_add(event.call);
                while let Some(frame) = self.lift(track, event, catalog) {
                    self.abandon(event.time, frame);
                }
                self.stacks[track].own_frames = None;
            }
            _ if self.bring_to_top(track, event, catalog) => {
                if let Some(frame) = self.pop(track) {
                    self.open -= 1;
                    self.emptied.push(track);
                    let (observer, step, _) = self.step(track, event, catalog);
                    observer.end(step, &frame);
                    self.resume_outer_calls(track, event, catalog);
                }
                return;
            }
            _ => self.gaps.unbegun += 1,
        }
        let (observer, step, innermost) = self.step(track, event, catalog);
        observer.stray(step, innermost);
    }

    /// Makes the call that `event` ends the innermost of `track`, if it is open.
    fn bring_to_top(&mut self, track: usize, event: &Event, catalog: &Catalog) -> bool {
        if event.call == 0 {
            return false;
        }
        if !self.suspended.contains_key(&event.call) {
            let Some((owner, level)) = self.find(event.call) else {
                return false;
            };
            let keep = level + usize::from(owner == track);
            self.suspend_above(owner, keep, event, catalog);
            if owner == track {
                return true;
            }
        }
        self.resume(track, event.call, event, catalog);
        true
    }

    /// The track and level of a call that is on some stack.
    pub(super) fn find(&mut self, call: u64) -> Option<(usize, usize)> {
        for track in self.changed.drain(..) {
            let stack = &mut self.stacks[track];
            for (level, frame) in stack.frames.iter().enumerate().skip(stack.indexed) {
                self.places.insert(frame.call, (track as u32, level as u32));
            }
            (stack.indexed, stack.is_changed) = (stack.frames.len(), false);
        }
        (self.places.get(&call)).map(|&(track, level)| (track as usize, level as usize))
    }

    pub(super) fn suspend_above(
        &mut self,
        track: usize,
        keep: usize,
        event: &Event,
        catalog: &Catalog,
    ) {
        let cut = self.stacks[track].cut;
        while self.stacks[track].frames.len() > keep
            && let Some(frame) = self.lift(track, event, catalog)
        {
            let frames = &self.stacks[track].frames;
            let under = match (cut, frames[keep..].last()) {
                (Some(cut), _) if cut.level == frames.len() => cut.caller,
                (_, Some(under)) if !frame.is_base => under.call,
                _ => 0,
            };
            // Numbers repeat only in text that was joined or edited.
            if let Some((twin, _)) = self.suspended.insert(frame.call, (frame, under)) {
                self.abandon(event.time, twin);
            }
        }
    }

    /// Ends the calls on every thread's stack as if they returned at `time`.
    pub fn end_all(&mut self, time: u64, catalog: &Catalog) {
        let Some(latest) = self.latest else { return };
        for (thread, known) in (0..).zip(&catalog.threads) {
            while let Some(frame) = self
                .stacks
                .get(known.track())
                .and_then(|it| it.frames.last())
            {
                let end = Event {
                    time,
                    call: frame.call,
                    function: frame.function,
                    thread,
                    kind: Kind::Exit,
                    is_stalled: false,
                    ..latest
                };
                if self.feed_plain(known.track(), &[end], catalog) == 0 {
                    self.feed_unusual(known.track(), &end, catalog);
                }
            }
        }
    }

    /// Gives up the calls that began by `time`.
    pub(super) fn abandon_older(&mut self, time: u64, event: &Event, catalog: &Catalog) {
        self.places = Default::default();
        for track in 0..self.stacks.len() {
            let mut kept = Vec::new();
            while let Some(frame) = self.lift(track, event, catalog) {
                if frame.start <= time {
                    self.abandon(event.time, frame);
                } else {
                    kept.push(frame);
                }
            }
            self.stacks[track].frames = Vec::new();
            for frame in kept.into_iter().rev() {
                self.put_back(track, frame, event, catalog);
            }
        }
        for (_, (frame, _)) in (self.suspended).extract_if(|_, (frame, _)| frame.start <= time) {
            self.open -= 1;
            self.gaps.unended += 1;
            self.observer.abandon(event.time, &frame);
        }
    }

    /// Gives up the calls with these numbers, whether they are on the event's thread or suspended.
    pub(super) fn abandon_listed(&mut self, calls: &[u64], event: &Event, catalog: &Catalog) {
        let listed: FxHashSet<u64> = calls.iter().copied().collect();
        let is_listed = |frame: &Frame<O::Data>| listed.contains(&frame.call);
        self.abandon_chosen(catalog.track(event.thread), is_listed, event, catalog);
        for call in calls {
            if let Some((frame, _)) = self.suspended.remove(call) {
                self.abandon(event.time, frame);
            }
        }
    }

    /// Gives up some of the calls on one stack. The others stay open, even those inside them.
    pub(super) fn abandon_chosen(
        &mut self,
        track: usize,
        is_chosen: impl Fn(&Frame<O::Data>) -> bool,
        event: &Event,
        catalog: &Catalog,
    ) {
        let Some(outermost) = self.stacks[track].frames.iter().position(&is_chosen) else {
            return;
        };
        let stack = &self.stacks[track];
        let count_kept = |own: usize| {
            stack.frames[..own]
                .iter()
                .filter(|it| !is_chosen(it))
                .count()
        };
        let own_frames = stack.own_frames.map(count_kept);
        let mut kept = Vec::new();
        while self.stacks[track].frames.len() > outermost
            && let Some(frame) = self.lift(track, event, catalog)
        {
            if is_chosen(&frame) {
                self.abandon(event.time, frame);
            } else {
                kept.push(frame);
            }
        }
        for frame in kept.into_iter().rev() {
            self.put_back(track, frame, event, catalog);
        }
        self.stacks[track].own_frames = own_frames;
    }

    pub(super) fn abandon(&mut self, time: u64, frame: Frame<O::Data>) {
        self.open -= 1;
        self.gaps.unended += 1;
        self.observer.abandon(time, &frame);
    }

    /// Takes the innermost frame off a stack, as suspended.
    fn lift(&mut self, track: usize, event: &Event, catalog: &Catalog) -> Option<Frame<O::Data>> {
        let mut frame = self.pop(track)?;
        let (observer, step, _) = self.step(track, event, catalog);
        observer.suspend(step, &mut frame);
        Some(frame)
    }

    pub(super) fn put_back(
        &mut self,
        track: usize,
        mut frame: Frame<O::Data>,
        event: &Event,
        catalog: &Catalog,
    ) {
        let (observer, step, _) = self.step(track, event, catalog);
        observer.resume(step, &mut frame);
        let stack = &mut self.stacks[track];
        stack.frames.push(frame);
        if !std::mem::replace(&mut stack.is_changed, true) {
            self.changed.push(track);
        }
    }

    fn pop(&mut self, track: usize) -> Option<Frame<O::Data>> {
        let stack = &mut self.stacks[track];
        let frame = stack.frames.pop()?;
        let level = stack.frames.len();
        stack.own_frames = stack.own_frames.map(|own| own.min(level));
        stack.cut.take_if(|cut| cut.level >= level);
        if stack.indexed > stack.frames.len() {
            stack.indexed = stack.frames.len();
            self.places.remove(&frame.call);
        }
        Some(frame)
    }

    /// The observer, a step for it, and the track's innermost frame.
    #[allow(clippy::type_complexity)]
    fn step<'a>(
        &'a mut self,
        track: usize,
        event: &'a Event,
        catalog: &'a Catalog,
    ) -> (&'a mut O, Step<'a, O::State>, Option<&'a Frame<O::Data>>) {
        let stack = &mut self.stacks[track];
        let step = Step::new(event, track, &mut stack.state, catalog);
        (&mut self.observer, step, stack.frames.last())
    }
}
