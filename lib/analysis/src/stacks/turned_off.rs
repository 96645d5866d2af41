//! Gives up the open calls of a function that the recorder has turned off, since their ends will not come.

use super::{Frame, Observer, Stacks};
use trtools_format::annotation::Annotation;
use trtools_format::events::{Catalog, Event};

impl<O: Observer> Stacks<O> {
    /// Takes the calls of the function that `mark` names off every stack. The calls inside them stay open.
    pub(super) fn turn_off(&mut self, mark: &Annotation, catalog: &Catalog) {
        let Some(latest) = self.latest else { return };
        let event = Event {
            time: mark.times.start.max(latest.time),
            ..latest
        };
        let is_off = |frame: &Frame<O::Data>| catalog.label(frame.function) == mark.text;
        for track in 0..self.stacks.len() {
            self.abandon_chosen(track, is_off, &event, catalog);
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
