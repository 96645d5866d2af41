//! Thread-local variables and the elements of associative arrays.

use super::Budget;
use rustc_hash::FxHashMap;
use std::collections::HashMap;

/// What an element costs beyond its key and value: a table entry, a slot, and
/// the allocator's share of two blocks.
const OVERHEAD: usize = 96;

/// A thread, or `None` for a global array.
pub type Owner = Option<u32>;

#[derive(Default)]
pub struct Dynamic {
    pub slots: Vec<Box<[u8]>>,
    pub budget: Budget,
    free_slots: Vec<usize>,
    /// Slots by variable and keys. The target chooses the keys, so the hash is
    /// one that it cannot predict.
    tables: FxHashMap<Owner, HashMap<Box<[u8]>, usize>>,
    written: Vec<Written>,
}

/// An element that the current statement may have changed.
struct Written {
    owner: Owner,
    key: Box<[u8]>,
    slot: usize,
    is_new: bool,
}

impl Dynamic {
    pub fn find(&self, owner: Owner, key: &[u8]) -> Option<usize> {
        self.tables.get(&owner)?.get(key).copied()
    }

    /// The slot to write to, which is made if need be. Whether it may stay is
    /// settled when the statement ends.
    pub fn open(&mut self, owner: Owner, key: &[u8], size: usize) -> usize {
        let found = self.find(owner, key);
        let slot = found.unwrap_or_else(|| {
            let slot = self.free_slots.pop().unwrap_or_else(|| {
                self.slots.push(Box::default());
                self.slots.len() - 1
            });
            self.slots[slot] = vec![0; size].into();
            self.tables
                .entry(owner)
                .or_default()
                .insert(key.into(), slot);
            slot
        });
        if self.written.iter().all(|written| written.slot != slot) {
            self.written.push(Written {
                owner,
                key: key.into(),
                slot,
                is_new: found.is_none(),
            });
        }
        slot
    }

    /// Frees the elements that hold only zeros, and drops new ones that don't fit.
    pub fn end_statement(&mut self, cap: usize) {
        while let Some(it) = self.written.pop() {
            let cost = self.cost(&it.key, it.slot);
            let is_zero = self.slots[it.slot].iter().all(|&byte| byte == 0);
            if !is_zero && (!it.is_new || self.budget.take(cost, cap)) {
                continue;
            }
            if !it.is_new {
                self.budget.used -= cost;
            }
            self.tables.entry(it.owner).or_default().remove(&it.key);
            self.free(it.slot);
        }
    }

    pub fn thread_ended(&mut self, tid: u32) {
        for (key, slot) in self.tables.remove(&Some(tid)).unwrap_or_default() {
            self.budget.used -= self.cost(&key, slot);
            self.free(slot);
        }
    }

    fn cost(&self, key: &[u8], slot: usize) -> usize {
        key.len() + self.slots[slot].len() + OVERHEAD
    }

    fn free(&mut self, slot: usize) {
        self.slots[slot] = Box::default();
        self.free_slots.push(slot);
    }
}
