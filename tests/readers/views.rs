//! `trview`. Each format is read back by somebody else's parser.

mod parquet;
mod pprof;
mod values;

use crate::model::{self, Line, Script, folder_with, micros};
use crate::oracle::{self, nanoseconds};
use crate::statistics::requests;
use serde_json::Value;
use std::collections::BTreeMap;
use trtools_testkit::{Scratch, repository, require};

pub const AWKWARD: [&str; 4] = [
    "operator\"\"s",
    "vector<script>",
    "</script><img src=x><!--",
    "a&amp;b\\ ]]> /* data */",
];

fn with_awkward_names(script: &mut Script) -> &[Line] {
    for (name, length) in AWKWARD.into_iter().zip([40_000, 30_000, 20_000, 10_000]) {
        script.leaf(name, length);
    }
    &script.lines
}

/// (time, tid, name or nothing for an end), which is what both timeline formats hold.
type Edge = (u64, u32, Option<String>);

fn edges(lines: &[Line]) -> Vec<Edge> {
    let edge = |line: &Line| {
        (
            line.time,
            line.tid,
            (line.kind == "enter").then(|| line.name.clone()),
        )
    };
    lines.iter().map(edge).collect()
}

fn chrome_edges(scratch: &Scratch) -> Vec<Edge> {
    let found = oracle::json(scratch, "trview out -o out.json && cat out.json");
    let events = found["traceEvents"].as_array().unwrap().iter();
    let edge = |event: &Value| {
        let name = (event["ph"] == "B").then(|| event["name"].as_str().unwrap().to_owned());
        (
            nanoseconds(&event["ts"]),
            event["tid"].as_u64().unwrap() as u32,
            name,
        )
    };
    events
        .filter(|event| event["ph"] == "B" || event["ph"] == "E")
        .map(edge)
        .collect()
}

