//! Failures, each with its reason and cure.

use crate::procfs;
use std::ffi::OsStr;
use std::path::Path;
use std::process::ExitCode;
use std::{fmt, io};

/// Why a process could not be started or traced.
#[derive(Debug)]
pub struct Error {
    message: String,
    status: u8,
}

impl Error {
    /// The status to exit with: 127 for a command not found, 126 for one that can't run, else 1.
    pub fn status(&self) -> u8 {
        self.status
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            status: 1,
        }
    }

    pub(crate) fn system(action: &str, cause: io::Error) -> Self {
        Self::new(format!("cannot {action}: {cause}"))
    }

    pub(crate) fn cannot_run(command: &OsStr, cause: io::Error) -> Self {
        let (path, command) = (Path::new(command), command.display());
        let (message, status) = match cause.kind() {
            io::ErrorKind::NotFound if path.is_file() => {
                let cure = format!("the program in this folder is ./{command}");
                (format!("{command}: command not found; {cure}"), 127)
            }
            io::ErrorKind::NotFound => (format!("{command}: command not found"), 127),
            _ => (format!("cannot run {command}: {cause}"), 126),
        };
        Self { message, status }
    }

    /// The command's own file was found before.
    pub(crate) fn exec_failed(command: &OsStr, cause: io::Error) -> Self {
        let mut error = Self::cannot_run(command, cause);
        if error.status == 127 {
            error.message = format!(
                "cannot run {}: its interpreter or loader is missing; \
                 check its #! line, which must not end in CR, or what it was built for",
                command.display()
            );
        }
        error
    }

    pub(crate) fn refused(pid: u32, cause: io::Error) -> Self {
        let reason = match cause.raw_os_error() {
            Some(libc::ESRCH) => "there is no such process".into(),
            Some(libc::EPERM) => procfs::why_untraceable(pid),
            _ => cause.to_string(),
        };
        Self::new(format!("cannot trace process {pid}: {reason}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Runs a tool's body as [`trtools_cli::run`] does, but an [`Error`] gives its own status.
pub fn run_tool(name: &'static str, body: impl FnOnce() -> anyhow::Result<ExitCode>) -> ExitCode {
    trtools_cli::run(name, || {
        body().or_else(|error| {
            let error = error.downcast::<Error>()?;
            trtools_cli::note(&error);
            Ok(error.status.into())
        })
    })
}
