//! Exports a trace for viewers, and draws reports.

mod args;
mod chrome;
mod flame;
mod perfetto;
mod report;
mod slices;
mod svg;

use anyhow::{Context, Result, ensure};
use args::{Args, Format};
use clap::Parser;
use flame::Flame;
use std::io::{BufWriter, Write};
use std::process::ExitCode;
use trtools_analysis::{Filter, Input};
use trtools_cli::Output;
use trtools_format::trace::is_trace;

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Args as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let args = Args::parse();
    let format = args.format().unwrap_or_else(|error| error.exit());
    trtools_cli::run("trview", || {
        convert(&args, format).map(|()| ExitCode::SUCCESS)
    })
}

fn convert(args: &Args, format: Format) -> Result<()> {
    let filter = Filter::new(&args.scope, &args.calls)?;
    let mut input = Input::recording(
        trtools_analysis::open_recording(&args.paths)?,
        filter,
        args.mangled,
    )?;
    let name = args.output.display();
    ensure!(
        !is_trace(&args.output) && !trtools_analysis::is_raw(&args.output),
        "{name} is a trace file; name another file to write"
    );
    if args.output.as_os_str() == "-" {
        input.progress.yield_to(&trtools_analysis::stdout()?);
    }
    let mut file = Output::create(&args.output)?;
    let title = args.paths[0]
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    write(input, format, &title, &mut BufWriter::new(&mut file))
        .with_context(|| format!("cannot write {name}"))?;
    file.finish()
}

fn write(input: Input, format: Format, title: &str, out: &mut impl Write) -> Result<()> {
    match format {
        Format::Pftrace => slices::export(input, perfetto::Perfetto::default(), out)?,
        Format::Json => slices::export(input, chrome::Chrome::default(), out)?,
        Format::Html => out.write_all(report::make(input, title)?.as_bytes())?,
        Format::Folded | Format::Svg => {
            let (flame, catalog, _) = input.observe(Flame::new())?;
            flame.warn_if_cut();
            match format {
                Format::Svg => svg::write(&flame, &catalog, title, out)?,
                _ => flame.write_folded(&catalog, out)?,
            }
        }
    }
    Ok(out.flush()?)
}
