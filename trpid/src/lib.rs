//! Runs D scripts on unmodified programs, as `dtrace` does with its pid provider.
//!
//! `trtools_dlang` compiles and evaluates the script, and `trtools_probe` controls
//! the processes. This crate joins them.

// On other hosts the crate is empty, as `trtools_probe` is.
#![cfg(target_arch = "x86_64")]

mod cli;
mod family;
mod firing;
mod matching;
mod output;
mod profiles;
mod run;
mod script;
mod ticks;

use clap::CommandFactory;
use std::process::ExitCode;

/// The command line's definition.
pub fn command() -> clap::Command {
    cli::Args::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let settings = cli::parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    trtools_probe::run_tool("trpid", || run::run(&settings).map(ExitCode::from))
}
