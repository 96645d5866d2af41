//! Random programs, whose true calls are known, against what replay makes of their events.

use super::*;
use crate::catalog::TailCall;
use crate::scale::Scale;
use crate::store::Destination;
use trtools_format::events::{Kind, Source};
use trtools_format::pattern::Selection;
use trtools_format::trace::{FileHeader, Function, Reader, Recording, cpu_files};
use trtools_runtime::layout::{ENTER, EXIT, JUMP, TAIL};

const FUNCTIONS: u32 = 6;

/// A thread that makes random calls. Function N is at address 100 N.
struct Program {
    random: fastrand::Rng,
    /// The stack pointer, and the functions that share it through tail calls.
    frames: Vec<(u64, Vec<u32>)>,
    events: Vec<Event>,
    expected: Vec<(Kind, u32, u32)>,
    time: u32,
}

impl Program {
    fn emit(&mut self, index: u32, kind: u32, sp: u64, code: u32) {
        self.time += [0, 9, 20, 700][self.random.usize(..4)];
        self.events.push(Event {
            place: (sp | u64::from(code) << STACK_BITS).into(),
            time: self.time.into(),
            word: (index << KIND_BITS | kind).into(),
        });
    }

    fn expect(&mut self, kind: Kind, function: u32) {
        let depth: usize = self.frames.iter().map(|(_, chain)| chain.len()).sum();
        self.expected.push((kind, function, depth as u32));
    }

    fn enter(&mut self, sp: u64, function: u32) {
        self.emit(function, ENTER, sp, 100 * function);
        self.expect(Kind::Enter, function);
        match self.frames.last_mut() {
            Some((top, chain)) if *top == sp => chain.push(function),
            _ => self.frames.push((sp, vec![function])),
        }
    }

    fn end_frame(&mut self, kind: Kind) {
        while let Some(function) = self.frames.last_mut().unwrap().1.pop() {
            self.expect(kind, function);
        }
        self.frames.pop();
    }

    fn step(&mut self) {
        // 0 is a function that is not traced.
        let (callee, target) = (
            self.random.u32(1..=FUNCTIONS),
            self.random.u32(..=FUNCTIONS),
        );
        let Some((sp, function)) = self
            .frames
            .last()
            .map(|(sp, chain)| (*sp, chain[chain.len() - 1]))
        else {
            return self.enter(1 << 30, callee);
        };
        match self.random.u8(..20) {
            0..8 => self.enter(sp - 64, callee),
            8..14 => {
                self.emit(function, EXIT, sp, 0);
                self.end_frame(Kind::Exit);
            }
            choice @ 14..19 => {
                match choice % 2 {
                    0 => self.emit(function * (FUNCTIONS + 1) + target, TAIL, sp, 0),
                    _ => self.emit(function, JUMP, sp, 100 * target),
                }
                match target {
                    0 => self.end_frame(Kind::Tail),
                    _ => self.enter(sp, target),
                }
            }
            _ => {
                // A longjmp, and a call from where it lands.
                let landing = self.random.usize(..self.frames.len());
                let sp = self.frames[landing].0;
                while self.frames.len() > landing {
                    self.end_frame(Kind::Unwind);
                }
                self.enter(sp, callee);
            }
        }
    }
}

/// Function N has symbol N, and every function jumps to every symbol.
fn catalog() -> Catalog {
    let mut catalog = Catalog::new(Selection::default(), Vec::new());
    for index in 1..=FUNCTIONS {
        catalog.functions.push(Function {
            name: index.to_string(),
            ..Function::default()
        });
        catalog.shapes.push(Shape {
            symbols: vec![index],
            ..Shape::default()
        });
    }
    catalog.enabled_symbols = (0..=FUNCTIONS).map(|symbol| symbol > 0).collect();
    catalog.tail_calls = (0..=FUNCTIONS)
        .flat_map(|function| (0..=FUNCTIONS).map(move |target| TailCall { function, target }))
        .collect();
    catalog
}

#[test]
fn calls_come_out_as_they_were_made_however_the_events_arrive() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut program = Program {
            random: random.fork(),
            frames: Vec::new(),
            events: Vec::new(),
            expected: Vec::new(),
            time: 0,
        };
        (0..3000).for_each(|_| program.step());
        while !program.frames.is_empty() {
            program.end_frame(Kind::Unwind);
        }

        let folder = tempfile::tempdir().unwrap();
        let out = folder.path().join("out");
        let header = FileHeader {
            cpu: 0,
            clock: 0,
            recording: 1,
            start_unix_ns: 0,
        };
        let store = Store::new(Destination::check(&out).unwrap(), header, 3, None).unwrap();
        let mut replay = Replay::new(catalog(), store);
        let id = ThreadId {
            image: 1,
            pid: 1,
            tid: 1,
        };
        let stamps = Stamps {
            epoch: Scale::nanoseconds(0).epoch(0),
            now: 1 << 40,
            switch_until: 0,
        };
        let (mut rest, mut cpu) = (&program.events[..], 0);
        while !rest.is_empty() {
            let batch = &rest[..random.usize(1..=1 << (seed % 10)).min(rest.len())];
            let writer = Writer {
                id,
                cpu,
                thread_pointer: 0,
                resumes: 0,
            };
            rest = &rest[replay.take(&writer, 0, batch, stamps)..];
            if random.u8(..20) == 0 {
                replay.store.flush(0, 0);
            }
            // A pointer's target is not known to be traced until it has once been seen to be.
            if batch[batch.len() - 1].word.load(Relaxed) & KIND != JUMP {
                cpu = random.u32(..3);
            }
        }
        replay.end_thread(id, 1 << 32);
        replay.store.finish(1 << 32, 0);

        let recording = Recording::open(&cpu_files(&out).unwrap()).unwrap();
        let mut reader = Reader::new(recording, trtools_format::trace::Start::At(0), true).unwrap();
        let (mut found, mut open, mut events) = (Vec::new(), Vec::new(), Vec::new());
        let (mut more, mut warnings) = (true, Vec::new());
        while more {
            more = reader.read(&mut events, &mut warnings).unwrap();
            for event in events.drain(..) {
                let function = reader.catalog().label(event.function).parse().unwrap();
                found.push((event.kind, function, event.depth));
                match event.kind {
                    Kind::Enter => open.push(event.call),
                    _ => assert_eq!(open.pop(), Some(event.call), "seed {seed}"),
                }
            }
        }
        assert!(
            found == program.expected && warnings.is_empty(),
            "seed {seed}"
        );
    }
}
