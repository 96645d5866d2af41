//! Gives up the open calls of a function that the recorder has turned off, since their ends will not come.

use super::{Frame, Observer, Stacks};
use trtools_format::annotation::Annotation;
use trtools_format::events::{Catalog, Event};

impl<O: Observer> Stacks<O> {
    /// Takes the next events, and `marks`, in order of time, of the functions that went off among them.
    pub(crate) fn feed_with_marks(
        &mut self,
        mut events: &[Event],
        marks: &[Annotation],
        catalog: &Catalog,
    ) {
        for mark in marks {
            let earlier = events.partition_point(|event| event.time < mark.times.start);
            self.feed(&events[..earlier], catalog);
            self.turn_off(mark, catalog);
            events = &events[earlier..];
        }
        self.feed(events, catalog);
    }

    /// Takes the calls of the function that `mark` names off every stack. The calls inside them stay open.
    pub(super) fn turn_off(&mut self, mark: &Annotation, catalog: &Catalog) {
        let Some(latest) = self.latest else { return };
        let event = Event {
            time: mark.times.start.max(latest.time),
            ..latest
        };
        let is_off = |frame: &Frame<O::Data>| catalog.label(frame.function) == mark.text;
        for track in 0..self.stacks.len() {
            let Some(outermost) = self.stacks[track].frames.iter().position(is_off) else {
                continue;
            };
            let mut kept = Vec::new();
            while self.stacks[track].frames.len() > outermost
                && let Some(frame) = self.lift(track, &event, catalog)
            {
                match is_off(&frame) {
                    true => self.abandon(event.time, frame),
                    false => kept.push(frame),
                }
            }
            for frame in kept.into_iter().rev() {
                self.put_back(track, frame, &event, catalog);
            }
        }
        let suspended = self.suspended.extract_if(|_, (frame, _)| is_off(frame));
        let mut callers = rustc_hash::FxHashMap::default();
        for (call, (frame, caller)) in Vec::from_iter(suspended) {
            callers.insert(call, caller);
            self.abandon(event.time, frame);
        }
        for (_, caller) in self.suspended.values_mut() {
            // Edited text could make the callers a circle, so each is passed only once.
            for _ in 0..callers.len() {
                let Some(&next) = callers.get(caller) else {
                    break;
                };
                *caller = next;
            }
        }
    }
}
