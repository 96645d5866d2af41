//! `trtools_note` and `trtools_value`.

use crate::*;
use trtools_testkit::require;

/// The text of each `# note TIME TID TEXT` comment.
fn notes_alone(scratch: &Scratch) -> Vec<String> {
    let text = scratch.sh("trascii trace").ok().stdout;
    let notes = text.lines().filter(|line| line.starts_with("# note "));
    notes
        .map(|it| it.splitn(5, ' ').last().unwrap().into())
        .collect()
}

#[test]
fn notes_go_on_the_last_line_of_their_call() {
    require!("gcc", "clang++");
    let scratch = built(
        "$CC notes.c -o c; trcc -f ordfile2 clang++ -O2 -Wall -Wextra -pedantic -Werror -xc++ notes.c -o c++",
    );
    let counted = Vec::from_iter((0..64).map(|i| format!("i={i}"))).join(" ");
    for program in ["./c", "./c++"] {
        assert_eq!(record(&scratch, &format!("-- {program}")), "1\n");
        let lines = lines_with_values(&scratch, "trace");
        assert_eq!(
            Vec::from_iter(lines.iter().map(|line| line.replace("()", ""))),
            [
                r#"unwind escape  # note="leaving""#,
                r#"exit serve  # note="cache miss" note=? "queue length"=-1"#,
                &format!("exit chatter  # {counted}"),
                r#"exit main  # note="done""#,
            ]
        );
        assert_eq!(notes_alone(&scratch), ["i=64", "i=65"]);
    }
}

#[test]
fn a_note_outside_any_traced_call_stands_alone() {
    require!("gcc");
    let scratch = built("$CC notes.c -o notes");
    record(&scratch, "-e escape -e chatter -- ./notes");
    let alone = notes_alone(&scratch);
    assert_eq!(alone.first().unwrap(), r#"note="cache miss""#);
    assert_eq!(alone.last().unwrap(), r#"note="done""#);
}

#[test]
fn notes_do_nothing_unless_the_program_is_recorded() {
    require!("gcc", "strace");
    let scratch = built("$CC notes.c -o rebuilt; $PLAIN notes.c -o plain");
    let calls = |program| {
        let printed = scratch.sh(format!("strace -o log ./{program}")).ok().stdout;
        (printed, scratch.read("log").lines().count())
    };
    assert_eq!(calls("rebuilt"), calls("plain"));
    assert_eq!(calls("plain").0, "1\n");
}
