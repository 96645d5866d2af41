//! Traces of the coarse clock: no reader gives a duration that a stall hides.

use crate::model::{Script, body, folder_with};
use crate::oracle::{json, row};
use serde_json::json;
use trtools_testkit::Scratch;

/// A stall from 3 to 53 us, which `main` spans. One `work` ends in it, `hidden`
/// lies within it, and another `work` begins in it.
fn stalled() -> Scratch {
    let mut script = Script::new();
    script
        .enter("main")
        .leaf("work", 2000)
        .enter("work")
        .wait(1000);
    script.add("stall", 53_000, "").exit().cpu = 1;
    script
        .add("stall", 53_000, "")
        .leaf("hidden", 0)
        .leaf("work", 60_000);
    script.leaf("work", 4000).exit();
    folder_with(&script.lines)
}

#[test]
fn text_has_the_stall_once_and_tdiff_measures_nothing_in_it() {
    let scratch = stalled();
    let text = scratch.sh("trascii out | tdiff").ok().stdout;
    let parts = Vec::from_iter(text.split("# stall 3.000 53.000\n"));
    let differences = |part| {
        let columns = |line: &str| Vec::from_iter(line.split_whitespace())[1..3].join(" ");
        Vec::from_iter(body(part).into_iter().map(columns)).join(", ")
    };
    assert_eq!(
        Vec::from_iter(parts.into_iter().map(differences)),
        [
            "0.000 -, 0.000 -, 2.000 2.000, 0.000 -",
            "- -, - -, - -, - -, - -, 0.000 -, 4.000 4.000, 0.000 67.000"
        ]
    );
    assert!(
        !scratch
            .sh("trascii out --since 60us")
            .ok()
            .stdout
            .contains("stall")
    );
    let slow = scratch.sh("trascii out --slower 10us").ok().stdout;
    assert!(body(&slow).len() == 2 && !slow.contains("work\n"), "{slow}");
}

#[test]
fn hist_counts_the_calls_and_leaves_out_their_times() {
    let scratch = stalled();
    for hist in [
        "hist out",
        "trascii out | hist",
        "trascii out | tdiff | hist",
    ] {
        let table = json(&scratch, &format!("{hist} --json"));
        let figures = |name| {
            json!(["calls", "stalled", "total_us", "min_us"].map(|key| &row(&table, name)[key]))
        };
        assert_eq!(figures("main"), json!([1, 0, 67.0, 67.0]));
        assert_eq!(figures("work"), json!([4, 2, 6.0, 2.0]));
        assert_eq!(figures("hidden"), json!([1, 1, null, null]));
        for flags in ["--func work --worst 9", "--from enter:work --to exit:work"] {
            let found = json(&scratch, &format!("{hist} --json {flags}"));
            let figures = json!(["count", "stalled", "max_us"].map(|key| &found[key]));
            assert_eq!(figures, json!([2, 2, 4.0]));
            assert!(
                found["worst"]
                    .as_array()
                    .is_none_or(|worst| worst.len() == 2)
            );
        }
        assert!(scratch.sh(hist).ok().stdout.contains("# [stalled] 3 calls"));
    }
    let page = scratch.sh("trview out -o - --format html").ok().stdout;
    assert!(page.contains(r#""stalled":3"#));
}
