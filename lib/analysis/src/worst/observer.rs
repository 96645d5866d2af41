//! Follows the events: grows each chosen call's tree, and keeps its values and its waits.

use super::roles::BLOCKED;
use super::{Calls, Choice, MAX_NESTING, Place};
use crate::pending::append;
use crate::{CallTree, Frame, Observer, Step};
use trtools_format::annotation::{Annotation, SCHED};
use trtools_format::events::{Catalog, Kind};

/// This many of a waking thread's innermost calls are named.
const WAKER_CALLS: usize = 6;

impl<C> Calls<C> {
    /// Finds the place of a call that begins under `place`.
    #[inline]
    fn enter_tree(&mut self, step: &Step<u64>, mut place: Place) -> Place {
        let (root, role) = (
            step.event.call,
            self.roles.of(step.event.function, step.catalog),
        );
        if place.is_chosen && place.nesting < MAX_NESTING && root != 0 {
            place = Place {
                root,
                slot: self.plant(root, place),
                node: 0,
                is_cut: false,
                nesting: place.nesting + 1,
                ..place
            };
            append(
                &mut self.growing[place.slot as usize].values,
                self.pending.text(),
            );
        }
        if (!place.is_cut || role.identity >= CallTree::RESERVED)
            && let Some(tree) = self.tree_of(place)
        {
            let node = tree.folded_child(place.node, role.identity);
            (place.node, place.is_cut) = (node.unwrap_or(place.node), node.is_none());
        }
        if role.is_futex {
            let (pid, values) = (
                step.catalog.thread(step.event.thread).pid,
                self.pending.text(),
            );
            (self.futexes).begin(step.event, pid, values, &self.callers, place.root != 0);
        }
        place.sort = match role.identity {
            _ if role.is_futex => Sort::Futex,
            BLOCKED if place.sort == Sort::Futex => Sort::BlockedInFutex,
            _ => Sort::Other,
        };
        self.pending.clear();
        place
    }

    #[inline]
    fn leave_tree(&mut self, step: &Step<u64>, frame: &Frame<Place>) {
        let place = frame.data;
        match place.sort {
            Sort::Other => {}
            Sort::BlockedInFutex => self.futexes.unblock(*step.state),
            Sort::Futex => {
                if let Some(wait) = self.futexes.end(step.event, self.pending.text())
                    && self.tree_of(place).is_some()
                {
                    self.growing[place.slot as usize].add_wait(wait);
                }
            }
        }
        if self.account(frame) && place.root == frame.call {
            let slot = place.slot as usize;
            self.pass_up(slot);
            if let Some(duration) = frame.duration(step.event) {
                append(&mut self.growing[slot].values, self.pending.text());
                self.file_away(slot, duration, step.event, step.catalog);
            }
            self.uproot(place.slot);
        }
        self.pending.clear();
    }
}

/// What a call has to do with futexes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sort {
    #[default]
    Other,
    Futex,
    BlockedInFutex,
}

impl<C: Choice> Observer for Calls<C> {
    type Data = Place;
    /// The number of the thread's latest call of `futex`.
    type State = u64;
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<u64>, parent: Option<&Frame<Place>>) -> Place {
        let mut place = parent.map_or(Place::default(), |parent| self.place_for_callees(parent));
        place.is_chosen = self.choice.chooses(step.event, step.catalog);
        if self.wanted > 0 {
            place = self.enter_tree(&step, place);
            if place.sort == Sort::Futex {
                *step.state = step.event.call;
            }
        }
        place
    }

    #[inline]
    fn end(&mut self, step: Step<u64>, frame: &Frame<Place>) {
        if frame.data.is_chosen {
            match frame.duration(step.event) {
                Some(duration) => self.durations.record(duration),
                None => self.stalled += 1,
            }
            self.tails += u64::from(step.event.kind == Kind::Tail);
            self.unwinds += u64::from(step.event.kind == Kind::Unwind);
        }
        if self.wanted > 0 {
            self.leave_tree(&step, frame);
        }
    }

    fn annotate_stack(
        &mut self,
        annotation: &Annotation,
        _: Option<u32>,
        stack: &[Frame<Place>],
        _: &Catalog,
    ) {
        self.roles.has_all_sched |= *annotation.kind == SCHED;
        self.roles.has_sched |= self.roles.has_all_sched;
        self.roles.unseen.extend(annotation.unseen_times());
        if self.wanted > 0 && self.pending.add(annotation) {
            let innermost = &stack[stack.len().saturating_sub(WAKER_CALLS)..];
            self.callers.clear();
            return self
                .callers
                .extend(innermost.iter().map(|frame| frame.function));
        }
        let Some(frame) = stack.last() else { return };
        let place = match annotation.kind.hides_events {
            true => frame.data,
            false => self.place_for_callees(frame),
        };
        if let Some(tree) = self.tree_of(place) {
            tree.add_overhead(place.node, annotation);
            if annotation.kind.hides_events && !place.is_cut {
                self.begin_after_gap(frame);
            }
        }
    }

    fn stray(&mut self, step: Step<u64>, parent: Option<&Frame<Place>>) {
        self.pending.clear();
        if step.event.kind.is_end() {
            let role = self.roles.of(step.event.function, step.catalog);
            parent.inspect(|parent| self.end_unbegun(role.identity, parent));
        }
    }

    fn abandon(&mut self, _: u64, frame: &Frame<Place>) {
        if frame.data.sort == Sort::Futex {
            self.futexes.forget(frame.call);
        }
        // A call whose end was in a gap is still part of the time of the call around it.
        if self.account(frame) && frame.data.root == frame.call {
            self.pass_up(frame.data.slot as usize);
            self.uproot(frame.data.slot);
        }
    }
}
