//! Adds trace points to the code of programs that nobody rebuilt, and removes them.
//!
//! The work is done by a second process, the *patcher*, and [`Patcher`] is the collector's
//! end of it. As a process of its own, it leaves the collector the command's ordinary parent,
//! and it can put the code back after the collector has been killed.

// Only the collector's end is built for other hosts.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

mod choice;
mod handle;
mod link;
#[cfg(target_arch = "x86_64")]
mod work;

pub use choice::{Choice, Rule};
pub use handle::Patcher;

use std::process::ExitCode;

/// Makes a tool the patcher.
const VARIABLE: &str = "TRTOOLS_PATCHER";

/// Runs the patcher, if that is what this process was started as.
#[allow(unused_variables)]
pub fn serve_if_asked(tool: &'static str) -> Option<ExitCode> {
    #[cfg(target_arch = "x86_64")]
    if std::env::var_os(VARIABLE).is_some() {
        return Some(trtools_cli::run(tool, work::run));
    }
    None
}
