//! Runs D scripts on unmodified programs, as `dtrace` does with its pid provider.
//!
//! `trtools_dlang` compiles and evaluates the script, and `trtools_probe` controls
//! the processes. This crate joins them.

mod cli;
mod firing;
mod matching;
mod output;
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
    trtools_cli::run("trpid", || {
        let result = run::run(&settings);
        match result
            .as_ref()
            .map_err(anyhow::Error::downcast_ref::<trtools_probe::Error>)
        {
            Err(Some(error)) => {
                trtools_cli::note(error);
                Ok(error.status().into())
            }
            _ => result.map(ExitCode::from),
        }
    })
}
