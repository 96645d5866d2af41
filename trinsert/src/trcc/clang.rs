//! clang lists its steps, and they are run from here. One that would write an
//! object becomes two: to assembly, and clang's own assembler.

use super::invocation::{Goal, Invocation, is_in};
use super::response::take_word;
use super::{process, unit};
use crate::Options;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// The compiler's options that its assembler needs too: with a value in the
/// next word, and by their beginnings.
const SHARED_PAIRS: &str =
    "-triple -target-cpu -target-feature -target-abi -main-file-name -mrelocation-model -I -o";
const SHARED_PREFIXES: &str = "-dwarf-version= -gdwarf64 --compress-debug-sections \
    -fdebug-compilation-dir= -fdebug-prefix-map= --mrelax-relocations -mrelax-relocations \
    -mnoexecstack -msave-temp-labels --crel";
/// With a value, and for the assembler alone.
const ASSEMBLER_PAIRS: &str = "-split-dwarf-output";

/// What `-###` and `-v` print before the steps.
const BANNER: [&str; 6] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Configuration file: ",
    "Build config: ",
    " (in-process)",
];

/// A program and its arguments.
struct Step(Vec<OsString>);

pub fn run(
    new_driver: impl Fn() -> Command,
    arguments: &[OsString],
    invocation: &Invocation,
    options: &Options,
) -> Result<u8> {
    let temporaries = tempfile::TempDir::with_prefix("trcc-")
        .context("cannot make a temporary folder; check TMPDIR")?;
    let is_colourful = io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none()
        && std::env::var_os("TERM").is_some_and(|terminal| terminal != "dumb");
    let mut driver = new_driver();
    driver
        .arg("-###")
        .args(is_colourful.then_some("-fcolor-diagnostics"));
    driver
        .args(arguments)
        .args(invocation.link_time_optimisation.then_some("-fno-lto"));
    driver
        .env("TMPDIR", temporaries.path())
        .stdin(Stdio::null());
    let plan = driver
        .output()
        .map_err(|cause| process::cannot_run(&driver, cause))?;
    let (steps, messages) = read_plan(&plan.stderr, invocation.verbose);
    // Before version 18, an error leaves the status of `-###` at 0.
    if !plan.status.success() || memchr::memmem::find(&messages, b"error: ").is_some() {
        // Let the driver refuse in its own words.
        let status = process::wait_for(new_driver().args(arguments))?;
        let messages = String::from_utf8_lossy(&messages);
        ensure!(
            status != 0,
            "nothing was instrumented, since `clang -###` failed: {messages}"
        );
        return Ok(status);
    }
    io::stderr().write_all(&messages)?;
    if arguments
        .iter()
        .any(|word| word.as_encoded_bytes().starts_with(b"-MJ"))
    {
        trtools_cli::warn("-MJ writes nothing through trcc; run clang alone for that file");
    }
    // Most compiles need no folder, and then leave none behind if interrupted.
    let is_inside = |step: &Step| {
        step.output()
            .is_some_and(|file| file.starts_with(&temporaries))
    };
    let is_needed = steps.iter().any(is_inside);
    let _kept = is_needed.then_some(temporaries);
    run_steps(&steps, invocation, options)
}

/// Like the driver, goes on after a failure with the steps that don't depend on it.
fn run_steps(steps: &[Step], invocation: &Invocation, options: &Options) -> Result<u8> {
    let mut failed: Vec<&Path> = Vec::new();
    let mut status = 0;
    for (index, step) in steps.iter().enumerate() {
        if step.0.iter().any(|word| failed.contains(&Path::new(word))) {
            failed.extend(step.output());
            continue;
        }
        let ended = step.run(origin(&steps[..=index]), invocation, options);
        if !matches!(ended, Ok(0)) {
            failed.extend(step.output());
            if let Some(output) = step.output().filter(|output| output.is_file()) {
                std::fs::remove_file(output)?;
            }
            status = ended?;
            if invocation.goal == Goal::Program && index + 1 == steps.len() {
                let advice = "use -v to see invocation";
                eprintln!("clang: error: linker command failed with exit code {status} ({advice})");
            }
        }
    }
    Ok(status)
}

