//! The `trord` command.

use crate::numbering::{number, shared_names};
use crate::program::Program;
use anyhow::{Context, Result};
use clap::Parser;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use trtools_cli::Output;
use trtools_format::ordfile::{Locked, Ordfile};

/// Number a program's functions, for trinsert and tracex
///
/// An existing ordfile keeps every ordinal, and new functions are appended. An
/// instrumented program gives back the ordinals that are built into it.
#[derive(Parser)]
#[command(
    name = "trord",
    version,
    after_help = "Examples:
  trord ordfile prog libfoo.so
  nm -B prog | trord ordfile -
  trord --fresh ordfile System.map"
)]
struct Arguments {
    /// Forget the ordfile's numbers and start again from 1
    #[arg(long)]
    fresh: bool,
    /// The file to make or add to; - is standard output
    ordfile: PathBuf,
    /// An ELF executable, library, object or archive, or an nm listing; - is standard input
    #[arg(value_name = "PROGRAM", default_value = "a.out")]
    programs: Vec<PathBuf>,
}

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Arguments as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    trtools_cli::run("trord", || run(&arguments).map(|()| ExitCode::SUCCESS))
}

fn run(arguments: &Arguments) -> Result<()> {
    let path = &arguments.ordfile;
    let is_stream = path == Path::new("-") || path.exists() && !path.is_file();
    if !is_stream && path.exists() {
        check_is_ordfile(path, arguments.fresh)?;
    }
    let programs = arguments.programs.iter().map(|path| Program::read(path));
    let programs = programs.collect::<Result<Vec<_>>>()?;
    anyhow::ensure!(
        programs.iter().any(Program::has_functions),
        "{} defines no functions; name a program or library built without -s and -flto",
        programs[0].name
    );
    // Number the functions in memory first, so that a failure leaves no empty file.
    let mut fresh = Ordfile::default();
    number(&mut fresh, &programs)?;
    if is_stream || arguments.fresh {
        trtools_cli::ensure_size("the ordfile", fresh.text().len() as u64)?;
        Output::write_whole(path, fresh.text().as_bytes())?;
    } else {
        let mut locked = Locked::open(path)?;
        number(locked.ordfile(), &programs).with_context(|| {
            format!(
                "{} is stale; replace it with `trord --fresh`",
                path.display()
            )
        })?;
        locked.save()?;
    }
    programs
        .iter()
        .filter_map(shared_names)
        .for_each(trtools_cli::warn);
    Ok(())
}

fn check_is_ordfile(path: &Path, fresh: bool) -> Result<()> {
    // `--fresh` is the cure for a damaged ordfile, so it must work on one that can't be
    // parsed.
    if fresh && Ordfile::has_heading(path) {
        return Ok(());
    }
    Ordfile::load(path).map(drop).with_context(|| {
        let path = path.display();
        format!("will not write over {path} (the usage is `trord ORDFILE PROGRAM`)")
    })
}
