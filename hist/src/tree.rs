//! `--tree`: all the calls of some functions, and all under them, folded by path.

use crate::args::Args;
use crate::column::{Column, time_cell};
use crate::reading::Reading;
use crate::remarks;
use crate::report::{Report, micros};
use crate::screen::{Heading, Layout, Screen};
use anyhow::Result;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io::{self, Write};
use trtools_analysis::{CallTree, Frame, Observer, Step, overhead};
use trtools_format::annotation::Annotation;
use trtools_format::events::{Catalog, Kind};
use trtools_format::pattern::Matcher;

const MAX_PATHS: usize = 400_000;
/// Functions that call each other would otherwise fill the tree with one endless path.
const MAX_LEVELS: u16 = 200;
/// A tree with more lines than this gets advice on how to shorten it.
const LONG: usize = 200;

/// Grows the tree.
struct Paths {
    matcher: Matcher,
    tree: CallTree,
    /// How many calls in the tree had no end, left by a jump, or never returned.
    unended: u64,
    tails: u64,
    unwinds: u64,
}

/// Where an open call is in the tree.
#[derive(Clone, Copy, Default)]
struct Place {
    /// 0 if it is outside the tree.
    node: u32,
    level: u16,
    /// Whether the tree had no room for it, so that `node` is a caller's.
    is_cut: bool,
}

impl Paths {
    #[inline]
    fn account(&mut self, frame: &Frame<Place>) {
        self.tree.nodes[frame.data.node as usize].add(u64::from(!frame.data.is_cut), frame.own);
    }
}

impl Observer for Paths {
    type Data = Place;
    type State = ();
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<()>, parent: Option<&Frame<Place>>) -> Place {
        let (outer, function) = (
            parent.map_or(Place::default(), |it| it.data),
            step.event.function,
        );
        if outer.is_cut || outer.node == 0 && !self.matcher.matches(function, step.catalog) {
            return outer;
        }
        let function = step.catalog.identity(function);
        let node = (outer.level < MAX_LEVELS).then(|| self.tree.folded_child(outer.node, function));
        let Some(node) = node.flatten() else {
            self.tree.is_cut = true;
            return Place {
                is_cut: true,
                ..outer
            };
        };
        Place {
            node,
            level: outer.level + u16::from(node != outer.node),
            is_cut: false,
        }
    }

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<Place>) {
        if frame.data.node != 0 {
            self.account(frame);
            self.tails += u64::from(step.event.kind == Kind::Tail);
            self.unwinds += u64::from(step.event.kind == Kind::Unwind);
        }
    }

    fn abandon(&mut self, _: u64, frame: &Frame<Place>) {
        if frame.data.node != 0 {
            self.account(frame);
            self.unended += 1;
        }
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        _: Option<u32>,
        innermost: Option<&Frame<Place>>,
        _: &Catalog,
    ) {
        if let Some(frame) = innermost.filter(|frame| frame.data.node != 0) {
            self.tree.add_overhead(frame.data.node, annotation);
        }
    }
}

/// The finished tree.
pub struct Tree {
    paths: Paths,
    totals: Vec<u64>,
    /// Each node that is shown, with its depth.
    lines: Vec<(u32, u32)>,
    reading: Reading,
    screen: Screen,
}

impl Tree {
    pub fn new(args: &Args) -> Result<Self> {
        let input = args.input()?;
        let paths = Paths {
            matcher: input.matcher(&args.func)?,
            tree: CallTree::new(MAX_PATHS),
            unended: 0,
            tails: 0,
            unwinds: 0,
        };
        let (paths, reading) = Reading::new(input, paths)?;
        reading.expect(&paths.matcher, &args.func)?;
        let (nodes, totals) = (&paths.tree.nodes, paths.tree.totals());
        let screen = args.screen(&reading.catalog);
        // Nodes are numbered as they were first called, which reads like the source.
        let key = |at: usize| match args.sort {
            None => (Reverse(0), ""),
            Some(Column::Calls) => (Reverse(nodes[at].calls), ""),
            Some(Column::Own) => (Reverse(nodes[at].own), ""),
            Some(Column::Name) => {
                let label = overhead::label(nodes[at].function, &reading.catalog);
                (Reverse(0), screen.name(label))
            }
            Some(_) => (Reverse(totals[at]), ""),
        };
        let mut lines = paths.tree.walk(|_| true, key);
        lines.retain(|&(_, depth)| args.depth.is_none_or(|levels| depth < levels));
        Ok(Self {
            paths,
            totals,
            lines,
            reading,
            screen,
        })
    }

    fn line(&self, &(index, depth): &(u32, u32)) -> ((usize, &str), [u64; 3]) {
        let node = &self.paths.tree.nodes[index as usize];
        let label = overhead::label(node.function, &self.reading.catalog);
        let figures = [node.calls, self.totals[index as usize], node.own];
        ((depth as usize, label), figures)
    }

    fn remarks(&self) -> Vec<String> {
        let (
            paths,
            Reading {
                catalog, totals, ..
            },
        ) = (&self.paths, &self.reading);
        let (unended, lines) = (paths.unended, self.lines.len());
        let notes = [
            (unended > 0).then(|| {
                format!("{unended} of these calls have no end here, and show their time so far.")
            }),
            paths.tree.is_cut.then(|| {
                format!(
                    "The tree stops at {MAX_LEVELS} levels or {MAX_PATHS} paths; \
                     further calls count as their callers' self time."
                )
            }),
            (!catalog.stalls.is_empty()).then(|| {
                "[stalled] The time in which the clock stood still goes to the call that was \
                 innermost at its end."
                    .to_owned()
            }),
            (lines > LONG)
                .then(|| format!("{lines} paths; --depth N and --hide PATTERN show fewer.")),
        ];
        let mut remarks = remarks::on_cuts(paths.tails, paths.unwinds);
        remarks.extend(remarks::on_clock(catalog, 0, "calls"));
        remarks.extend(remarks::on_turned_off(totals.turned_off().len()));
        remarks.extend(totals.remarks().chain(notes.into_iter().flatten()));
        remarks
    }
}

impl Report for Tree {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let headings = [("calls", 11), ("total", 9), ("self", 9)];
        let headings = headings.map(|(text, width)| Heading::new(text, width));
        let lines = self.lines.iter().map(|line| self.line(line));
        let layout = Layout::new(&self.screen, headings.into(), lines.clone().map(|it| it.0));
        layout.write_headings(out, "function")?;
        for (name, [calls, total, own]) in lines {
            let cells = [
                format!("{calls:11}"),
                time_cell(Some(total)),
                time_cell(Some(own)),
            ];
            layout.write_row(out, &cells, name, "")?;
        }
        self.screen.comments(out, &self.remarks())
    }

    fn layout(&self) -> (&'static str, Vec<&'static str>) {
        (
            "tree",
            vec!["name", "depth", "calls", "total_us", "self_us"],
        )
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_> {
        Box::new(self.lines.iter().map(|line| {
            let ((depth, label), [calls, total, own]) = self.line(line);
            let name = self.screen.name(label);
            vec![
                json!(name),
                json!(depth),
                json!(calls),
                micros(total),
                micros(own),
            ]
        }))
    }

    fn summary(&self) -> Value {
        let mut summary = self.reading.summary();
        summary["unended"] = self.paths.unended.into();
        summary["cut"] = self.paths.tree.is_cut.into();
        summary
    }
}
