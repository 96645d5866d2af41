//! Gives rows to the calls that began in a gap. Such a call shows only when it ends, so what
//! follows a gap is kept in a tree of its own, which each such end then takes for its callees.

use super::{Calls, MAX_PATHS, Place};
use crate::{CallTree, Frame};

/// An open call that was innermost at a gap.
pub struct AfterGap {
    call: u64,
    /// The index in [`Calls::growing`] of the tree of its callees since the gap.
    slot: u32,
    /// Its own time at the gap, or at the latest such end.
    own_seen: u64,
    /// How much of its own time has turned out to be other calls'.
    given_away: u64,
}

impl<C> Calls<C> {
    /// Notes a gap in a call that is in a tree.
    pub(super) fn begin_after_gap(&mut self, frame: &Frame<Place>) {
        let given_away = self.end_after_gap(frame);
        let slot = self.plant(frame.data.root, Place::default());
        self.after_gaps.push(AfterGap {
            call: frame.call,
            slot,
            own_seen: frame.own,
            given_away,
        });
    }

    /// The place under which the callees of a call go.
    #[inline]
    pub(super) fn place_for_callees(&self, frame: &Frame<Place>) -> Place {
        match self.after_gaps.iter().find(|it| it.call == frame.call) {
            None => frame.data,
            Some(after) => Place {
                slot: after.slot,
                node: 0,
                ..frame.data
            },
        }
    }

    /// A call of `function` has ended inside `parent`, and was not seen to begin.
    pub(super) fn end_unbegun(&mut self, function: u32, parent: &Frame<Place>) {
        let Some(after) = self.after_gaps.iter_mut().find(|it| it.call == parent.call) else {
            return;
        };
        let mut tree = CallTree::new(MAX_PATHS);
        let Some(node) = tree.child(0, function) else {
            return;
        };
        let own = (parent.own).saturating_sub(std::mem::replace(&mut after.own_seen, parent.own));
        after.given_away += own;
        (
            tree.nodes[node as usize].calls,
            tree.nodes[node as usize].own,
        ) = (1, own);
        let callees = &mut self.growing[after.slot as usize].tree;
        tree.absorb(node, callees);
        *callees = tree;
    }

    /// Puts what followed a gap under its call. Returns how much of the call's own time was other calls'.
    #[inline]
    pub(super) fn end_after_gap(&mut self, frame: &Frame<Place>) -> u64 {
        let Some(index) = self.after_gaps.iter().position(|it| it.call == frame.call) else {
            return 0;
        };
        let (after, place) = (self.after_gaps.swap_remove(index), frame.data);
        let slots = [after.slot as usize, place.slot as usize];
        if self.tree_of(place).is_some()
            && let Ok([inner, outer]) = self.growing.get_disjoint_mut(slots)
        {
            outer.tree.absorb(place.node, &inner.tree);
        }
        self.uproot(after.slot);
        after.given_away
    }
}
