//! The durations of some calls, and the trees of the slowest, each beside a typical call's.
//!
//! It takes one pass, since text may come from a pipe. Each call's tree is built
//! as it runs, and then added to the sum of the calls that took about as long.
//! The sum that holds the median is the typical call.

mod after_gap;
mod cause;
mod explain;
mod extra;
mod futex;
mod observer;
mod roles;
mod verdict;
mod waking;

pub use cause::Cause;
pub use explain::{Explanation, Path, mean};
pub use verdict::{NO_SCHED, Verdict, chain};
pub use waking::{Waker, Waking};

use crate::Pending;
use crate::{CallTree, Durations, Frame};
use after_gap::AfterGap;
use futex::{Futexes, Wait};
use observer::Sort;
use roles::Roles;
use trtools_format::events::{Catalog, Event};
use trtools_format::pattern::Matcher;

/// The most paths in one tree.
const MAX_PATHS: usize = 1 << 14;
/// Of chosen calls that lie inside each other, this many get trees of their own.
const MAX_NESTING: u8 = 64;
/// A call keeps this many of its waits on futexes.
const MAX_WAITS: usize = 3;

/// Says which calls are collected.
pub trait Choice {
    /// Whether the call that begins with this event is.
    fn chooses(&mut self, event: &Event, catalog: &Catalog) -> bool;
}

impl Choice for Matcher {
    #[inline]
    fn chooses(&mut self, event: &Event, catalog: &Catalog) -> bool {
        self.matches(event.function, catalog)
    }
}

impl<F: FnMut(&Event, &Catalog) -> bool> Choice for F {
    #[inline]
    fn chooses(&mut self, event: &Event, catalog: &Catalog) -> bool {
        self(event, catalog)
    }
}

/// Collects the chosen calls.
pub struct Calls<C> {
    /// Which calls those are.
    pub choice: C,
    /// The lengths of them all.
    pub durations: Durations,
    /// How many ended with `tail`.
    pub tails: u64,
    /// How many ended with `unwind`.
    pub unwinds: u64,
    /// How many have no duration, because the clock had stalled.
    pub stalled: u64,
    /// A thread's id and a time. Only that thread's calls are kept then, and the one that ended
    /// nearest to that time counts as the slowest.
    pub focus: Option<(u32, u64)>,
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
    roles: Roles,
    pending: Pending,
    /// The innermost open calls at the event whose values are pending, outermost first.
    callers: Vec<u32>,
    futexes: Futexes,
}

/// The tree of a chosen call that is open. Its memory serves call after call.
struct Growing {
    /// The call's number, or 0 once it has ended.
    root: u64,
    tree: CallTree,
    /// The caller's place, if this call lies inside another chosen call's tree.
    caller: Place,
    values: String,
    /// Its longest waits on futexes, the longest first.
    waits: Vec<Wait>,
}

struct SlowCall {
    duration: u64,
    /// What the slowest are ordered by.
    score: (u64, u64),
    end: Event,
    tree: CallTree,
    values: String,
    waits: Vec<Wait>,
}

/// What a slow call is compared with.
pub struct Typical {
    class: Class,
    median: u64,
    roles: Roles,
}

/// The sum of some calls of about the same duration.
#[derive(Clone)]
struct Class {
    calls: u64,
    duration: u64,
    tree: CallTree,
}

impl Class {
    fn new() -> Self {
        Self {
            calls: 0,
            duration: 0,
            tree: CallTree::new(MAX_PATHS),
        }
    }
}

impl Growing {
    fn add_wait(&mut self, wait: Wait) {
        let rank = self
            .waits
            .partition_point(|kept| kept.length >= wait.length);
        self.waits.insert(rank, wait);
        self.waits.truncate(MAX_WAITS);
    }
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
    sort: Sort,
    /// How many chosen calls with trees enclose it, itself included.
    nesting: u8,
}

impl<C> Calls<C> {
    /// Keeps the trees of the `wanted` slowest calls.
    pub fn new(choice: C, wanted: usize) -> Self {
        Self {
            choice,
            durations: Durations::default(),
            tails: 0,
            unwinds: 0,
            stalled: 0,
            focus: None,
            wanted,
            growing: Vec::new(),
            free: Vec::new(),
            after_gaps: Vec::new(),
            slowest: Vec::new(),
            classes: Vec::new(),
            roles: Roles::default(),
            pending: Pending::default(),
            callers: Vec::new(),
            futexes: Futexes::default(),
        }
    }

    /// The slowest calls, each beside a typical one.
    pub fn explain(&self, catalog: &Catalog) -> Vec<Explanation> {
        self.explain_beside(self.typical().as_ref(), catalog)
    }

    /// The slowest calls, each beside the typical call of another pass over the same catalog,
    /// or beside none.
    pub fn explain_beside(&self, typical: Option<&Typical>, catalog: &Catalog) -> Vec<Explanation> {
        let nothing = Class::new();
        let (class, median, roles) = typical.map_or((&nothing, 0, &self.roles), |it| {
            (&it.class, it.median, &it.roles)
        });
        let explain = |call| Explanation::new(call, class, median, roles, catalog);
        self.slowest.iter().map(explain).collect()
    }

    /// The typical call, if any call has a duration.
    pub fn typical(&self) -> Option<Typical> {
        let all: u64 = self.classes.iter().map(|class| class.calls).sum();
        let mut seen = 0;
        let class = self.classes.iter().find(|class| {
            seen += class.calls;
            seen >= all.div_ceil(2)
        })?;
        Some(Typical {
            class: class.clone(),
            median: self.durations.median(),
            roles: self.roles.clone(),
        })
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
            self.growing.push(Growing {
                root,
                tree,
                caller,
                values: String::new(),
                waits: Vec::new(),
            });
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
        growing.values.clear();
        growing.waits.clear();
        self.free.push(slot);
    }

    /// Adds a finished tree to its caller's.
    fn pass_up(&mut self, slot: usize) {
        let caller = self.growing[slot].caller;
        if self.tree_of(caller).is_some()
            && let Ok([inner, outer]) = self.growing.get_disjoint_mut([slot, caller.slot as usize])
        {
            outer.tree.absorb(caller.node, &inner.tree);
            (inner.waits.iter()).for_each(|wait| outer.add_wait(wait.clone()));
        }
    }

    /// Adds a finished tree to its class, and perhaps to the slowest.
    fn file_away(&mut self, slot: usize, duration: u64, end: &Event, catalog: &Catalog) {
        let growing = &self.growing[slot];
        let class = (u128::from(duration).pow(2) | 1).ilog2() as usize;
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, Class::new);
        }
        let class = &mut self.classes[class];
        class.calls += 1;
        class.duration = class.duration.saturating_add(duration);
        class.tree.absorb(0, &growing.tree);
        let score = match self.focus {
            None => (0, duration),
            Some((tid, _)) if tid != catalog.thread(end.thread).tid => return,
            Some((_, time)) => (u64::MAX - time.abs_diff(end.time), duration),
        };
        let is_beaten = |kept: &SlowCall| kept.score < score;
        if self.slowest.get(self.wanted - 1).is_none_or(is_beaten) {
            self.slowest.truncate(self.wanted - 1);
            let call = SlowCall {
                duration,
                score,
                end: *end,
                tree: growing.tree.clone(),
                values: growing.values.clone(),
                waits: growing.waits.clone(),
            };
            let rank = self.slowest.partition_point(|kept| !is_beaten(kept));
            self.slowest.insert(rank, call);
        }
    }
}
