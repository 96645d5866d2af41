//! Logs the system calls of any program to another host.
//!
//! `session` writes each call into the `ring`, whose thread sends it as a
//! `datagram` to `listen`. `control` switches a session that is running.

// On other hosts the crate is empty, as `trtools_probe` is.
#![cfg(target_arch = "x86_64")]

mod cli;
mod control;
pub mod datagram;
mod listen;
mod ring;
mod route;
mod session;
mod source;
mod sys;

pub use cli::command;

use cli::Action;
use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    let action = cli::parse();
    trtools_probe::run_tool("tracer", || match action {
        Action::Run(order, words) => session::run_command(&order, &words),
        Action::Install(order, pid) => control::install(&order, pid),
        Action::Serve(order, pid) => session::serve(&order, pid),
        Action::Remove(pid) => control::remove(pid),
        Action::Listen(settings) => listen::run(&settings),
    })
}
