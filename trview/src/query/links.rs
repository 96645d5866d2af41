//! Who calls whom.

use rustc_hash::FxHashMap;
use trtools_analysis::CallTree;

/// The calls of one function by another.
#[derive(Clone, Copy)]
pub struct Link {
    /// `None` for the calls that have no traced caller.
    pub caller: Option<u32>,
    pub callee: u32,
    pub calls: u64,
    /// Counted once where such calls lie inside each other.
    pub total: u64,
}

pub struct Links {
    by_caller: Vec<Link>,
    by_callee: Vec<Link>,
}

impl Links {
    /// As in the table, the calls that are `unended` at each node don't count.
    pub fn of(tree: &CallTree, unended: &FxHashMap<u32, u64>) -> Self {
        let totals = tree.totals();
        // Each link has the number of times that it is on the path.
        let (mut links, mut path) = (FxHashMap::<_, (Link, u32)>::default(), Vec::new());
        for (index, depth) in tree.walk(|_| true, |_| ()) {
            for left in path.drain(depth as usize..) {
                links.entry(left).and_modify(|(_, open)| *open -= 1);
            }
            let node = &tree.nodes[index as usize];
            let (caller, callee) = (path.last().map(|&(_, caller)| caller), node.function);
            let (link, open) = links.entry((caller, callee)).or_insert((
                Link {
                    caller,
                    callee,
                    calls: 0,
                    total: 0,
                },
                0,
            ));
            link.calls += node.calls - unended.get(&index).unwrap_or(&0);
            if *open == 0 {
                link.total = link.total.saturating_add(totals[index as usize]);
            }
            *open += 1;
            path.push((caller, callee));
        }
        let links = links.into_values().map(|(link, _)| link);
        let mut by_caller = Vec::from_iter(links.filter(|link| link.calls > 0 || link.total > 0));
        let mut by_callee = by_caller.clone();
        by_caller.sort_unstable_by_key(|link| link.caller);
        by_callee.sort_unstable_by_key(|link| link.callee);
        Self {
            by_caller,
            by_callee,
        }
    }

    pub fn from(&self, caller: u32) -> impl Iterator<Item = &Link> {
        let first = self
            .by_caller
            .partition_point(|it| it.caller < Some(caller));
        (self.by_caller[first..].iter()).take_while(move |it| it.caller == Some(caller))
    }

    pub fn to(&self, callee: u32) -> impl Iterator<Item = &Link> {
        let first = self.by_callee.partition_point(|it| it.callee < callee);
        (self.by_callee[first..].iter()).take_while(move |it| it.callee == callee)
    }
}
