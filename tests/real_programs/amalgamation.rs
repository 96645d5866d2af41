//! SQLite: a quarter of a million lines in one file. Tests start in the order of
//! their names, and these are the longest.

use crate::counted;
use trtools_testkit::{Scratch, Workload, require};

fn check(compiler: &str) {
    require!(compiler.split(' ').next().unwrap());
    let scratch = Scratch::new();
    counted::build(&scratch, &Workload::sqlite(), compiler, None);
    let (output, trace) = counted::compare(&scratch, "300", None);
    assert!(
        output.ends_with("\nok\n") && output.matches("error: ").count() == 2,
        "{output}"
    );
    assert!(trace.calls().len() > 400);
    assert_eq!(trace.count("unwind"), [].into());
}

#[test]
fn gcc_o2() {
    check("gcc -O2");
}

#[test]
fn clang_o0_debug() {
    check("clang -O0 -g");
}
