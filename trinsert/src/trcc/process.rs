//! Running the compiler's programs, with a shell's statuses.

use anyhow::{Error, Result};
use std::fmt;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

#[derive(Debug)]
struct CannotRun {
    program: String,
    cause: io::Error,
}

impl fmt::Display for CannotRun {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "cannot run {}: {}", self.program, self.cause)
    }
}

impl std::error::Error for CannotRun {}

/// The error for a program that did not start.
pub fn cannot_run(command: &Command, cause: io::Error) -> Error {
    let program = command.get_program().display().to_string();
    CannotRun { program, cause }.into()
}

/// Reports a program that did not start, as 127 or 126; other errors pass on.
pub fn status_of_error(error: Error) -> Result<u8> {
    let failure = error.downcast::<CannotRun>()?;
    trtools_cli::note(&failure);
    Ok(if failure.cause.kind() == io::ErrorKind::NotFound {
        127
    } else {
        126
    })
}

/// Execs `command`, so that signals and the exit status need no passing on.
pub fn replace_with(command: &mut Command) -> Result<u8> {
    let cause = command.exec();
    Err(cannot_run(command, cause))
}

pub fn wait_for(command: &mut Command) -> Result<u8> {
    let status = start(command)?.wait()?;
    Ok(code(command, status))
}

/// The status and standard output of `command`.
pub fn capture(command: &mut Command) -> Result<(u8, Vec<u8>)> {
    let output = start(command.stdout(Stdio::piped()))?.wait_with_output()?;
    Ok((code(command, output.status), output.stdout))
}

/// Runs `command` with `input` as its standard input.
pub fn feed(command: &mut Command, input: &[u8]) -> Result<u8> {
    let mut child = start(command.stdin(Stdio::piped()))?;
    let written = child.stdin.take().map(|mut pipe| pipe.write_all(input));
    let status = code(command, child.wait()?);
    // A failed write matters only if the program succeeded; otherwise it has said what is wrong.
    if status == 0 {
        written.transpose()?;
    }
    Ok(status)
}

fn start(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|cause| cannot_run(command, cause))
}

fn code(command: &Command, status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else {
        return status.code().unwrap_or(1) as u8;
    };
    trtools_cli::note(format_args!(
        "{} ended by {status}",
        command.get_program().display()
    ));
    128 + signal as u8
}
