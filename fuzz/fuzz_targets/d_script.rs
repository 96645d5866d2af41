//! D scripts: compiled, and if that succeeds, run with every clause firing twice.

#![no_main]

use trtools_dlang::{Firing, Options, Probe, Session, Source, compile};

/// A thread whose memory is readable only near zero.
struct Thread;

impl Firing for Thread {
    fn argument(&mut self, index: usize) -> u64 {
        [64, 5, u64::MAX, 0][index % 4]
    }

    fn pid(&self) -> u32 {
        std::process::id()
    }

    fn tid(&self) -> u32 {
        std::process::id()
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        let readable = buffer.iter_mut().zip(address..4096);
        readable
            .map(|(byte, address)| *byte = address as u8)
            .count()
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let script = Source::script("input", text.to_owned());
    let Ok(program) = compile(&[script], &["7".to_owned()], Options::default()) else {
        return;
    };
    let descriptions = program.descriptions().iter().enumerate();
    let ordinary: Vec<usize> = descriptions
        .filter_map(|(at, it)| (!it.is_special()).then_some(at))
        .collect();
    let (mut session, out) = (Session::new(program, Thread.pid()), &mut std::io::sink());
    let [provider, module, function, name] = ["pid1", "a.out", "main", "entry"].map(String::from);
    let probe = session.enable(
        Probe {
            provider,
            module,
            function,
            name,
        },
        &ordinary,
    );
    session.begin(&mut Thread, out).unwrap();
    for _ in 0..2 {
        session.fire(probe, &mut Thread, out).unwrap();
    }
    session.end(&mut Thread, out).unwrap();
});
