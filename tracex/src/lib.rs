//! Runs a program, or attaches to one, and records its function calls.
//!
//! `drain` reads the shared memory, `replay` pairs the events into calls, and
//! `store` writes them; `collector` is the loop around the three.

mod attach;
mod catalog;
mod checks;
mod cli;
mod clock;
mod collector;
mod drain;
mod procfs;
mod recording;
mod replay;
mod session;
mod store;
mod supervise;
mod sys;

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    let settings = cli::parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    trtools_cli::run("tracex", || session::run(&settings))
}
