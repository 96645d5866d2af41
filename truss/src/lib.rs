//! Shows the system calls and signals of any program.
//!
//! `session` takes events from the probe and hands them to each report: the
//! `listing` (text or JSON), the `summary` of `-c`, and the `recording` of `--trace`.
//! `selection` says which calls they get, and `live` does what needs the thread stopped.

// On other hosts the crate is empty, as `trtools_probe` is.
#![cfg(target_arch = "x86_64")]

mod cli;
mod fast;
mod functions;
mod listing;
mod lists;
mod live;
mod paths;
mod recording;
mod selection;
mod session;
mod sink;
mod source;
mod summary;
mod superseded;

pub use cli::command;

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    let settings = cli::parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    trtools_probe::run_tool("truss", || session::run(&settings))
}
