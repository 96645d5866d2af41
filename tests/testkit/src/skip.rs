//! Tests that this machine can't run.
//!
//! Rust's harness has no way to skip a test that has begun, and would count it as passed.
//! So a skip fails its test, unless `dev/scripts/run-tests` is there to list it at the end.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

/// Skips the rest of a test unless every one of these programs is installed.
#[macro_export]
macro_rules! require {
    ($($tool:expr),+ $(,)?) => {
        if !($($crate::have($tool))&+) {
            return;
        }
    };
}

/// Whether `tool`, a program on `PATH` or an absolute path, is installed.
/// If it is not, this calls [`skip`].
#[track_caller]
pub fn have(tool: &str) -> bool {
    let found = is_installed(tool);
    if !found {
        skip(&format!("{tool} is not installed"));
    }
    found
}

/// Whether `tool` is installed, with no effect on the test.
pub fn is_installed(tool: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| Path::is_file(&folder.join(tool)))
}

/// What follows `clang` or `clang++` in the command of the newest one that is installed, such as
/// `-22`. It is empty if none has a version in its name.
pub fn newest_clang() -> &'static str {
    static NEWEST: LazyLock<Option<String>> = LazyLock::new(|| {
        let mut versions = (14..64).rev().map(|version| format!("-{version}"));
        versions.find(|version| is_installed(&format!("clang{version}")))
    });
    NEWEST.as_deref().unwrap_or_default()
}

/// Whether `unshare` can make a user namespace, and in it those that `options` name.
/// If it can't, this calls [`skip`].
#[track_caller]
pub fn can_unshare(options: &str) -> bool {
    let attempt = format!("unshare --map-root-user {options} true");
    let works = crate::Scratch::new().sh(&attempt).status == 0;
    if !works {
        skip(&format!("`{attempt}` fails"));
    }
    works
}

/// Adds the current test to the list of skipped ones that `make test` prints last.
/// In CI, or where no such list is kept, it fails the test instead.
#[track_caller]
pub fn skip(reason: &str) {
    let [ci, log] = ["CI", "TRTOOLS_SKIP_LOG"].map(std::env::var_os);
    if let Err(advice) = log_skip(reason, ci, log) {
        panic!("this test can't run, because {reason}; {advice}");
    }
}

fn log_skip(reason: &str, ci: Option<OsString>, log: Option<OsString>) -> Result<(), &'static str> {
    if ci.is_some_and(|value| !value.is_empty() && value != "false") {
        return Err("no test may be skipped while CI is set");
    }
    let log = log.ok_or("`make test` installs what it can, and lists such tests as skipped")?;
    let thread = std::thread::current();
    let line = format!("{reason}\t{}\n", thread.name().unwrap_or("a test"));
    // The line is appended in one write, because tests run at the same time.
    let mut file = OpenOptions::new().append(true).open(log).unwrap();
    file.write_all(line.as_bytes()).unwrap();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::log_skip;
    use crate::{Run, repository};
    use std::process::Command;

    #[test]
    fn a_skip_is_allowed_only_outside_ci_and_with_a_log() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = || Some(file.path().into());
        assert!(log_skip("unlogged", None, None).is_err());
        for ci in ["true", "1"] {
            assert!(log_skip("in CI", Some(ci.into()), log()).is_err());
        }
        assert_eq!(log_skip("it rains", None, log()), Ok(()));
        let test = std::thread::current().name().unwrap().to_owned();
        let logged = std::fs::read_to_string(file.path()).unwrap();
        assert_eq!(logged, format!("it rains\t{test}\n"));
    }

    #[test]
    fn the_run_ends_with_its_skips_and_keeps_its_status() {
        let run = |script| {
            let mut command = Command::new(repository().join("dev/scripts/run-tests"));
            command.args(["sh", "-c", script]).run()
        };
        assert_eq!(run("true").ok().stdout, "");
        let skips = r#"printf 'B\tone\nA\ttwo\nA\tone\nA\ttwo\n' >>"$TRTOOLS_SKIP_LOG"; exit 3"#;
        assert_eq!(
            run(skips).fails(3, "").stdout,
            "\nSkipped because A:\n    one\n    two\n\nSkipped because B:\n    one\n\
             \nINCOMPLETE: 2 of the tests shown as ok were skipped, wholly or in part.\n"
        );
    }
}
