//! Thread-local variables and the elements of associative arrays.

use super::Budget;
use rustc_hash::FxHashMap;
use std::collections::HashMap;

/// What an element costs beyond its key and value: a table entry, a slot, and
/// the allocator's share of two blocks.
const OVERHEAD: usize = 96;
/// The same with the key of a `self->` variable, which is its number.
const KEPT_OVERHEAD: usize = OVERHEAD + 4;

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
    /// By thread and then by variable, the small `self->` variables. Most scripts set and clear
    /// one for each call, so they keep their slots, and count against the cap only while they are set.
    kept: FxHashMap<u32, Vec<Option<Kept>>>,
    /// The latest thread to use one, and its variables, which are meanwhile out of that table.
    current: (u32, Vec<Option<Kept>>),
    /// Those of its variables that the current statement may have changed.
    kept_written: Vec<usize>,
}

/// The largest variable that keeps its slot.
pub const LARGEST_KEPT: usize = 256;

#[derive(Clone, Copy)]
struct Kept {
    slot: usize,
    is_set: bool,
}

/// An element that the current statement may have changed.
struct Written {
    owner: Owner,
    key: Box<[u8]>,
    slot: usize,
    is_new: bool,
}

#[inline(always)]
fn is_zero(bytes: &[u8]) -> bool {
    let (words, rest) = bytes.as_chunks::<8>();
    words.iter().all(|word| *word == [0; 8]) && rest.iter().all(|&byte| byte == 0)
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
            let slot = self.allocate(size);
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

    fn allocate(&mut self, size: usize) -> usize {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(Box::default());
            self.slots.len() - 1
        });
        self.slots[slot] = vec![0; size].into();
        slot
    }

    fn make_current(&mut self, tid: u32) {
        if self.current.0 == tid {
            return;
        }
        let next = (tid, self.kept.remove(&tid).unwrap_or_default());
        let (former, variables) = std::mem::replace(&mut self.current, next);
        if !variables.is_empty() {
            self.kept.insert(former, variables);
        }
    }

    /// As [`Self::find`], for a small `self->` variable.
    #[inline(always)]
    pub fn find_kept(&mut self, tid: u32, variable: usize) -> Option<usize> {
        if self.current.0 != tid {
            self.make_current(tid);
        }
        Some((*self.current.1.get(variable)?)?.slot)
    }

    /// As [`Self::open`], for a small `self->` variable.
    #[inline(always)]
    pub fn open_kept(&mut self, tid: u32, variable: usize, size: usize) -> usize {
        self.kept_written.push(variable);
        (self.find_kept(tid, variable)).unwrap_or_else(|| self.keep(variable, size))
    }

    #[cold]
    fn keep(&mut self, variable: usize, size: usize) -> usize {
        let (slot, all) = (self.allocate(size), &mut self.current.1);
        all.resize(all.len().max(variable + 1), None);
        let is_set = false;
        all[variable] = Some(Kept { slot, is_set });
        slot
    }

    /// Frees the elements that hold only zeros, and drops new ones that don't fit.
    #[inline(always)]
    pub fn end_statement(&mut self, cap: usize) {
        while let Some(variable) = self.kept_written.pop() {
            let Some(kept) = &mut self.current.1[variable] else {
                continue;
            };
            let bytes = &mut self.slots[kept.slot];
            let (cost, is_zero) = (bytes.len() + KEPT_OVERHEAD, is_zero(bytes));
            if is_zero && std::mem::take(&mut kept.is_set) {
                self.budget.used -= cost;
            } else if !is_zero && !kept.is_set {
                kept.is_set = self.budget.take(cost, cap);
                if !kept.is_set {
                    bytes.fill(0);
                }
            }
        }
        if !self.written.is_empty() {
            self.settle_elements(cap);
        }
    }

    fn settle_elements(&mut self, cap: usize) {
        while let Some(it) = self.written.pop() {
            let cost = self.cost(&it.key, it.slot);
            let is_zero = is_zero(&self.slots[it.slot]);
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
        self.make_current(tid);
        for Kept { slot, is_set } in std::mem::take(&mut self.current.1).into_iter().flatten() {
            self.budget.used -= usize::from(is_set) * (self.slots[slot].len() + KEPT_OVERHEAD);
            self.free(slot);
        }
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
