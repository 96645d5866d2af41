//! `--func` and `--worst`: one function's durations, and the trees of its slowest calls.
//!
//! It takes one pass, since text may come from a pipe. Each call's tree is built
//! as it runs, and then added to the sum of the calls that took about as long.
//! The sum that holds the median is the typical call.

mod explain;

pub use explain::Explanation;

use rustc_hash::FxHashMap;
use trtools_analysis::{CallTree, Durations, Frame, Matcher, Observer, Step};
use trtools_format::events::{Catalog, Event, Kind};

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
    /// How many of the slowest to keep.
    wanted: usize,
    /// By the number of each open chosen call: its tree, and its caller's place in the next one out.
    growing: FxHashMap<u64, (CallTree, Place)>,
    /// The slowest first.
    slowest: Vec<SlowCall>,
    /// By the half-doubling of their duration.
    classes: Vec<Class>,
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

/// Where an open call stands.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// The number of the call whose tree it is in, or 0.
    root: u64,
    node: u32,
    /// Whether the tree had no room for it, so that `node` is a caller's.
    is_cut: bool,
    is_chosen: bool,
    /// How many trees lie around it.
    nesting: u8,
}

impl Calls {
    pub fn new(matcher: Matcher, wanted: usize) -> Self {
        Self {
            matcher,
            durations: Durations::default(),
            tails: 0,
            unwinds: 0,
            wanted,
            growing: FxHashMap::default(),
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

    fn file_away(&mut self, call: SlowCall) {
        let class = (u128::from(call.duration).pow(2) | 1).ilog2() as usize;
        while self.classes.len() <= class {
            let tree = CallTree::new(MAX_PATHS);
            self.classes.push(Class { calls: 0, tree });
        }
        self.classes[class].calls += 1;
        self.classes[class].tree.absorb(0, &call.tree);
        let rank = self
            .slowest
            .partition_point(|slower| slower.duration >= call.duration);
        if rank < self.wanted {
            self.slowest.truncate(self.wanted - 1);
            self.slowest.insert(rank, call);
        }
    }
}

impl Observer for Calls {
    type Data = Place;
    type State = ();

    #[inline]
    fn begin(&mut self, step: Step<()>, parent: Option<&Frame<Place>>) -> Place {
        let mut place = parent.map_or(Place::default(), |parent| parent.data);
        place.is_chosen = self.matcher.matches(step.event.function, step.catalog);
        if place.is_chosen && self.wanted > 0 && place.nesting < MAX_NESTING {
            let root = step.event.call;
            self.growing.insert(root, (CallTree::new(MAX_PATHS), place));
            place = Place {
                root,
                node: 0,
                is_cut: false,
                is_chosen: true,
                nesting: place.nesting + 1,
            };
        }
        if place.root != 0
            && !place.is_cut
            && let Some((tree, _)) = self.growing.get_mut(&place.root)
        {
            let node = tree.folded_child(place.node, step.catalog.identity(step.event.function));
            (place.node, place.is_cut) = (node.unwrap_or(place.node), node.is_none());
        }
        place
    }

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<Place>) {
        let (place, end) = (frame.data, *step.event);
        let duration = end.time.saturating_sub(frame.start);
        if place.is_chosen {
            self.durations.record(duration);
            self.tails += u64::from(end.kind == Kind::Tail);
            self.unwinds += u64::from(end.kind == Kind::Unwind);
        }
        if place.root != 0
            && let Some((tree, _)) = self.growing.get_mut(&place.root)
            && let Some(node) = tree.nodes.get_mut(place.node as usize)
        {
            node.calls += u64::from(!place.is_cut);
            node.own = node.own.saturating_add(frame.own);
            if place.root == frame.call
                && let Some((tree, caller)) = self.growing.remove(&place.root)
            {
                if let Some((outer, _)) = self.growing.get_mut(&caller.root) {
                    outer.absorb(caller.node, &tree);
                }
                self.file_away(SlowCall {
                    duration,
                    end,
                    tree,
                });
            }
        }
    }

    fn abandon(&mut self, _: u64, frame: &Frame<Place>) {
        self.growing.remove(&frame.call);
    }
}
