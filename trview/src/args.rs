//! The command line.

use clap::{CommandFactory, ValueEnum};
use std::path::{Path, PathBuf};
use trtools_analysis::{CallFlags, Filter, Readable, ScopeFlags, ViewFlags, spell_moment};

const EXAMPLES: &str = "\
Examples:
  trview trace                                     explore the whole trace in a browser
  trview trace --no-open --port 8090               the same, for ssh -L 8090:127.0.0.1:8090
  trview trace -o report.html                      a report for any browser, with no network
  trview trace -o flame.svg --func parse           a flame graph of parse and all under it
  trview trace -o slow.pftrace --slower 10us       for Perfetto, without the short calls
  trview trace -o calls.parquet                    a row for each call, for DuckDB or Spark
  trview trace -o profile.pb.gz                    a profile for pprof
  trview trace -o - --format folded                folded stacks on standard output";

/// Shows a trace in a browser, or turns it into a report, a flame graph, or a file for another viewer.
#[derive(clap::Parser)]
#[command(name = "trview", version, after_help = EXAMPLES)]
pub struct Args {
    /// Trace files, or the OUT of OUT.cpu<n> for all of them
    #[arg(value_name = "TRACE", required = true)]
    pub paths: Vec<PathBuf>,
    /// Write this file, and serve nothing: .html, .svg, .folded, .pftrace, .json, .parquet or .pb.gz
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What to write, whatever the file's extension
    #[arg(long, ignore_case = true, requires = "output")]
    format: Option<Format>,
    /// Serve on this port of 127.0.0.1, and not on any free one
    #[arg(long, conflicts_with = "output")]
    pub port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long, conflicts_with = "output")]
    pub no_open: bool,
    /// Where to look for separate debug files, for source lines, before /usr/lib/debug
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    /// The events in a tile of the overview. Tests lower it, to get many tiles from a small trace.
    #[arg(long, hide = true, default_value = "131072", value_parser = clap::value_parser!(u32).range(64..))]
    pub tile_events: u32,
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
    pub fn filter(&self) -> anyhow::Result<Filter> {
        Filter::with_view(&self.scope, &self.view, &self.calls)
    }

    /// The filters, much as they were typed; empty if there are none.
    pub fn describe_filters(&self) -> String {
        let (scope, calls, mut words) = (&self.scope, &self.calls, Vec::new());
        words.extend(scope.tid.iter().map(|tid| format!("--tid {tid}")));
        words.extend(
            scope
                .since
                .map(|time| format!("--since {}", spell_moment(time))),
        );
        words.extend(
            scope
                .until
                .map(|time| format!("--until {}", spell_moment(time))),
        );
        words.extend(self.view.hide.iter().map(|it| format!("--hide {it}")));
        words.extend(calls.func.iter().map(|it| format!("--func {it}")));
        words.extend(calls.depth.map(|depth| format!("--depth {depth}")));
        words.extend(
            calls
                .slower
                .map(|time| format!("--slower {}", Readable(time))),
        );
        words.join(" ")
    }

    /// The file and the format that were asked for, if any; or a usage error.
    pub fn output(&self) -> Result<Option<(&Path, Format)>, clap::Error> {
        let Some(path) = &self.output else {
            return Ok(None);
        };
        let by_extension = || {
            let name = path.file_name()?.to_string_lossy();
            let mut extensions = name.match_indices('.').map(|(at, _)| &name[at + 1..]);
            extensions.find_map(|extension| Format::from_str(extension, true).ok())
        };
        let found = self.format.or_else(by_extension);
        found.map(|format| Some((&**path, format))).ok_or_else(|| {
            let message = format!(
                "cannot tell what to write in {}; end its name with .html, .svg, .folded, \
                 .pftrace, .json, .parquet or .pb.gz, or give --format",
                path.display()
            );
            Self::command().error(clap::error::ErrorKind::InvalidValue, message)
        })
    }
}
