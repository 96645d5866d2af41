//! The D language, through the real binary.

mod layouts;
mod limits;
mod mistakes;
mod oracle;
mod records;
mod semantics;

use trtools_testkit::{Outcome, Run, Scratch, repository};

/// Runs `script` as `s.d`, with these further arguments.
fn trpid(scratch: &Scratch, script: &str, arguments: &[&str]) -> Outcome {
    scratch.write("s.d", script);
    let mut command = scratch.command("trpid");
    command.args(["-s", "s.d"]).args(arguments).run()
}

/// What a script with no target prints, quietly and with no complaint.
#[track_caller]
fn quietly(script: &str) -> String {
    let script = format!("{script}\nBEGIN {{ exit(0); }}");
    let output = trpid(&Scratch::new(), &script, &["-q"]).ok();
    assert_eq!(output.stderr, "");
    output.stdout
}

/// A folder with `./subject`, built from `language/subject.c`.
fn with_subject() -> Scratch {
    let scratch = Scratch::new();
    let source = repository().join("tests/trpid/language/subject.c");
    let flags = "-O0 -pthread -Wall -Wextra -Werror";
    (scratch.sh(format!("gcc {flags} '{}' -o subject", source.display()))).ok();
    scratch
}
