//! Prints trace files as text.

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    trtools_cli::run("trascii", || anyhow::bail!("not written yet"))
}
