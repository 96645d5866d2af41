//! `trview -o X.parquet`, read by DuckDB.

use super::values::{AWKWARD, START, record, with_values};
use crate::model::{self, Script, folder_with};
use crate::oracle::{self, nanoseconds};
use serde_json::{Value, json};
use trtools_format::trace::OriginLog;
use trtools_testkit::{Scratch, repository, require};

/// Where `make test` puts it.
const DUCKDB: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/../python/duckdb/__init__.py");

/// The rows of the last statement.
fn query(scratch: &Scratch, sql: &str) -> Value {
    scratch.write("query.sql", sql);
    let folder = DUCKDB.trim_end_matches("duckdb/__init__.py");
    let script = "import duckdb, json; print(json.dumps(duckdb.execute(open('query.sql').read()).fetchall()))";
    oracle::json(
        scratch,
        &format!("PYTHONPATH='{folder}' python3 -c \"{script}\""),
    )
}

#[test]
fn a_row_has_all_that_is_known_of_a_call() {
    require!(DUCKDB);
    let scratch = with_values();
    scratch.sh("trview out.cpu0 -o a.parquet").ok();
    let columns = query(
        &scratch,
        "SELECT string_agg(column_name, ' ') FROM (DESCRIBE 'a.parquet')",
    );
    let names = "recording host pid tid thread call parent depth module function start_ns \
                 duration_ns self_ns ending values";
    assert_eq!(columns, json!([[names]]));
    let row = |call, parent: Value, function, start, length: Value, ending, values: Value| {
        let (depth, start) = (u32::from(call > 1), START + start);
        json!([
            "out-0000000000000abc",
            "web<1>",
            7,
            8,
            "server",
            call,
            parent,
            depth,
            "/bin/server",
            function,
            start,
            length,
            length,
            ending,
            values
        ])
    };
    let values = json!({
        "key": AWKWARD, "a b": "?", "note": "one", "key#2": "2", "note#2": "two", "ended": "1", "ret": "-1"
    });
    let none = || Value::Null;
    assert_eq!(
        query(&scratch, "FROM 'a.parquet' ORDER BY call"),
        json!([
            row(
                1,
                none(),
                "main",
                1000,
                none(),
                "unfinished",
                json!(r#"{"argc":"1"}"#)
            ),
            row(
                2,
                json!(1),
                "lookup",
                2000,
                json!(7000),
                "exit",
                json!(values.to_string())
            ),
            row(
                3,
                json!(1),
                "lookup",
                2_000_010_000,
                json!(1000),
                "exit",
                none()
            ),
        ])
    );
    let key = query(
        &scratch,
        "SELECT values->>'key' FROM 'a.parquet' WHERE call = 2",
    );
    assert_eq!(key, json!([[AWKWARD]]));
    scratch
        .sh("trview out --since 9s -o - --format parquet > a.parquet")
        .ok();
    assert_eq!(
        query(&scratch, "SELECT count(*) FROM 'a.parquet'"),
        json!([[0]])
    );
    (scratch.sh("trview out -o /dev/full --format parquet")).fails(1, "cannot write /dev/full");
}

#[test]
fn the_sums_equal_those_of_hist() {
    require!(DUCKDB);
    // These fill more than one group of rows, with names in runs and out of them.
    let mut many = Script::new();
    for call in 0..280_000 {
        let function = if call % 5000 < 1000 { 0 } else { call % 300 };
        many.leaf(&format!("f{function}"), 1 + call % 1000);
    }
    for lines in [model::random(19, 8000, true), many.lines] {
        let scratch = folder_with(&lines);
        let table = oracle::json(&scratch, "trview out -o a.parquet && hist out --json");
        let mut rows = table["functions"].as_array().unwrap().clone();
        rows.sort_by_key(|row| row["name"].as_str().unwrap().to_owned());
        let figures = rows.iter().map(|row| {
            let [own, most] = ["self_us", "max_us"].map(|key| nanoseconds(&row[key]));
            json!([row["name"], row["calls"], own, most])
        });
        let sql = "SELECT function, count(*), sum(self_ns), max(duration_ns) FROM 'a.parquet'
                   WHERE ending <> 'unfinished' GROUP BY function ORDER BY function";
        assert!(rows.len() > 5 && query(&scratch, sql) == Value::from_iter(figures));
    }
}

#[test]
fn the_manuals_query_finds_a_fleets_slowest_requests() {
    require!(DUCKDB);
    let scratch = Scratch::new();
    // The snapshots share an id and the numbers of their calls, and the last repeats the first.
    for (out, host, slow) in [
        ("a.snap1", "web1", 70),
        ("a.snap2", "web1", 50),
        ("a.snap10", "web1", 70),
        ("b", "web2", 90),
    ] {
        let (origin, key) = (OriginLog::default(), format!("key=\"user:{slow}\""));
        origin.note_command(host, &["./server"]);
        let events: [(_, _, &[&str]); 10] = [
            (0, "handle", &[]),
            (9, "", &[]),
            (10, "handle", &[&key]),
            (11, "parse", &[]),
            (13, "", &[]),
            (13, "parse", &[]),
            (16, "", &[]),
            (20, "sync", &[]),
            (slow, "", &[]),
            (slow + 10, "", &[]),
        ];
        record(&scratch, out, &origin, &events);
        (scratch.sh(format!(
            "mkdir -p calls; trview {out} -o calls/{out}.parquet"
        )))
        .ok();
    }
    let page = std::fs::read_to_string(repository().join("docs/fleet.md")).unwrap();
    let blocks = page.split("```sql\n").skip(1);
    let sql = String::from_iter(
        blocks
            .map(|block| block.split("```").next().unwrap())
            .take(2),
    );
    let rows = [
        ("web2", "b", 90),
        ("web1", "a.snap1", 70),
        ("web1", "a.snap2", 50),
    ];
    let rows = rows.into_iter().flat_map(|(host, out, slow)| {
        let recording = format!("{out}-0000000000000abc");
        let values = json!({"key": format!("user:{slow}")}).to_string();
        [("sync", 1, slow - 20), ("parse", 2, 5)].map(|(callee, calls, time)| {
            json!([host, recording, 2, slow, values, callee, calls, time])
        })
    });
    assert_eq!(query(&scratch, &sql), Value::from_iter(rows));
}
