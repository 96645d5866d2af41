//! The `trcc` command.

use super::{gcc, process};
use crate::settings::Settings;
use clap::Parser;
use std::ffi::OsString;
use std::process::ExitCode;

/// Run gcc or clang so that what it builds has trace points
///
/// Everything from CC on is the compiler's own command. The ordfile grows as
/// needed, and the runtime is added to every link.
#[derive(Parser)]
#[command(
    name = "trcc",
    version,
    override_usage = "trcc [-f ORDFILE] [OPTIONS] CC [ARGS...]",
    mut_arg("grow", |grow| grow.hide(true)),
    after_help = "Examples:
  trcc -f ordfile gcc -O2 -o prog prog.c
  make -j8 CC=\"trcc -f $PWD/ordfile gcc\"
  export TRACE_ORDFILE=$PWD/ordfile
  CC='trcc clang' CXX='trcc clang++' cmake -B build"
)]
struct Arguments {
    #[command(flatten)]
    options: Settings,
    /// The compiler and its arguments
    #[arg(value_name = "CC", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Arguments as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let step = gcc::as_step(&words);
    let Arguments {
        mut options,
        command,
    } = Arguments::parse_from(step.as_ref().unwrap_or(&words));
    options.grow = true;
    trtools_cli::run("trcc", || {
        let ended = match step {
            Some(_) => gcc::run_step(&command, &options),
            None => super::run(&command, &options, &words[..words.len() - command.len()]),
        };
        ended.or_else(process::status_of_error).map(ExitCode::from)
    })
}
