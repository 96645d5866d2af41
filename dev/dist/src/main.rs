//! `trtools-dist SHARE`: writes every tool's manual page and completions under that folder.

mod manual;

use anyhow::{Context, Result};
use clap::{Command, ValueHint};
use clap_complete::Shell;
use std::path::{Path, PathBuf};

/// The script `dev/dist/package` checks that this lists every program of `src/bin`.
const TOOLS: &[fn() -> Command] = &[
    trtools_hist::command,
    trtools_tdiff::command,
    #[cfg(target_arch = "x86_64")]
    trtools_tracer::command,
    trtools_tracex::command,
    trtools_trascii::command,
    trtools_trinsert::command,
    trtools_trinsert::trcc::command,
    trtools_trord::command,
    #[cfg(target_arch = "x86_64")]
    trtools_trpid::command,
    #[cfg(target_arch = "x86_64")]
    trtools_truss::command,
    trtools_trview::command,
];

fn main() -> Result<()> {
    let share = std::env::args_os().nth(1);
    let share = PathBuf::from(share.context("usage: trtools-dist SHARE")?);
    let tools: Vec<Command> = TOOLS.iter().map(|tool| tool()).collect();
    let names: Vec<&str> = tools.iter().map(Command::get_name).collect();
    for (tool, name) in tools.iter().zip(&names) {
        for (file, page) in manual::pages(tool.clone(), &names)? {
            save(&share.join("man/man1").join(file), &page)?;
        }
        for (shell, file) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Zsh, format!("zsh/vendor-completions/_{name}")),
            (
                Shell::Fish,
                format!("fish/vendor_completions.d/{name}.fish"),
            ),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut with_hints(tool.clone()), *name, &mut script);
            save(&share.join(file), &script)?;
        }
    }
    Ok(())
}

/// Marks the arguments that hold a command to run, so that the shells complete them as a command.
fn with_hints(tool: Command) -> Command {
    tool.mut_args(|arg| match arg.is_trailing_var_arg_set() {
        true => arg.value_hint(ValueHint::CommandWithArguments),
        false => arg,
    })
}

fn save(path: &Path, content: &[u8]) -> Result<()> {
    (path.parent().map_or(Ok(()), std::fs::create_dir_all))
        .and_then(|()| std::fs::write(path, content))
        .with_context(|| format!("cannot write {}", path.display()))
}
