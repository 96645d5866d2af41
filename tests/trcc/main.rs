//! `trcc` against the bare compiler, and under real build systems.

mod behaviour;
mod build_systems;
mod linking;
mod toolchains;

use trtools_testkit::Scratch;

const COMPILERS: [&str; 2] = ["gcc", "clang"];

/// A program with two statics that share both their name and their file's.
fn project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("parts.h", "int one(int), two(int);\n");
    scratch.write(
        "main.c",
        r#"#include <stdio.h>
           #include "parts.h"
           int main(int argc, char **argv) { (void)argv; printf("%d,\n", one(argc) + two(argc)); }
        "#,
    );
    for (file, name, body) in [
        ("a", "one", "step(n) + 1"),
        ("b", "two", "step(step(n)) + 1"),
    ] {
        scratch.write(
            format!("{file}/util.c"),
            format!(
                "static volatile int factor = 3;
                 __attribute__((noinline)) static int step(int n) {{ return n * factor; }}
                 int {name}(int n) {{ return {body}; }}\n"
            ),
        );
    }
    scratch
}

const SOURCES: &str = "main.c a/util.c b/util.c";

/// Checks the output and every call of a build of [`project`].
#[track_caller]
fn assert_traced(scratch: &Scratch, program: &str) {
    let (output, calls) = scratch.record(program);
    assert_eq!(output, "14,\n");
    let count = |end: &str| {
        let ends = |name: &str| name.split('(').next().unwrap().ends_with(end);
        calls
            .iter()
            .filter(|(name, _)| ends(name))
            .map(|(_, &count)| count)
            .collect::<Vec<_>>()
    };
    let found = ["main", "one", "two", "a/util.c:step", "b/util.c:step"].map(count);
    assert_eq!(found, [[1], [1], [1], [1], [2]], "{calls:?}");
}
