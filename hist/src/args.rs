//! The command line.

use crate::between::Mark;
use crate::column::Column;
use crate::compare::Rule;
use crate::screen::Screen;
use anyhow::Result;
use clap::error::ErrorKind;
use clap::{ArgGroup, CommandFactory};
use std::path::PathBuf;
use trtools_analysis::{CallFlags, Filter, Input, ScopeFlags, ViewFlags};
use trtools_format::events::Catalog;

const EXAMPLES: &str = "\
Examples:
  hist trace                                   a table of every function
  hist trace --sort self --top 10              where the time goes
  hist trace --func parse                      a histogram of its durations
  hist trace --func parse --worst 3            why its slowest calls were slow
  hist trace --func parse --callers            who calls it
  hist trace --func parse --tree --short --hide 'std::*'
                                               what it calls, without the library
  hist trace --func lookup --by key            its calls, by a recorded value
  hist --snapshots trace                       every incident, the worst first
  hist trace --from enter:send --to exit:ack   the time between two events
  hist --compare before after                  what changed between two runs
  hist --compare base.json trace --strict --fail-if 'malloc:calls>+0%'
                                               a gate for CI, on a saved `hist --json`
  hist trace --tiny > funcfile                 leave out what costs most to trace
  trascii trace --func parse | hist            text gives the same numbers";

/// The modes that have nothing to do with `--func`.
const WITHOUT_FUNC: [&str; 4] = ["from", "to", "tiny", "per_thread"];
/// The modes besides `--from`.
const OTHER_MODES: [&str; 8] = [
    "compare",
    "snapshots",
    "tiny",
    "per_thread",
    "worst",
    "tree",
    "callers",
    "by",
];

/// Shows how long calls took, from trace files or the text of trascii or tdiff.
#[derive(clap::Parser)]
#[command(name = "hist", version, after_help = EXAMPLES)]
#[command(group(ArgGroup::new("mode").arg("from").args(OTHER_MODES)))]
pub struct Args {
    /// A file of text, trace files, or the OUT of OUT.cpu<n> [default: standard input]
    #[arg(value_name = "FILE | TRACE")]
    pub paths: Vec<PathBuf>,

    /// Order a table by this column, largest first [default: total]
    #[arg(long, value_name = "COLUMN", ignore_case = true)]
    #[arg(conflicts_with_all = ["from", "tiny", "snapshots"])]
    pub sort: Option<Column>,
    /// Show only the first N rows of a table
    #[arg(long, short = 'n', value_name = "N", conflicts_with_all = ["from", "tree"])]
    pub top: Option<usize>,
    /// A table for each thread
    #[arg(long)]
    pub per_thread: bool,
    /// Print only a funcfile that leaves out the tiny functions that cost most to trace
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    pub tiny: bool,

    /// A histogram of these functions' durations: a name, file.c:name, glob, /regex/ or @file.
    /// With --compare, only their rows
    #[arg(long, value_name = "NAME", conflicts_with_all = WITHOUT_FUNC)]
    pub func: Vec<String>,
    /// With --func, the call trees of the N slowest calls, beside a typical call, and the cause
    #[arg(long, value_name = "N", requires = "func", conflicts_with = "csv")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=100))]
    pub worst: Option<u16>,
    /// With --func, one tree of all its calls and all under them
    #[arg(long, requires = "func")]
    pub tree: bool,
    /// With --tree, only the outermost N levels
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub depth: Option<u32>,
    /// With --func, a row for each function that calls it
    #[arg(long, requires = "func")]
    pub callers: bool,
    /// With --func, a row for each value of this argument, result or note
    #[arg(long, value_name = "LABEL", requires = "func")]
    pub by: Option<String>,

    /// A row for each snapshot OUT.snap<k>, the worst first, with its cause
    #[arg(long, value_name = "OUT", conflicts_with = "paths")]
    pub snapshots: Option<PathBuf>,

    /// A histogram of the time from this event: enter:NAME or exit:NAME
    #[arg(long, value_name = "EVENT", requires = "to")]
    pub from: Option<Mark>,
    /// ... to this one, which pairs with the latest unpaired --from of its thread
    #[arg(long, value_name = "EVENT", requires = "from")]
    #[arg(conflicts_with_all = OTHER_MODES)]
    pub to: Option<Mark>,
    /// Pair with the oldest unpaired --from of any thread
    #[arg(long, requires = "to")]
    #[arg(conflicts_with = "func", conflicts_with_all = OTHER_MODES)]
    pub any_thread: bool,

    /// What got slower, faster, or is called more; each is a trace, a file of text,
    /// or a saved `hist --json`
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"], conflicts_with = "paths")]
    #[arg(action = clap::ArgAction::Set)]
    pub compare: Vec<PathBuf>,
    /// End with status 3 if a function passes a limit: 'parse:p99>5ms', 'malloc:calls>1000',
    /// or with --compare 'parse:total>+20%'
    #[arg(long, value_name = "PATTERN:COLUMN>LIMIT", conflicts_with_all = WITHOUT_FUNC)]
    #[arg(conflicts_with = "snapshots")]
    pub fail_if: Vec<Rule>,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,

    #[command(flatten)]
    pub scope: ScopeFlags,
    #[command(flatten, next_help_heading = "Filters")]
    pub view: ViewFlags,
}

impl Args {
    /// Refuses the mixtures of flags that the attributes above can't describe.
    pub fn check(&self) -> Result<(), clap::Error> {
        let is_of_func = !self.func.is_empty() && self.compare.is_empty();
        let has_rows = self.tree || self.callers || self.by.is_some() || self.snapshots.is_some();
        let faults = [
            (
                is_of_func && !has_rows && (self.sort.is_some() || self.top.is_some()),
                "--sort and --top are for tables, and cannot be used with a histogram",
            ),
            (
                self.depth.is_some() && !self.tree,
                "--depth goes with --func NAME --tree",
            ),
            (
                self.tree && !self.sort().is_sum() && self.sort() != Column::Name,
                "a tree is sorted by calls, total, self or name",
            ),
            (
                is_of_func && !self.fail_if.is_empty(),
                "--fail-if names its own functions; leave out --func",
            ),
            (
                self.compare.is_empty() && self.fail_if.iter().any(Rule::is_on_growth),
                "a limit with `+` is on growth, and needs --compare BEFORE AFTER",
            ),
        ];
        match faults.into_iter().find(|fault| fault.0) {
            Some((_, text)) => Err(Self::command().error(ErrorKind::ArgumentConflict, text)),
            None => Ok(()),
        }
    }

    pub fn sort(&self) -> Column {
        self.sort.unwrap_or(Column::Total)
    }

    /// The filters. Names stay whole until they are shown, so that patterns and other runs can match them.
    pub fn filter(&self) -> Result<Filter> {
        let view = ViewFlags {
            short: false,
            ..self.view.clone()
        };
        let filter = Filter::with_view(&self.scope, &view, &CallFlags::default())?;
        Ok(filter.expecting(&self.func))
    }

    pub fn input(&self) -> Result<Input> {
        Input::traces_or_text(&self.paths, self.filter()?)
    }

    pub fn screen(&self, catalog: &Catalog) -> Screen {
        Screen::of(catalog, self.view.short)
    }
}

#[test]
fn the_flags_are_consistent() {
    Args::command().debug_assert();
}
