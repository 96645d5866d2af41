//! Trace files: decoded, skimmed, paired, and written as text that must read back.

#![no_main]

use trtools_format::events::Event;
use trtools_format::text::{self, EventWriter};
use trtools_format::trace::layout::{CHUNK_MAGIC, ChunkHeader, FILE_MAGIC, FileHeader, chunk};
use trtools_format::trace::{Reader, Recording, Start};
use trtools_fuzz::{MemoryFile, Reading};

/// A fuzzer can't guess checksums. So input that doesn't begin as a file does is
/// cut at each chunk's magic number, and the pieces become sound chunks' payloads.
fn with_checksums(mut input: &[u8]) -> Vec<u8> {
    if input.starts_with(&FILE_MAGIC) {
        return input.to_vec();
    }
    let header = FileHeader {
        cpu: 0,
        clock: 0,
        recording: 1,
        start_unix_ns: 0,
    };
    let mut file = header.encode();
    let header = ChunkHeader {
        kind: chunk::EVENTS,
        ..ChunkHeader::default()
    };
    while !input.is_empty() {
        let next = input.windows(4).position(|bytes| bytes == CHUNK_MAGIC);
        let end = next.unwrap_or(input.len());
        file.extend(header.encode(&input[..end]));
        input = input.get(end + CHUNK_MAGIC.len()..).unwrap_or_default();
    }
    file
}

fn read(file: &MemoryFile, start: Start) -> Option<Reading> {
    Reading::of(Reader::new(Recording::open(&[file.path()]).ok()?, start, false).ok()?)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = MemoryFile::new(&with_checksums(input));
    let Some(whole) = read(&file, Start::At(0)) else {
        return;
    };
    whole.check_pairing();

    let skimmed = read(&file, Start::WithOpenCalls(u64::MAX)).unwrap();
    if !whole.warnings.iter().any(|text| text.contains("malformed")) {
        let mut all = whole.events.iter();
        assert!(
            skimmed
                .events
                .iter()
                .all(|event| all.any(|each| each == event))
        );
    }

    let mut written = Vec::new();
    let mut writer = EventWriter::new(&mut written);
    writer
        .write(&whole.events, &whole.catalog, |_| None)
        .unwrap();
    writer.flush().unwrap();
    let again = Reading::of(text::Reader::new(&written[..], String::new())).unwrap();
    let essence = |event: &Event| (event.time, event.call, event.kind);
    assert!(
        again
            .events
            .iter()
            .map(essence)
            .eq(whole.events.iter().map(essence))
    );
});
