//! The text of `trascii` and `tdiff`.

use crate::model::{self, Script, assert_lines, body, folder_with, micros};
use crate::oracle::{json, row};
use std::collections::BTreeMap;
use trtools_testkit::{Scratch, repository};

fn example() -> Scratch {
    let mut script = Script::new();
    (script.tid, script.cpu) = (4242, 1);
    script.enter("main").wait(46).enter("parse").wait(111);
    script.leaf("next_token", 14).wait(32).cpu = 0;
    folder_with(&script.exit().lines)
}

#[test]
fn the_columns_are_as_specified() {
    let scratch = example();
    assert_eq!(
        scratch.sh("trascii out").ok().stdout,
        "# trtools trace 1
#       time  cpu    tid   call  event   function
# thread 4242 pid 7 worker 4242
       0.000    1   4242      1  enter   main
       0.046    1   4242      2  enter     parse
       0.157    1   4242      3  enter       next_token
       0.171    1   4242      3  exit        next_token
       0.203    0   4242      2  exit      parse
"
    );
    let annotated = scratch.sh("trascii out | tdiff").ok().stdout;
    assert_eq!(
        annotated,
        "# trtools trace 1
#       time      delta   duration  cpu    tid   call  event   function
# thread 4242 pid 7 worker 4242
       0.000      0.000          -    1   4242      1  enter   main
       0.046      0.046          -    1   4242      2  enter     parse
       0.157      0.111          -    1   4242      3  enter       next_token
       0.171      0.014      0.014    1   4242      3  exit        next_token
       0.203      0.032      0.157    0   4242      2  exit      parse
"
    );
    assert_eq!(
        scratch.sh("trascii out | tdiff | tdiff").ok().stdout,
        annotated
    );
}

#[test]
fn any_events_come_back_from_files_in_order() {
    for seed in 0..36 {
        let (lines, scratch) = (model::random(seed, 3000, true), Scratch::new());
        let chunk_events = [1, 2, 50, 5000][seed as usize % 4];
        model::save(&scratch, "out", &model::encode(&lines, chunk_events, seed));
        let (all, one) = (
            scratch.sh("trascii out").ok(),
            scratch.sh("trascii out.cpu1").ok(),
        );
        assert_lines(&all.stdout, &lines, &format!("seed {seed}"));
        assert_lines(
            &one.stdout,
            lines.iter().filter(|line| line.cpu == 1),
            "one CPU",
        );
        assert_eq!(all.stderr + &one.stderr, "");
    }
}

#[test]
fn files_of_format_1_still_read_the_same() {
    let stored = Scratch::at(&repository().join("tests/readers/format-1"));
    assert_eq!(
        stored.sh("trascii trace").ok().stdout,
        stored.read("trace.txt")
    );
}

#[test]
fn tdiff_measures_between_lines_and_across_calls() {
    for (seed, flag) in [(20, ""), (35, ""), (21, "--per-thread")] {
        let lines = model::random(seed, 20_000, true);
        let text = folder_with(&lines)
            .sh(format!("trascii out | tdiff {flag}"))
            .ok()
            .stdout;
        let (mut before, mut starts) = (BTreeMap::new(), BTreeMap::new());
        assert_eq!(body(&text).len(), lines.len());
        for (found, line) in body(&text).into_iter().zip(&lines) {
            let thread = if flag.is_empty() { 0 } else { line.tid };
            let delta = line.time - before.insert(thread, line.time).unwrap_or(line.time);
            let start = match line.kind {
                "enter" => starts.insert(line.call, line.time),
                "lost" => None,
                _ => starts.remove(&line.call),
            };
            let duration = start.map_or("-".to_owned(), |start| micros(line.time - start));
            let (time, plain) = (format!("{:>12}", micros(line.time)), line.text());
            let rest = &plain[time.len()..];
            assert_eq!(
                found,
                format!("{time} {:>10} {duration:>10}{rest}", micros(delta))
            );
        }
    }
}

#[test]
fn names_are_demangled_told_apart_and_kept_on_their_line() {
    let mut script = Script::new();
    for name in [
        "_ZN2ns1fEi",
        "a.c:helper",
        "b.c:helper",
        "two\nlines\x1b[2J",
        &"x".repeat(300_000),
    ] {
        script.leaf(name, 10);
    }
    let scratch = folder_with(&script.lines);
    let table = json(&scratch, "trascii out | hist --json");
    for name in [
        "ns::f(int)",
        "a.c:helper",
        "b.c:helper",
        r"two\nlines\u{1b}[2J",
    ] {
        assert_eq!(row(&table, name)["calls"], 1);
    }
    assert!(table == json(&scratch, "hist --json out"));
    assert!(
        scratch
            .sh("trascii --mangled out")
            .ok()
            .stdout
            .contains(" _ZN2ns1fEi\n")
    );
    for name in ["ns::f", "_ZN2ns1fEi", "a.c:helper"] {
        let command = format!("trascii out | hist --json --func {name}");
        assert_eq!(json(&scratch, &command)["count"], 1);
    }
}

