//! Values in `hist` and `tdiff`.

use crate::model::{Script, body, folder_with};
use crate::oracle::json;
use serde_json::{Value, json};
use trtools_testkit::Scratch;

const HISTS: [&str; 3] = [
    "hist out",
    "trascii out | hist",
    "trascii out | tdiff | hist",
];

fn lookups() -> Scratch {
    let mut script = Script::new();
    for (key, time) in [
        (r#""a \"b\"""#, 1000),
        (r#""=x\n""#, 9000),
        (r#""a \"b\"""#, 3000),
    ] {
        script.enter("lookup").with(&format!("key={key} flags=3"));
        script
            .enter("hash")
            .with("key=0")
            .wait(time)
            .exit()
            .with("ret=5");
        script
            .exit()
            .with(if time > 5000 { "ret=-1" } else { "ret=0" });
        if time > 2000 {
            script
                .with(r#"note="miss""#)
                .with(r#"note="retry" note="miss""#);
        }
    }
    folder_with(&script.leaf("lookup", 500).lines)
}

fn groups(table: &Value) -> Value {
    let rows = table["groups"].as_array().unwrap().iter();
    rows.map(|row| json!([row["value"], row["calls"], row["total_us"]]))
        .collect()
}

#[test]
fn by_gives_a_row_for_each_argument_result_or_note() {
    let scratch = lookups();
    for hist in HISTS {
        let by = |label| {
            groups(&json(
                &scratch,
                &format!("{hist} --func lookup --json --by {label}"),
            ))
        };
        assert_eq!(
            by("key"),
            json!([
                ["=x\n", 1, 9.0],
                ["a \"b\"", 2, 4.0],
                ["[no value]", 1, 0.5]
            ])
        );
        assert_eq!(
            by("ret"),
            json!([["-1", 1, 9.0], ["0", 2, 4.0], ["[no value]", 1, 0.5]])
        );
        assert_eq!(
            by("note"),
            json!([
                ["miss", 2, 12.0],
                ["retry", 2, 12.0],
                ["[no value]", 2, 1.5]
            ])
        );
    }
    let text = scratch.sh("hist out --func lookup --by key").ok().stdout;
    assert!(body(&text)[0].ends_with(r#"9.00us  "=x\n""#), "{text}");
    let csv = scratch
        .sh("hist out --func lookup --by key --csv")
        .ok()
        .stdout;
    assert!(csv.contains("\n\"'=x\n\",1,"), "{csv}");
    (scratch.sh("hist out --func lookup --by kye")).fails(1, "they have flags, key, note, ret");
}

#[test]
fn values_past_the_limit_share_a_row() {
    let calls = r#"seq 300000 | awk '{ print $1, 0, 7, $1, "enter f  # n=" $1 % 290000; print $1 + 1, 0, 7, $1, "exit f" }'"#;
    let command = format!("{calls} | (ulimit -d 60000; hist --func f --by n --json --top 2)");
    let streams = Scratch::new().sh(command).ok_saying("first 10000 values");
    let table: Value = serde_json::from_str(&streams.stdout).unwrap();
    assert_eq!(
        groups(&table),
        json!([["[other values]", 280_000, 280_000.0], ["1", 2, 2.0]])
    );
    assert_eq!(
        json!([table["cut"], table["groups"][0]["is_value"]]),
        json!([true, false])
    );
}

#[test]
fn tdiff_and_the_heading_of_a_slow_call_carry_values() {
    let scratch = lookups();
    for tdiff in ["tdiff", "tdiff --short --hide hash"] {
        let text = scratch
            .sh(format!("trascii out | {tdiff} | tr -s ' '"))
            .ok()
            .stdout;
        let exit = r#" 9.000 0 7 3 exit lookup # ret=-1 note="miss" note="retry" note="miss""#;
        assert!(
            text.contains(exit) && text.contains(r#"lookup # key="=x\n" flags=3"#),
            "{text}"
        );
    }
    for hist in HISTS {
        let text = scratch
            .sh(format!("{hist} --func lookup --worst 1"))
            .ok()
            .stdout;
        assert!(
            text.contains(r#"the median, with key="=x\n" flags=3 ret=-1 note="miss""#),
            "{text}"
        );
        let found = json(&scratch, &format!("{hist} --func lookup --worst 4 --json"));
        assert_eq!(
            found["worst"][0]["values"][0],
            json!({"label": "key", "value": "=x\n"})
        );
        assert_eq!(found["worst"][0]["values"].as_array().unwrap().len(), 6);
        assert_eq!(found["worst"][3]["values"], json!([]));
    }
}
