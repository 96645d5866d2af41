//! Torn, corrupt and mismatched trace files.

use crate::model::{self, assert_lines};
use trtools_format::trace::layout::{ChunkHeader, FileHeader};
use trtools_testkit::Scratch;

#[test]
fn damage_costs_only_the_chunks_that_it_touches() {
    let (lines, scratch) = (model::random(12, 1500, true), Scratch::new());
    let files = model::encode(&lines, 60, 1);
    model::save(&scratch, "out", &files);
    let victim = &files[&1];
    for seed in 0..240 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let (mut bytes, size) = (victim.bytes.clone(), victim.bytes.len());
        let start = dice.usize(..[FileHeader::BYTES, size, size][seed as usize % 3]);
        let mut hit = start..size.min(start + dice.usize(1..[2, 600][seed as usize % 2]));
        match seed / 60 {
            0 | 1 => bytes[hit.clone()]
                .iter_mut()
                .for_each(|byte| *byte ^= dice.u8(1..)),
            2 if start > FileHeader::BYTES => drop(bytes.drain(hit.clone())),
            _ => {
                bytes.truncate(start);
                hit.end = size;
            }
        }
        scratch.write("out.cpu1", bytes);
        let touched =
            (victim.chunks.iter()).filter(|(span, _)| span.start < hit.end && hit.start < span.end);
        let missing: Vec<usize> = touched.flat_map(|(_, lines)| lines.clone()).collect();
        let sound = (lines.iter().enumerate()).filter(|(at, _)| !missing.contains(at));
        let text = scratch
            .sh("trascii out")
            .ok_saying("warning: out.cpu1: ")
            .stdout;
        assert_lines(&text, sound.map(|(_, line)| line), &format!("seed {seed}"));
    }
}

#[test]
fn a_warning_says_what_is_missing() {
    let (lines, scratch) = (model::random(12, 1500, false), Scratch::new());
    let mut files = model::encode(&lines, 60, 1);
    let victim = files.get_mut(&0).unwrap();
    let (span, inside) = victim.chunks[2].clone();
    victim.bytes[span.end - 1] ^= 1;
    model::save(&scratch, "out", &files);
    let [first, last] = [inside[0], inside[59]].map(|at| model::micros(lines[at].time));
    for command in ["trascii out", "hist out"] {
        let message = format!("missing: 60 events from {first} to {last} us");
        scratch.sh(command).ok_saying(&message);
    }
    // The chunk is skipped unread, so its damage goes unnoticed.
    let since = lines[inside[59]].time + 1;
    let later = scratch.sh(format!("trascii out --since {since}ns")).ok();
    assert_lines(
        &later.stdout,
        lines.iter().filter(|line| line.time >= since),
        "--since",
    );
    assert_eq!(later.stderr, "");
    let slower = format!("trascii out --slower 1us --since {}ns", since + 1000);
    assert_eq!(scratch.sh(slower).ok().stderr, "");
    scratch
        .sh("rm out.cpu12; trascii out")
        .ok_saying("out.cpu12 is missing");
}

#[test]
fn nonsense_under_a_good_checksum_breaks_no_reader() {
    let (lines, scratch) = (model::random(12, 400, true), Scratch::new());
    let file = &model::encode(&lines, 30, 1)[&0];
    let mut noticed = 0;
    for seed in 0..60 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut bytes = file.bytes[..FileHeader::BYTES].to_vec();
        for (span, _) in &file.chunks {
            let mut payload = file.bytes[span.start + ChunkHeader::BYTES..span.end].to_vec();
            let at = dice.usize(..payload.len());
            payload[at] = [0, 255, dice.u8(..8), dice.u8(..)][dice.usize(..4)];
            let header = ChunkHeader {
                kind: 1,
                ..ChunkHeader::default()
            };
            bytes.extend(header.encode(&payload));
        }
        scratch.write("out.cpu0", bytes);
        let all = "trascii out | tdiff | hist; hist out --func ALL --worst 2 || test $? = 1
            trascii out --func f1 --slower 1us";
        noticed += u32::from(scratch.sh(all).ok().stderr.contains("is malformed"));
    }
    assert!(noticed > 30, "{noticed}");
}

#[test]
fn unknown_chunks_are_skipped_and_a_later_format_is_refused() {
    let (lines, scratch) = (model::random(12, 400, true), Scratch::new());
    let mut files = model::encode(&lines, 30, 1);
    let bytes = &mut files.get_mut(&0).unwrap().bytes;
    let unknown = ChunkHeader {
        kind: 99,
        ..ChunkHeader::default()
    }
    .encode(b"news");
    bytes.splice(FileHeader::BYTES..FileHeader::BYTES, unknown);
    let mut later = bytes.clone();
    model::save(&scratch, "out", &files);
    let streams = scratch.sh("trascii out").ok();
    assert_lines(&streams.stdout, &lines, "an unknown chunk");
    assert_eq!(streams.stderr, "");

    later[8] = 2;
    let checksum = crc32fast::hash(&later[..36]);
    later[36..40].copy_from_slice(&checksum.to_le_bytes());
    scratch.write("later", later);
    scratch
        .sh("trascii later")
        .fails(1, "later is in trace format 2");
}

#[test]
fn files_of_two_runs_are_refused_together() {
    let (lines, scratch) = (model::random(12, 400, false), Scratch::new());
    model::save(&scratch, "a", &model::encode(&lines, 30, 1));
    model::save(&scratch, "b", &model::encode(&lines, 30, 2));
    for command in [
        "trascii a.cpu0 b.cpu1",
        "hist a b",
        "cp b.cpu1 a.cpu1; trascii a",
    ] {
        assert_eq!(
            scratch
                .sh(command)
                .fails(1, "are from different runs")
                .stdout,
            ""
        );
    }
    scratch
        .sh("cp b.cpu0 copy; trascii b copy")
        .fails(1, "both hold CPU 0");
}
