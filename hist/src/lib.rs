//! Tables and histograms of a trace's durations.

use std::process::ExitCode;

/// Runs the command.
pub fn main() -> ExitCode {
    trtools_cli::run("hist", || anyhow::bail!("not written yet"))
}
