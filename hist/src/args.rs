//! The command line.

use crate::between::Mark;
use crate::table::Column;
use clap::ArgGroup;
use std::path::PathBuf;
use trtools_analysis::ScopeFlags;

const EXAMPLES: &str = "\
Examples:
  hist trace                                   a table of every function
  hist trace --sort self --top 10              where the time goes
  hist trace --func parse                      a histogram of its durations
  hist trace --func parse --worst 3            why its slowest calls were slow
  hist trace --from enter:send --to exit:ack   the time between two events
  hist --compare before after                  what changed between two runs
  hist trace --tiny > funcfile                 leave out what costs most to trace
  trascii trace --func parse | hist            text gives the same numbers";

/// Shows how long calls took, from trace files or the text of trascii or tdiff.
#[derive(clap::Parser)]
#[command(name = "hist", version, after_help = EXAMPLES)]
#[command(group(ArgGroup::new("mode").args(["func", "from", "compare", "tiny", "per_thread"])))]
pub struct Args {
    /// A file of text, trace files, or the OUT of OUT.cpu<n> [default: standard input]
    #[arg(value_name = "FILE | TRACE")]
    pub paths: Vec<PathBuf>,

    /// Order a table by this column, largest first
    #[arg(
        long,
        value_name = "COLUMN",
        default_value = "total",
        ignore_case = true
    )]
    #[arg(conflicts_with_all = ["func", "from", "tiny"])]
    pub sort: Column,
    /// Show only the first N rows of a table
    #[arg(long, short = 'n', value_name = "N", conflicts_with_all = ["func", "from"])]
    pub top: Option<usize>,
    /// A table for each thread
    #[arg(long)]
    pub per_thread: bool,
    /// Print only a funcfile that leaves out the tiny functions that cost most to trace
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    pub tiny: bool,

    /// A histogram of these functions' durations: a name, file.c:name, glob or /regex/
    #[arg(long, value_name = "NAME")]
    pub func: Option<String>,
    /// With --func, the call trees of the N slowest calls, beside a typical call
    #[arg(long, value_name = "N", requires = "func", conflicts_with_all = ["csv", "from", "compare", "tiny", "per_thread"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=100))]
    pub worst: Option<u16>,

    /// A histogram of the time from this event: enter:NAME or exit:NAME
    #[arg(long, value_name = "EVENT", requires = "to")]
    pub from: Option<Mark>,
    /// ... to this one, which pairs with the latest unpaired --from of its thread
    #[arg(long, value_name = "EVENT", requires = "from", conflicts_with_all = ["func", "compare", "tiny", "per_thread"])]
    pub to: Option<Mark>,
    /// Pair with the oldest unpaired --from of any thread
    #[arg(long, requires = "to", conflicts_with_all = ["func", "compare", "tiny", "per_thread"])]
    pub any_thread: bool,

    /// What got slower, faster, or is called more; each is a trace or a file of text
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"], conflicts_with = "paths")]
    #[arg(action = clap::ArgAction::Set)]
    pub compare: Vec<PathBuf>,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,

    #[command(flatten)]
    pub scope: ScopeFlags,
}

#[test]
fn the_flags_are_consistent() {
    <Args as clap::CommandFactory>::command().debug_assert();
}