/// Exports `out` for Perfetto, and decodes that with `protoc` and Perfetto's own definitions.
fn decoded_by_protoc(scratch: &Scratch) -> String {
    // `cargo info` fetches the crate that holds them, and none of its heavy dependencies.
    let command = format!(
        "trview out -o out.pftrace
        (cd '{}' && '{}' info -q perfetto_protos@0.51.1 > /dev/null)
        crate=(\"${{CARGO_HOME:-$HOME/.cargo}}\"/registry/src/*/perfetto_protos-0.51.1)
        protoc -I \"$crate/protos/perfetto/trace\" --decode perfetto.protos.Trace \
            perfetto_trace.proto < out.pftrace",
        repository().display(),
        env!("CARGO")
    );
    scratch.sh(command).ok().stdout
}

pub fn perfetto_edges(scratch: &Scratch) -> Vec<Edge> {
    let (mut tids, mut names, mut edges) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    let text = decoded_by_protoc(scratch);
    for packet in text.split("packet {\n").skip(1) {
        let fields: BTreeMap<_, _> = packet
            .lines()
            .filter_map(|line| line.trim().split_once(": "))
            .collect();
        assert!(
            fields.keys().all(|key| key.parse::<u32>().is_err()),
            "unknown: {packet}"
        );
        match fields.get("type") {
            None if fields.contains_key("tid") => _ = tids.insert(fields["uuid"], fields["tid"]),
            None if fields.contains_key("iid") => _ = names.insert(fields["iid"], fields["name"]),
            None | Some(&"TYPE_INSTANT") => {}
            Some(&kind) => edges.push((
                fields["timestamp"].parse().unwrap(),
                tids[fields["track_uuid"]].parse().unwrap(),
                (kind == "TYPE_SLICE_BEGIN").then(|| {
                    let name = fields
                        .get("name")
                        .unwrap_or_else(|| &names[fields["name_iid"]]);
                    serde_json::from_str(name).unwrap()
                }),
            )),
        }
    }
    edges
}

#[test]
fn timelines_hold_every_call() {
    require!("protoc");
    let mut script = Script::new();
    script.leaf(&"long".repeat(9000), 5);
    for lines in [
        &model::random(19, 5000, false),
        with_awkward_names(&mut script),
    ] {
        let scratch = folder_with(lines);
        assert!(chrome_edges(&scratch) == edges(lines));
        assert!(perfetto_edges(&scratch) == edges(lines));
    }
}

#[test]
fn timelines_stop_at_the_depth_that_viewers_can_pair() {
    let mut script = Script::new();
    (0..600).for_each(|_| _ = script.enter("recurse").wait(5));
    (0..600).for_each(|_| _ = script.exit().wait(5));
    let scratch = folder_with(&script.lines);
    scratch
        .sh("trview out -o out.pftrace")
        .ok_saying("calls over 511 deep are left out");
    script.lines.retain(|line| line.depth < 511);
    assert!(chrome_edges(&scratch) == edges(&script.lines));
}

#[test]
fn slices_nest_despite_coroutines_and_losses() {
    require!("protoc");
    let scratch = folder_with(&model::random(19, 8000, true));
    let (edges, mut depths) = (chrome_edges(&scratch), BTreeMap::<u32, u32>::new());
    assert!(edges.len() > 7000 && edges.is_sorted_by_key(|edge| edge.0));
    for (_, tid, name) in &edges {
        let depth = depths.entry(*tid).or_default();
        *depth = depth
            .checked_add_signed(if name.is_some() { 1 } else { -1 })
            .unwrap();
    }
    assert!(depths.values().all(|&depth| depth == 0));
    assert!(perfetto_edges(&scratch) == edges);
}

#[test]
fn folded_stacks_hold_each_paths_self_time() {
    let lines = model::random(19, 5000, false);
    let mut expected = BTreeMap::<String, u64>::new();
    for call in oracle::calls(&lines).values().filter(|call| call.own() > 0) {
        *expected.entry(call.path.join(";")).or_default() += call.own();
    }
    let folded = folder_with(&lines)
        .sh("trview out -o - --format folded")
        .ok()
        .stdout;
    let wanted = expected
        .iter()
        .map(|(path, time)| format!("{path} {time}\n"));
    assert!(folded == wanted.collect::<String>());
}

/// The tooltip and width of each bar of a flame graph.
pub fn bars(svg: &str) -> BTreeMap<String, String> {
    let options = roxmltree::ParsingOptions {
        allow_dtd: true,
        ..Default::default()
    };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    let bar = |title: roxmltree::Node| {
        let width = title.next_sibling_element()?.attribute("width")?;
        Some((title.text()?.to_owned(), width.to_owned()))
    };
    document
        .descendants()
        .filter(|node| node.has_tag_name("title"))
        .filter_map(bar)
        .collect()
}

#[test]
fn flame_graphs_keep_names_as_text() {
    let scratch = folder_with(with_awkward_names(&mut Script::new()));
    scratch
        .sh("trview out -o flame.svg && trview out -o out.folded")
        .ok();
    let (ours, mut drawn) = (bars(&scratch.read("flame.svg")), Vec::new());
    let folded = scratch.read("out.folded");
    inferno::flamegraph::from_lines(&mut Default::default(), folded.lines(), &mut drawn).unwrap();
    let theirs = bars(std::str::from_utf8(&drawn).unwrap());
    for (name, percent) in AWKWARD.into_iter().zip([40, 30, 20, 10]) {
        let width =
            &ours[&format!("{name}\n{percent}.0us ({percent}.0%), self {percent}.0us, 1 calls")];
        assert_eq!(
            (width.parse::<f64>().unwrap() / 11.76).round(),
            f64::from(percent)
        );
        let name = name.replace(';', ":");
        assert!(theirs.contains_key(&format!("{name} ({percent},000 samples, {percent}.00%)")));
    }
}

#[test]
fn filters_apply_and_a_failure_leaves_no_file() {
    let scratch = folder_with(&requests().lines);
    let folded = |flags: &str| {
        scratch
            .sh(format!("trview out -o - --format folded {flags}"))
            .ok()
            .stdout
    };
    assert_eq!(folded("--func flush"), "flush;sync 20000000\n");
    assert_eq!(
        folded(&format!("--depth 2 --until {}", micros(1700))),
        "main 500\nmain;handle 1200\n"
    );
    scratch.sh("trview out -o out.png").fails(2, ".pftrace");
    scratch.sh("trview absent -o a.html").fails(1, "absent");
    scratch
        .sh("trview out -o no/a.html")
        .fails(1, "cannot write no/a.html");
    scratch
        .sh("trview out -o out.cpu0 --format svg")
        .fails(1, "is a trace file");
    scratch
        .sh("trview out -o /dev/full --format json")
        .fails(1, "cannot write /dev/full");
    assert_eq!(scratch.list(), ["out.cpu0"]);
}
