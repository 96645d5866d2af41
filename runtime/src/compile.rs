//! Compiles the runtime with the user's compiler.

use crate::source;
use anyhow::{Context, Result, bail};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use trtools_cli::Output;

const OWN_FLAGS: [&str; 9] = [
    "-O2",
    "-std=gnu11",
    "-fPIC",
    "-ffreestanding",
    "-fno-stack-protector",
    "-fno-strict-aliasing",
    "-fasynchronous-unwind-tables",
    "-fno-lto",
    "-w",
];

/// Writes the runtime to `output`: an object file, or assembly or C if the name
/// ends in `.s` or `.c`. `compiler` is the program's compiler and flags.
///
/// The object suits executables and shared libraries, and may be linked twice.
/// With `-DTRTOOLS_EXECUTABLE` it suits only executables, and starts recording
/// before their libraries' constructors run.
pub fn build(output: &Path, compiler: &[OsString]) -> Result<()> {
    let source = crate::source();
    let stage = match output.extension().and_then(OsStr::to_str) {
        Some("c") => return Output::write_whole(output, source.as_bytes()),
        Some("s") => "-S",
        _ => "-c",
    };
    let own_flags = run(
        compiler,
        &["-E", "-P", "-w"],
        &source::flags_source(),
        target_flags,
    )?;
    let own_flags = String::from_utf8_lossy(&own_flags);
    let mut flags = Vec::from(OWN_FLAGS);
    flags.extend(own_flags.split_whitespace().chain([stage]));
    Output::write_whole(output, &run(compiler, &flags, &source, target_flags)?)
}

/// What `compiler` makes of the C in `source`, with the flags of its that `choose` keeps and then `own_flags`.
pub(crate) fn run(
    compiler: &[OsString],
    own_flags: &[&str],
    source: &str,
    choose: fn(&[OsString]) -> Vec<&OsString>,
) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let (input, built) = (folder.path().join("trace.c"), folder.path().join("built"));
    fs::write(&input, source).with_context(|| format!("cannot write {}", input.display()))?;

    let words = compiler
        .iter()
        .take_while(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let (command, flags) = compiler.split_at(words.count());
    let program = command
        .first()
        .map_or(OsStr::new("cc"), OsString::as_os_str);
    let status = Command::new(program)
        .args(command.iter().skip(1))
        .args(choose(flags))
        .args(own_flags)
        .args(["-x", "c"])
        .args([input.as_os_str(), "-o".as_ref(), built.as_os_str()])
        .env_remove("DEPENDENCIES_OUTPUT")
        .env_remove("SUNPRO_DEPENDENCIES")
        .stdin(Stdio::null())
        .status()
        .with_context(|| {
            format!(
                "cannot run {}; name the compiler after --",
                program.display()
            )
        })?;
    if !status.success() {
        bail!(
            "{} could not compile trtools' own C; name the target's C compiler and its flags after --",
            program.display()
        );
    }
    trtools_cli::read_input(&built)
}

/// The flags that choose the target. The rest (sanitizers, profiling, macros,
/// language standards) would only break the runtime.
fn target_flags(flags: &[OsString]) -> Vec<&OsString> {
    const WITH_VALUE: [&str; 5] = ["-target", "-B", "--sysroot", "-G", "-specs"];
    const WITH_OTHER_VALUE: [&str; 4] = ["-mllvm", "-Xclang", "-Xlinker", "-Xassembler"];
    const KEPT: [&str; 13] = [
        "-m",
        "--target",
        "-B",
        "--sysroot",
        "--gcc-toolchain",
        "-specs",
        "--specs",
        "-EL",
        "-EB",
        "-G",
        "-fcf-protection",
        "-fno-integrated-as",
        "-DTRTOOLS_",
    ];
    const DROPPED: [&str; 10] = [
        "-mno-abicalls",
        "-masm=",
        "-mfentry",
        "-mrecord-",
        "-mnop-mcount",
        "-mfpmath=",
        "-minstrument-return",
        "-mcmodel=",
        "-msse2avx",
        "-mstack-protector",
    ];
    let mut kept = Vec::new();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let text = flag.to_string_lossy();
        let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
        if WITH_VALUE.contains(&&*text) {
            kept.extend([Some(flag), flags.next()].into_iter().flatten());
        } else if WITH_OTHER_VALUE.contains(&&*text) {
            flags.next();
        } else if begins(&KEPT) && !begins(&DROPPED) {
            kept.push(flag);
        }
    }
    kept
}
