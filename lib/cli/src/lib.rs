//! Conventions that every trtools command follows: messages, statuses, text
//! input, whole-or-nothing output, and quantities with units.

mod host;
mod input;
mod output;
mod program;
mod quantity;
mod text;

pub use host::refuse_host;
pub use input::{ensure_size, input_name, read_checked, read_input, read_text};
pub use output::Output;
pub use program::find_program;
pub use quantity::{parse_size, parse_time};
pub use text::{TextEncoding, decode_field, decode_text, ensure_text, undo_reencoding};
#[allow(deprecated)]
pub use text::{decode_part, wide_mark};

use rustix::process::{Resource, getrlimit, setrlimit};
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

static TOOL: OnceLock<&'static str> = OnceLock::new();

/// Runs a tool's body. An error is printed and gives status 1; a closed pipe
/// ends the tool quietly.
pub fn run(tool: &'static str, body: impl FnOnce() -> anyhow::Result<ExitCode>) -> ExitCode {
    TOOL.get_or_init(|| tool);
    match body() {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Prints `tool: message` on standard error.
pub fn note(message: impl Display) {
    // One write, so that parallel builds don't interleave their lines.
    let line = format!("{}: {message}\n", TOOL.get().unwrap_or(&"trtools"));
    // Nowhere is left to report a failure of standard error itself.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Prints `tool: warning: message` on standard error.
pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// A list for a message: `a, b, c, d, e and 7 more`.
pub fn first_few(items: impl ExactSizeIterator<Item: Display>) -> String {
    const SHOWN: usize = 5;
    let more = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| format!("{item:.200}"));
    let list = shown.collect::<Vec<_>>().join(", ");
    match more {
        0 => list,
        _ => format!("{list} and {more} more"),
    }
}

/// Raises the soft limit of open files, usually 1,024, since a recording has a file
/// for each CPU. Commands that are started later inherit it.
pub fn allow_open_files() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // If this fails, the file that won't open says so.
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Whether the reader of our output has gone.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
