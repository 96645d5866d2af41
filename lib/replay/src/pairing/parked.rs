//! A process's suspended stacks, which any of its threads may resume.

use super::stack::Stack;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Parked {
    /// By base: the stack, and the thread that last ran on it.
    stacks: BTreeMap<u64, (Stack, usize)>,
    /// The same threads and bases, so that one thread's stacks are found without a search.
    by_thread: BTreeSet<(usize, u64)>,
}

impl Parked {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    /// Keeps a stack that `thread` last ran on, if it has open calls. Gives back one that it displaces.
    pub fn park(&mut self, stack: Stack, thread: usize) -> Option<Stack> {
        stack.top()?;
        let base = stack.base();
        let displaced = self.take_at(base);
        self.stacks.insert(base, (stack, thread));
        self.by_thread.insert((thread, base));
        displaced
    }

    /// The base of the stack that holds `sp`.
    pub fn find(&self, sp: u64) -> Option<u64> {
        let above = self.stacks.range(sp + 1..).next();
        let below = || self.stacks.range(..=sp).next_back();
        let holds = |(_, (stack, _)): &(_, &(Stack, usize))| stack.holds(sp);
        let (&base, _) = above.filter(holds).or_else(|| below().filter(holds))?;
        Some(base)
    }

    /// Takes the stack with this base.
    pub fn take_at(&mut self, base: u64) -> Option<Stack> {
        let (stack, thread) = self.stacks.remove(&base)?;
        self.by_thread.remove(&(thread, base));
        Some(stack)
    }

    /// Takes those that `thread` last ran on.
    pub fn take_left_by(&mut self, thread: usize) -> Vec<Stack> {
        let left = self.by_thread.range((thread, 0)..(thread + 1, 0));
        let bases = Vec::from_iter(left.map(|&(_, base)| base));
        Vec::from_iter(bases.into_iter().filter_map(|base| self.take_at(base)))
    }

    /// Takes them all.
    pub fn take_all(&mut self) -> Vec<Stack> {
        let stacks = std::mem::take(self).stacks;
        Vec::from_iter(stacks.into_values().map(|(stack, _)| stack))
    }
}
