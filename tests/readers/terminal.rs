//! `hist` on a terminal.

use crate::model::{Script, body, folder_with};
use trtools_testkit::require;

#[test]
fn every_table_fits_and_keeps_each_functions_own_name() {
    require!("script");
    const NAME: &str = "bool storage::engine::Table<std::vector<int, std::allocator<int> > >::\
                        InsertIntoMemtable(storage::engine::Options const&, int)";
    let mut script = Script::new();
    for time in [10, 10, 9000] {
        script.enter("main");
        (0..30).for_each(|level| _ = script.enter(&format!("ns::level{level}()")));
        script
            .enter(NAME)
            .with(&format!("key=\"{}\"", "k".repeat(200)));
        script.leaf("copy", 1).wait(time).end("tail");
        (0..=30).for_each(|_| _ = script.exit());
    }
    let scratch = folder_with(&script.lines);
    for width in [64, 80, 132] {
        for (flags, expected) in [
            ("out", "InsertIntoMemtable"),
            ("out --sort min --per-thread", " min "),
            ("out --func main --tree", "InsertIntoMemtable"),
            ("out --func main --worst 1", "InsertIntoMemtable"),
            ("out --func copy --callers", "InsertIntoMemtable"),
            ("out --func *Memtable --by key", "kkk.."),
            ("--compare out out --sort p99", "InsertIntoMemtable"),
        ] {
            let command = format!(
                "script -qec 'stty cols {width} rows 24; set -f; hist {flags} 2>&-' /dev/null"
            );
            let text = scratch.sh(command).ok().stdout;
            let mut lines = text.lines().filter(|line| !line.contains("Its events"));
            assert!(
                lines.all(|line| line.chars().count() <= width),
                "{width}\n{text}"
            );
            let table = if expected.starts_with(' ') {
                text.clone()
            } else {
                body(&text).concat()
            };
            assert!(table.contains(expected), "{width}\n{text}");
        }
    }
    assert!(scratch.sh("hist out").ok().stdout.contains(NAME));
}

#[test]
fn a_verdict_on_calls_keeps_their_numbers_in_view() {
    require!("script");
    let mut script = Script::new();
    for _ in 0..1234 {
        script.leaf(
            "storage::engine::Table::InsertIntoMemtable(int)",
            script.time / 1000 + 10,
        );
    }
    let scratch = folder_with(&script.lines);
    scratch.sh("trascii out | head -n 203 > before").ok();
    for sort in ["total", "p99"] {
        let hist = format!("hist --compare before out --sort {sort}");
        let text = scratch
            .sh(format!(
                "script -qec 'stty cols 80 rows 24; {hist}' /dev/null"
            ))
            .ok()
            .stdout;
        let row = body(&text)[0];
        let parts = [" 100   1234 ", "called more", "InsertIntoMemtable"];
        assert!(
            row.len() <= 80 && parts.iter().all(|it| row.contains(it)),
            "{text}"
        );
    }
}
