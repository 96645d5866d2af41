//! The time on each call path, over all threads.

use crate::query::links::Links;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use trtools_analysis::{CallTree, Frame, Node, Observer, Step, overhead};
use trtools_format::annotation::Annotation;
use trtools_format::events::Catalog;

/// Past either limit, a call's time goes to its caller.
const MAX_PATHS: usize = 800_000;
const MAX_DEPTH: u32 = 500;

/// Collects the paths.
pub struct Flame {
    tree: CallTree,
    /// By node, how many of its calls have no end.
    unended: FxHashMap<u32, u64>,
}

/// A path's box in a flame graph, in nanoseconds.
pub struct Bar {
    pub function: u32,
    pub depth: u32,
    pub start: u64,
    pub total: u64,
    pub own: u64,
    pub calls: u64,
}

/// An open call's node, and that node's depth from 1. The depth is `None` if
/// the call was past a limit, so that the node is a caller's.
type Place = (u32, Option<u32>);

impl Flame {
    pub fn new() -> Self {
        Self {
            tree: CallTree::new(MAX_PATHS),
            unended: FxHashMap::default(),
        }
    }

    /// Whether any call was past a limit.
    pub fn is_cut(&self) -> bool {
        self.tree.is_cut
    }

    /// Forgets the calls that have ended.
    pub fn clear(&mut self) {
        self.unended.clear();
        for node in &mut self.tree.nodes {
            (node.calls, node.own) = (0, 0);
        }
    }

    pub fn links(&self) -> Links {
        Links::of(&self.tree, &self.unended)
    }

    pub fn warn_if_cut(&self) {
        if self.tree.is_cut {
            trtools_cli::warn(format_args!(
                "call paths past the first {MAX_PATHS}, or over {MAX_DEPTH} calls deep, are \
                 counted in their callers; --func, --depth or --slower leaves fewer"
            ));
        }
    }

    /// The paths, after a root that stands for none.
    pub fn nodes(&self) -> &[Node] {
        &self.tree.nodes
    }

    /// The time on all paths.
    pub fn total(&self) -> u64 {
        self.tree.totals()[0]
    }

    /// At most `limit` of the widest bars, callers first and siblings by name.
    pub fn bars(&self, limit: usize, catalog: &Catalog) -> Vec<Bar> {
        let (nodes, totals) = (&self.tree.nodes, self.tree.totals());
        // A caller is at least as wide as its callees and has a lower index, so it ranks first.
        let rank = |at: usize| (std::cmp::Reverse(totals[at]), at);
        let mut ranked: Vec<u32> = (0..nodes.len() as u32).collect();
        let last = limit.min(nodes.len() - 1);
        let last = rank(
            *ranked
                .select_nth_unstable_by_key(last, |&at| rank(at as usize))
                .1 as usize,
        );
        let order = self.tree.walk(
            |at| rank(at) <= last,
            |at| overhead::label(nodes[at].function, catalog),
        );
        let mut next_starts = vec![0u64];
        let bar = |(index, depth): (u32, u32)| {
            let (node, total) = (&nodes[index as usize], totals[index as usize]);
            let start = next_starts[depth as usize];
            next_starts.truncate(depth as usize);
            next_starts.extend([start.saturating_add(total), start]);
            Bar {
                function: node.function,
                depth,
                start,
                total,
                own: node.own,
                calls: node.calls,
            }
        };
        order.into_iter().map(bar).collect()
    }

    /// Writes `main;parse;next_token 1234` for each path that took any time.
    pub fn write_folded(&self, catalog: &Catalog, out: &mut impl Write) -> io::Result<()> {
        let nodes = &self.tree.nodes;
        let (mut path, mut lengths) = (String::new(), vec![0]);
        for (index, depth) in self
            .tree
            .walk(|_| true, |at| overhead::label(nodes[at].function, catalog))
        {
            let node = &nodes[index as usize];
            path.truncate(lengths[depth as usize]);
            // The format has no way to escape its separator.
            path += &overhead::label(node.function, catalog).replace(';', ":");
            if node.own > 0 {
                writeln!(out, "{path} {}", node.own)?;
            }
            path.push(';');
            lengths.truncate(depth as usize + 1);
            lengths.push(path.len());
        }
        Ok(())
    }

    fn account(&mut self, frame: &Frame<Place>) {
        self.tree.nodes[frame.data.0 as usize].add(u64::from(frame.data.1.is_some()), frame.own);
    }
}

impl Observer for Flame {
    type Data = Place;
    type State = ();
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<()>, parent: Option<&Frame<Place>>) -> Place {
        let (caller, depth) = parent.map_or((0, Some(0)), |parent| parent.data);
        let function = step.catalog.identity(step.event.function);
        let found = depth
            .filter(|&depth| depth < MAX_DEPTH)
            .and_then(|depth| Some((self.tree.child(caller, function)?, Some(depth + 1))));
        self.tree.is_cut |= found.is_none();
        found.unwrap_or((caller, None))
    }

    #[inline]
    fn end(&mut self, _: Step<()>, frame: &Frame<Place>) {
        self.account(frame);
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        _: Option<u32>,
        innermost: Option<&Frame<Place>>,
        _: &Catalog,
    ) {
        if let Some(frame) = innermost {
            self.tree.add_overhead(frame.data.0, annotation);
        }
    }

    fn abandon(&mut self, _: u64, frame: &Frame<Place>) {
        self.account(frame);
        *self.unended.entry(frame.data.0).or_default() += u64::from(frame.data.1.is_some());
    }
}
