//! `truss` and `tracer`, through the real binaries, on real programs and on those in `programs/`.

mod choosing;
mod command;
mod context;
mod fast;
mod layout;
mod listener;
mod oracle;
mod processes;
mod remote;
mod waits;

use regex::Regex;
use rustix::process::Signal;
use serde_json::Value as Json;
use trtools_testkit::{Running, Scratch, Trace, repository, require, wait_until};

/// Runs a command as a user who owns nothing.
const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// A folder with one of the programs, compiled.
fn with_program(name: &str) -> Scratch {
    let scratch = Scratch::new();
    let source = repository().join(format!("tests/syscalls/programs/{name}.c"));
    let flags = "-Wall -Wextra -Werror -pthread";
    (scratch.sh(format!("gcc {flags} '{}' -o {name}", source.display()))).ok();
    scratch
}

/// `./actor`, reading orders, once it has begun to. Any process may attach to it.
fn actor(scratch: &Scratch) -> Running {
    let mut actor = Running::start(scratch, "./actor");
    actor.ask("public");
    actor
}

/// Whether there is another user to be, with the tools copied to where that one can run them.
fn can_be_nobody(scratch: &Scratch) -> bool {
    let is_root = rustix::process::geteuid().is_root();
    match is_root {
        true => drop(
            scratch
                .sh("chmod 777 .; cp $(which truss tracer tracex) .")
                .ok(),
        ),
        false => trtools_testkit::skip("only root can act as another user"),
    }
    is_root
}

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?m){pattern}")).unwrap()
}

#[track_caller]
fn assert_matches(text: &str, pattern: &str) {
    assert!(regex(pattern).is_match(text), "no {pattern} in\n{text}");
}

fn count(text: &str, pattern: &str) -> usize {
    regex(pattern).find_iter(text).count()
}

fn objects(text: &str) -> Vec<Json> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    text.lines().map(parse).collect()
}

/// A line of `/proc/PID/status`.
fn status(pid: impl std::fmt::Display, field: &str) -> String {
    let text = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let found = regex(&format!(r"^{field}:\s*(\S+)")).captures(&text);
    found.map_or(String::new(), |found| found[1].into())
}

/// Waits until a file that is being written matches.
#[track_caller]
fn wait_for_text(scratch: &Scratch, file: &str, pattern: &str) {
    let pattern = regex(pattern);
    wait_until(pattern.as_str(), || {
        scratch.path(file).exists() && pattern.is_match(&scratch.read(file))
    });
}
