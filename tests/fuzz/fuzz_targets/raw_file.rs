//! A board's raw file. Whatever it holds, the trace that is made of it must read back whole.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary, Unstructured};
use trtools_format::varint;
use trtools_fuzz::program::{Module, Move, Name, Program};
use trtools_fuzz::{MemoryFile, Reading};
use trtools_runtime::collector::*;
use trtools_runtime::layout::STACK_BITS;

#[derive(Arbitrary, Debug)]
enum Entry {
    /// An event, after this change of time.
    Event(Move, i8),
    LateEvent(Move, i64),
    Module(Module),
    /// A thread and its process and image, or a module's greeting from them.
    Thread(u8, u8, u8, Name, bool),
    Writer(u8, u16, u8),
    /// Any other tag, with its first operands.
    Other(u8, Vec<u8>, Option<u64>),
}

/// Writes entries as the board's collector does.
#[derive(Default)]
struct Encoder {
    bytes: Vec<u8>,
    program: Program,
    thread: u8,
    stack: u64,
}

impl Encoder {
    fn put<T: Into<u64>>(&mut self, numbers: impl IntoIterator<Item = T>) {
        (numbers.into_iter()).for_each(|number| varint::put(&mut self.bytes, number.into()));
    }

    fn put_event(&mut self, next: Move, delay: i64) {
        let zigzag = |change: i64| (change << 1 ^ change >> 63) as u64;
        if let Some((word, place)) = self.program.make(self.thread, next) {
            let stack = place % (1 << STACK_BITS);
            let drop = stack as i64 - std::mem::replace(&mut self.stack, stack) as i64;
            let (tag, code) = (RAW_EVENT + u64::from(word), place >> STACK_BITS);
            self.put([tag, zigzag(delay), zigzag(drop), code]);
        }
    }

    fn put_entry(&mut self, entry: Entry) {
        match entry {
            Entry::Event(next, delay) => self.put_event(next, delay.into()),
            Entry::LateEvent(next, delay) => self.put_event(next, delay),
            Entry::Module(module) => {
                let section = module.encode();
                self.put([RAW_MODULE, 0, section.len() as u64]);
                self.bytes.extend(&section);
                self.program.load(&section);
            }
            Entry::Thread(tid, pid, image, name, greets) => {
                match greets {
                    true => self.put([RAW_HELLO as u8, image, pid, tid]),
                    false => self.put([RAW_THREAD as u8, tid, pid, image, 0]),
                }
                varint::put_text(&mut self.bytes, name.text());
            }
            Entry::Writer(tid, cpu, resumes) => {
                self.thread = tid;
                self.put([RAW_WRITER, tid.into(), cpu.into(), resumes.into()]);
            }
            Entry::Other(tag, operands, last) => {
                self.put([u64::from(tag) % RAW_EVENT]);
                self.put(operands);
                self.put(last);
            }
        }
    }

    fn take_block(&mut self) -> Vec<u8> {
        let bytes = std::mem::take(&mut self.bytes);
        let header = [bytes.len() as u32, crc32fast::hash(&bytes)].map(u32::to_le_bytes);
        [header.as_flattened(), &bytes].concat()
    }
}

/// A fuzzer can't guess checksums. So input that doesn't begin as a file does chooses entries.
fn with_checksums(input: &[u8]) -> arbitrary::Result<Vec<u8>> {
    if input.starts_with(&RAW_MAGIC) {
        return Ok(input.to_vec());
    }
    let (zero, module, entries): (u64, Module, Vec<Entry>) =
        Arbitrary::arbitrary_take_rest(Unstructured::new(input))?;
    let mut encoder = Encoder::default();
    encoder.put([RAW_START, 0, zero, 1]);
    let start = encoder.take_block();
    encoder.put([RAW_THREAD, 0, 0, 0, 0, 0, RAW_WRITER, 0, 0, 0]);
    encoder.put_entry(Entry::Module(module));
    (entries.into_iter()).for_each(|entry| encoder.put_entry(entry));
    let version = (RAW_VERSION as u32).to_le_bytes();
    Ok([&RAW_MAGIC[..], &version, &start, &encoder.take_block()].concat())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = MemoryFile::new(&with_checksums(input).unwrap_or_default());
    if let Ok(recording) = trtools_replay::raw::open(&file.path()) {
        Reading::of_recorded(recording).check_numbers();
    }
});
