//! Messages about scripts.

use super::trpid;
use trtools_testkit::Scratch;

/// `^` in each script marks where the message must point.
fn assert_refused(cases: &[(&str, &str)]) {
    let scratch = Scratch::new();
    for (marked, message) in cases {
        let before = marked.split_once('^').unwrap().0;
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap().chars().count() + 1;
        let outcome = trpid(
            &scratch,
            &marked.replacen('^', "", 1),
            &["-c", "touch started"],
        );
        let stderr = outcome.fails(1, message).stderr;
        assert!(
            stderr.starts_with(&format!("trpid: s.d:{line}:{column}: ")),
            "{marked}\n{stderr}"
        );
        assert_eq!(scratch.list(), ["s.d"]);
    }
}

#[test]
fn a_message_shows_the_line_and_a_caret() {
    let outcome = trpid(&Scratch::new(), "BEGIN\n{\n\ttrace(\"é\" + nme);\n}\n", &[]);
    assert_eq!(
        outcome.fails(1, "").stderr,
        "trpid: s.d:3:14: `nme` is unknown: nothing declares it or assigns to it\n    \
         \ttrace(\"é\" + nme);\n    \t            ^\n"
    );
}

#[test]
fn mistakes_are_found_before_the_target_starts() {
    assert_refused(&[
        ("BEGIN {\n  x = 1^\n  y = 2;\n}", "expected `;` before `y`"),
        ("BEGIN ^{ x = 1;", "has no `}`"),
        ("BEGIN /1^ { }", "expected `/`"),
        ("BEGIN { trace(^\"a); }", "not closed"),
        ("BEGIN { } ^/* x", "no closing"),
        ("BEGIN { x = ^1.5; }", "no floating-point"),
        ("BEGIN { x = ^09; }", "octal"),
        ("BEGIN { trace(^“a”); }", "curly"),
        ("BEGIN { ^while (1) { } }", "no loops"),
        ("BEGIN { ^int x; }", "outside clauses"),
        ("int x ^= 1;", "assign it in BEGIN"),
        ("BEGIN { trace(^self->x); }", "`self->x` is unknown"),
        (
            "BEGIN { x = 1; x ^= \"a\"; }",
            "`int` is needed here, not `string`",
        ),
        ("BEGIN { ^pid = 1; }", "built in"),
        ("BEGIN { ^this->a[1] = 1; }", "not `this->`"),
        ("BEGIN { a[1] = 1; a[^\"x\"] = 2; }", "first use"),
        ("BEGIN { p = (^foo_t *)arg0; }", "`foo_t` is no type"),
        ("BEGIN { trace(^*arg0); }", "copyin("),
        (
            "BEGIN { trace(copyin(0, 1) ^+ 1); }",
            "`void *` allows no arithmetic",
        ),
        (
            "BEGIN { trace(((struct iovec *)0)->^len); }",
            "no member `len`",
        ),
        ("BEGIN { trace(\"a\" ^+ \"b\"); }", "strjoin"),
        ("BEGIN { printf(\"%s\", ^arg0); }", "copyinstr("),
        (
            "BEGIN { printf(^\"%d %d\", 1); }",
            "takes 2 values, and is given 1",
        ),
        ("BEGIN { printf(^\"100%\"); }", "%%"),
        ("BEGIN { ^strlen(); }", "takes 1 argument"),
        ("BEGIN { ^prinft(\"a\"); }", "no function prinft()"),
        ("BEGIN { x = ^count(); }", "feeds an aggregation"),
        ("BEGIN { @a = count(); @a = ^sum(1); }", "another function"),
        ("BEGIN { @a = count(); trace(^@a); }", "cannot be read"),
        ("BEGIN { @a = count(); printa(^\"%d\", @a); }", "%@d"),
        ("BEGIN { trace(^args[0]); }", "use arg0"),
        ("^#pragma D option qiet", "no option `qiet`"),
        ("^#pragma D option strsize=big", "strsize=N"),
        ("^#define N 1", "with -C"),
        ("^pid$target:malloc:entry { }", "a field is missing"),
        ("^pid$target::malloc:enter { }", "`entry` or `return`"),
        ("^pid*::malloc:entry { }", "name the process"),
        ("^mysql:::query-start { }", "write mysql$target"),
        ("^profile-1us { }", "write a profile as"),
        (
            "BEGIN { trace(^xlate <iovec_t> (1).iov_len); }",
            "no translator from `int`",
        ),
        (
            "translator iovec_t <int n> { ^size = n; };",
            "no member `size`",
        ),
        ("BEGIN { printf(\"%f\", ^arg0); }", "`float` or `double`"),
        ("^begin { }", "write BEGIN"),
        ("BEGIN, ^tick-0 { }", "write a tick as"),
    ]);
}

#[test]
fn what_only_dtrace_has_is_named_as_such() {
    assert_refused(&[
        (
            "^fbt::ufs_read:entry { }",
            "not supported by trpid: DTrace's provider `fbt`",
        ),
        (
            "BEGIN { ^system(\"ls\"); }",
            "DTrace's destructive action system()",
        ),
        ("BEGIN { ^stack(); }", "DTrace's kernel stack()"),
        (
            "BEGIN { trace(^curthread->t_pri); }",
            "DTrace's kernel variable `curthread`",
        ),
        (
            "BEGIN { trace(^`max_pfn); }",
            "DTrace's kernel and module symbols",
        ),
        (
            "^#pragma D option bufpolicy=ring",
            "DTrace's buffer policies",
        ),
    ]);
}

#[test]
fn constants_that_overflow_int_draw_a_warning() {
    let script = "BEGIN { a = 5 * 1000000000; b = 5L * 1000000000; c = 1 << 31; exit(0); }";
    assert_eq!(
        trpid(&Scratch::new(), script, &["-q"]).ok().stderr,
        "trpid: warning: s.d:1:15: this overflows `int`, as in C; add L to a constant\n"
    );
}

#[test]
fn variables_that_overflow_int_draw_one_too() {
    let said = |shift| {
        let script = format!("BEGIN {{ n = {shift}; a = 1L << n; b = 1 << n; exit(0); }}");
        trpid(&Scratch::new(), &script, &["-q"]).ok().stderr
    };
    assert_eq!(said(31), "");
    assert_eq!(
        said(32),
        "trpid: warning: s.d:1:30: an `int` overflowed here, as in C; cast an operand to `long`\n"
    );
}
