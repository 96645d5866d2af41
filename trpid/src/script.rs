//! Reads and compiles the scripts.

use crate::cli::{Input, Settings};
use anyhow::{Result, ensure};
use trtools_dlang::{Description, Program, Source};

/// Compiling takes some hundred times a script's size in memory.
const MAX_SCRIPT_BYTES: usize = 64 << 20;

pub fn compile(settings: &Settings) -> Result<Program> {
    let read = |input: &Input| {
        Ok(match input {
            Input::Script(path) => {
                let (name, text) = (path.display().to_string(), trtools_cli::read_text(path)?);
                ensure!(
                    text.len() <= MAX_SCRIPT_BYTES,
                    "{name} is over the limit of 64 MiB for a script; match many probes with one clause"
                );
                Source::script(&name, text)
            }
            Input::Clauses(text) => Source::clauses(text.clone()),
        })
    };
    let sources = settings
        .inputs
        .iter()
        .map(read)
        .collect::<Result<Vec<_>>>()?;
    let options = settings.options.clone();
    let program = trtools_dlang::compile(&sources, &settings.macro_arguments, options)?;
    let has_target = settings.command.is_some() || settings.pid.is_some();
    let is_targets = |it: &Description| {
        it.process(0) == Some(0) || (it.is_syscall() || it.profile().is_some()) && !settings.list
    };
    let has_own_pids = program
        .descriptions()
        .iter()
        .any(|it| it.process(0).is_some());
    let can_do_without =
        (settings.list || has_own_pids) && !program.descriptions().iter().any(is_targets);
    match program.needs_target() {
        Some(error) if !(has_target || can_do_without || settings.check) => Err(error.into()),
        _ => Ok(program),
    }
}
