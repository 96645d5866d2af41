//! Adds the times between lines, and the durations of calls, to a trace's text.

mod args;
mod differences;
mod open_calls;
mod view;

use anyhow::{Context, Result};
use args::Args;
use clap::Parser;
use differences::Differences;
use std::io::Write;
use std::process::ExitCode;
use trtools_analysis::{BulkWriter, Progress, Soundness, TextStream};
use trtools_format::text::LineReader;
use view::View;

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Args as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let args = Args::parse();
    trtools_cli::run("tdiff", || copy(&args).map(|()| ExitCode::SUCCESS))
}

fn copy(args: &Args) -> Result<()> {
    let stream = TextStream::open(args.file.as_deref())?;
    let out = trtools_analysis::stdout()?;
    let mut progress = Progress::new(stream.size);
    progress.yield_to(&out);
    let mut out = BulkWriter::new(out);
    let mut lines = LineReader::new(stream.file, stream.name);
    let (mut differences, mut warnings) = (Differences::new(args.per_thread), Vec::new());
    let (mut view, mut soundness) = (View::new(&args.view)?, Soundness::default());
    loop {
        let more = match &mut view {
            Some(view) => lines.read(&mut warnings, &mut view.before(&mut differences)),
            None => lines.read(&mut warnings, &mut differences),
        };
        soundness.is_damaged |= !warnings.is_empty();
        (out.write_all(differences.take_text())).context("cannot write the output")?;
        progress.update(lines.bytes_read(), &mut warnings);
        if !more? {
            break;
        }
    }
    drop(progress);
    view.iter().for_each(View::warn);
    differences.gaps().report();
    if args.view.strict {
        (soundness.has_events, soundness.lost) =
            (differences.has_events(), differences.gaps().lost);
        soundness.check()?;
    }
    Ok(())
}
