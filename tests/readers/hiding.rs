//! The flags that all readers share: `--hide`, `--short` and `--strict`.

use crate::model::{self, Line, Script, assert_lines, body, folder_with};
use crate::oracle::{self, json, row};
use serde_json::json;
use std::collections::BTreeSet;
use trtools_testkit::Scratch;

#[test]
fn hiding_gives_the_trace_of_a_program_without_those_functions() {
    let lines = model::random(14, 8000, false);
    let (calls, scratch) = (oracle::calls(&lines), folder_with(&lines));
    let is_kept = |name: &str| !["f1", "f4"].contains(&name);
    let lifted = |line: &Line| Line {
        depth: calls[&line.call]
            .path
            .iter()
            .filter(|it| is_kept(it))
            .count() as u32
            - 1,
        ..line.clone()
    };
    let kept = Vec::from_iter(lines.iter().filter(|it| is_kept(&it.name)).map(lifted));
    model::save(&scratch, "kept", &model::encode(&kept, 700, 2));
    let (hide, since) = ("--hide f1 --hide '/4$/'", lines[6000].time);
    let text = scratch.sh(format!("trascii out {hide}")).ok().stdout;
    assert_lines(&text, &kept, hide);
    for command in [
        "trascii X --depth 2",
        "trascii X --func f2 --depth 2 --slower 1us",
        &format!("trascii X --since {since}ns"),
        "hist X --json",
        "hist X --func f2 --tree",
        "trview X -o - --format folded",
    ] {
        let [found, expected] = [&format!("out {hide}"), "kept"]
            .map(|trace| scratch.sh(command.replace('X', trace)).ok().stdout);
        assert!(body(&found) == body(&expected), "{command}");
    }
    let shallow = "trascii out --depth 90 | tdiff";
    let found = scratch.sh(format!("{shallow} {hide}")).ok().stdout;
    let expected = "trascii out --depth 90 | grep -v 'f[14]$' | tdiff | tr -s ' '";
    let squeezed = scratch
        .sh(format!("{shallow} {hide} | tr -s ' '"))
        .ok()
        .stdout;
    assert!(squeezed == scratch.sh(expected).ok().stdout);
    let whole = scratch.sh("trascii kept | tdiff").ok().stdout;
    assert_eq!(body(&found)[..200], body(&whole)[..200]);
}

#[test]
fn a_coroutine_that_yields_in_a_hidden_call_keeps_its_time() {
    let scratch = Scratch::new();
    scratch.write(
        "text",
        "0 0 7 1 enter main\n# switch 7 1 1 new\n1 0 7 2 enter body\n2 0 7 3 enter yield\n\
         # switch 7 3 3 own\n# switch 7 13 13 3\n14 0 7 3 exit yield\n20 0 7 4 enter work\n\
         21 0 7 4 exit work\n22 0 7 2 exit body\n# switch 7 22 22 own\n23 0 7 1 exit main\n",
    );
    let table = json(&scratch, "hist text --hide yield --json");
    let own = ["main", "body", "work"].map(|name| &row(&table, name)["self_us"]);
    assert_eq!(json!(own), json!([12.0, 10.0, 1.0]));
}

#[test]
fn an_exclusion_that_changes_nothing_points_to_hide() {
    let scratch = folder_with(&Script::new().enter("write").leaf("wrap", 5).exit().lines);
    for reader in ["trascii", "hist --tree"] {
        let command = format!("{reader} out --func write --func '!wrap'");
        scratch.sh(command).ok_saying("--hide 'wrap'");
        let useful = scratch.sh(format!("{reader} out --func 'wr*' --func '!wrap'"));
        assert_eq!(useful.ok().stderr, "");
    }
    (scratch.sh("hist out --hide warp")).ok_saying("nearest: wrap");
}

