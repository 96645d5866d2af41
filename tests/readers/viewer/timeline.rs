//! The bars of the timeline, against the events that they were made from.

use super::{items, name, saved, serve};
use crate::model::{self, Line, Script, body, folder_with};
use crate::oracle::{self, Call};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use trtools_testkit::{Scratch, Viewer};

/// The server gives every bar of a window that is shorter than this.
const EXACT: u64 = 16_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Bar {
    tid: u32,
    row: u32,
    start: u64,
    end: u64,
    name: String,
    /// For a band, how many calls.
    call: u64,
    height: u32,
}

impl Bar {
    fn of(call: &Call) -> Self {
        let Line {
            tid,
            depth,
            time,
            call: number,
            ref name,
            ..
        } = *call.begin;
        let (end, name) = (call.end.time, name.clone());
        Self {
            tid,
            row: depth,
            start: time,
            end,
            name,
            call: number,
            height: 0,
        }
    }

    fn covers(&self, other: &Self) -> bool {
        (self.tid == other.tid && self.start <= other.start && self.end >= other.end)
            && (self.row..self.row + self.height).contains(&other.row)
    }
}

fn bars(answer: &Value, head: &Value) -> Vec<Bar> {
    let number = |value: &Value| value.as_u64().unwrap();
    let tids = BTreeMap::from_iter(
        items(&head["threads"])
            .iter()
            .map(|it| (number(&it[0]), number(&it[2]))),
    );
    let bar = |it: &[Value]| Bar {
        tid: tids[&number(&it[0])] as u32,
        row: number(&it[1]) as u32,
        start: number(&it[2]),
        end: number(&it[3]),
        name: name(answer, &it[4]).to_owned(),
        call: number(&it[5]),
        height: number(&it[6]) as u32,
    };
    items(&answer["bars"]).chunks(8).map(bar).collect()
}

fn window(viewer: &Viewer, head: &Value, from: u64, to: u64, grain: u64) -> Vec<Bar> {
    let lanes = items(&head["threads"])
        .iter()
        .map(|it| format!("{}:{}:{}", it[0], it[4], it[5]));
    let lanes = Vec::from_iter(lanes).join(",");
    bars(
        &viewer.ask(&format!(
            "window?from={from}&to={to}&grain={grain}&lanes={lanes}"
        )),
        head,
    )
}

/// All that the closest zoom shows.
fn every_bar(scratch: &Scratch, flags: &str) -> (BTreeSet<Bar>, Value) {
    let viewer = serve(scratch, &format!("out --tile-events 64 {flags}"));
    let head = viewer.ask("status")["head"].take();
    let starts = (0..=head["about"]["times"][1].as_u64().unwrap()).step_by(EXACT as usize);
    let all = starts.flat_map(|from| window(&viewer, &head, from, from + EXACT, 0));
    (all.collect(), head)
}

/// Each call that a window touches is there as it was, or is short and lies in a band.
fn assert_accounted_for(drawn: &[Bar], calls: &[Bar], from: u64, to: u64, grain: u64) {
    let touched = BTreeSet::from_iter(calls.iter().filter(|it| it.start <= to && it.end >= from));
    let (mut bands, singles): (Vec<_>, Vec<_>) = drawn.iter().partition(|bar| bar.height > 0);
    let distinct = BTreeSet::from_iter(singles.iter().copied());
    assert_eq!(
        (distinct.len(), distinct.difference(&touched).next()),
        (singles.len(), None)
    );
    bands.sort_by_key(|band| band.start);
    for call in touched.difference(&distinct) {
        let earlier = &bands[..bands.partition_point(|band| band.start <= call.start)];
        assert!(
            call.end - call.start < grain,
            "{call:?} at a grain of {grain}"
        );
        assert!(
            earlier.iter().rev().any(|band| band.covers(call)),
            "{call:?}"
        );
    }
    assert!(
        bands
            .iter()
            .all(|band| (band.end - band.start) / 2 <= grain)
    );
    if touched.len() == calls.len() {
        let merged: u64 = bands.iter().map(|band| band.call).sum();
        assert_eq!(singles.len() + merged as usize, calls.len());
    }
}

/// Whatever is drawn right above a call is its caller.
fn assert_true_callers(drawn: &BTreeSet<Bar>, callers: &BTreeMap<u64, u64>) {
    let mut rows = BTreeMap::<_, Vec<&Bar>>::new();
    for bar in drawn
        .iter()
        .filter(|bar| bar.end > bar.start && !bar.name.starts_with('['))
    {
        rows.entry((bar.tid, bar.row)).or_default().push(bar);
    }
    for (&(tid, row), bars) in &rows {
        assert!(
            bars.is_sorted_by(|one, next| one.end <= next.start),
            "row {row} overlaps"
        );
        for bar in bars.iter().filter(|bar| callers.contains_key(&bar.call)) {
            let above = row.checked_sub(1).and_then(|row| rows.get(&(tid, row)));
            for caller in above
                .into_iter()
                .flatten()
                .filter(|it| it.start < bar.end && it.end > bar.start)
            {
                assert_eq!(caller.call, callers[&bar.call], "{bar:?} under {caller:?}");
            }
        }
    }
}

