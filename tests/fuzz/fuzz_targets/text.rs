//! Trace text: the quick parser against the general one, a pipe against a file, then the pairing.

#![no_main]

use std::io::{self, Read};
use trtools_format::events::Event;
use trtools_format::text::{Fields, Line, LineReader, LineVisitor, Reader, parse_line};
use trtools_fuzz::Reading;

struct Checker;

impl LineVisitor for Checker {
    fn event(&mut self, text: &[u8], length: usize, fields: &Fields) {
        assert_eq!(text[length], b'\n');
        // The quick parser doesn't read `tdiff`'s columns, so they may hold anything.
        match parse_line(&text[..length]) {
            Ok(line) if fields.differences.is_empty() => {
                assert_eq!(line, Line::Event(fields.clone()))
            }
            general => assert!(general.is_ok() || !fields.differences.is_empty()),
        }
    }

    fn other(&mut self, _: &[u8]) {}
}

/// Gives a few bytes at a time, as a pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(37).read(buffer)
    }
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let mut lines = LineReader::new(text, String::new());
    while lines.read(&mut Vec::new(), &mut Checker).unwrap_or(false) {}
    let Some(whole) = Reading::of(Reader::new(text, String::new())) else {
        return;
    };
    whole.check_pairing();
    if let Some(piped) = Reading::of(Reader::new(Trickle(text), String::new())) {
        let essence = |event: &Event| (event.time, event.call, event.kind);
        assert!((piped.events.iter().map(essence)).eq(whole.events.iter().map(essence)));
    }
});
