//! What the end-to-end tests and the benchmarks share. A failure panics, with
//! all that is needed to see why.
//!
//! ```no_run
//! use trtools_testkit::{Scratch, Trace, require};
//!
//! require!("gcc");
//! let scratch = Scratch::new();
//! scratch.write("a.c", "int main(void) { return 0; }");
//! scratch.sh("trcc -f ordfile gcc a.c && tracex -- ./a.out").ok();
//! let trace = Trace::parse(&scratch.sh("trascii trace").ok().stdout);
//! assert_eq!(trace.calls()["main"], 1);
//! ```

mod cross;
mod run;
mod running;
mod scratch;
mod sources;
mod trace;

pub use cross::Target;
pub use run::{Outcome, Run, Streams};
pub use running::{Running, wait_until};
pub use scratch::Scratch;
pub use sources::{Workload, lua_folder, repository, sqlite_folder};
pub use trace::{Event, Trace};

use std::io::Write;
use std::path::Path;

/// Returns from a test unless every one of these programs is installed.
#[macro_export]
macro_rules! require {
    ($($tool:expr),+ $(,)?) => {
        if !($($crate::have($tool))&+) {
            return;
        }
    };
}

/// Whether `tool`, a program on `PATH` or an absolute path, is installed. If
/// not, the test is reported as skipped, or fails under `CI=true`.
pub fn have(tool: &str) -> bool {
    let found = is_installed(tool);
    if !found {
        skip(&format!(
            "{tool} is not installed (`make test` installs it)"
        ));
    }
    found
}

/// Like [`have`], but silent.
pub fn is_installed(tool: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| Path::is_file(&folder.join(tool)))
}

/// Reports that the current test can't run here, or fails it under `CI=true`.
pub fn skip(reason: &str) {
    let in_ci = std::env::var_os("CI").is_some_and(|value| value == "true");
    assert!(!in_ci, "no test may be skipped when CI=true: {reason}");
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {reason}\n", thread.name().unwrap_or("a test"));
    // Not eprintln, whose text the test harness hides.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}