fn callers(lines: &[Line]) -> BTreeMap<u64, u64> {
    let (mut latest, mut callers) = (BTreeMap::new(), BTreeMap::new());
    for line in lines.iter().filter(|line| line.kind == "enter") {
        latest.insert((line.tid, line.depth + 1), line.call);
        callers.extend(
            latest
                .get(&(line.tid, line.depth))
                .map(|&it| (line.call, it)),
        );
    }
    callers
}

#[test]
fn every_call_is_at_some_zoom_and_none_is_ever_left_as_a_gap() {
    let lines = model::random(8, 8000, false);
    let calls = Vec::from_iter(oracle::calls(&lines).values().map(Bar::of));
    let scratch = folder_with(&lines);
    assert!(every_bar(&scratch, "").0 == BTreeSet::from_iter(calls.iter().cloned()));

    let (viewer, mut dice) = (
        serve(&scratch, "out --tile-events 64"),
        fastrand::Rng::with_seed(1),
    );
    let (head, end) = (
        viewer.ask("status")["head"].take(),
        lines[lines.len() - 1].time,
    );
    for round in 0..40 {
        let length = end >> (round % 10);
        let (from, grain) = (
            dice.u64(..=end - length),
            length / [30, 200, 1000, 3000][round / 10] + 1,
        );
        let drawn = window(&viewer, &head, from, from + length, grain);
        assert_accounted_for(
            &drawn,
            &calls,
            from,
            from + length,
            grain.next_power_of_two(),
        );
    }
}

/// The calls that `trascii` prints both ends of. It indents no further than 100 levels.
fn printed_calls(scratch: &Scratch, flags: &str) -> Vec<Bar> {
    let (mut open, mut calls) = (BTreeMap::new(), Vec::new());
    for line in body(&scratch.sh(format!("trascii out {flags}")).ok().stdout) {
        let words = Vec::from_iter(line.split_whitespace());
        let time = words[0].replace('.', "").parse().unwrap();
        let (tid, call) = (words[2].parse().unwrap(), words[3].parse().unwrap());
        if let Some((_, indented)) = line.split_once("  enter   ") {
            let (row, name) = (
                (indented.len() - words[5].len()) as u32 / 2,
                words[5].to_owned(),
            );
            open.insert(
                call,
                Bar {
                    tid,
                    row,
                    start: time,
                    end: time,
                    name,
                    call,
                    height: 0,
                },
            );
        } else {
            calls.extend(open.remove(&call).map(|bar| Bar { end: time, ..bar }));
        }
    }
    calls
}

#[test]
fn filters_leave_the_calls_that_trascii_prints() {
    let scratch = folder_with(&model::random(8, 2500, false));
    for flags in [
        "--hide f1 --tid 7,8",
        "--func f2 --depth 3",
        "--slower 2us --since 100us",
    ] {
        let (drawn, printed) = (every_bar(&scratch, flags).0, printed_calls(&scratch, flags));
        assert!(printed.len() > 30, "{flags}");
        printed
            .iter()
            .for_each(|call| assert!(drawn.contains(call), "{call:?} with {flags}"));
        assert!(
            flags.contains("--since") || drawn.len() == printed.len(),
            "{flags}"
        );
    }
}

#[test]
fn a_torn_trace_says_so_and_puts_no_call_under_a_stranger() {
    let lines = model::random(8, 4000, false);
    let (calls, callers) = (oracle::calls(&lines), callers(&lines));
    for damage in ["damaged", "truncated", "is missing"] {
        let (scratch, mut files) = (Scratch::new(), model::encode(&lines, 100, 1));
        let file = files.get_mut(&1).unwrap();
        let (bytes, chunks) = (&mut file.bytes, &file.chunks);
        let lost = match damage {
            "damaged" => Vec::from_iter(chunks.iter().skip(1).step_by(3)),
            "truncated" => Vec::from_iter(&chunks[3..]),
            _ => Vec::from_iter(chunks),
        };
        lost.iter().for_each(|(range, _)| bytes[range.end - 1] ^= 1);
        if damage == "truncated" {
            bytes.truncate(lost[0].0.end - 9);
        }
        let lost = BTreeSet::from_iter(lost.iter().flat_map(|it| &it.1).map(|&at| lines[at].call));
        files.retain(|&cpu, _| cpu != 1 || damage != "is missing");
        model::save(&scratch, "out", &files);
        let (drawn, head) = every_bar(&scratch, "");
        assert!(
            head["about"]["warnings"][0]
                .as_str()
                .unwrap()
                .contains(damage),
            "{head}"
        );
        assert_true_callers(&drawn, &callers);
        let whole = calls
            .values()
            .filter(|call| !lost.contains(&call.begin.call));
        whole
            .map(Bar::of)
            .for_each(|call| assert!(drawn.contains(&call), "{call:?} when {damage}"));
    }
}

