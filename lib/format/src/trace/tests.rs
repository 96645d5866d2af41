//! Random names and times come back from a file, wherever its chunks fill up.
//! `tests/readers` does the same for threads that move among CPUs, through `trascii`.

use super::layout::end_chunk;
use super::*;
use crate::events::{Kind, Source};
use fastrand::Rng;

/// An event, with its function's index in the table.
type Line = (u64, Kind, u64, u32, u32);

/// A number of any length.
fn number(random: &mut Rng, bits: u32) -> u64 {
    random.u64(..) >> (64 - bits) >> random.u32(..bits)
}

fn text(random: &mut Rng, longest: usize) -> String {
    let length = random.usize(..=longest);
    (0..length).map(|_| random.char(..)).collect()
}

/// Makes random calls of each function in turn. Returns the chunks, and the events in them.
fn encode(
    random: &mut Rng,
    thread: &Thread,
    table: &[Function],
    events: usize,
) -> (Vec<Vec<u8>>, Vec<Line>) {
    let (mut builder, mut packer) = (ChunkBuilder::default(), Packer::new().unwrap());
    let (mut chunks, mut lines, mut open) = (Vec::new(), Vec::new(), Vec::new());
    let (mut time, mut next_call) = (number(random, 63), number(random, 63) + 1);
    for order in 0..events as u64 {
        time += number(random, 40) >> (32 * random.u32(..2));
        if builder.is_full() {
            chunks.push(builder.finish(&mut packer, Effort::Light).1);
        }
        let depth = open.len() as u32;
        if builder.is_empty() {
            let thread = thread.clone();
            builder.start_run(
                time,
                &Run {
                    thread,
                    order,
                    next_call,
                    depth,
                },
            );
        }
        if depth > 0 && random.u8(..) < 127 {
            let ((number, function), depth) = (open.pop().unwrap(), depth - 1);
            let how = [Ending::Exit, Ending::Tail, Ending::Unwind][random.usize(..3)];
            builder.end(time, how, function, Call { number, depth }, table);
            lines.push((time, Kind::ALL[how as usize], number, depth, function));
        } else {
            let function = (next_call % table.len() as u64) as u32;
            builder.enter(time, function, table);
            lines.push((time, Kind::Enter, next_call, depth, function));
            open.push((next_call, function));
            next_call += 1;
        }
    }
    chunks.push(builder.finish(&mut packer, Effort::Full).1);
    (chunks, lines)
}

fn round_trip(seed: u64, functions: usize, longest_name: usize, events: usize) {
    let random = &mut Rng::with_seed(seed);
    let modules: [Arc<str>; 3] = std::array::from_fn(|_| text(random, 99).into());
    let table = Vec::from_iter((0..functions).map(|_| Function {
        name: text(random, longest_name),
        source: text(random, 2),
        shares_name: random.bool(),
        ordinal: number(random, 32) as u32,
        module: modules[random.usize(..3)].clone(),
    }));
    let thread = Thread {
        tid: random.u32(..),
        pid: random.u32(..),
        name: text(random, 15).into(),
    };
    let header = FileHeader {
        cpu: random.u16(..).into(),
        clock: random.u32(..),
        recording: random.u64(..),
        start_unix_ns: random.u64(..),
    };
    let (chunks, lines) = encode(random, &thread, &table, events);
    assert!(chunks.len() > 1, "no chunk filled up");
    let file = tempfile::NamedTempFile::new().unwrap();
    let bytes = [
        header.encode(),
        chunks.concat(),
        end_chunk(0, &[header.cpu]),
    ];
    std::fs::write(&file, bytes.concat()).unwrap();

    let recording = Recording::open(&[file.path().into()]).unwrap();
    assert_eq!(recording.files[0].1.header.as_ref(), Some(&header));
    let mut reader = Reader::new(recording, Start::At(0), true).unwrap();
    let (mut expected, mut events, mut warnings) = (lines.into_iter(), Vec::new(), Vec::new());
    let mut more = true;
    while more {
        more = reader.read(&mut events, &mut warnings).unwrap();
        let catalog = reader.catalog();
        for it in events.drain(..) {
            let (time, kind, call, depth, function) = expected.next().unwrap();
            assert_eq!(
                (it.time, it.kind, it.call, it.depth),
                (time, kind, call, depth)
            );
            assert_eq!(
                catalog.functions[it.function as usize].function,
                table[function as usize]
            );
            assert_eq!(
                (catalog.thread(it.thread), it.cpu.into()),
                (&thread, header.cpu)
            );
        }
    }
    assert_eq!((expected.next(), warnings), (None, Vec::new()));
}

#[test]
fn a_chunk_fills_with_events() {
    round_trip(1, 9, 9, layout::MAX_CHUNK_CODES + 1000);
}

#[test]
fn a_chunk_fills_with_functions_before_their_codes_run_out() {
    round_trip(2, 70_000, 2, 140_000);
}

#[test]
fn a_chunk_fills_with_names_before_it_is_too_large_to_read() {
    round_trip(3, 100, 100_000, 200);
}
