//! clang lists its steps, and they are run from here. One that would write an
//! object becomes two: to assembly, and clang's own assembler.

mod plan;
mod step;

use super::invocation::{Goal, Invocation};
use super::process;
use crate::settings::Settings;
use anyhow::{Context, Result, ensure};
use plan::Plan;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use step::Step;

pub fn run(
    new_driver: impl Fn() -> Command,
    arguments: &[OsString],
    invocation: &Invocation,
    options: &Settings,
) -> Result<u8> {
    let temporaries = tempfile::TempDir::with_prefix("trcc-")
        .context("cannot make a temporary folder; check TMPDIR")?;
    let ask = |extra: Option<&str>| {
        Plan::ask(
            new_driver(),
            arguments,
            extra,
            temporaries.path(),
            invocation.verbose,
        )
    };
    let mut plan = ask(invocation.link_time_optimisation.then_some("-fno-lto"))?;
    if invocation.link_time_optimisation && invocation.links {
        // Some objects or archives may be bitcode, which only a link with `-flto` can read.
        plan.take_link_from(ask(None)?);
    }
    let Plan {
        steps,
        messages,
        has_failed,
    } = plan;
    if has_failed {
        // Run the driver for real, so that the user sees its own error message.
        let status = process::wait_for(new_driver().args(arguments))?;
        let messages = String::from_utf8_lossy(&messages);
        ensure!(
            status != 0 || !invocation.link_time_optimisation,
            "nothing was instrumented, since trcc leaves out -flto, and another option needs it; \
             remove that option too, or build without trcc and use `tracex --patch`. {messages}"
        );
        ensure!(
            status != 0,
            "nothing was instrumented, since `clang -###` failed: {messages}"
        );
        return Ok(status);
    }
    io::stderr().write_all(&messages)?;
    if arguments
        .iter()
        .any(|word| word.as_encoded_bytes().starts_with(b"-MJ"))
    {
        trtools_cli::warn("-MJ writes nothing through trcc; run clang alone for that file");
    }
    // Make a temporary folder only if a step uses it, so that an interrupted compile leaves
    // none behind.
    let is_inside = |step: &Step| {
        step.output()
            .is_some_and(|file| file.starts_with(&temporaries))
    };
    let is_needed = steps.iter().any(is_inside);
    let _kept = is_needed.then_some(temporaries);
    run_steps(&steps, invocation, options)
}

/// Like the driver, goes on after a failure with the steps that don't depend on it.
fn run_steps(steps: &[Step], invocation: &Invocation, options: &Settings) -> Result<u8> {
    let mut failed: Vec<&Path> = Vec::new();
    let mut status = 0;
    for (index, step) in steps.iter().enumerate() {
        if step.0.iter().any(|word| failed.contains(&Path::new(word))) {
            failed.extend(step.output());
            continue;
        }
        let ended = step.run(origin(&steps[..=index]), invocation, options);
        if !matches!(ended, Ok(0)) {
            failed.extend(step.output());
            if let Some(output) = step.output().filter(|output| output.is_file()) {
                std::fs::remove_file(output)?;
            }
            status = ended?;
            if invocation.goal == Goal::Program && index + 1 == steps.len() {
                let advice = "use -v to see invocation";
                eprintln!("clang: error: linker command failed with exit code {status} ({advice})");
            }
        }
    }
    Ok(status)
}

/// The file that the last step's input was made from, by way of the steps before it.
fn origin(steps: &[Step]) -> &Path {
    let inputs = steps
        .iter()
        .rev()
        .filter_map(|step| Some((step.output(), Path::new(step.0.last()?))));
    inputs
        .reduce(|later, earlier| {
            if earlier.0 == Some(later.1) {
                earlier
            } else {
                later
            }
        })
        .map_or(Path::new("-"), |(_, input)| input)
}
