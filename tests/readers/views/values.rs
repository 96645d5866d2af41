//! Arguments, results and notes in each of the outputs. They are a program's bytes, and must stay text.

use super::decoded_by_protoc;
use crate::oracle;
use crate::viewer::saved;
use serde_json::{Value, json};
use trtools_format::annotation::{Annotation, VALUES};
use trtools_format::trace::layout::end_chunk;
use trtools_format::trace::{
    Call, ChunkBuilder, Effort, Ending, FileHeader, Function, OriginLog, Packer, Run, Thread,
};
use trtools_testkit::{Scratch, require};

/// 2027-01-15T08:00:00Z.
pub const START: u64 = 1_800_000_000_000_000_000;
/// A string as trace text has it, and as other formats do.
const SPELLED: &str = r#""</script><img src=x> \"'\\ \n\u{0}\u{1b} é \xff".."#;
pub const AWKWARD: &str = "</script><img src=x> \"'\\ \n\0\x1b é \\xff..";

/// Writes `OUT.cpu0`. Each event is a time, the function that begins or `""` for an end, and its values.
pub fn record(scratch: &Scratch, out: &str, origin: &OriginLog, events: &[(u64, &str, &[&str])]) {
    let (mut builder, mut table, mut open) = (ChunkBuilder::default(), Vec::new(), Vec::new());
    let (tid, pid, name) = (8, 7, "server".into());
    let run = Run {
        thread: Thread { tid, pid, name },
        next_call: 1,
        ..Run::default()
    };
    builder.start_run(events[0].0, &run);
    for &(time, name, values) in events {
        for text in values {
            builder.annotate(&Annotation::on_next_event(&VALUES, text));
        }
        if name.is_empty() {
            let (function, depth) = (open.pop().unwrap(), open.len() as u32);
            let number = u64::from(function) + 1;
            builder.end(time, Ending::Exit, function, Call { number, depth }, &table);
        } else {
            open.push(table.len() as u32);
            table.push(Function {
                name: name.into(),
                module: "/bin/server".into(),
                ..Function::default()
            });
            builder.enter(time, table.len() as u32 - 1, &table);
        }
    }
    let header = FileHeader {
        cpu: 0,
        clock: 0,
        recording: 0xabc,
        start_unix_ns: START,
    };
    let parts = [
        header.encode(),
        origin.chunks_after(0).0,
        builder.finish(&mut Packer::new().unwrap(), Effort::Full).1,
        end_chunk(events[events.len() - 1].0, &[0]),
    ];
    scratch.write(format!("{out}.cpu0"), parts.concat());
}

/// A trace in which `main` never ends, and calls `lookup` twice.
pub fn with_values() -> Scratch {
    let (scratch, origin) = (Scratch::new(), OriginLog::default());
    origin.note_command("web<1>", &["./server", "a b\n</script>"]);
    origin.note_module("/bin/server", "00ff");
    let key = format!("key={SPELLED} \"a b\"=?");
    let events: [(_, _, &[&str]); 5] = [
        (1000, "main", &["argc=1"]),
        (2000, "lookup", &[&key]),
        (
            9000,
            "",
            &["note=\"one\" key=2", "note=\"two\" ended=1 ret=-1"],
        ),
        (2_000_010_000, "lookup", &[]),
        (2_000_011_000, "", &[]),
    ];
    record(&scratch, "out", &origin, &events);
    scratch
}

#[test]
fn text_has_the_values_and_on_request_the_origin_and_the_time_of_day() {
    let scratch = with_values();
    let tidy = |command| -> Vec<String> {
        let text = scratch.sh(command).ok().stdout;
        let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        text.lines().skip(2).map(words).collect()
    };
    let mut expected = vec![
        "# host web<1>".to_owned(),
        r"# command ./server 'a b\n</script>'".into(),
        "# module 00ff /bin/server".into(),
        "# wall 1.000 2027-01-15T08:00:00.000001Z".into(),
        "# thread 8 pid 7 server".into(),
        "1.000 0 8 1 enter main # argc=1".into(),
        format!("2.000 0 8 2 enter lookup # key={SPELLED} \"a b\"=?"),
        r#"9.000 0 8 2 exit lookup # note="one" key=2 note="two" ended=1 ret=-1"#.into(),
        "# wall 2000010.000 2027-01-15T08:00:02.000010Z".into(),
        "2000010.000 0 8 3 enter lookup".into(),
        "2000011.000 0 8 3 exit lookup".into(),
    ];
    assert_eq!(tidy("trascii out --wall"), expected);
    expected.retain(|line| !line.starts_with('#') || line.starts_with("# thread"));
    assert_eq!(tidy("trascii out"), expected);
    let csv = |command| scratch.sh(command).ok().stdout;
    assert_eq!(
        csv("trascii out --wall | hist --csv"),
        csv("hist out --csv")
    );
}

#[test]
fn timelines_have_an_argument_for_each_value() {
    require!("protoc");
    let scratch = with_values();
    let found = oracle::json(&scratch, "trview out -o - --format json");
    let events = found["traceEvents"].as_array().unwrap().iter();
    let arguments = events
        .filter(|it| it["ph"] != "M")
        .map(|it| it["args"].clone());
    assert_eq!(
        Value::from_iter(arguments),
        json!([
            {"argc": "1"},
            {"key": AWKWARD, "a b": "?"},
            {"note": "one", "key#2": "2", "note#2": "two", "ended#2": "1", "ret": "-1"},
            null,
            null,
            {"ended": "unfinished"},
        ])
    );
    let decoded = decoded_by_protoc(&scratch);
    let decoded = Vec::from_iter(decoded.split_whitespace()).join(" ");
    for (name, value) in [
        (
            "key",
            r#"</script><img src=x> \"\'\\ \n\000\033 \303\251 \\xff.."#,
        ),
        ("note#2", "two"),
        ("ret", "-1"),
    ] {
        let wanted = format!("string_value: \"{value}\" name: \"{name}\"");
        assert!(decoded.contains(&wanted), "{wanted} in {decoded}");
    }
}

#[test]
fn the_report_shows_the_values_of_single_calls() {
    let report = saved(&with_values(), "");
    let values = format!(r#"key={SPELLED} "a b"=? note="one" key=2 note="two" ended=1 ret=-1"#);
    assert_eq!(report["calls"]["2"]["values"], values);
    let origin = r"web<1>$ ./server 'a b\n</script>'";
    assert_eq!(report["head"]["about"]["origin"], origin);
}
