//! Runs a program and records its function calls.

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    trtools_cli::run("tracex", || anyhow::bail!("not written yet"))
}
