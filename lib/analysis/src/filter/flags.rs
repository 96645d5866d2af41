//! The filters' flags, which several commands share.

use super::moment::parse_moment;
use trtools_cli::parse_time;

/// The filters that choose threads and times.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct ScopeFlags {
    /// Only these threads
    #[arg(long, value_name = "TID", value_delimiter = ',')]
    pub tid: Vec<u32>,
    /// Only events from this time on: 1.5s, 20ms, microseconds as in the time column, or 2027-01-15T08:00:02.5Z
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    pub since: Option<u64>,
    /// Only events up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    pub until: Option<u64>,
}

/// The flags that every reader takes.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct ViewFlags {
    /// Drop the calls of these functions; their time goes to the caller, and their callees move up
    #[arg(long, value_name = "PATTERN")]
    pub hide: Vec<String>,
    /// Show C++ and Rust names without templates and parameters, but still distinct
    #[arg(long)]
    pub short: bool,
    /// Fail with status 1 if the trace is empty, damaged, or lost events
    #[arg(long)]
    pub strict: bool,
}

/// The filters that choose calls.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct CallFlags {
    /// Only calls of these functions and all under them: a name, file.c:name, glob or /regex/
    #[arg(long, value_name = "PATTERN")]
    pub func: Vec<String>,
    /// Only the outermost N levels of calls; with --func, counted from those calls
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub depth: Option<u32>,
    /// Only calls that took at least this long: 5ms, 200us
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub slower: Option<u64>,
}
