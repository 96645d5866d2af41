//! The command line.

use std::path::PathBuf;
use trtools_analysis::ViewFlags;

const EXAMPLES: &str = "\
Examples:
  trascii trace | tdiff | less
  trascii trace | grep -w parse | tdiff        the length of each call, and the gaps between them
  tdiff --per-thread trace.txt
  tdiff --short --hide 'std::*' trace.txt      C++ without its library";

/// Copies the text of trascii, and adds two columns in microseconds: delta, the
/// time since the line before, and duration, on a line that ends a call.
#[derive(clap::Parser)]
#[command(name = "tdiff", version, after_help = EXAMPLES)]
pub struct Args {
    /// The text of trascii [default: standard input]
    pub file: Option<PathBuf>,
    /// Measure delta from the same thread's line before
    #[arg(long)]
    pub per_thread: bool,
    #[command(flatten)]
    pub view: ViewFlags,
}
