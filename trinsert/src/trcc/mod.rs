//! `trcc`: a compiler command that instruments what it compiles.
//!
//! The compiler's driver still decides every step, file name and diagnostic.
//! gcc calls back for each step (`-wrapper`); clang lists its steps (`-###`),
//! and they are run from here. Either way the one change is to the assembly
//! that passes from the compiler proper to the assembler.

mod cache;
mod clang;
mod cli;
mod compiler;
mod gcc;
mod invocation;
mod kernel;
mod process;
mod response;
mod unit;

pub use cli::{command, main};

use crate::settings::Settings;
use anyhow::Result;
use cache::Cache;
use clap::error::ErrorKind;
use compiler::{Compiler, Family};
use invocation::{Goal, Invocation};
use kernel::Role;
use std::ffi::OsString;
use std::path::Path;
use trtools_format::names;

/// Runs `command` and returns its status. `own_words` are trcc's name and options.
fn run(command: &[OsString], options: &Settings, own_words: &[OsString]) -> Result<u8> {
    let (compiler, given) = Compiler::split(command);
    let expanded = response::expand(given)?;
    let mut invocation = Invocation::parse(&expanded);
    let (mut options, mut own_words) = (options.clone(), own_words.to_vec());
    match Role::of(&expanded)? {
        Role::Aside => return process::replace_with(compiler.command().args(given)),
        Role::Kernel if !options.kernel => {
            options.kernel = true;
            own_words.insert(1, "--kernel".into());
        }
        Role::Module if !options.module => {
            options.module = true;
            own_words.insert(1, "--module".into());
        }
        Role::Kernel | Role::Module | Role::None => {}
    }
    if options.is_for_kernel() && invocation.goal == Goal::Program {
        // A kernel has a runtime of its own.
        invocation.goal = Goal::Objects;
    }
    let cache = Cache::open(options.ordfile.as_deref())?;
    let new_driver = || cache.with_header(compiler.command());
    let mut driver = new_driver();
    let compiles = invocation.goal != Goal::Other && invocation.has_sources;
    // A `.S` file needs no ordfile, but gets marks if it switches stacks.
    let takes_steps = compiles
        || invocation.goal != Goal::Other && invocation.has_assembly && !options.is_for_kernel();
    if !takes_steps && invocation.goal != Goal::Program {
        return process::replace_with(driver.args(given));
    }
    if compiles && options.ordfile.is_none() {
        let cure =
            "no ordfile is named; give -f ORDFILE before the compiler, or set TRACE_ORDFILE\n";
        clap::Error::raw(ErrorKind::MissingRequiredArgument, cure).exit();
    }
    let family = compiler.family()?;

    let mut arguments = given.to_vec();
    if invocation.goal == Goal::Program {
        let runtime = cache.runtime(&compiler, &invocation.target_flags)?;
        if invocation.closing_object.is_some() {
            arguments.clone_from(&expanded);
        }
        let at = invocation.closing_object.unwrap_or(arguments.len());
        arguments.splice(at..at, ["-Xlinker".into(), runtime.into()]);
    }
    if compiles && invocation.link_time_optimisation && !invocation.is_probe {
        trtools_cli::warn(
            "compiling without -flto, which leaves no assembly to instrument; to keep it, \
             build without trcc, and record with `tracex --patch a.out -- CMD`",
        );
    }
    let status = match family {
        _ if !takes_steps => process::wait_for(driver.args(arguments))?,
        Family::Clang => clang::run(new_driver, &arguments, &invocation, &options)?,
        Family::Gcc => {
            gcc::call_back(&mut driver, &invocation, &own_words)?;
            if invocation.goal != Goal::Program && !cache.is_temporary() {
                return process::replace_with(driver.args(arguments));
            }
            process::wait_for(driver.args(arguments))?
        }
    };
    if status == 0 && invocation.goal == Goal::Program && !invocation.is_probe {
        warn_if_untraceable(invocation.output.unwrap_or(Path::new("a.out")));
    }
    Ok(status)
}

fn warn_if_untraceable(program: &Path) {
    let has_trace_points = || {
        let table = trtools_binary::names::read(program).ok()?;
        Some(!names::Table::parse(&table).ok()?.functions.is_empty())
    };
    if has_trace_points() == Some(false) {
        trtools_cli::warn(format_args!(
            "{} has no trace points; compile its objects again, through trcc",
            program.display()
        ));
    }
}
