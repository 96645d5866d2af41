//! Divides the time by which a slow call exceeds a typical one: by its sort, and by path.

use super::roles::{BLOCKED, FAULT, PREEMPTED};
use super::{Class, SlowCall};
use crate::{CallTree, overhead};

/// What a thread was doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// In a trace without `sched:` calls, this includes the next two.
    Running,
    Blocked,
    Preempted,
    Recorder,
    Overwritten,
    /// The call is a coroutine's, and its thread was on another stack.
    Suspended,
}

impl Part {
    pub const ALL: [Self; 6] = [
        Self::Running,
        Self::Blocked,
        Self::Preempted,
        Self::Recorder,
        Self::Overwritten,
        Self::Suspended,
    ];

    /// What the self time of an identity in a tree is.
    fn of(identity: u32) -> Self {
        match (identity, overhead::kind_of(identity)) {
            (BLOCKED, _) => Self::Blocked,
            (PREEMPTED, _) => Self::Preempted,
            (_, Some(kind)) if kind.hides_events => Self::Overwritten,
            (_, Some(_)) => Self::Recorder,
            _ => Self::Running,
        }
    }
}

/// The path that has most of one part's extra time.
pub struct Culprit {
    /// Its identities in the tree, from the slow call's own.
    pub path: Vec<u32>,
    /// The extra time on it and under it, and the extra faults.
    pub time: i64,
    pub faults: i64,
    /// Whether most of that time is its callees'.
    pub is_spread: bool,
    /// How many calls it has, and how many in a typical call.
    pub calls: (u64, f64),
}

/// A slow call, less the mean of some typical calls.
pub struct Extra<'a> {
    slow: &'a SlowCall,
    typical: &'a Class,
    /// For each node of the slow call's tree, the same path in the typical tree.
    twins: Vec<Option<u32>>,
}

impl<'a> Extra<'a> {
    pub fn new(slow: &'a SlowCall, typical: &'a Class) -> Self {
        let mut twins = vec![Some(0)];
        for node in &slow.tree.nodes[1..] {
            let parent = twins[node.parent as usize];
            twins.push(parent.and_then(|parent| typical.tree.find(parent, node.function)));
        }
        Self {
            slow,
            typical,
            twins,
        }
    }

    pub fn twin(&self, node: usize) -> Option<usize> {
        self.twins[node].map(|twin| twin as usize)
    }

    /// The slow call's amount, less the mean of a sum over the typical calls.
    fn less(&self, amount: u64, typical_sum: u64) -> i64 {
        let mean = typical_sum.checked_div(self.typical.calls).unwrap_or(0);
        amount.wrapping_sub(mean).cast_signed()
    }

    pub fn total(&self) -> i64 {
        self.less(self.slow.duration, self.typical.duration)
    }

    /// The extra time in each of [`Part::ALL`]. They add up to the total.
    pub fn parts(&self) -> [i64; 6] {
        let split = |tree: &CallTree, duration: u64| {
            let mut parts = [0u64; 6];
            for node in &tree.nodes[1..] {
                let part = &mut parts[Part::of(node.function) as usize];
                *part = part.saturating_add(node.own);
            }
            parts[Part::Suspended as usize] = parts
                .iter()
                .fold(duration, |rest, &it| rest.saturating_sub(it));
            parts
        };
        let slow = split(&self.slow.tree, self.slow.duration);
        let typical = split(&self.typical.tree, self.typical.duration);
        let mut parts =
            Part::ALL.map(|part| self.less(slow[part as usize], typical[part as usize]));
        parts[0] = parts[1..]
            .iter()
            .fold(self.total(), |rest, &it| rest.wrapping_sub(it));
        parts
    }

    /// The slow call's faults, and the mean of the typical calls'.
    pub fn faults(&self) -> (u64, f64) {
        let count = |tree: &CallTree| -> u64 {
            let faults = tree.nodes.iter().filter(|node| node.function == FAULT);
            faults.map(|node| node.calls).sum()
        };
        let typical = count(&self.typical.tree) as f64 / self.typical.calls.max(1) as f64;
        (count(&self.slow.tree), typical)
    }

    /// Goes down the tree for as long as one callee has most of the part's extra time.
    pub fn culprit(&self, part: Part) -> Culprit {
        let nodes = &self.slow.tree.nodes;
        let usual = |at: usize| {
            self.twin(at)
                .map(|twin| self.typical.tree.nodes[twin].clone())
                .unwrap_or_default()
        };
        let own = |at: usize| match Part::of(nodes[at].function) == part {
            true => self.less(nodes[at].own, usual(at).own),
            false => 0,
        };
        let (mut times, mut faults) = (vec![0i64; nodes.len()], vec![0; nodes.len()]);
        let mut heaviest: Vec<Option<usize>> = vec![None; nodes.len()];
        for (at, node) in nodes.iter().enumerate().skip(1).rev() {
            let parent = node.parent as usize;
            times[at] = times[at].saturating_add(own(at));
            times[parent] = times[parent].saturating_add(times[at]);
            if node.function == FAULT {
                faults[at] += self.less(node.calls, usual(at).calls);
            }
            faults[parent] += faults[at];
            if heaviest[parent].is_none_or(|rival| times[at] >= times[rival]) {
                heaviest[parent] = Some(at);
            }
        }
        let (mut at, mut path) = (0, Vec::new());
        while let Some(callee) = heaviest[at].filter(|&callee| match part {
            _ if at == 0 => true,
            // What a thread blocked on is at the very end of the path.
            Part::Blocked => times[callee] > 0,
            _ => times[callee] > (times[0] / 2).max(0),
        }) {
            at = callee;
            path.extend(
                Some(nodes[at].function).filter(|&it| it < CallTree::RESERVED || path.is_empty()),
            );
        }
        Culprit {
            path,
            time: times[at],
            faults: faults[at],
            is_spread: own(at) < times[at] / 2,
            calls: (
                nodes[at].calls,
                usual(at).calls as f64 / self.typical.calls.max(1) as f64,
            ),
        }
    }
}
