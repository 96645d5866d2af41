//! A kind of each scope, made up where need be, goes from a trace file to text, and through text again.

use super::*;
use crate::events::Source;
use crate::text::{self, EventWriter};
use crate::trace::layout::end_chunk;
use crate::trace::{
    Call, ChunkBuilder, Effort, Ending, FileHeader, Function, Packer, Reader, Recording, Run,
    Start, Thread,
};

pub static NAP: AnnotationKind = AnnotationKind::new(1001, "nap", Scope::OneThread);
pub static BELL: AnnotationKind = AnnotationKind::new(1002, "bell", Scope::Moment);
/// It is missing from [`KINDS`], as a later release's kind would be.
static UNKNOWN: AnnotationKind = AnnotationKind::new(1004, "unknown", Scope::Event);

const TEXT: &str = r#"# thread 7 pid 7 prog
       1.000    0      7      1  enter   f  # n=1 s="a:1  # b"
# bell 1.500 one\nline
# stall 2.000 3.000
       2.000    0      7      2  enter     f  # n=2
       2.000    0      7      2  exit      f
# nap 7 3.000 4.000
       5.000    0      7      1  exit    f  # ret=0
# nap 7 6.000 7.000
"#;

fn recorded(start: Start) -> Reader {
    let table = [Function {
        name: "f".into(),
        ..Function::default()
    }];
    let (tid, pid, name) = (7, 7, "prog".into());
    let run = Run {
        thread: Thread { tid, pid, name },
        next_call: 1,
        ..Run::default()
    };
    let tag = |text| Annotation::on_next_event(&VALUES, text);
    let call = |number, depth| Call { number, depth };
    let mut builder = ChunkBuilder::default();
    builder.start_run(1000, &run);
    builder.annotate(&tag("n=1"));
    builder.annotate(&Annotation::on_next_event(&UNKNOWN, "skipped"));
    builder.annotate(&tag(r#"s="a:1  # b""#));
    builder.enter(1000, 0, &table);
    builder.annotate(&Annotation::on_moment(&BELL, 1500, "one\nline"));
    builder.annotate(&tag("n=2"));
    builder.stall(&(2000..3000));
    builder.enter(2000, 0, &table);
    builder.end(2000, Ending::Exit, 0, call(2, 1), &table);
    let mut packer = Packer::new().unwrap();
    let first = builder.finish(&mut packer, Effort::Full).1;
    builder.start_run(2000, &run);
    builder.stall(&(2000..3000));
    builder.annotate(&Annotation::on_thread(&NAP, 7, 3000..4000));
    builder.annotate(&tag("ret=0"));
    builder.end(5000, Ending::Exit, 0, call(1, 0), &table);
    builder.annotate(&Annotation::on_thread(&NAP, 7, 6000..7000));
    let second = builder.finish(&mut packer, Effort::Full).1;

    let header = FileHeader {
        cpu: 0,
        clock: 0,
        recording: 1,
        start_unix_ns: 0,
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let bytes = [header.encode(), first, second, end_chunk(7000, &[0])];
    std::fs::write(&file, bytes.concat()).unwrap();
    Reader::new(Recording::open(&[file.path().into()]).unwrap(), start, true).unwrap()
}

/// The text of the events that `keep` accepts, placed and written one event at a time.
fn printed(mut source: impl Source, keep: impl Fn(&Event) -> bool) -> String {
    let (mut events, mut warnings, mut placer) = (Vec::new(), Vec::new(), Placer::default());
    let mut more = true;
    while more {
        more = source.read(&mut events, &mut warnings).unwrap();
        (source.annotations().iter()).for_each(|each| placer.add(each.clone()));
    }
    assert_eq!(warnings, [""; 0]);
    events.retain(keep);
    let mut out = Vec::new();
    let mut writer = EventWriter::new(&mut out);
    for batch in events.chunks(1).chain([&[][..]]) {
        let placed = placer.place(batch, batch.last().map_or(u64::MAX, |last| last.time));
        (writer.write_annotated(batch, &placed, source.catalog(), |_| None)).unwrap();
    }
    writer.flush().unwrap();
    let text = String::from_utf8(out).unwrap();
    text.splitn(3, '\n').last().unwrap().to_owned()
}

#[test]
fn every_scope_is_read_from_a_file_and_an_unknown_kind_is_skipped() {
    assert_eq!(printed(recorded(Start::At(0)), |_| true), TEXT);
}

#[test]
fn every_scope_is_read_from_text_and_an_unknown_kind_is_skipped() {
    // Text carries no depths.
    let expected = TEXT.replace("     f", "   f");
    let located = TEXT.replace(" f", " f  # x=y/a.c:3");
    for text in [TEXT, &located] {
        let text = format!("# unknown 7 1.000 2.000\n# nap time\n{text}");
        let reader = text::Reader::new(text.as_bytes(), String::new());
        assert_eq!(printed(reader, |_| true), expected);
    }
}

#[test]
fn what_concerns_only_dropped_events_is_dropped_with_them() {
    let kept = |line: &&str| !line.contains("2.000");
    let expected: String = TEXT.split_inclusive('\n').filter(kept).collect();
    let text = printed(recorded(Start::At(0)), |event| event.call == 1);
    assert_eq!(text, expected);
}

#[test]
fn skimming_leaves_an_annotation_on_its_own_event() {
    assert_eq!(
        printed(recorded(Start::WithOpenCalls(9000)), |_| true),
        TEXT
    );
}

#[test]
fn no_two_kinds_share_a_number_or_a_word() {
    for (at, kind) in KINDS.iter().enumerate() {
        for other in &KINDS[..at] {
            assert!(kind.number != other.number && kind.word != other.word);
        }
    }
}
