//! `trpid` on real programs. Those in `programs/` check themselves, and print `ok`.

mod attach;
mod capturing;
mod command_line;
mod containers;
mod dbus;
mod destructive;
mod functions;
mod harmless;
mod language;
mod modules;
mod providers;
mod truss;

use std::collections::BTreeMap;
use trtools_testkit::{Scratch, repository};

/// Builds `programs/SOURCE` as `./prog`, or as the command's own `-o` says.
fn build(scratch: &Scratch, compiler: &str, source: &str) {
    let (name, flags) = compiler.split_once(' ').unwrap_or((compiler, ""));
    let source = repository().join("tests/trpid/programs").join(source);
    let source = source.display();
    let command = format!("{name} -Wall -Wextra -Werror -O2 -pthread -o prog {flags} '{source}'");
    scratch.sh(command).ok();
}

fn built(compiler: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    build(&scratch, compiler, source);
    scratch
}

/// What these clauses print about `./prog`, which must find nothing amiss.
#[track_caller]
fn traced(scratch: &Scratch, options: &str, clauses: &str) -> String {
    scratch.write("script.d", clauses);
    let command = format!("rm -f out; trpid -q {options} -o out -s script.d -c ./prog");
    let output = scratch.sh(command).ok();
    assert_eq!((&*output.stdout, &*output.stderr), ("ok\n", ""));
    scratch.read("out").trim_end().into()
}

/// How often each of `module:function` is entered and left.
#[track_caller]
fn counts(scratch: &Scratch, options: &str, functions: &str) -> BTreeMap<String, (u64, u64)> {
    let clauses = format!(
        r#"pid$target:{functions}: {{
               @in[probefunc] = sum(probename == "entry"); @out[probefunc] = sum(probename == "return");
           }}
           END {{ printa("%s %@d %@d\n", @in, @out); }}"#
    );
    let row = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        (
            words[0].into(),
            (words[1].parse().unwrap(), words[2].parse().unwrap()),
        )
    };
    traced(scratch, options, &clauses)
        .lines()
        .map(row)
        .collect()
}
