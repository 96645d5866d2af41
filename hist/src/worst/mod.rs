//! `--func` and `--worst`: one function's durations, and the trees of its slowest calls.
//!
//! It takes one pass, since text may come from a pipe. Each call's tree is built
//! as it runs, and then added to the sum of the calls that took about as long.
//! The sum that holds the median is the typical call.

mod after_gap;
mod explain;

pub use explain::Explanation;

use after_gap::AfterGap;
use trtools_analysis::{CallTree, Durations, Frame, Observer, Step};
use trtools_format::annotation::Annotation;
use trtools_format::events::{Catalog, Event, Kind};
use trtools_format::pattern::Matcher;

/// The most paths in one tree.
const MAX_PATHS: usize = 1 << 14;
/// Of chosen calls that lie inside each other, this many get trees of their own.
const MAX_NESTING: u8 = 64;

/// Collects the calls of the chosen functions.
pub struct Calls {
    pub matcher: Matcher,
    pub durations: Durations,
    pub tails: u64,
    pub unwinds: u64,
    /// How many have no duration, because the clock had stalled.
    pub stalled: u64,
    /// How many of the slowest to keep.
    wanted: usize,
    growing: Vec<Growing>,
    /// The indexes in `growing` that are not in use.
    free: Vec<u32>,
    after_gaps: Vec<AfterGap>,
    /// The slowest first.
    slowest: Vec<SlowCall>,
    /// The calls, grouped by duration: each class is √2 times as long as the one before.
    classes: Vec<Class>,
}

/// The tree of a chosen call that is open. Its memory serves call after call.
struct Growing {
    /// The call's number, or 0 once it has ended.
    root: u64,
    tree: CallTree,
    /// The caller's place, if this call lies inside another chosen call's tree.
    caller: Place,
}

struct SlowCall {
    duration: u64,
    end: Event,
    tree: CallTree,
}

/// The sum of some calls of about the same duration.
struct Class {
    calls: u64,
    tree: CallTree,
}

/// Where an open call is in the tree of the chosen call around it.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// The number of the call whose tree it is in, or 0.
    root: u64,
    /// That tree's index in [`Calls::growing`].
    slot: u32,
    node: u32,
    /// Whether the tree had no room for it, so that `node` is a caller's.
    is_cut: bool,
    is_chosen: bool,
    /// How many chosen calls with trees enclose it, itself included.
    nesting: u8,
}

impl Calls {
    pub fn new(matcher: Matcher, wanted: usize) -> Self {
        Self {
            matcher,
            durations: Durations::default(),
            tails: 0,
            unwinds: 0,
            stalled: 0,
            wanted,
            growing: Vec::new(),
            free: Vec::new(),
            after_gaps: Vec::new(),
            slowest: Vec::new(),
            classes: Vec::new(),
        }
    }

    /// The slowest calls, each beside a typical one.
    pub fn explain(&self, catalog: &Catalog) -> Vec<Explanation> {
        let half = self
            .classes
            .iter()
            .map(|class| class.calls)
            .sum::<u64>()
            .div_ceil(2);
        let mut seen = 0;
        let typical = self.classes.iter().find(|class| {
            seen += class.calls;
            seen >= half
        });
        let median = self.durations.median();
        (self.slowest.iter().zip(1..))
            .filter_map(|(call, rank)| {
                Some(Explanation::new(rank, call, typical?, median, catalog))
            })
            .collect()
    }

    #[inline]
    fn tree_of(&mut self, place: Place) -> Option<&mut CallTree> {
        let growing = self.growing.get_mut(place.slot as usize)?;
        (place.root != 0 && growing.root == place.root).then_some(&mut growing.tree)
    }

    /// Adds a call that is over to its tree, and returns whether it is in one.
    #[inline]
    fn account(&mut self, frame: &Frame<Place>) -> bool {
        let (place, own) = (
            frame.data,
            frame.own.saturating_sub(self.end_after_gap(frame)),
        );
        let tree = self.tree_of(place);
        let Some(node) = tree.and_then(|tree| tree.nodes.get_mut(place.node as usize)) else {
            return false;
        };
        node.calls += u64::from(!place.is_cut);
        node.own = node.own.saturating_add(own);
        true
    }

