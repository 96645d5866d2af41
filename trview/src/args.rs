//! The command line.

use clap::{CommandFactory, ValueEnum};
use std::path::PathBuf;
use trtools_analysis::{CallFlags, ScopeFlags, ViewFlags};

const EXAMPLES: &str = "\
Examples:
  trview trace -o report.html                      a report for any browser, with no network
  trview trace -o flame.svg --func parse           a flame graph of parse and all under it
  trview trace -o slow.pftrace --slower 10us       for Perfetto, without the short calls
  trview trace -o calls.parquet                    a row for each call, for DuckDB or Spark
  trview trace -o profile.pb.gz                    a profile for pprof
  trview trace -o - --format folded                folded stacks on standard output";

/// Turns a trace into a report, a flame graph, or a file for another viewer.
#[derive(clap::Parser)]
#[command(name = "trview", version, after_help = EXAMPLES)]
pub struct Args {
    /// Trace files, or the OUT of OUT.cpu<n> for all of them
    #[arg(value_name = "TRACE", required = true)]
    pub paths: Vec<PathBuf>,
    /// The file to write: .html, .svg, .folded, .pftrace, .json, .parquet or .pb.gz
    #[arg(long, short, value_name = "FILE")]
    pub output: PathBuf,
    /// What to write, whatever the file's extension
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Show symbols as they are, without demangling
    #[arg(long)]
    pub mangled: bool,
    #[command(flatten)]
    pub scope: ScopeFlags,
    #[command(flatten, next_help_heading = "Filters")]
    pub view: ViewFlags,
    #[command(flatten)]
    pub calls: CallFlags,
}

/// A kind of output, named by its extension.
#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// A report in one file
    #[value(alias = "htm")]
    Html,
    /// A flame graph
    Svg,
    /// Folded stacks, in nanoseconds
    Folded,
    /// Perfetto's protobuf
    #[value(alias = "perfetto-trace")]
    Pftrace,
    /// Chrome's trace events
    Json,
    /// A table with a row for each call
    Parquet,
    /// A pprof profile
    #[value(alias = "pb.gz")]
    Pprof,
}

impl Args {
    /// The format that was asked for, or a usage error.
    pub fn format(&self) -> Result<Format, clap::Error> {
        let by_extension = || {
            let name = self.output.file_name()?.to_string_lossy();
            let mut extensions = name.match_indices('.').map(|(at, _)| &name[at + 1..]);
            extensions.find_map(|extension| Format::from_str(extension, true).ok())
        };
        self.format.or_else(by_extension).ok_or_else(|| {
            let message = format!(
                "cannot tell what to write in {}; end its name with .html, .svg, .folded, \
                 .pftrace, .json, .parquet or .pb.gz, or give --format",
                self.output.display()
            );
            Self::command().error(clap::error::ErrorKind::InvalidValue, message)
        })
    }
}
