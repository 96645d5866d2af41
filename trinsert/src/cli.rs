//! The `trinsert` command.

use crate::rewrite::instrument_with;
use crate::rewrite::{NO_ORDFILE, opening};
use crate::settings::Settings;
use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use trtools_cli::Output;

/// Add trace points to a compiler's assembly, or write the runtime that they call
#[derive(Parser)]
#[command(
    name = "trinsert",
    version,
    override_usage = "trinsert -f ORDFILE [OPTIONS] IN.s OUT.s
       trinsert --runtime trace.o -- CC [CFLAGS...]
       trinsert --kernel-runtime TREE
       trinsert --collector trcollect -- CC [CFLAGS...]
       trinsert --header trtools.h",
    after_help = "Examples:
  gcc -O2 -S prog.c
  trinsert -f ordfile --grow prog.s traced.s
  trinsert --runtime trace.o -- gcc -O2
  gcc -o prog traced.s trace.o"
)]
struct Arguments {
    #[command(flatten)]
    options: Settings,
    /// Compile the runtime into this object file, or .s file, with CC (default: cc)
    #[arg(long, value_name = "FILE", conflicts_with = "input", group = "other")]
    runtime: Option<PathBuf>,
    /// Add the kernel's runtime and driver to this tree of Linux sources
    #[arg(long, value_name = "TREE", conflicts_with = "input", group = "other")]
    kernel_runtime: Option<PathBuf>,
    /// Build the recorder for a board with CC, or write its source to a .c file
    #[arg(long, value_name = "FILE", conflicts_with = "input", group = "other")]
    collector: Option<PathBuf>,
    /// Write the header that lets a program pause, resume and ask for a snapshot
    #[arg(long, value_name = "FILE", conflicts_with = "input", group = "other")]
    header: Option<PathBuf>,
    /// The compiler's assembly; - is standard input
    #[arg(
        value_name = "IN.s",
        required_unless_present = "other",
        requires = "output"
    )]
    input: Option<PathBuf>,
    /// The instrumented assembly; - is standard output
    #[arg(value_name = "OUT.s")]
    output: Option<PathBuf>,
    /// The program's compiler and flags, for --runtime and --collector
    #[arg(
        value_name = "CC",
        last = true,
        requires = "other",
        conflicts_with = "header"
    )]
    compiler: Vec<OsString>,
}

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Arguments as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    trtools_cli::run("trinsert", || {
        if let Some(runtime) = &arguments.runtime {
            trtools_runtime::build(runtime, &arguments.compiler)?;
        } else if let Some(tree) = &arguments.kernel_runtime {
            trtools_runtime::linux::install(tree)?;
        } else if let Some(collector) = &arguments.collector {
            trtools_runtime::collector::build(collector, &arguments.compiler)?;
        } else if let Some(header) = &arguments.header {
            Output::write_whole(header, trtools_runtime::HEADER.as_bytes())?;
        } else if let (Some(input), Some(output)) = (&arguments.input, &arguments.output) {
            rewrite_file(input, output, &arguments.options)?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn rewrite_file(input: &Path, output: &Path, options: &Settings) -> Result<()> {
    if options.ordfile.is_none() {
        Arguments::command()
            .error(ErrorKind::MissingRequiredArgument, NO_ORDFILE)
            .exit();
    }
    let name = trtools_cli::input_name(input);
    let is_text =
        |head: &[u8]| trtools_cli::ensure_text(opening(head)).with_context(|| name.to_string());
    let instrumented =
        instrument_with(&trtools_cli::read_checked(input, is_text)?, &name, options)?;
    Output::write_whole(output, &instrumented.assembly)
}
