//! The command line.

use std::path::PathBuf;
use trtools_analysis::{CallFlags, ScopeFlags, ViewFlags};

const EXAMPLES: &str = "\
Examples:
  trascii trace | less                         every event of every CPU, in time order
  trascii ordfile trace.cpu0 | tdiff           one CPU, with times between lines
  trascii trace --func parse --depth 3         the calls of parse, and two levels under them
  trascii trace --slower 5ms --lines           only slow calls, with their file and line
  trascii trace --since 1.5s --until 1501ms    one millisecond of a long trace
  trascii trace --wall                         with the time of day, to compare with a log";

/// Prints a trace as text, one event a line.
#[derive(clap::Parser)]
#[command(
    name = "trascii",
    version,
    override_usage = "trascii [OPTIONS] [ORDFILE] TRACE...",
    after_help = EXAMPLES
)]
pub struct Args {
    /// Trace files, or the OUT of OUT.cpu<n> for all of them. An ordfile before
    /// them is checked against the trace
    #[arg(value_name = "TRACE", required = true)]
    pub paths: Vec<PathBuf>,
    /// Print symbols as they are, without demangling
    #[arg(long)]
    pub mangled: bool,
    /// Add each function's file:line, from the program's debug information
    #[arg(long)]
    pub lines: bool,
    /// Where --lines looks for separate debug files, before /usr/lib/debug
    #[arg(long, value_name = "DIR", requires = "lines")]
    pub debug_dir: Vec<PathBuf>,
    /// Add comments with the host, the command, and about once a second the UTC time
    #[arg(long)]
    pub wall: bool,
    #[command(flatten)]
    pub scope: ScopeFlags,
    #[command(flatten, next_help_heading = "Filters")]
    pub view: ViewFlags,
    #[command(flatten)]
    pub calls: CallFlags,
}