#[test]
fn short_names_are_distinct_and_the_same_in_every_reader() {
    let names = [
        ("_ZN2ns5parseEPKc", "ns::parse"),
        ("_ZN2ns3getEi", "ns::get(int)"),
        ("_ZN2ns3getEc", "ns::get(char)"),
        ("_ZN3BoxIiE4sizeEv", "Box::size<int>"),
        ("_ZN3BoxIcE4sizeEv", "Box::size<char>"),
        ("_Z4openi", "open(int)"),
        ("open", "open"),
        ("a.c:_ZL4helpi", "a.c:help"),
        ("b.c:_ZL4helpi", "b.c:help"),
    ];
    let mut script = Script::new();
    names.iter().for_each(|it| _ = script.leaf(it.0, 5));
    // Nothing but a checksum tells these two apart.
    script.leaf("_ZN1PIicE1fEv", 5).leaf("_ZN1PIciE1fEv", 5);
    let scratch = folder_with(&script.lines);
    let shown = |command: &str| {
        let text = scratch.sh(command).ok().stdout;
        BTreeSet::from_iter(text.lines().map(|line| line.trim().to_owned()))
    };
    let from_text = shown("trascii out --short | sed -n 's/.*enter//p'");
    assert_eq!(from_text.len(), names.len() + 2);
    assert!(
        names.iter().all(|it| from_text.contains(it.1)),
        "{from_text:?}"
    );
    for command in [
        "hist out --short | sed -n 's/.*ns  //p'",
        "trascii out | hist --short | sed -n 's/.*ns  //p'",
        "trview out --short -o - --format folded | sed 's/ 5$//'",
    ] {
        assert_eq!(shown(command), from_text, "{command}");
    }
    let streamed = shown("trascii out | tdiff --short | sed -n 's/.*enter//p'");
    assert!(streamed.len() == from_text.len() && streamed.contains("ns::parse"));
    let chosen = json(
        &scratch,
        "hist out --short --func 'ns::parse(char const*)' --json",
    );
    assert_eq!(chosen["count"], 1);
}

#[test]
fn strict_refuses_a_trace_that_is_empty_or_damaged_or_lost_events() {
    let mut script = Script::new();
    script
        .leaf("f", 5)
        .add("lost", 0, "")
        .gap(100, 0)
        .leaf("f", 5);
    let scratch = folder_with(&script.lines);
    script.add("lost", 4, "").leaf("f", 5);
    model::save(&scratch, "lossy", &model::encode(&script.lines, 700, 2));
    scratch.sh("head -c -30 out.cpu0 > torn.cpu0").ok();
    for reader in ["hist", "hist --func f", "trascii", "trview -o x.svg"] {
        scratch.sh(format!("{reader} out --strict")).ok();
        scratch.sh(format!("{reader} lossy")).ok();
        (scratch.sh(format!("{reader} lossy --strict"))).fails(1, "--strict: 4 events were lost");
        (scratch.sh(format!("{reader} torn --strict"))).fails(1, "--strict: the trace is damaged");
    }
    for reader in ["hist --strict", "tdiff --strict"] {
        scratch.sh(format!("trascii out | {reader}")).ok();
        (scratch.sh(format!("trascii lossy | {reader}"))).fails(1, "--strict: 4 events");
        (scratch.sh(format!("trascii out | head -c -12 | {reader}"))).fails(1, "damaged");
        (scratch.sh(format!("echo '#' | {reader}"))).fails(1, "--strict: the trace has no events");
    }
}

#[test]
fn filters_that_leave_nothing_are_noticed() {
    let mut script = Script::new();
    script.enter("handle").leaf("parse", 5).exit();
    let scratch = folder_with(&script.lines);
    for reader in ["hist", "trascii", "trview -o x.svg"] {
        for filter in ["--tid 1", "--since 100s", "--hide ALL"] {
            (scratch.sh(format!("{reader} out {filter} --strict"))).fails(1, "pass the filters");
        }
    }
    for reader in ["hist --tree", "hist --callers", "hist", "trascii"] {
        let command = format!("{reader} out --func handle --hide '!parse'");
        scratch
            .sh(&command)
            .ok_saying("--hide drops `handle` itself");
        assert_eq!(scratch.sh(command + " --hide '!handle'").ok().stderr, "");
    }
}