#[test]
fn bars_never_overlap_whatever_the_events() {
    let lines = model::random(8, 4000, true);
    let drawn = every_bar(&folder_with(&lines), "").0;
    assert_true_callers(&drawn, &BTreeMap::new());
    let numbers = BTreeSet::from_iter(drawn.iter().map(|bar| bar.call));
    assert!(lines.iter().all(|line| numbers.contains(&line.call)));
}

#[test]
fn waits_gaps_and_losses_are_drawn_as_what_they_are() {
    let mut script = Script::new();
    script
        .enter("request")
        .wait(10)
        .wait_for_tracex(20)
        .enter("parse")
        .wait(10)
        .gap(50, 1);
    script
        .leaf("lex", 10)
        .add("exit", 0, "parse")
        .wait(10)
        .exit();
    script
        .enter("cut")
        .wait(10)
        .leaf("last", 10)
        .wait(70)
        .stack
        .clear();
    script.add("lost", 9, "").leaf("after", 10);
    let scratch = folder_with(&script.lines);
    let (drawn, report) = (every_bar(&scratch, "").0, saved(&scratch, ""));
    assert_eq!(BTreeSet::from_iter(bars(&report, &report["head"])), drawn);
    let drawn = drawn
        .iter()
        .map(|it| format!("{} {}..{} {}", it.row, it.start, it.end, it.name));
    assert_eq!(
        Vec::from_iter(drawn),
        [
            "0 0..110 request",
            "0 110..200 cut",
            "0 130..200 [events lost]",
            "0 200..210 after",
            "1 10..30 [waiting for tracex]",
            "1 30..40 parse",
            "1 40..90 [overwritten]",
            "1 90..110 [callers may be missing]",
            "1 120..130 last",
            "2 90..100 lex",
            "2 100..100 parse",
        ]
    );
}

#[test]
fn a_loss_begins_at_the_threads_last_call_though_its_switches_are_still_seen() {
    let mut script = Script::new();
    script.leaf("work", 10).wait(20);
    script
        .leaf("sched:preempted", 50)
        .wait(1)
        .add("lost", 9, "");
    let drawn = every_bar(&folder_with(&script.lines), "").0;
    let loss = drawn.iter().find(|it| it.name == "[events lost]").unwrap();
    assert_eq!((loss.start, loss.end), (10, 81));
}

#[test]
fn a_report_that_is_thinned_keeps_each_slowest_call_under_its_callers() {
    let lines = model::random(8, 230_000, false);
    let (calls, callers) = (oracle::calls(&lines), callers(&lines));
    let report = saved(&folder_with(&lines), "");
    let drawn = bars(&report, &report["head"]);
    assert!(drawn.iter().any(|bar| bar.height > 0));
    let all = Vec::from_iter(calls.values().map(Bar::of));
    assert_accounted_for(&drawn, &all, 0, u64::MAX, u64::MAX);
    let singles = BTreeSet::from_iter(drawn.iter().filter(|it| it.height == 0).map(|it| it.call));
    for function in report["functions"].as_object().unwrap().values() {
        let slowest = function["slowest"]["call"].as_u64().unwrap();
        let mut path = std::iter::successors(Some(slowest), |call| callers.get(call).copied());
        assert!(path.all(|call| singles.contains(&call)));
        assert_eq!(
            report["calls"][slowest.to_string()]["tree"]["paths"][0][3],
            calls[&slowest].duration()
        );
    }
}

#[test]
fn a_coroutine_lies_under_whatever_resumed_it_and_its_tree_has_only_its_own_calls() {
    let (mut script, mut other) = (Script::new(), Vec::new());
    let mut switch = |script: &mut Script, to: &str| {
        std::mem::swap(&mut script.stack, &mut other);
        script.add("switch", script.stack.last().map_or(0, |it| it.call), to);
    };
    switch(script.enter("main").wait(10), "coroutine");
    // So many calls that the next is in a later chunk than that switch.
    script.enter("job");
    (0..400).for_each(|_| _ = script.leaf("tick", 0));
    switch(script.wait(10).enter("step").wait(10), "own");
    switch(
        script.leaf("poll", 10).enter("resume").wait(10),
        "coroutine",
    );
    script.leaf("work", 10).exit().wait(10).exit();
    switch(script.wait(5), "own");
    script.wait(5).exit().exit();
    let scratch = folder_with(&script.lines);
    let drawn = every_bar(&scratch, "")
        .0
        .into_iter()
        .filter(|it| it.name != "tick");
    assert_eq!(
        Vec::from_iter(drawn.map(|it| format!("{} {}..{} {}", it.row, it.start, it.end, it.name))),
        [
            "0 0..80 main",
            "1 10..30 job",
            "1 30..40 poll",
            "1 40..80 resume",
            "2 20..30 step",
            "2 50..70 job",
            "3 50..60 step",
            "4 50..60 work",
        ]
    );
    let step = serve(&scratch, "out").ask("call?function=0&call=403&from=20&to=30");
    let paths = items(&step["facts"]["tree"]["paths"]).iter();
    assert_eq!(
        Vec::from_iter(paths.map(|it| name(&step, &it[0]))),
        ["step", "work"]
    );
    assert_eq!(step["facts"]["times"], serde_json::json!([40, 10]));
}
