//! The filters, alone and together.

use crate::model::{self, Line, Script, assert_lines, body, folder_with, micros};
use crate::oracle::{self, Call};
use trtools_testkit::Scratch;

#[test]
fn every_combination_keeps_the_lines_that_it_should() {
    let lines = model::random(14, 30_000, false);
    let (calls, scratch) = (oracle::calls(&lines), folder_with(&lines));
    let (since, until) = (lines[9000].time, lines[15_000].time);
    let flags = [
        "--tid 7,8".to_owned(),
        "--func f1".to_owned(),
        "--depth 3".to_owned(),
        "--slower 20us".to_owned(),
        format!("--since {}", micros(since)),
        format!("--until {until}ns"),
    ];
    for choice in 1..1 << flags.len() {
        let has = |flag: usize| choice >> flag & 1 == 1;
        let passes = |line: &&Line| {
            let call: &Call = &calls[&line.call];
            let under = call.path.iter().rev().position(|&name| name == "f1");
            let level = if has(1) {
                under
            } else {
                Some(call.path.len() - 1)
            };
            let tests = [
                line.tid <= 8,
                under.is_some(),
                level.is_some_and(|level| level < 3),
                call.duration() >= 20_000,
                line.time >= since,
                line.time <= until,
            ];
            (0..tests.len()).all(|flag| tests[flag] || !has(flag))
        };
        let chosen = Vec::from_iter(
            (0..flags.len())
                .filter(|&at| has(at))
                .map(|at| &flags[at][..]),
        );
        let command = format!("trascii out {}", chosen.join(" "));
        let expected = Vec::from_iter(lines.iter().filter(passes));
        assert!(!expected.is_empty(), "{command}");
        assert_lines(&scratch.sh(&command).ok().stdout, expected, &command);
    }
}

#[test]
fn since_changes_nothing_but_where_the_output_begins() {
    for (seed, chunk_events) in [(14, 50), (15, 700), (20, 9000)] {
        let (mut lines, scratch) = (model::random(seed, 40_000, true), Scratch::new());
        // Unlike a recorder, the model may end a coroutine's calls after a loss.
        lines.retain(|line| line.kind != "lost");
        model::save(&scratch, "out", &model::encode(&lines, chunk_events, 1));
        let since = lines[lines.len() * 9 / 10].time;
        for flags in [
            "out --func f1 --depth 2",
            "out --slower 20us",
            "out --func f2 --slower 1us",
            "out.cpu1 --slower 20us",
        ] {
            let text = |more: &str| scratch.sh(format!("trascii {flags} {more}")).ok().stdout;
            let (all, late) = (text(""), text(&format!("--since {since}ns")));
            let time = |line: &str| line[..line.find('.').unwrap() + 4].trim().replace('.', "");
            let mut expected = body(&all);
            expected.retain(|line| time(line).parse::<u64>().unwrap() >= since);
            assert!(
                expected.len() > 10 && body(&late) == expected,
                "seed {seed}, {flags}"
            );
        }
    }
}

#[test]
fn func_takes_exclusions() {
    let mut script = Script::new();
    script
        .leaf("lex_next", 5)
        .leaf("lex_peek", 5)
        .leaf("main", 5);
    let command = "trascii out --func 'lex_*' --func '!lex_peek'";
    let text = folder_with(&script.lines).sh(command).ok().stdout;
    assert_lines(&text, &script.lines[..2], command);
}

#[test]
fn slower_keeps_a_call_that_never_ends_once_it_has_lasted() {
    let mut script = Script::new();
    script
        .enter("hang")
        .wait(5000)
        .leaf("quick", 10)
        .enter("late")
        .wait(10)
        .enter("later");
    let text = folder_with(&script.lines)
        .sh("trascii out --slower 1us")
        .ok()
        .stdout;
    assert_lines(&text, &script.lines[..1], "--slower");
}

#[test]
fn a_filter_that_cannot_match_says_so() {
    let scratch = folder_with(&Script::new().leaf("parse", 5).lines);
    scratch
        .sh("trascii out --func prase")
        .ok_saying("nearest: parse");
    scratch
        .sh("trascii out --tid 1")
        .ok_saying("thread 1 has no events");
    scratch
        .sh("trascii out --func '/(/'")
        .fails(1, "bad pattern");
    scratch
        .sh("trascii out --since 1s --until 5")
        .fails(1, "later than --until");
    scratch.sh("trascii out --slower soon").fails(2, "5ms");
}

#[test]
fn since_keeps_what_holds_for_the_rest_of_the_trace() {
    let mut script = model::Script::new();
    script.add("sched", 0, "recorded");
    for round in 0..3000 {
        script.leaf("work", 1000);
        if round == 1000 {
            script.add("off", 0, "tiny").wait_for_tracex(1000);
        }
    }
    let scratch = folder_with(&script.lines);
    let text = scratch.sh("trascii out --since 2900us").ok().stdout;
    let comments = text.lines().filter(|line| line.starts_with("# "));
    assert_eq!(
        Vec::from_iter(
            comments.filter(|line| !line.starts_with("# t") && !line.contains("function"))
        ),
        ["# sched 0.000 recorded", "# off 1001.000 tiny"]
    );
    let later = script.lines.iter().filter(|line| line.time >= 2_900_000);
    model::assert_lines(&text, later, "--since");
}
