//! Exports a trace for viewers, and draws reports.

mod args;
mod chrome;
mod flame;
mod perfetto;
mod pprof;
mod protobuf;
mod report;
mod slices;
mod svg;
mod table;
mod values;

use anyhow::{Context, Result, ensure};
use args::{Args, Format};
use clap::Parser;
use flame::Flame;
use std::io::{BufWriter, Write};
use std::process::ExitCode;
use trtools_analysis::{Filter, Input};
use trtools_cli::Output;
use trtools_format::trace::{Origin, is_trace};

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
    let filter = Filter::with_view(&args.scope, &args.view, &args.calls)?;
    let recording = trtools_analysis::open_recording(&args.paths)?;
    let origin = recording.origin()?;
    let mut input = Input::recording(recording, filter, args.mangled)?;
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
    write(
        input,
        format,
        &origin,
        &title,
        &mut BufWriter::new(&mut file),
    )
    .with_context(|| format!("cannot write {name}"))?;
    file.finish()
}

fn write(
    input: Input,
    format: Format,
    origin: &Origin,
    title: &str,
    out: &mut (impl Write + Send),
) -> Result<()> {
    match format {
        Format::Pftrace => slices::export(input, perfetto::Perfetto::default(), out)?,
        Format::Json => slices::export(input, chrome::Chrome::default(), out)?,
        Format::Html => out.write_all(report::make(input, origin, title)?.as_bytes())?,
        Format::Parquet => table::export(input, origin, without_cpu(title), &mut *out)?,
        Format::Folded | Format::Svg | Format::Pprof => {
            let (flame, catalog, _) = input.observe(Flame::new())?;
            flame.warn_if_cut();
            match format {
                Format::Svg => svg::write(&flame, &catalog, title, out)?,
                Format::Pprof => pprof::write(&flame, &catalog, origin, &mut *out)?,
                _ => flame.write_folded(&catalog, out)?,
            }
        }
    }
    Ok(out.flush()?)
}

/// The `OUT` of `OUT.cpu<n>`.
fn without_cpu(name: &str) -> &str {
    let split = (name.rsplit_once(".cpu")).filter(|(_, cpu)| cpu.parse::<u32>().is_ok());
    split.map_or(name, |(out, _)| out)
}

/// The host and the command, as a shell's prompt would show them, if the trace has them.
fn describe(origin: &Origin) -> Option<String> {
    (!origin.host.is_empty()).then(|| format!("{}$ {}", origin.host, origin.command_line()))
}
