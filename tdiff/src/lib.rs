//! Adds time differences to trace text.

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    trtools_cli::run("tdiff", || anyhow::bail!("not written yet"))
}
