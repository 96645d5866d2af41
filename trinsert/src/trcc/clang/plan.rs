//! The steps that `clang -###` lists.

use super::step::Step;
use crate::trcc::process;
use crate::trcc::response::take_word;
use anyhow::Result;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};

/// What `-###` and `-v` print before the steps.
const BANNER: [&str; 6] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Configuration file: ",
    "Build config: ",
    " (in-process)",
];

pub struct Plan {
    pub steps: Vec<Step>,
    /// What the driver would have printed without `-###`.
    pub messages: Vec<u8>,
    pub has_failed: bool,
}

impl Plan {
    /// Asks `driver` what it would do, with `extra` after its arguments.
    pub fn ask(
        mut driver: Command,
        arguments: &[OsString],
        extra: Option<&str>,
        temporaries: &Path,
        verbose: bool,
    ) -> Result<Self> {
        let is_colourful = io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none()
            && std::env::var_os("TERM").is_some_and(|terminal| terminal != "dumb");
        driver
            .arg("-###")
            .args(is_colourful.then_some("-fcolor-diagnostics"));
        driver.args(arguments).args(extra);
        driver.env("TMPDIR", temporaries).stdin(Stdio::null());
        let answer = (driver.output()).map_err(|cause| process::cannot_run(&driver, cause))?;
        let (steps, messages) = read(&answer.stderr, verbose);
        // Before version 18, an error leaves the status of `-###` at 0.
        let has_failed =
            !answer.status.success() || memchr::memmem::find(&messages, b"error: ").is_some();
        Ok(Self {
            steps,
            messages,
            has_failed,
        })
    }

    /// Takes the link step from `other`, a plan for the same inputs, but keeps this plan's objects.
    pub fn take_link_from(&mut self, other: Self) {
        let (Some((at, ours)), Some((theirs_at, theirs))) = (self.link(), other.link()) else {
            return;
        };
        let mut link = other.steps[theirs_at].0.clone();
        if !other.has_failed && ours.len() == theirs.len() {
            for (our, their) in ours.into_iter().zip(theirs) {
                link[their].clone_from(&self.steps[at].0[our]);
            }
            self.steps[at] = Step(link);
        }
    }

    /// The index of the last step, and the indexes of its words that name earlier steps' outputs.
    fn link(&self) -> Option<(usize, Vec<usize>)> {
        let (link, earlier) = self.steps.split_last()?;
        let is_made = |&at: &usize| {
            let word = Some(Path::new(&link.0[at]));
            earlier.iter().any(|step| step.output() == word)
        };
        Some((earlier.len(), (0..link.0.len()).filter(is_made).collect()))
    }
}

/// The steps and the messages.
fn read(mut text: &[u8], verbose: bool) -> (Vec<Step>, Vec<u8>) {
    let (mut steps, mut messages) = (Vec::new(), Vec::new());
    while !text.is_empty() {
        let start = text;
        // Word by word, since a quoted one may hold a line break.
        let quoted =
            std::iter::from_fn(|| text.starts_with(b" \"").then(|| take_word(&mut text))?);
        let words: Vec<OsString> = quoted.collect();
        text = memchr::memchr(b'\n', text).map_or(&[], |end| &text[end + 1..]);
        let line = &start[..start.len() - text.len()];
        let is_banner = BANNER
            .iter()
            .any(|label| line.starts_with(label.as_bytes()))
            || is_version(line);
        if verbose || words.is_empty() && !is_banner {
            messages.extend_from_slice(line);
        }
        if !words.is_empty() {
            steps.push(Step(words));
        }
    }
    (steps, messages)
}

fn is_version(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    line.split_once(" version ")
        .is_some_and(|(vendor, _)| !vendor.contains(": "))
}
