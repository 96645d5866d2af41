//! Prints a trace as text.

mod args;
mod stale;
mod switches;
mod wall;

use anyhow::{Context, Result};
use args::Args;
use clap::Parser;
use std::io::Write;
use std::process::ExitCode;
use trtools_analysis::{BulkWriter, Filter, Input, is_recording, open_recording};
use trtools_format::text::EventWriter;

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Args as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let args = Args::parse();
    trtools_cli::run("trascii", || print(&args).map(|()| ExitCode::SUCCESS))
}

fn print(args: &Args) -> Result<()> {
    const UNWRITABLE: &str = "cannot write the output";
    let filter = Filter::with_view(&args.scope, &args.view, &args.calls)?;
    let (ordfile, traces) = match &args.paths[..] {
        [first, rest @ ..] if !rest.is_empty() && !is_recording(first) => (Some(first), rest),
        all => (None, all),
    };
    let recording = open_recording(traces)?;
    if let Some(ordfile) = ordfile {
        stale::check(ordfile, &recording)?;
    }

    let written = recording.written();
    let out = trtools_analysis::stdout()?;
    let mut input = Input::recording(recording, filter, args.mangled)?;
    input.progress.yield_to(&out);
    let origin = input.origin().clone();
    let mut locator = (args.lines)
        .then(|| trtools_analysis::Locator::new(&args.debug_dir, origin.clone(), written));
    let mut writer = EventWriter::new(BulkWriter::new(out));
    let mut stamper = args.wall.then(|| wall::Stamper::new(&origin.wall));
    if args.wall {
        writer.flush().context(UNWRITABLE)?;
        let heading = wall::heading(&origin);
        (trtools_analysis::stdout()?.write_all(heading.as_bytes())).context(UNWRITABLE)?;
    }
    let calls = &args.calls;
    let drops_calls = !calls.func.is_empty() || calls.depth.is_some() || calls.slower.is_some();
    let mut switches = drops_calls.then(switches::Switches::default);
    let read = input.read_with_damage(|events, annotations, catalog, damage| {
        for warning in damage {
            writer.write_damage(warning).context(UNWRITABLE)?;
        }
        let thinned = switches
            .as_mut()
            .map(|it| it.thin(events, annotations, catalog));
        let annotations = thinned.as_deref().unwrap_or(annotations);
        let stamped = stamper.as_mut().map(|it| it.add_to(events, annotations));
        let annotations = stamped.as_deref().unwrap_or(annotations);
        writer
            .write_annotated(events, annotations, catalog, |known| {
                locator.as_mut()?.locate(&known.function)
            })
            .context(UNWRITABLE)
    });
    // A trace that `--strict` refuses is still printed whole.
    let flushed = writer.flush().context(UNWRITABLE);
    read.and(flushed)
}
