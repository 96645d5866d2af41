//! What D has beyond C: variables, strings, memory, faults and macros.

use super::{quietly, trpid, with_subject};
use trtools_testkit::{Scratch, require};

#[test]
fn subroutines_give_what_the_guide_says() {
    let cases = [
        (r#"strlen("héllo")"#, "6"),
        (r#"strjoin("ab", "cd")"#, "abcd"),
        (r#"strchr("a/b/c", '/')"#, "/b/c"),
        (r#"strrchr("a/b/c", '/') + 1"#, "c"),
        (r#"strchr("abc", 'x') == NULL"#, "1"),
        (r#"strstr("haystack", "st")"#, "stack"),
        (r#"strstr("haystack", "ts") != NULL"#, "0"),
        (r#"strtok("::a:b::c", ":")"#, "a"),
        (r#"strjoin(strtok(NULL, ":"), strtok(NULL, ":"))"#, "bc"),
        (r#"strtok(NULL, ":") == NULL"#, "1"),
        (r#"substr("abcdef", 2)"#, "cdef"),
        (r#"substr("abcdef", -3, 2)"#, "de"),
        (r#"substr("abcdef", 1, -2)"#, "bcd"),
        (r#"substr("abcdef", 9, 2)"#, ""),
        (r#"index("abcabc", "bc", 2)"#, "4"),
        (r#"rindex("abcabc", "bc", 3)"#, "1"),
        (r#"index("abc", "x")"#, "-1"),
        (r#"strjoin(toupper("a1"), tolower("B2"))"#, "A1b2"),
        (r#"strjoin(lltostr(-12), lltostr(255, 16))"#, "-120xff"),
        (r#"strtoll(" -0x1fz", 16)"#, "-31"),
        (
            r#"strjoin(dirname("/usr//lib/"), basename("/usr//lib/"))"#,
            "/usrlib",
        ),
        (r#"strjoin(dirname("a"), basename("//"))"#, "./"),
        (r#"cleanpath("/a/./b//../c")"#, "/a/c"),
        (r#"strjoin(cleanpath("a/../"), cleanpath("a/..//b"))"#, ".b"),
        (r#"inet_ntoa((void *)"\300\250\1\2")"#, "192.168.1.2"),
        (
            r#"inet_ntoa6((void *)"\0\0\0\0\0\0\0\0\0\0\0\0\177\0\0\1")"#,
            "::127.0.0.1",
        ),
        ("htons(0x1234) == 0x3412 && ntohl(1) == 1 << 24", "1"),
        (r#"("abc" < "abd") + ("b" > "abc") + ("a" == "a")"#, "3"),
        (r#""abc"[1]"#, "98"),
        ("(1 ^^ 2) + (0 ^^ 2)", "1"),
        ("probename", "BEGIN"),
        ("execname", "trpid"),
        ("pid == $pid && ppid == $ppid && uid == $uid", "1"),
        ("curpsinfo->pr_argc", "4"),
        ("curpsinfo->pr_euid == $euid", "1"),
        ("(curpsinfo->pr_dmodel == PR_MODEL_LP64) == B_TRUE", "1"),
        ("fds[0].fi_pathname", "/dev/null"),
        ("curpsinfo->pr_psargs", "trpid -s s.d -q"),
        (
            "timestamp == timestamp && timestamp > 0 && vtimestamp > 0",
            "1",
        ),
    ];
    let body = cases.map(|(call, _)| format!(r#"trace({call}); trace("\n");"#));
    let output = quietly(&format!("BEGIN {{ {} }}", body.concat()));
    assert_eq!(output.lines().count(), cases.len());
    for (line, (call, expected)) in output.lines().zip(cases) {
        assert_eq!(line, expected, "{call}");
    }
}

#[test]
fn variables_take_their_type_from_the_first_assignment() {
    let script = r#"
        struct call { long count; string name; };
        struct call calls[string, int];
        self int depth[string];
        enum { RED, GREEN = 5, BLUE };
        inline string colour[int c] = c == RED ? "red" : c == BLUE ? "blue" : "other";
        int table[4];

        BEGIN /!self->seen/ { self->seen = 1; narrow = 0; narrow = 0x100000002; wide++; }
        BEGIN {
            calls["a", 1].count += 2; calls["a", 1].count++; calls["a", 1].name = "first";
            calls["b", 1] = calls["a", 1]; calls["a", 1] = 0;
            self->depth["x"]--; self->name = "set"; self->name = 0;
            this->p = &table[1]; *this->p++ = 7; this->p[1] = 9;
        }
        BEGIN /8 / 4 == 2 / 1/ {
            printf("%d %d %d\n", narrow, sizeof narrow, sizeof wide);
            printf("%d %d %s\n", calls["a", 1].count, calls["b", 1].count, calls["b", 1].name);
            printf("%d %d %d\n", self->depth["x"], self->depth["y"], self->name == NULL);
            printf("%d %d %d\n", table[1], table[3], this->p - table);
            if (narrow == 1) { trace("one"); } else if (narrow == 2) { trace(colour[6]); }
            else trace("other");
            narrow ? printf(" then\n") : 1;
            narrow ? 1 : printf(" else\n")
        }"#;
    assert_eq!(
        quietly(script),
        "2 4 8\n0 3 first\n-1 0 1\n7 9 2\nblue then\n"
    );
}

#[test]
fn a_name_may_be_used_above_its_first_assignment() {
    let script = r#"
        END /done/ { printf("%d %d %s %c %d ", sizeof n, n, s, s[1], a["k"]); printa("%@d\n", @c); }
        BEGIN, BEGIN { n = n + 1; s = strjoin(s, "xy"); a["k"] = a["k"] + 2; @c = count(); }
        BEGIN { done = 1; }"#;
    assert_eq!(quietly(script), "8 2 xyxy y 4 2\n");
}

#[test]
fn strings_are_cut_to_strsize() {
    let script = r#"#pragma D option strsize=6 /* five and a NUL */
        BEGIN { s = strjoin("abc", "defg"); printf("%s %d %d\n", s, sizeof s, s == "abcdeX"); }"#;
    assert_eq!(quietly(script), "abcde 6 1\n");
}

#[test]
fn a_copy_lasts_for_its_firing_and_every_access_is_checked() {
    require!("gcc");
    let script = r#"
        typedef struct order { char code[4]; short count; char *name; struct order *next; } order_t;
        pid$target::place:entry { self->order = (order_t *)copyin(arg0, sizeof (order_t)); }
        pid$target::place:entry {
            this->next = (order_t *)copyin((uintptr_t)self->order->next, sizeof (order_t));
            printf("%s %s, ", self->order->code, copyinstr((uintptr_t)self->order->name));
            printf("%d %s, %s\n", this->next->count, copyinstr((uintptr_t)this->next->name, 5),
                stringof(copyin(arg0, 3)));
        }
        pid$target::place:entry { trace(self->order[1].count); }
        pid$target::place:entry { trace(*(int *)arg0); }
        pid$target::place:return { printf("%d\n", (int)arg1); }
        pid$target::place:return { trace(self->order->count); }
        pid$target::text:entry { printf("%s\n", copyinstr(arg0)); }"#;
    let output = trpid(&with_subject(), script, &["-qc", "./subject"]).ok();
    assert_eq!(output.stdout, "MILK oat milk, 3 green, MIL\n-65\nedge\n");
    let faults: Vec<_> = output.stderr.lines().collect();
    let expected = [
        "s.d:10:35; a copy has the size asked for",
        "s.d:11:35; the process's memory is read with copyin()",
        "s.d:13:36; a copy has the size asked for, and lasts for one firing",
        "000) in action #1 at s.d:14:34",
    ];
    assert_eq!(faults.len(), expected.len(), "{faults:#?}");
    for (fault, expected) in faults.iter().zip(expected) {
        assert!(
            fault.contains("invalid address (0x") && fault.contains(expected),
            "{fault}"
        );
    }
}

#[test]
fn strings_and_dumps_end_with_their_copy() {
    let script = r#"BEGIN {
        p = (char *)alloca(2); bcopy("abc", p, 2); q = (char *)alloca(1); *q = 'z';
        p[2] = '\0'; printf("%s[%s]", stringof(p), stringof(p + 2)); tracemem(p, 64); }"#;
    let output = quietly(script);
    assert!(output.starts_with("ab[]\n"), "{output}");
    assert!(
        output.ends_with(&format!(" 0: 61 62{:44}ab\n", "")),
        "{output}"
    );
    for overrun in [
        "p[2] = 'c'",
        "p[3] = 0",
        "trace(p[2])",
        "trace(p[-1])",
        "trace(*(int *)p)",
    ] {
        let script = format!("BEGIN {{ p = (char *)alloca(2); {overrun}; }} BEGIN {{ exit(0); }}");
        trpid(&Scratch::new(), &script, &[]).ok_saying("invalid address");
    }
}

#[test]
fn a_fault_discards_its_clause_and_fires_error() {
    let script = r#"BEGIN { printf("lost"); kept = 5; @a = count(); clear(@a); x = 1 / (kept - 5); kept = 6; }
BEGIN /*(int *)16 == 0*/ /(*(int *)16)/ { }
BEGIN { printf("%d\n", kept); exit(0); }
ERROR { printf("%d %d %d %x\n", arg1, arg2, arg4, arg5); }
ERROR { trace(*(char *)0); }
END { printa("%@d\n", @a); }"#;
    let output = trpid(&Scratch::new(), script, &["-q"]).ok();
    assert_eq!(output.stdout, "1 5 4 0\n2 0 1 10\n5\n1\n");
    assert_eq!(
        output.stderr,
        "trpid: error on enabled probe ID 1 (ID 1: dtrace:::BEGIN): divide-by-zero \
         in action #5 at s.d:1:60\n\
         trpid: error on enabled probe ID 2 (ID 1: dtrace:::BEGIN): invalid address (0x10) \
         in predicate at s.d:2:28\n"
    );
}

#[test]
fn exit_finishes_its_clause_and_starts_no_other() {
    let script = r#"tick-1ms /++n == 3/ { exit(7); trace("finished "); }
        tick-1ms { last = n; }
        END { trace(last); }"#;
    let output = trpid(&Scratch::new(), script, &["-q"]).fails(7, "");
    assert_eq!(output.stdout, "finished 2\n");
    let script = "BEGIN { exit(0); } BEGIN { exit(1); } END { trace(1); } END { trace(2); }";
    assert_eq!(trpid(&Scratch::new(), script, &["-q"]).ok().stdout, "12\n");
}

#[test]
fn speculations_print_only_when_committed() {
    let script = r#"#pragma D option nspec=2
        BEGIN { a = speculation(); b = speculation(); }
        BEGIN { speculate(a); trace("kept"); }
        BEGIN { speculate(b); trace("dropped"); }
        BEGIN { trace("first "); }
        BEGIN { discard(b); commit(a); commit(b); }"#;
    assert_eq!(quietly(script), "first kept\n");
}

#[test]
fn macro_arguments_go_by_their_form() {
    let scratch = Scratch::new();
    let script = r#"#!/usr/sbin/dtrace -s
        $3 { n = 4; printf("%d %s %d %s %s\n", $1 + 1, $$1, $2, $4, $0); exit(0); }"#;
    let output = trpid(
        &scratch,
        script,
        &["-q", "--", "-0x10", "n", "BEGIN", "a b"],
    )
    .ok();
    assert_eq!(output.stdout, "-15 -0x10 4 a b s.d\n");

    let script = r#"BEGIN { printf("%d[%s]\n", $1, $$2); exit(0); }"#;
    assert_eq!(
        trpid(&scratch, script, &["-qx", "defaultargs"]).ok().stdout,
        "0[]\n"
    );
    trpid(&scratch, script, &["1"]).fails(1, "s.d:1:32: macro argument $2 was not given");
    trpid(&scratch, script, &["1", "2", "3"]).fails(1, "extraneous argument `3`");
}

#[test]
fn the_preprocessor_brings_in_system_headers_and_keeps_line_numbers() {
    require!("cpp");
    let scratch = Scratch::new();
    scratch.write("own.h", "#define TWICE(x) (2 * (x))\n");
    let top = "#!/usr/sbin/dtrace -Cs\n#include <stdlib.h>\n#include <sys/stat.h>\n\
               #include \"own.h\"\n#pragma D option quiet\n";
    let script = format!("{top}BEGIN {{ trace(sizeof (struct stat) + TWICE(N)); exit(0); }}");
    assert_eq!(
        trpid(&scratch, &script, &["-C", "-DN=3"]).ok().stdout,
        "150\n"
    );
    trpid(&scratch, &script, &["-C"]).fails(1, "s.d:6:");
    trpid(&scratch, "#include <no.h>", &["-C"]).fails(1, "s.d:1:10: fatal error: no.h");
}

#[test]
fn a_constant_chooses_among_an_aggregations_forms() {
    let script = |is_wide| {
        format!(
            r#"inline int WIDE = {is_wide};
            END {{ WIDE ? printa("%s %d %@d\n", @a) : printa("%d %@d\n", @a); printa(@never); }}
            BEGIN {{ WIDE ? @a["x", 1] = count() : 1; !WIDE ? @a[2] = sum(10) : 1; }}
            BEGIN {{ if (WIDE) @a["x", 1] = count(); else @a[2] = sum(10); }}
            BEGIN /!WIDE/ {{ @a[2] = sum(10); }}
            BEGIN /0/ {{ @never = count(); }}"#
        )
    };
    assert_eq!(quietly(&script(1)), "x 1 2\n\n");
    assert_eq!(quietly(&script(0)), "2 30\n\n");
}

#[test]
fn speculate_with_no_open_speculation_ends_its_clause() {
    let script = "BEGIN { n = 1; speculate(0); n = 2; } BEGIN { trace(n); }";
    assert_eq!(quietly(script), "1\n");
}

#[test]
fn llquantize_may_have_fewer_steps_than_its_factor() {
    let report =
        quietly("BEGIN { @ = llquantize(15, 10, 1, 1, 5); @ = llquantize(99, 10, 1, 1, 5); }");
    let labels = report
        .lines()
        .filter_map(|it| Some(it.split_once('|')?.0.trim()));
    assert_eq!(
        Vec::from_iter(labels),
        ["< 10", "10", "20", "40", "60", "80", ">= 100"]
    );
}
