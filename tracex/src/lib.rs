//! Runs a program, or attaches to one, and records its function calls.
//!
//! `drain` reads the shared memory, the `replay` crate pairs the events into calls
//! and writes them, and `collector` is the loop around both.

mod attach;
mod checks;
mod cli;
mod clock;
mod collector;
mod drain;
mod kernel;
mod procfs;
mod recording;
mod session;
mod supervise;
mod sys;

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    let settings = cli::parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    trtools_cli::run("tracex", || session::run(&settings))
}
