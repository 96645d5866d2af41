//! Calls, folded by the path that led to them.

use crate::overhead;
use rustc_hash::FxHashMap;
use trtools_format::annotation::Annotation;

const KEPT_NODES: usize = 256;

/// All the calls on one path.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The index of the path that is one call shorter; it is less than this one's.
    pub parent: u32,
    /// The function's identity in the catalog, or the [`overhead::identity`] of a wait or a gap.
    pub function: u32,
    /// How many calls.
    pub calls: u64,
    /// Their time outside traced callees.
    pub own: u64,
}

impl Node {
    /// Takes in more calls and their time. Time from a path that found no room comes with no calls.
    #[inline]
    pub fn add(&mut self, calls: u64, own: u64) {
        self.calls += calls;
        self.own = self.own.saturating_add(own);
    }
}

/// A tree of bounded size. Node 0 is the root, which stands for no call.
#[derive(Clone, Debug)]
pub struct CallTree {
    /// Parents come before their children.
    pub nodes: Vec<Node>,
    /// Whether a path found no room, so that its time went to a shorter one.
    pub is_cut: bool,
    indexes: FxHashMap<(u32, u32), u32>,
    limit: usize,
    /// Room for [`Self::absorb`] to work in.
    places: Vec<(u32, bool)>,
}

impl CallTree {
    /// No function has this identity or a higher one, and these always find room in a tree.
    /// The highest are overhead's, and the lowest are free for a reader's own use.
    pub const RESERVED: u32 = u32::MAX - 0xffff;

    /// A tree that grows to `limit` nodes.
    pub fn new(limit: usize) -> Self {
        Self {
            nodes: vec![Node::default()],
            is_cut: false,
            indexes: FxHashMap::default(),
            limit,
            places: Vec::new(),
        }
    }

    /// Empties it. A small tree keeps its memory for the next use.
    #[inline]
    pub fn clear(&mut self) {
        if self.nodes.len() > KEPT_NODES {
            *self = Self::new(self.limit);
        }
        self.nodes.truncate(1);
        self.indexes.clear();
        (self.nodes[0], self.is_cut) = Default::default();
    }

    /// The node for calls of `function` from `parent`, if there is one.
    #[inline]
    pub fn find(&self, parent: u32, function: u32) -> Option<u32> {
        self.indexes.get(&(parent, function)).copied()
    }

    /// Finds or adds that node, unless the tree is full. There is always room for what is
    /// [reserved](Self::RESERVED), whose time must not go to a function.
    #[inline]
    pub fn child(&mut self, parent: u32, function: u32) -> Option<u32> {
        self.find(parent, function).or_else(|| {
            if self.nodes.len() >= self.limit && function < Self::RESERVED {
                self.is_cut = true;
                return None;
            }
            let index = self.nodes.len() as u32;
            self.indexes.insert((parent, function), index);
            self.nodes.push(Node {
                parent,
                function,
                ..Node::default()
            });
            Some(index)
        })
    }

    /// Like [`Self::child`], but a function that calls itself stays in one node.
    #[inline]
    pub fn folded_child(&mut self, parent: u32, function: u32) -> Option<u32> {
        match self.nodes.get(parent as usize)?.function == function && parent != 0 {
            true => Some(parent),
            false => self.child(parent, function),
        }
    }

    /// Adds an annotation's interval as a leaf under `parent`, if it is overhead.
    pub fn add_overhead(&mut self, parent: u32, annotation: &Annotation) {
        if annotation.kind.is_overhead
            && (parent as usize) < self.nodes.len()
            && let Some(leaf) = self.child(parent, overhead::identity(annotation.kind))
        {
            self.nodes[leaf as usize].add(1, annotation.length());
        }
    }

    /// Adds another tree's calls and times under node `at`, folded.
    pub fn absorb(&mut self, at: u32, other: &Self) {
        // For each node of `other`: the node here that took its time, and whether that is
        // its own path. It is a caller's path if this tree had no room.
        let mut places = std::mem::take(&mut self.places);
        places.clear();
        places.push((at, true));
        for node in &other.nodes[1..] {
            let (parent, has_place) = places[node.parent as usize];
            let place = (has_place || node.function >= Self::RESERVED)
                .then(|| self.folded_child(parent, node.function))
                .flatten();
            if let Some(sum) = self.nodes.get_mut(place.unwrap_or(parent) as usize) {
                sum.add(if place.is_some() { node.calls } else { 0 }, node.own);
            }
            places.push((place.unwrap_or(parent), place.is_some()));
        }
        self.places = places;
        self.is_cut |= other.is_cut;
    }

    /// Each node's time with that of all under it.
    pub fn totals(&self) -> Vec<u64> {
        let mut totals: Vec<u64> = self.nodes.iter().map(|node| node.own).collect();
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let parent = node.parent as usize;
            totals[parent] = totals[parent].saturating_add(totals[index]);
        }
        totals
    }

    /// The nodes that `keep` accepts, with all their ancestors accepted too, each
    /// with its depth and before its children. Siblings are ordered by `key`.
    pub fn walk<K: Ord>(
        &self,
        keep: impl Fn(usize) -> bool,
        key: impl Fn(usize) -> K,
    ) -> Vec<(u32, u32)> {
        let parent = |index: u32| self.nodes[index as usize].parent;
        let mut kept: Vec<u32> = (1..self.nodes.len() as u32)
            .filter(|&at| keep(at as usize))
            .collect();
        kept.sort_by_key(|&index| (parent(index), key(index as usize)));
        let (mut order, mut pending) = (Vec::new(), vec![(0, 0)]);
        while let Some((index, depth)) = pending.pop() {
            if index != 0 {
                order.push((index, depth - 1));
            }
            let from = kept.partition_point(|&each| parent(each) < index);
            let to = kept.partition_point(|&each| parent(each) <= index);
            pending.extend(kept[from..to].iter().rev().map(|&child| (child, depth + 1)));
        }
        order
    }
}
