//! Runs a program, or attaches to one, and records its function calls.
//!
//! `drain` reads the shared memory, the `replay` crate pairs the events into calls
//! and writes them, and `collector` is the loop around both.

mod attach;
mod checks;
mod cli;
mod clock;
mod coarse;
mod collector;
mod drain;
mod kernel;
mod lane;
mod recording;
mod session;
mod supervise;
mod survivors;
mod sys;
mod syscalls;

pub use cli::command;

/// What `tests/fuzz/` needs to drain memory that it wrote itself. It may change in any release.
#[doc(hidden)]
pub mod for_fuzzing {
    pub use crate::clock::{Clock, Origin};
    pub use crate::drain::{Consumer, Drain, Heading};
    pub use crate::sys::segment::Segment;
    pub use crate::syscalls::Syscalls;
}

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    if let Some(status) = syscalls::follow_if_asked() {
        return status;
    }
    let settings = cli::parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    trtools_cli::run("tracex", || session::run(&settings))
}
