//! Adds trace points to a compiler's assembly.

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    trtools_cli::run("trinsert", || anyhow::bail!("not written yet"))
}
