//! D scripts: compiled, and if that succeeds, run with every clause firing twice.

#![no_main]

use std::sync::LazyLock;
use trtools_dlang::{Firing, Options, Probe, Session, Source, Symbol, compile};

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

    fn stack(&mut self, max_frames: usize) -> Vec<u64> {
        [5, 64, u64::MAX].into_iter().take(max_frames).collect()
    }

    fn symbol(&mut self, address: u64) -> Option<Symbol> {
        (address < 4096).then(|| Symbol {
            module: "a.out".into(),
            function: (address < 64).then(|| ("main".into(), address)),
        })
    }
}

/// The expressions of the manual, and numbers at the edges of each type.
static PHRASES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    const EDGES: &str = r#"0 1 -1 2 63 64 255 65536 0x7fffffff (-0x7fffffff-1) 0xffffffffu
        0x7fffffffffffffff (1L<<63) -1UL (char)-1 NULL "" "a/b" alloca(8) ustack() @ @a[1]"#;
    let quoted = include_str!("../../../docs/d-language.md").split('`');
    let quoted = quoted.skip(1).step_by(2).filter(|text| text.len() < 40);
    let names = quoted.flat_map(|text| [text, text.split('(').next().unwrap_or(text)]);
    names
        .chain(EDGES.split_whitespace().cycle().take(500))
        .collect()
});

// Few changes of bytes leave a script that parses. Most changes of a whole word do.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let mut pieces: Vec<_> = data[..size]
        .chunk_by(|a, b| is_word(a) && is_word(b))
        .collect();
    let words = Vec::from_iter((0..pieces.len()).filter(|&at| is_word(&pieces[at][0])));
    let (Some(&at), Some(&other)) = (random.choice(&words), random.choice(&words)) else {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    };
    pieces[at] = match random.u8(..4) {
        0 => return libfuzzer_sys::fuzzer_mutate(data, size, max_size),
        1 => pieces[other],
        _ => random.choice(&*PHRASES).unwrap().as_bytes(),
    };
    let changed = pieces.concat();
    let size = changed.len().min(max_size);
    data[..size].copy_from_slice(&changed[..size]);
    size
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    // That option would have another program read whatever files the input names.
    if text.contains("cpp") {
        return;
    }
    let script = Source::script("input", text.to_owned());
    let mut options = Options::default();
    options.set("argref").unwrap();
    let Ok(program) = compile(&[script], &["7".to_owned()], options) else {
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
    session.print_aggregations(out).unwrap();
});
