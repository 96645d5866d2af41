//! What a tool that needs an x86_64 host does on any other.

use std::process::ExitCode;

/// Says that `tool` can't work on this machine, and gives status 1.
pub fn refuse_host(tool: &'static str) -> ExitCode {
    crate::run(tool, || {
        anyhow::bail!(
            "this command needs x86_64, and this machine is {}",
            std::env::consts::ARCH
        )
    })
}
