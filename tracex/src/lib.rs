//! Runs a program, or attaches to one, and records its function calls.
//!
//! The `collect` crate drains the shared memory, and the `replay` crate pairs the events
//! into calls and writes them. `patcher` adds trace points where there are none. Here are the command line, the command's process,
//! attaching, the kernel's device and the follower of system calls.

mod attach;
mod checks;
mod cli;
mod hints;
mod kernel;
mod session;
mod settings;
mod summary;
mod supervise;
mod sys;
mod syscalls;
mod values;
mod why;

pub use cli::command;

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    if !cfg!(target_arch = "x86_64") {
        return match command().try_get_matches() {
            Err(help) if !help.use_stderr() => help.exit(),
            _ => trtools_cli::refuse_host("tracex"),
        };
    }
    if let Some(status) =
        syscalls::follow_if_asked().or_else(|| trtools_patcher::serve_if_asked("tracex"))
    {
        return status;
    }
    let settings = cli::parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    trtools_cli::run("tracex", || session::run(&settings))
}
