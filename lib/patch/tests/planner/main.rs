//! Tests of the planner. They patch copies of files, so none needs a tracer.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod bad_files;
mod cases;
mod independent;
mod patched_copy;
mod real_programs;
mod unwinding;

use std::process::Command;
use trtools_patch::{Function, Plan};
use trtools_testkit::{Run, Scratch};

/// Runs a script and returns its output. Unlike [`Scratch::sh`], it needs none of the tools built.
#[track_caller]
fn sh(scratch: &Scratch, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-ec", script]).current_dir(scratch.root());
    shell.run().ok().stdout
}

/// Builds `sources`, from `programs/`, into `original` in a new folder, and returns its bytes too.
fn build(compiler: &str, sources: &[&str]) -> (Scratch, Vec<u8>) {
    let scratch = Scratch::new();
    let sources: Vec<String> = sources.iter().map(|name| program(name)).collect();
    sh(
        &scratch,
        &format!("{compiler} {} -o original", sources.join(" ")),
    );
    let elf = std::fs::read(scratch.path("original")).unwrap();
    (scratch, elf)
}

/// A file of `programs/`, quoted for the shell.
fn program(name: &str) -> String {
    format!(
        "'{}/tests/planner/programs/{name}'",
        env!("CARGO_MANIFEST_DIR")
    )
}

#[track_caller]
fn named<'a>(plan: &'a Plan, name: &str) -> &'a Function {
    let found = (plan.functions.iter()).find(|it| it.names.iter().any(|it| it == name));
    found.unwrap_or_else(|| panic!("there is no function {name}"))
}
