//! Sets one slow call's tree beside the typical call's.

use super::extra::Extra;
use super::roles::{self, Roles};
use super::verdict::Verdict;
use super::{Class, SlowCall};
use crate::column::time_cell;
use crate::compare::difference;
use crate::report::micros;
use crate::screen::{Heading, Layout, Screen};
use crate::values;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io::{self, Write};
use trtools_analysis::{CallTree, Readable, overhead};
use trtools_format::events::Catalog;
use trtools_format::text::Micros;

/// A larger tree shows only the paths that matter.
const WHOLE_TREE: usize = 30;
/// A path matters if it has one part in this many of the call's time.
const SHOWN_SHARE: u64 = 50;
/// A difference is pointed out if it has one part in this many of the extra time.
const NOTED_SHARE: u64 = 10;
const MAX_INDENT: usize = 40;

/// A slow call, ready to print.
pub struct Explanation {
    rank: usize,
    pub call: u64,
    pub tid: u32,
    pub start: u64,
    pub duration: u64,
    /// Its arguments, result and notes, as text has them.
    pub values: String,
    pub verdict: Verdict,
    median: u64,
    paths: Vec<Path>,
    hidden: usize,
    is_cut: bool,
    has_gap: bool,
}

/// The calls on one path: here, and as the mean of typical calls.
struct Path {
    name: String,
    depth: usize,
    calls: u64,
    total: u64,
    own: u64,
    typical_calls: f64,
    typical_total: u64,
    typical_own: u64,
    note: Option<String>,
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
                .then(|| format!("self {}", difference([self.typical_own, self.own])))
        }
    }

    /// How many times more often it is called than is typical.
    fn factor(&self) -> f64 {
        self.calls.max(1) as f64 / self.typical_calls
    }
}

impl Explanation {
    pub(super) fn new(
        rank: usize,
        slow: &SlowCall,
        typical: &Class,
        median: u64,
        roles: &Roles,
        catalog: &Catalog,
    ) -> Self {
        let (nodes, totals) = (&slow.tree.nodes, slow.tree.totals());
        let typical_totals = typical.tree.totals();
        let twins = Extra::new(slow, typical);
        let extra = slow
            .duration
            .saturating_sub(typical_totals[0] / typical.calls);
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
                depth: depth as usize,
                calls: node.calls,
                total: totals[index as usize],
                own: node.own,
                typical_calls: usual.calls as f64 / typical.calls as f64,
                typical_total: twin.map_or(0, |at| typical_totals[at] / typical.calls),
                typical_own: usual.own / typical.calls,
                note: None,
            };
            factors.truncate(path.depth + 1);
            path.note = path.oddity(noted, factors[path.depth]);
            factors.push(path.factor());
            paths.push(path);
        }
        Self {
            rank,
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

    pub fn write_text(&self, out: &mut dyn Write, screen: &Screen) -> io::Result<()> {
        let Self {
            rank,
            call,
            tid,
            values,
            ..
        } = self;
        let (duration, factor) = (
            Readable(self.duration),
            self.duration as f64 / self.median.max(1) as f64,
        );
        let (since, until) = (Micros(self.start), Micros(self.start + self.duration));
        let with = if values.is_empty() { "" } else { ", with " };
        writeln!(out)?;
        screen.comment(
            out,
            &format!(
                "Slowest {rank}: call {call} took {duration}, {factor:.1}x the median{with}{values}"
            ),
        )?;
        writeln!(
            out,
            "# Its events: trascii --tid {tid} --since {since} --until {until} TRACE"
        )?;
        self.write_tree(out, screen)?;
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
        (remarks.iter().filter(|it| it.0)).try_for_each(|it| screen.comment(out, it.1))?;
        self.verdict.write_text(out, screen)
    }

    fn write_tree(&self, out: &mut dyn Write, screen: &Screen) -> io::Result<()> {
        let headings = vec![
            Heading::under("  ------- this call -------", "    calls    total     self"),
            Heading::under("  ---- typical ----", "     calls    total")
                .spare("the typical call", Some(0)),
        ];
        let names = (self.paths.iter()).map(|path| (path.depth.min(MAX_INDENT), &path.name[..]));
        let layout = Layout::new(screen, headings, names.clone());
        layout.write_headings(out, "function")?;
        for (path, name) in self.paths.iter().zip(names) {
            let (calls, total) = match path.typical_calls {
                0.0 => ("-".to_owned(), None),
                calls => (mean(calls), Some(path.typical_total)),
            };
            let times = [path.total, path.own]
                .map(|time| time_cell(Some(time)))
                .concat();
            let cells = [
                format!("{:9}{times}", path.calls),
                format!(" {calls:>9}{}", time_cell(total)),
            ];
            let note = path.note.as_ref().map(|note| format!("  <- {note}"));
            layout.write_row(out, &cells, name, &note.unwrap_or_default())?;
        }
        layout.write_note(out)
    }

    pub fn json(&self, screen: &Screen) -> Value {
        let path = |path: &Path| {
            json!({
                "name": screen.name(&path.name),
                "depth": path.depth,
                "calls": path.calls,
                "total_us": micros(path.total),
                "self_us": micros(path.own),
                "typical_calls": path.typical_calls,
                "typical_total_us": micros(path.typical_total),
                "note": path.note,
            })
        };
        json!({
            "call": self.call,
            "tid": self.tid,
            "start_us": micros(self.start),
            "duration_us": micros(self.duration),
            "values": values::json(&self.values),
            "verdict": self.verdict.json(screen),
            "tree": self.paths.iter().map(path).collect::<Value>(),
        })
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
