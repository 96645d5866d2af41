//! What `tracer listen` receives.

#![no_main]

use trtools_tracer::datagram::{HEADER_BYTES, Header, decode};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = decode(input);
    // A fuzzer can't guess the checksum, so the input is also sealed as a count and calls.
    let Some((&count, body)) = input.split_first() else {
        return;
    };
    let header = Header {
        calls: count.into(),
        ..Header::default()
    };
    let mut datagram = [&[0; HEADER_BYTES], body].concat();
    header.seal(&mut datagram);
    if let Ok((_, calls)) = decode(&datagram) {
        let mut again = vec![0; HEADER_BYTES];
        for call in &calls {
            assert!(!call.to_string().contains(char::is_control));
            call.encode(&mut again);
        }
        header.seal(&mut again);
        assert_eq!(decode(&again), Ok((header, calls)));
    }
});
