//! Finds rows by a key, without a copy of the keys.

use super::NO_ROW;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};

/// Chains of the rows whose keys have the same hash.
#[derive(Debug)]
pub struct Index {
    latest: FxHashMap<u32, u32>,
    earlier: Vec<u32>,
}

impl Index {
    /// Takes the key of each row, in order.
    pub fn new(keys: impl ExactSizeIterator<Item: Hash>) -> Self {
        let mut index = Self {
            latest: FxHashMap::with_capacity_and_hasher(keys.len(), FxBuildHasher),
            earlier: Vec::with_capacity(keys.len()),
        };
        keys.for_each(|key| index.push(key));
        index
    }

    /// Takes the key of the next row.
    pub fn push(&mut self, key: impl Hash) {
        let earlier = self.latest.insert(hash(key), self.earlier.len() as u32);
        self.earlier.push(earlier.unwrap_or(NO_ROW));
    }

    /// The rows that have `key`, the latest first, and rarely some others.
    pub fn candidates(&self, key: impl Hash) -> Candidates<'_> {
        Candidates {
            earlier: &self.earlier,
            next: self.latest.get(&hash(key)).copied().unwrap_or(NO_ROW),
        }
    }
}

/// Walks one chain.
pub struct Candidates<'a> {
    earlier: &'a [u32],
    next: u32,
}

impl Iterator for Candidates<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let row = self.next as usize;
        self.next = *self.earlier.get(row)?;
        Some(row)
    }
}

fn hash(key: impl Hash) -> u32 {
    FxBuildHasher.hash_one(key) as u32
}
