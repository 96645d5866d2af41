//! Sets one slow call's tree beside the typical call's.

use super::extra::Extra;
use super::roles::{self, Roles};
use super::verdict::Verdict;
use super::{Class, SlowCall};
use crate::{CallTree, Readable, overhead};
use std::cmp::Reverse;
use trtools_format::events::Catalog;

/// A larger tree shows only the paths that matter.
const WHOLE_TREE: usize = 30;
/// A path matters if it has one part in this many of the call's time.
const SHOWN_SHARE: u64 = 50;
/// A difference is pointed out if it has one part in this many of the extra time.
const NOTED_SHARE: u64 = 10;

/// A slow call, ready to show.
pub struct Explanation {
    /// Its number.
    pub call: u64,
    /// The id of the thread that it ended on.
    pub tid: u32,
    /// When it began.
    pub start: u64,
    /// Its length.
    pub duration: u64,
    /// Its arguments, result and notes, as text has them.
    pub values: String,
    /// Where its extra time went.
    pub verdict: Verdict,
    /// The median length of all the chosen calls.
    pub median: u64,
    /// The paths that matter, each before those under it. The first is the call itself.
    pub paths: Vec<Path>,
    hidden: usize,
    is_cut: bool,
    has_gap: bool,
}

/// The calls on one path: here, and as the mean of typical calls.
pub struct Path {
    /// The label of its last function.
    pub name: String,
    /// That function's identity, or one that is [reserved](CallTree::RESERVED).
    pub function: u32,
    /// How many calls lie between it and the slow call, which has 0.
    pub depth: usize,
    /// How many calls.
    pub calls: u64,
    /// Their time.
    pub total: u64,
    /// The part of that which no callee took.
    pub own: u64,
    /// How many such calls a typical call has.
    pub typical_calls: f64,
    /// Their time.
    pub typical_total: u64,
    typical_own: u64,
    /// What is unusual about it.
    pub note: Option<String>,
}

impl Path {
    /// What is unusual about it, given that it has much of the extra time.
    fn oddity(&self, noted: u64, caller_factor: f64) -> Option<String> {
        let factor = self.factor();
        if self.total.saturating_sub(self.typical_total) < noted {
            None
        } else if factor.is_infinite() && caller_factor.is_finite() {
            Some("not in a typical call".to_owned())
        } else if factor.is_finite() && factor >= 2.0 * caller_factor {
            Some(format!("{factor:.0}x the calls"))
        } else {
            (self.own.saturating_sub(self.typical_own) >= noted)
                .then(|| format!("self +{}", Readable(self.own - self.typical_own)))
        }
    }

    /// How many times more often it is called than is typical.
    fn factor(&self) -> f64 {
        self.calls.max(1) as f64 / self.typical_calls
    }
}

impl Explanation {
    pub(super) fn new(
        slow: &SlowCall,
        typical: &Class,
        median: u64,
        roles: &Roles,
        catalog: &Catalog,
    ) -> Self {
        let (nodes, totals) = (&slow.tree.nodes, slow.tree.totals());
        let typical_totals = typical.tree.totals();
        let twins = Extra::new(slow, typical);
        let count = typical.calls.max(1);
        let extra = slow.duration.saturating_sub(typical_totals[0] / count);
        let noted = (extra / NOTED_SHARE)
            .max(slow.duration / SHOWN_SHARE)
            .max(1);
        // Waits, faults and time off the CPU are shown however short, so the calls that lead to them are too.
        let mut is_pinned = vec![false; nodes.len()];
        for (at, node) in nodes.iter().enumerate().skip(1).rev() {
            is_pinned[at] |= node.function >= CallTree::RESERVED;
            is_pinned[node.parent as usize] |= is_pinned[at];
        }
        let matters = |at: usize| {
            nodes.len() <= WHOLE_TREE || totals[at] >= totals[0] / SHOWN_SHARE || is_pinned[at]
        };

        let (mut paths, mut factors) = (Vec::new(), vec![1.0]);
        for (index, depth) in slow.tree.walk(matters, |at| Reverse(totals[at])) {
            let (node, twin) = (&nodes[index as usize], twins.twin(index as usize));
            let usual = twin
                .map(|at| typical.tree.nodes[at].clone())
                .unwrap_or_default();
            let mut path = Path {
                name: roles::label(node.function, catalog).to_owned(),
                function: node.function,
                depth: depth as usize,
                calls: node.calls,
                total: totals[index as usize],
                own: node.own,
                typical_calls: usual.calls as f64 / count as f64,
                typical_total: twin.map_or(0, |at| typical_totals[at] / count),
                typical_own: usual.own / count,
                note: None,
            };
            factors.truncate(path.depth + 1);
            path.note = (path.oddity(noted, factors[path.depth])).filter(|_| typical.calls > 0);
            factors.push(path.factor());
            paths.push(path);
        }
        Self {
            call: slow.end.call,
            tid: catalog.thread(slow.end.thread).tid,
            start: slow.end.time - slow.duration,
            duration: slow.duration,
            values: slow.values.clone(),
            verdict: Verdict::new(slow, typical, roles, catalog),
            median,
            hidden: nodes.len() - 1 - paths.len(),
            is_cut: slow.tree.is_cut,
            has_gap: (nodes
                .iter()
                .filter_map(|node| overhead::kind_of(node.function)))
            .any(|kind| kind.hides_events),
            paths,
        }
    }

    /// The label of its function.
    pub fn name(&self) -> &str {
        self.paths.first().map_or("?", |root| &root.name)
    }

    /// What its tree leaves out.
    pub fn remarks(&self) -> Vec<String> {
        let (hidden, percent) = (self.hidden, 100 / SHOWN_SHARE);
        let remarks = [
            (
                hidden > 0,
                &format!("{hidden} more paths took under {percent}% each.")[..],
            ),
            (
                self.has_gap,
                "The calls that the gap cuts show only their time outside it.",
            ),
            (
                self.is_cut,
                "The tree is full; further paths count as their callers' self time.",
            ),
        ];
        let apply = remarks.into_iter().filter(|it| it.0);
        apply.map(|it| it.1.to_owned()).collect()
    }
}

/// A mean count, with decimals only where they say something.
pub fn mean(count: f64) -> String {
    match count {
        ..0.005 => "<0.01".to_owned(),
        ..10.0 => format!("{}", (count * 100.0).round() / 100.0),
        _ => format!("{count:.0}"),
    }
}
