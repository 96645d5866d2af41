//! `-C`: the C preprocessor.

use crate::{Error, Source};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

/// These make system headers plain C, and keep ordinary words from being macros.
const FLAGS: [&str; 12] = [
    "-w",
    "-U__GNUC__",
    "-Ulinux",
    "-Uunix",
    "-D__SUNW_D=1",
    "-D__attribute__(x)=",
    "-D__extension__=",
    "-D__inline=",
    "-D__inline__=",
    "-D__restrict=",
    "-D__signed__=signed",
    "-D__builtin_va_list=void *",
];

/// The result keeps cpp's line markers, by which messages find the original lines.
pub fn preprocess(source: &Source, arguments: &[String]) -> Result<Source, Error> {
    let name = source.name.clone();
    let failure = |cause| Error(format!("{name}: {cause}"));
    let output = run_cpp(source, arguments)
        .map_err(|error| failure(format!("-C needs the C preprocessor, `cpp`: {error}")))?;
    if !output.status.success() {
        let messages = String::from_utf8_lossy(&output.stderr);
        return Err(failure(format!("cpp failed\n{}", messages.trim_end())));
    }
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    Ok(Source { name, text })
}

fn run_cpp(source: &Source, arguments: &[String]) -> io::Result<Output> {
    let comment = if source.text.starts_with("#!") {
        "//"
    } else {
        ""
    };
    let input = format!("#line 1 {:?}\n{comment}{}\n", source.name, source.text);
    let folder = Path::new(&source.name).with_file_name(".");
    let mut command = Command::new("cpp");
    command
        .args(FLAGS)
        .args(arguments)
        .arg("-iquote")
        .arg(folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().expect("it was piped");
    std::thread::scope(|scope| {
        // If cpp stops reading, its own message says why.
        scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
        child.wait_with_output()
    })
}