#[test]
fn text_is_read_however_it_was_saved() {
    let scratch = folder_with(&model::random(20, 12_000, true));
    let text = scratch.sh("trascii out").ok().stdout;
    let expected = json(&scratch, "hist --json out");
    let crlf = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let squeezed = |line: &str| Vec::from_iter(line.split_whitespace()).join("\t") + " \n\n--\n";
    for saved in [
        crlf.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        crlf.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        crlf.into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        text.trim_end().into(),
        text.replace("f1", "\x1b[01;31m\x1b[Kf1\x1b[m\x1b[K")
            .into_bytes(),
        text.lines().map(squeezed).collect::<String>().into_bytes(),
    ] {
        scratch.write("saved", saved);
        assert!(json(&scratch, "hist --json saved") == expected);
        assert!(json(&scratch, "cat saved | tdiff | hist --json") == expected);
    }
}

#[test]
fn cut_text_is_accepted_and_what_is_unpaired_is_counted() {
    let scratch = example();
    scratch.sh("trascii out > text").ok();
    for tool in ["tdiff", "hist"] {
        let cut =
            |command: &str, message| scratch.sh(format!("{command} | {tool}")).ok_saying(message);
        cut(
            "grep exit text",
            "2 unpaired events: 0 calls have no end here, and 2 no beginning",
        );
        cut(
            "head -n 6 text",
            "3 unpaired events: 3 calls have no end here, and 0 no beginning",
        );
        cut(
            "head -c -20 text",
            "standard input:8: the last line is cut short",
        );
        cut(
            "tail -c 60 text",
            "standard input:1: the first line is cut short",
        );
        cut("tac text", "unpaired");
        cut("cat text text", "unpaired");
        cut("true", "");
    }
    for grep in ["grep -n ''", "grep -Hn -B9 'exit  *parse'", "grep -b ''"] {
        let numbered = json(&scratch, &format!("{grep} text | tdiff | hist --json"));
        assert_eq!(numbered, json(&scratch, "hist --json out"), "{grep}");
    }
    scratch
        .sh("echo hello | hist")
        .fails(1, "input:1: `hello` is not a valid time");
    scratch.sh("hist text text").fails(1, "one file of text");
    scratch.sh("hist /dev/null").ok_saying("no events");
    assert_eq!(
        row(&json(&scratch, "grep parse text | hist --json"), "parse")["total_us"],
        0.157
    );
}

#[test]
fn other_input_is_refused_with_its_place() {
    let scratch = example();
    scratch
        .sh("trascii out | sed '5s/enter/entre/' > typo")
        .ok();
    for tool in ["tdiff", "hist"] {
        scratch
            .sh(format!("{tool} typo"))
            .fails(1, "typo:5: `entre` is not a valid event");
        scratch
            .sh(format!("{tool} < out.cpu0"))
            .fails(1, "pipe it through trascii");
        scratch
            .sh(format!("{tool} /bin/sh"))
            .fails(1, "binary file");
        scratch
            .sh(format!("{tool} /dev/zero"))
            .fails(1, "over the limit");
        scratch
            .sh(format!("{tool} absent"))
            .fails(1, "cannot read absent");
    }
    scratch
        .sh("trascii typo")
        .fails(1, "typo is not a trace file");
    scratch.sh("trascii .").fails(1, "is not a trace file");
    scratch
        .sh("trascii out > /dev/full")
        .fails(1, "cannot write the output");
}

#[test]
fn long_output_is_the_same_through_a_pipe() {
    let scratch = folder_with(&model::random(9, 600_000, false));
    let script = "trascii out > text; test $(wc -c < text) -gt 30000000
        trascii out | cmp - text; tdiff text > annotated
        trascii out | tdiff | cmp - annotated; trascii out | head -c 25000000 | wc -c";
    let streams = scratch.sh(script).ok();
    assert_eq!(
        (&streams.stdout[..], &streams.stderr[..]),
        ("25000000\n", "")
    );
}

#[test]
fn a_closed_pipe_ends_the_tools_quietly() {
    let scratch = folder_with(&model::random(9, 200_000, false));
    let streams = scratch.sh("trascii out | tdiff | head -n 1").ok();
    assert_eq!(
        (&streams.stdout[..], &streams.stderr[..]),
        ("# trtools trace 1\n", "")
    );
}

#[test]
fn an_ordfile_is_checked_and_a_program_named_out_is_passed_over() {
    let scratch = example();
    scratch.write("out", "\x7fELF");
    scratch.write("fresh", "1 main\n2 parse\n3 next_token\n4 unused\n");
    scratch.write("stale", "1 parse\n2 main\n3 next_token\n");
    assert_eq!(
        scratch.sh("trascii fresh out out.cpu0").ok(),
        scratch.sh("trascii out").ok()
    );
    assert_eq!(
        scratch
            .sh("trascii stale out")
            .fails(1, "stale is stale")
            .stdout,
        ""
    );
    scratch.sh("trascii absent out").fails(1, "absent");
}

#[test]
fn names_survive_latin_1_and_comments_survive_tabs() {
    let scratch = Scratch::new();
    let text = b"#\tclock\tcoarse\n#\tthread\t7\tpid\t7\tcr\xe8me\n\
                 1.000\t0\t7\t1\tenter\tcaf\xe9\n2.000\t0\t7\t1\texit\tcaf\xe9\n";
    scratch.write("saved", text);
    let table = scratch.sh("hist --per-thread saved").ok().stdout;
    for part in ["# thread 7 crème\n", "  café\n", "The clock was coarse"] {
        assert!(table.contains(part), "{table}");
    }
}