    /// Starts a tree for a call, and returns its slot.
    fn plant(&mut self, root: u64, caller: Place) -> u32 {
        let slot = self.free.pop().unwrap_or_else(|| {
            let tree = CallTree::new(MAX_PATHS);
            self.growing.push(Growing { root, tree, caller });
            self.growing.len() as u32 - 1
        });
        let growing = &mut self.growing[slot as usize];
        (growing.root, growing.caller) = (root, caller);
        slot
    }

    fn uproot(&mut self, slot: u32) {
        let growing = &mut self.growing[slot as usize];
        growing.root = 0;
        growing.tree.clear();
        self.free.push(slot);
    }

    /// Adds a finished tree to its caller's. Given its duration and its last event, it also
    /// adds it to its class, and perhaps to the slowest.
    fn file_away(&mut self, slot: usize, ending: Option<(u64, Event)>) {
        let caller = self.growing[slot].caller;
        if self.tree_of(caller).is_some()
            && let Ok([inner, outer]) = self.growing.get_disjoint_mut([slot, caller.slot as usize])
        {
            outer.tree.absorb(caller.node, &inner.tree);
        }
        let Some((duration, end)) = ending else {
            return;
        };
        let tree = &self.growing[slot].tree;
        let class = (u128::from(duration).pow(2) | 1).ilog2() as usize;
        while self.classes.len() <= class {
            let tree = CallTree::new(MAX_PATHS);
            self.classes.push(Class { calls: 0, tree });
        }
        self.classes[class].calls += 1;
        self.classes[class].tree.absorb(0, tree);
        let is_beaten = |kept: &SlowCall| kept.duration < duration;
        if self.slowest.get(self.wanted - 1).is_none_or(is_beaten) {
            self.slowest.truncate(self.wanted - 1);
            let (rank, tree) = (
                self.slowest.partition_point(|kept| !is_beaten(kept)),
                tree.clone(),
            );
            self.slowest.insert(
                rank,
                SlowCall {
                    duration,
                    end,
                    tree,
                },
            );
        }
    }
}

impl Observer for Calls {
    type Data = Place;
    type State = ();
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<()>, parent: Option<&Frame<Place>>) -> Place {
        let mut place = parent.map_or(Place::default(), |parent| self.place_for_callees(parent));
        place.is_chosen = self.matcher.matches(step.event.function, step.catalog);
        let root = step.event.call;
        if place.is_chosen && self.wanted > 0 && place.nesting < MAX_NESTING && root != 0 {
            place = Place {
                root,
                slot: self.plant(root, place),
                node: 0,
                is_cut: false,
                is_chosen: true,
                nesting: place.nesting + 1,
            };
        }
        if !place.is_cut
            && let Some(tree) = self.tree_of(place)
        {
            let node = tree.folded_child(place.node, step.catalog.identity(step.event.function));
            (place.node, place.is_cut) = (node.unwrap_or(place.node), node.is_none());
        }
        place
    }

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<Place>) {
        let (place, end) = (frame.data, *step.event);
        let duration = frame.duration(&end);
        if place.is_chosen {
            match duration {
                Some(duration) => self.durations.record(duration),
                None => self.stalled += 1,
            }
            self.tails += u64::from(end.kind == Kind::Tail);
            self.unwinds += u64::from(end.kind == Kind::Unwind);
        }
        if self.account(frame) && place.root == frame.call {
            self.file_away(
                place.slot as usize,
                duration.map(|duration| (duration, end)),
            );
            self.uproot(place.slot);
        }
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        _: Option<u32>,
        innermost: Option<&Frame<Place>>,
        _: &Catalog,
    ) {
        let Some(frame) = innermost else { return };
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

    fn stray(&mut self, step: Step<()>, parent: Option<&Frame<Place>>) {
        if let Some(parent) = parent.filter(|_| step.event.kind.is_end()) {
            self.end_unbegun(step.catalog.identity(step.event.function), parent);
        }
    }

    fn abandon(&mut self, _: u64, frame: &Frame<Place>) {
        // A call whose end was in a gap is still part of the time of the call around it.
        if self.account(frame) && frame.data.root == frame.call {
            self.file_away(frame.data.slot as usize, None);
            self.uproot(frame.data.slot);
        }
    }
}
