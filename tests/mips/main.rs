//! What is particular to MIPS. `tests/cases.rs` and `tests/real_programs` run their programs on it too.

mod building;
mod linux;
mod recording;
mod rewriting;

use trtools_testkit::{Scratch, Target, Trace, repository};

/// A folder that holds `programs/` and the cases.
fn programs() -> Scratch {
    let scratch = Scratch::new();
    let tests = repository().join("tests");
    let copy = format!(
        "cd '{}'; cp mips/programs/* cases/*.[ch] cases/bare/* \"$OLDPWD\"",
        tests.display()
    );
    scratch.sh(copy).ok();
    scratch
}

/// The same, or `None` if a tool is missing.
fn workshop(target: Target, driver: &str) -> Option<Scratch> {
    target.have(driver).then(programs)
}

/// Records `./prog`, which must succeed and lose nothing.
#[track_caller]
fn record(scratch: &Scratch, target: Target) -> Trace {
    let command = format!("tracex -x 'untraced_*' -- {} ./prog", target.runner());
    scratch.sh(command).ok_saying(" events, 0 lost");
    read(scratch, "trace")
}

fn read(scratch: &Scratch, name: &str) -> Trace {
    Trace::parse(&scratch.sh(format!("trascii {name}")).ok().stdout)
}
