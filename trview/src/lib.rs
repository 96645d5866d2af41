//! Serves a trace to a browser, saves reports, and exports traces for other viewers.

mod args;
mod chrome;
mod flame;
mod head;
mod json;
mod page;
mod perfetto;
mod pprof;
mod protobuf;
mod query;
mod report;
mod server;
mod slices;
mod svg;
mod table;
mod timeline;
mod trace;
mod values;

use anyhow::{Context, Result, ensure};
use args::{Args, Format};
use clap::Parser;
use flame::Flame;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use trace::{Task, Trace};
use trtools_analysis::Input;
use trtools_cli::Output;
use trtools_format::trace::{Origin, is_trace};

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Args as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let args = Arc::new(Args::parse());
    let output = args.output().unwrap_or_else(|error| error.exit());
    trtools_cli::run("trview", || {
        match output {
            Some((path, format)) => convert(&args, path, format)?,
            None => server::serve(args.clone())?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn convert(args: &Arc<Args>, path: &Path, format: Format) -> Result<()> {
    let (filter, name) = (args.filter()?, path.display());
    let recording = trtools_analysis::open_recording(&args.paths)?;
    let title = trace::title_of(&args.paths);
    let create = || {
        ensure!(
            !is_trace(path) && !trtools_analysis::is_raw(path),
            "{name} is a trace file; name another file to write"
        );
        Output::create(path)
    };
    let cannot_write = || format!("cannot write {name}");
    if matches!(format, Format::Html) {
        let mut file = create()?;
        let page = report::make(&Trace::new(
            recording,
            title,
            args.clone(),
            &Task::default(),
        )?)?;
        file.write_all(page.as_bytes()).with_context(cannot_write)?;
        return file.finish();
    }
    let mut input = Input::recording(recording, filter, args.mangled)?;
    if path.as_os_str() == "-" {
        input.progress.yield_to(&trtools_analysis::stdout()?);
    }
    let mut file = create()?;
    export(input, format, &title, &mut BufWriter::new(&mut file)).with_context(cannot_write)?;
    file.finish()
}

/// Writes any format but the report, in one pass.
fn export(input: Input, format: Format, title: &str, out: &mut (impl Write + Send)) -> Result<()> {
    let origin = &input.origin().clone();
    match format {
        Format::Pftrace => slices::export(input, perfetto::Perfetto::default(), out)?,
        Format::Json => slices::export(input, chrome::Chrome::default(), out)?,
        Format::Parquet => table::export(input, origin, without_cpu(title), &mut *out)?,
        _ => {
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