/// The file that the last step's input was made from, by way of the steps before it.
fn origin(steps: &[Step]) -> &Path {
    let inputs = steps
        .iter()
        .rev()
        .filter_map(|step| Some((step.output(), Path::new(step.0.last()?))));
    inputs
        .reduce(|later, earlier| {
            if earlier.0 == Some(later.1) {
                earlier
            } else {
                later
            }
        })
        .map_or(Path::new("-"), |(_, input)| input)
}

/// The steps, and the text that the driver would have printed without `-###`.
fn read_plan(mut text: &[u8], verbose: bool) -> (Vec<Step>, Vec<u8>) {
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

impl Step {
    fn has(&self, option: &str) -> bool {
        self.0.iter().any(|word| word == option)
    }

    fn output(&self) -> Option<&Path> {
        let pair = self.0.windows(2).rfind(|pair| pair[0] == "-o")?;
        Some(Path::new(&pair[1]))
    }

    fn run(&self, source: &Path, invocation: &Invocation, options: &Options) -> Result<u8> {
        let mut command = Command::new(&self.0[0]);
        let Some((input, flags)) = self.0[1..].split_last() else {
            return process::wait_for(&mut command);
        };
        let input = Path::new(input);
        let is_compiler = self.0[1] == "-cc1";
        if is_compiler && self.has("-emit-obj") {
            return self.compile_and_assemble(command, source, options);
        }
        if !is_compiler
            && invocation.has_assembly
            && invocation.inputs.contains(&input)
            && let Some(assembly) = unit::saved(input, options)?
        {
            return process::feed(command.args(flags).arg("-"), &assembly);
        }
        let status = process::wait_for(command.args(flags).arg(input))?;
        // With -save-temps or -fno-integrated-as, assembling is a step already.
        if status == 0
            && is_compiler
            && self.has("-S")
            && let Some(output) = self.output()
        {
            unit::compiled_in_place(output, source, options)?;
        }
        Ok(status)
    }

    fn compile_and_assemble(
        &self,
        mut compiler: Command,
        input: &Path,
        options: &Options,
    ) -> Result<u8> {
        let mut assembler = Command::new(&self.0[0]);
        // The compiler has warned of the inline assembly; the rest is its own work.
        assembler.args(["-cc1as", "-filetype", "obj", "-massembler-no-warn"]);
        // The profile is named after the compiler's output, which then can't be a pipe.
        let profiled = self.output().filter(|_| self.has("-ftime-trace"));
        let listing = profiled
            .map(|object| tempfile::TempPath::try_from_path(object.with_extension("trcc")))
            .transpose()?;
        let mut words = self.0[1..].iter().map(OsString::as_os_str);
        while let Some(word) = words.next() {
            let option = word.to_string_lossy();
            if is_in(ASSEMBLER_PAIRS, &option) {
                assembler.arg(word).args(words.next());
            } else if is_in(SHARED_PAIRS, &option) {
                let value = words.next().unwrap_or_default();
                assembler.args([word, value]);
                let listing = listing.as_deref().unwrap_or(Path::new("-")).as_os_str();
                compiler.args([word, if option == "-o" { listing } else { value }]);
            } else if option == "-emit-obj" {
                compiler.arg("-S");
            } else {
                if SHARED_PREFIXES
                    .split(' ')
                    .any(|prefix| option.starts_with(prefix))
                {
                    assembler.arg(word);
                }
                compiler.arg(word);
            }
        }
        let assembly = match (process::capture(&mut compiler)?, &listing) {
            ((0, _), Some(listing)) => trtools_cli::read_input(listing)?,
            ((0, piped), None) => piped,
            ((status, _), _) => return Ok(status),
        };
        process::feed(
            assembler.arg("-"),
            &unit::compiled(&assembly, input, options)?,
        )
    }
}
