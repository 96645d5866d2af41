//! The calls that stand for something else: time off the CPU, faults, and waits for other threads.

use crate::{CallTree, overhead};
use trtools_format::events::Catalog;

/// Their identities in a tree, where they always find room.
pub const BLOCKED: u32 = CallTree::RESERVED;
pub const PREEMPTED: u32 = CallTree::RESERVED + 1;
pub const FAULT: u32 = CallTree::RESERVED + 2;

const LABELS: [(&str, u32); 3] = [
    ("sched:blocked", BLOCKED),
    ("sched:preempted", PREEMPTED),
    ("mem:fault", FAULT),
];
pub const FUTEX: &str = "sys:futex";

/// What a function is.
#[derive(Clone, Copy)]
pub struct Role {
    /// Its identity in a tree.
    pub identity: u32,
    pub is_futex: bool,
}

/// The role of each function, and which sorts of calls the input has had.
#[derive(Clone, Default)]
pub struct Roles {
    by_function: Vec<Role>,
    pub has_sched: bool,
    /// Whether the input says that it has every context switch. A filtered one doesn't.
    pub has_all_sched: bool,
    pub has_faults: bool,
    /// The intervals in which some of those are missing.
    pub unseen: Vec<std::ops::Range<u64>>,
}

impl Roles {
    /// The role of a function that has an event.
    #[inline]
    pub fn of(&mut self, function: u32, catalog: &Catalog) -> Role {
        if self.by_function.len() <= function as usize {
            self.catch_up(catalog);
        }
        let role = self.by_function[function as usize];
        if role.identity >= CallTree::RESERVED {
            self.has_sched |= role.identity != FAULT;
            self.has_faults |= role.identity == FAULT;
        }
        role
    }

    #[cold]
    fn catch_up(&mut self, catalog: &Catalog) {
        for known in &catalog.functions[self.by_function.len()..] {
            let reserved = LABELS.iter().find(|it| it.0 == known.label);
            self.by_function.push(Role {
                identity: reserved.map_or(known.identity, |it| it.1),
                is_futex: known.label == FUTEX,
            });
        }
    }
}

/// The label of an identity in a tree.
pub fn label(identity: u32, catalog: &Catalog) -> &str {
    let reserved = LABELS.iter().find(|it| it.1 == identity);
    reserved.map_or_else(|| overhead::label(identity, catalog), |it| it.0)
}
