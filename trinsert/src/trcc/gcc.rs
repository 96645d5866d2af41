//! gcc runs each of its steps through `trcc --step`.

use super::invocation::Invocation;
use super::{process, unit};
use crate::settings::Settings;
use anyhow::{Result, ensure};
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

const STEP: &str = "--step";
/// The variable that passes trcc's options to each step. `-wrapper` would split them at commas.
const OWN_WORDS: &str = "TRCC_STEP_OPTIONS";
const SEPARATOR: u8 = 0x1f;
/// Set when the assembler may get a file that no compile step has just written.
const SAVED_ASSEMBLY: &str = "TRCC_STEP_ASSEMBLY";

/// Makes `driver` run its steps through this program.
pub fn call_back(
    driver: &mut Command,
    invocation: &Invocation,
    own_words: &[OsString],
) -> Result<()> {
    ensure!(
        !invocation.has_wrapper,
        "gcc takes one -wrapper, and trcc needs it; remove yours"
    );
    let mut wrapper = env::current_exe()?.into_os_string();
    ensure!(
        !wrapper.as_bytes().contains(&b','),
        "gcc cannot call {}; install trcc under a path with no comma",
        wrapper.display()
    );
    wrapper.push(format!(",{STEP}"));
    driver.arg("-wrapper").arg(wrapper);
    driver.env(OWN_WORDS, own_words.join(OsStr::from_bytes(&[SEPARATOR])));
    if invocation.has_assembly {
        driver.env(SAVED_ASSEMBLY, "1");
    }
    Ok(())
}

/// If gcc is the caller: the first trcc's options, then the step's command.
pub fn as_step(words: &[OsString]) -> Option<Vec<OsString>> {
    words.get(1).filter(|&word| word == STEP)?;
    let own = env::var_os(OWN_WORDS)?;
    let own = own.as_bytes().split(|&byte| byte == SEPARATOR);
    let own = own.map(|word| OsStr::from_bytes(word).to_owned());
    Some(own.chain(words[2..].iter().cloned()).collect())
}

pub fn run_step(step: &[OsString], options: &Settings) -> Result<u8> {
    let (mut command, arguments) = (Command::new(&step[0]), &step[1..]);
    let name = Path::new(&step[0])
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let makes_no_code = |word: &OsString| {
        word == "-E" || word == "-fsyntax-only" || word.as_bytes().starts_with(b"--output-pch")
    };
    if (name.starts_with("cc1") || name == "f951") && !arguments.iter().any(makes_no_code) {
        return compile(command, arguments, options);
    }
    if (name == "as" || name.ends_with("-as"))
        && env::var_os(SAVED_ASSEMBLY).is_some()
        && let Some((input, flags)) = arguments.split_last()
        // With -pipe there is no input file, and the last word is the object after `-o`.
        && flags.last().is_none_or(|flag| flag != "-o")
        && let Some(assembly) = unit::saved(Path::new(input), options)?
    {
        return process::feed(command.args(flags), &assembly);
    }
    process::replace_with(command.args(arguments))
}

fn compile(mut command: Command, arguments: &[OsString], options: &Settings) -> Result<u8> {
    // For the compiler proper, unlike the driver, -MD and -MMD take a file as -MF does.
    let spelled_as_driver = super::response::expand(arguments)?.into_iter().map(|word| {
        if word == "-MD" || word == "-MMD" {
            "-MF".into()
        } else {
            word
        }
    });
    let words: Vec<OsString> = spelled_as_driver.collect();
    let invocation = Invocation::parse(&words);
    let input = invocation.inputs.first().copied().unwrap_or(Path::new("-"));
    command.args(arguments);
    if invocation.link_time_optimisation {
        command.arg("-fno-lto");
    }
    if let Some(output) = invocation.output.filter(|&output| output != Path::new("-")) {
        let status = process::wait_for(&mut command)?;
        if status == 0 {
            unit::compiled_in_place(output, input, options)?;
        }
        return Ok(status);
    }
    let (status, assembly) = process::capture(&mut command)?;
    if status == 0 {
        std::io::stdout().write_all(&unit::compiled(&assembly, input, options)?)?;
    }
    Ok(status)
}
