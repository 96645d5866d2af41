//! Trace text: the quick parser against the general one, then the pairing.

#![no_main]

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

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let mut lines = LineReader::new(text, String::new());
    while lines.read(&mut Vec::new(), &mut Checker).unwrap_or(false) {}
    if let Some(reading) = Reading::of(Reader::new(text, String::new())) {
        reading.check_pairing();
    }
});
