//! Output, to the column. `$` marks where a line with trailing blanks ends.

use super::{quietly, trpid, with_subject};
use trtools_testkit::{Scratch, require};

#[track_caller]
fn assert_text(found: &str, expected: &str) {
    let expected = expected.replace("$\n", "\n");
    assert!(found == expected, "found:\n{found}\nexpected:\n{expected}");
}

/// With `-` for each CPU's number.
fn without_cpus(text: &str) -> String {
    let is_cpu = |start: &str| start.trim_start().parse::<u32>().is_ok();
    let line = |line: &str| match line.split_at_checked(3) {
        Some((start, rest)) if is_cpu(start) => format!("  -{rest}"),
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(line).collect()
}

#[test]
fn each_clause_that_records_gets_a_line() {
    let script = r#"BEGIN { }
        BEGIN { x = 1; @silent = count(); }
        BEGIN { trace((char)1); trace((short)2); trace(-3); trace(4L); trace("five"); }
        BEGIN { printf("six"); tracemem("seven\1 and some more", 18); exit(0); }
        END"#;
    let output = trpid(&Scratch::new(), script, &[]).ok();
    assert_text(
        &without_cpus(&output.stdout),
        "\
CPU     ID                    FUNCTION:NAME
  -      1                           :BEGIN $
  -      1                           :BEGIN    1     2       -3                4  five                             $
  -      1                           :BEGIN six
             0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f  0123456789abcdef
         0: 73 65 76 65 6e 01 20 61 6e 64 20 73 6f 6d 65 20  seven. and some $
        10: 6d 6f                                            mo

  -      2                             :END $

                1
",
    );
}

#[test]
fn flow_indents_calls_and_system_calls() {
    require!("gcc");
    let script = "
        pid$target:a.out:branch:entry { self->on = 1; }
        pid$target:a.out::entry, pid$target:a.out::return, syscall::getppid: /self->on/ { }
        pid$target:a.out:leaf: { trace(7); }
        pid$target:a.out:branch:return { self->on = 0; }";
    let output = trpid(&with_subject(), script, &["-Fc", "./subject"]).ok();
    assert_text(
        &without_cpus(&output.stdout),
        "\
CPU FUNCTION                                 $
  -  -> branch                                $
  -    -> leaf                                $
  -     | leaf:entry                                  7
  -     | leaf:return                         $
  -    <- leaf                                        7
  -    => getppid                             $
  -    <= getppid                             $
  -  <- branch                                $
",
    );
}

#[test]
fn aggregations_print_at_the_end_by_value() {
    let samples = [("b", 2), ("b", 4), ("b", 9), ("a", 30), ("c", -1)];
    let clauses = samples.map(|(key, value)| {
        let each =
            ["sum", "avg", "min", "max", "stddev"].map(|f| format!("@{f}[k] = {f}({value});"));
        format!(
            r#"BEGIN {{ k = "{key}"; @[k, 1] = count(); {} }}"#,
            each.concat()
        )
    });
    let end = r#"END { printa("%s %@d %@d %@d %@d %@x|%@d\n", @sum, @avg, @min, @max, @stddev); }"#;
    assert_text(
        &quietly(&(clauses.concat() + end)),
        "\
c -1 -1 -1 -1 0|0
b 15 5 2 9 2|2
a 30 30 30 30 0|0

  a                                                         1                1
  c                                                         1                1
  b                                                         1                3
",
    );
}

#[test]
fn aggregations_are_cut_cleared_and_scaled() {
    let fill = r#"BEGIN { @a["x"] = sum(30); @a["y"] = sum(10); @a["z"] = sum(25); }"#;
    for (actions, expected) in [
        ("trunc(@a, 2)", "z25 x30 "),
        ("trunc(@a, -1)", "y10 "),
        ("trunc(@a)", ""),
        ("clear(@a)", "x0 y0 z0 "),
        ("normalize(@a, 10)", "y1 z2 x3 "),
        ("normalize(@a, 10); denormalize(@a)", "y10 z25 x30 "),
        (r#"setopt("aggsortrev")"#, "x30 z25 y10 "),
        (r#"setopt("aggsortkey")"#, "x30 y10 z25 "),
    ] {
        let script = format!(r#"{fill} END {{ {actions}; printa("%s%@d ", @a); }}"#);
        assert_eq!(
            quietly(&script).trim_end_matches('\n'),
            expected,
            "{actions}"
        );
    }
}

#[test]
fn histograms_show_one_empty_bucket_at_each_end() {
    let samples = [-2, 0, 4, 7, 7, 8].map(|value| {
        let (linear, logarithmic) = ("lquantize(v, 0, 8, 4)", "llquantize(v * 30, 10, 1, 2, 10)");
        format!(r#"v = {value}; @q["key"] = quantize(v); @l = {linear}; v > 0 ? @ll = {logarithmic} : 0;"#)
    });
    assert_text(
        &quietly(&format!("BEGIN {{ {} }}", samples.concat())),
        "
  key                                               $
           value  ------------- Distribution ------------- count    $
              -4 |                                         0        $
              -2 |@@@@@@@                                  1        $
              -1 |                                         0        $
               0 |@@@@@@@                                  1        $
               1 |                                         0        $
               2 |                                         0        $
               4 |@@@@@@@@@@@@@@@@@@@@                     3        $
               8 |@@@@@@@                                  1        $
              16 |                                         0        $


           value  ------------- Distribution ------------- count    $
             < 0 |@@@@@@@                                  1        $
               0 |@@@@@@@                                  1        $
               4 |@@@@@@@@@@@@@@@@@@@@                     3        $
            >= 8 |@@@@@@@                                  1        $


           value  ------------- Distribution ------------- count    $
              90 |                                         0        $
             100 |@@@@@@@@@@                               1        $
             200 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@           3        $
             300 |                                         0        $

",
    );
}

#[test]
fn stacks_and_symbols_print_and_serve_as_keys() {
    require!("gcc");
    let script = r#"pid$target::leaf:entry {
        ustack(1); printf("%A %s\n", uregs[R_PC], umod(ucaller)); @[ufunc(ucaller), ustack(1)] = count(); }"#;
    assert_text(
        &trpid(&with_subject(), script, &["-qc", "./subject"])
            .ok()
            .stdout,
        "
              subject`leaf
subject`leaf subject

  subject`branch                                    $
              subject`leaf
                1
",
    );
}

#[test]
fn times_are_local_and_strings_can_be_escaped() {
    let script =
        r#"BEGIN { t = 1000000000L * 1000000000; printf("%Y|%T|%S", t, t, "a\n\"\1"); exit(0); }"#;
    let scratch = Scratch::new();
    scratch.write("s.d", script);
    assert_eq!(
        scratch.sh("TZ=ABC-2 trpid -qs s.d").ok().stdout,
        "2001 Sep  9 03:46:40|Sun, 09 Sep 2001 03:46:40 ABC|a\\n\\\"\\001\n"
    );
}
