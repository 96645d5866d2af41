//! Numbers a program's functions.

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    trtools_cli::run("trord", || anyhow::bail!("not written yet"))
}
