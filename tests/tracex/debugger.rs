//! gdb sees a traced program as it sees the plain one.

use crate::*;
use trtools_testkit::require;

const SESSION: &str = "gdb -nx -q -batch -ex 'break main' -ex run -ex step -ex step -ex bt \
    -ex next -ex next -ex step -ex bt -ex next -ex next -ex continue";

#[test]
fn stepping_and_backtraces_are_those_of_the_plain_program() {
    require!("gcc", "clang", "gdb");
    // Source lines, frames and results, without addresses.
    let essence = " | sed -E 's/0x[0-9a-f]+( in )?//g; s/process [0-9]+//'";
    for compiler in ["gcc -O0", "clang -O0", "gcc -O0 -fcf-protection"] {
        let scratch = built(&format!(
            "{compiler} -g stepping.c -o plain; trcc -f ordfile {compiler} -g stepping.c"
        ));
        let plain = scratch
            .sh(format!("{SESSION} ./plain {essence}"))
            .ok()
            .stdout;
        assert!(
            plain.contains("#2  main") && plain.contains("exited normally"),
            "{plain}"
        );
        let traced = scratch
            .sh(format!("tracex -- {SESSION} ./a.out {essence}"))
            .ok();
        assert_eq!(traced.stdout, plain, "{compiler}");
        assert_eq!(summary(&traced.stderr), (8, 0));
    }
}

#[test]
fn a_backtrace_from_any_instruction_of_a_hook_reaches_main() {
    require!("gcc", "gdb");
    let scratch = built("$CC -g stepping.c");
    scratch.write("steps", "break *inner\nrun\ndelete\nset $n = 0\nwhile $n < 400 && total == 0\nstepi\nbt\nset $n = $n + 1\nend\ncontinue\n");
    let printed = scratch
        .sh("tracex -- gdb -nx -q -batch -x steps ./a.out")
        .ok();
    let count = |text: &str| {
        printed
            .stdout
            .lines()
            .filter(|line| line.starts_with('#') && line.contains(text))
            .count()
    };
    assert!(
        count("_trentry") > 10 && count("#0 ") == count(" main ()"),
        "{}",
        printed.stdout
    );
    assert_eq!(summary(&printed.stderr), (8, 0));
}
