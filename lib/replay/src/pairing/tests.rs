//! Random programs, whose true calls are known, against what replay makes of their events.

use super::*;
use crate::catalog::TailCall;
use crate::scale::Scale;
use crate::store::{Destination, Notice};
use fastrand::Rng;
use std::path::Path;
use trtools_format::events::{self, Kind, Source};
use trtools_format::pattern::Selection;
use trtools_format::trace::{FileHeader, Function, Reader, Recording, Start, cpu_files};
use trtools_runtime::layout::{ENTER, EXIT, JUMP, TAIL};

const FUNCTIONS: u32 = 6;
const CPUS: u32 = 3;
const THREADS: u32 = 3;
/// The most tail calls in a row that nest, as the manual gives it.
const LONGEST_CHAIN: usize = 64;

/// What a thread does besides calls, tail calls and `longjmp`.
#[derive(Clone, Copy, PartialEq)]
enum Habit {
    None,
    DropsEvents,
    HasCoroutine,
}

/// What a hook wrote.
#[derive(Default)]
struct Written {
    event: (u32, u64),
    lost_before: u32,
    /// Whether the trace is exact only if the thread's next event follows on the same CPU.
    keeps_cpu: bool,
    /// When and where the thread was found to have run it.
    time: u32,
    cpu: u32,
}

/// A line that the trace must have.
struct Expected {
    kind: Kind,
    /// For `lost`, the count.
    function: u32,
    depth: u32,
    /// Counts the thread's calls from 1; 0 if the beginning was lost.
    call: usize,
    /// The index of the event whose time it has.
    cause: usize,
}

struct Frame {
    sp: u64,
    running: u32,
    /// The calls that share it through tail calls and whose entries were not lost, with their functions.
    chain: Vec<(usize, u32)>,
}

#[derive(Default)]
struct MachineStack {
    top: u64,
    base_depth: u32,
    frames: Vec<Frame>,
}

impl MachineStack {
    fn depth(&self) -> u32 {
        let chains = self.frames.iter().map(|frame| frame.chain.len() as u32);
        self.base_depth + chains.sum::<u32>()
    }
}

/// A thread that makes random calls. Function N is at address 100 N, and 0 is not traced.
#[derive(Default)]
struct Program {
    stack: MachineStack,
    other_stack: MachineStack,
    is_in_coroutine: bool,
    calls: usize,
    lost: u32,
    written: Vec<Written>,
    expected: Vec<Expected>,
}

impl Program {
    fn random(random: &mut Rng, tid: u32, habit: Habit) -> Self {
        let mut program = Self::default();
        program.stack.top = u64::from(tid) << 32;
        program.other_stack.top = u64::from(tid) << 24;
        program.enter(program.stack.top, 1);
        for _ in 0..1000 {
            let is_over = program.is_in_coroutine && program.stack.frames.is_empty();
            match (random.u8(..30), habit) {
                (choice, Habit::HasCoroutine) if choice < 3 || is_over => program.switch_stacks(),
                (0, Habit::DropsEvents) => program.drop_events(random),
                _ => {}
            }
            program.step(random);
        }
        // A coroutine that is left suspended is another thread's to resume, so it is run to its end.
        for _ in 0..2 {
            while program.is_in_coroutine && !program.stack.frames.is_empty() {
                program.exit();
            }
            program.switch_stacks();
        }
        if program.is_in_coroutine {
            program.switch_stacks();
        }
        program.unwind_to(0);
        program
    }

    fn write(&mut self, index: u32, kind: u32, sp: u64, code: u32) {
        self.written.push(Written {
            event: (
                index << KIND_BITS | kind,
                sp | u64::from(code) << STACK_BITS,
            ),
            lost_before: std::mem::take(&mut self.lost),
            // A pointer's target is not known to be traced until it has once been seen to be.
            keeps_cpu: kind == JUMP,
            ..Written::default()
        });
    }

    /// Expects a line at the time of the next event to be written.
    fn expect(&mut self, kind: Kind, (call, function): (usize, u32)) {
        self.expected.push(Expected {
            kind,
            function,
            depth: if kind == Kind::Lost {
                0
            } else {
                self.stack.depth()
            },
            call,
            cause: self.written.len(),
        });
    }

    fn frame(&mut self) -> &mut Frame {
        self.stack.frames.last_mut().unwrap()
    }

    fn enter(&mut self, sp: u64, function: u32) {
        if self.stack.frames.last().is_none_or(|top| top.sp != sp) {
            self.stack.frames.push(Frame {
                sp,
                running: function,
                chain: Vec::new(),
            });
        }
        self.calls += 1;
        let call = (self.calls, function);
        self.expect(Kind::Enter, call);
        self.write(function, ENTER, sp, 100 * function);
        self.frame().running = function;
        self.frame().chain.push(call);
    }

    fn end_frame(&mut self, kind: Kind) {
        while let Some(call) = self.frame().chain.pop() {
            self.expect(kind, call);
        }
        self.stack.frames.pop();
    }

    /// The running function is about to leave. Returns it and its stack pointer.
    fn leave(&mut self, kind: Kind) -> (u32, u64) {
        let (running, sp) = (self.frame().running, self.frame().sp);
        if self.frame().chain.is_empty() {
            self.expect(kind, (0, running));
        }
        (running, sp)
    }

    fn exit(&mut self) {
        let (running, sp) = self.leave(Kind::Exit);
        self.end_frame(Kind::Exit);
        self.write(running, EXIT, sp, 0);
    }

    fn jump(&mut self, target: u32, is_direct: bool) {
        let (running, sp) = self.leave(Kind::Tail);
        let closes_caller = self.frame().chain.len() > LONGEST_CHAIN;
        if target == 0 {
            self.end_frame(Kind::Tail);
        } else if closes_caller {
            let caller = self.frame().chain.pop().unwrap();
            self.expect(Kind::Tail, caller);
        }
        match is_direct {
            true => self.write(running * (FUNCTIONS + 1) + target, TAIL, sp, 0),
            false => self.write(running, JUMP, sp, 100 * target),
        }
        self.written.last_mut().unwrap().keeps_cpu |= closes_caller;
        if target != 0 {
            self.enter(sp, target);
        }
    }

    fn unwind_to(&mut self, frames: usize) {
        while self.stack.frames.len() > frames {
            self.end_frame(Kind::Unwind);
        }
    }

    fn switch_stacks(&mut self) {
        self.is_in_coroutine ^= true;
        if self.is_in_coroutine && self.other_stack.frames.is_empty() {
            self.other_stack.base_depth = self.stack.depth();
        }
        std::mem::swap(&mut self.stack, &mut self.other_stack);
    }

    fn drop_events(&mut self, random: &mut Rng) {
        let (written, expected, calls) = (self.written.len(), self.expected.len(), self.calls);
        (0..random.u8(1..9)).for_each(|_| self.step(random));
        self.lost = self.written.drain(written..).count() as u32;
        self.expected.truncate(expected);
        self.calls = calls;
        self.expect(Kind::Lost, (0, self.lost));
        (self.stack.frames.iter_mut()).for_each(|frame| frame.chain.clear());
    }

    fn step(&mut self, random: &mut Rng) {
        let callee = random.u32(1..=FUNCTIONS);
        let Some(sp) = self.stack.frames.last().map(|frame| frame.sp) else {
            return self.enter(self.stack.top, callee);
        };
        match random.u8(..200) {
            0..80 => self.enter(sp - 64, callee),
            80..140 => self.exit(),
            140..190 => self.jump(random.u32(..=FUNCTIONS), random.bool()),
            190 => (0..LONGEST_CHAIN + 3).for_each(|_| self.jump(callee, random.bool())),
            _ => {
                // A longjmp, and a call from where it lands.
                let landing = random.usize(..self.stack.frames.len());
                let sp = self.stack.frames[landing].sp;
                self.unwind_to(landing);
                self.enter(sp, callee);
            }
        }
    }
}

/// Function N has symbol N, and every function jumps to every symbol.
fn catalog() -> SlotCatalog {
    let mut catalog = SlotCatalog::new(Selection::default(), Vec::new());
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

/// A recording whose files are `out`, and whose stamps are nanoseconds.
fn begin(out: &Path) -> (Replay, Stamps) {
    let header = FileHeader {
        cpu: 0,
        clock: 0,
        recording: 1,
        start_unix_ns: 0,
    };
    let store = Store::reporting_to(
        Notice::print,
        Destination::check(out).unwrap(),
        header,
        CPUS as usize,
        None,
    )
    .unwrap();
    let replay = Replay::new(catalog(), store);
    let stamps = Stamps {
        epoch: Scale::nanoseconds(0).epoch(0),
        now: 1 << 40,
        switch_until: u64::MAX,
    };
    (replay, stamps)
}

/// Has the threads take turns of up to `longest_turn` events on any CPU, and records them as `out`.
/// Events are at least `least_step` nanoseconds apart.
fn record(
    programs: &mut [Program],
    random: &mut Rng,
    longest_turn: usize,
    least_step: u32,
    out: &Path,
) {
    let (mut replay, stamps) = begin(out);
    let mut running: Vec<_> = (1..).zip(programs).map(|(tid, it)| (tid, it, 0)).collect();
    let (mut turn, mut cpu, mut time, mut keeps_cpu) = (0, 0, 0, false);
    while !running.is_empty() {
        if !keeps_cpu && random.bool() {
            (turn, cpu) = (random.usize(..running.len()), random.u32(..CPUS));
        }
        let (tid, program, next) = &mut running[turn];
        let rest = &mut program.written[*next..];
        let unbroken = 1 + rest[1..]
            .iter()
            .take_while(|it| it.lost_before == 0)
            .count();
        let batch = &mut rest[..random.usize(1..=longest_turn).min(unbroken)];
        let stamp = |written: &mut Written| {
            time += [least_step, 9, 20, 700][random.usize(..4)];
            (written.time, written.cpu, keeps_cpu) = (time, cpu, written.keeps_cpu);
            Event {
                place: written.event.1.into(),
                time: time.into(),
                word: written.event.0.into(),
            }
        };
        let events: Vec<_> = batch.iter_mut().map(stamp).collect();
        let writer = Writer {
            id: ThreadId {
                image: 1,
                pid: 1,
                tid: *tid,
            },
            cpu,
            thread_pointer: 0,
            resumes: 0,
        };
        let taken = replay.take(&writer, batch[0].lost_before, &events, stamps);
        assert_eq!(taken, events.len());
        *next += taken;
        if *next == program.written.len() {
            time += 1;
            replay.end_thread(writer.id, time.into());
            program.written.push(Written {
                time,
                cpu,
                ..Written::default()
            });
            running.swap_remove(turn);
            (turn, keeps_cpu) = (0, false);
        }
        if random.u8(..20) == 0 {
            replay.store.flush(0, 0);
        }
    }
    replay.store.finish(time.into(), 0);
}

fn read(out: &Path) -> (Vec<events::Event>, events::Catalog) {
    let recording = Recording::open(&cpu_files(out).unwrap()).unwrap();
    let mut reader = Reader::new(recording, Start::At(0), true).unwrap();
    let (mut all, mut warnings, mut more) = (Vec::new(), Vec::new(), true);
    while more {
        let mut batch = Vec::new();
        more = reader.read(&mut batch, &mut warnings).unwrap();
        all.append(&mut batch);
    }
    assert_eq!(warnings, [""; 0]);
    (all, reader.catalog().clone())
}

fn check(habit: Habit) {
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let program = |tid| Program::random(random, tid, habit);
        let mut programs: Vec<_> = (1..=THREADS).map(program).collect();
        let folder = tempfile::tempdir().unwrap();
        let out = folder.path().join("out");
        // A switch moves an event on by a nanosecond, rather than leave it at the time of the one before.
        let least_step = u32::from(habit == Habit::HasCoroutine);
        record(&mut programs, random, 1 << (seed % 10), least_step, &out);

        let (events, catalog) = read(&out);
        let mut all_numbers = FxHashSet::default();
        for (tid, program) in (1..).zip(&programs) {
            let mut found = (events.iter()).filter(|it| catalog.thread(it.thread).tid == tid);
            let mut numbers = vec![0];
            for (at, it) in program.expected.iter().enumerate() {
                let event = found.next().unwrap();
                if event.kind == Kind::Enter {
                    assert!(all_numbers.insert(event.call), "seed {seed}");
                    numbers.push(event.call);
                }
                let (function, call) = match event.kind {
                    Kind::Lost => (event.call as u32, 0),
                    _ => (catalog.label(event.function).parse().unwrap(), event.call),
                };
                let (place, cause) = (
                    (event.time as u32, event.cpu.into()),
                    &program.written[it.cause],
                );
                assert_eq!(
                    (event.kind, function, event.depth, Some(&call), place),
                    (
                        it.kind,
                        it.function,
                        it.depth,
                        numbers.get(it.call),
                        (cause.time, cause.cpu)
                    ),
                    "seed {seed}, thread {tid}, line {at}"
                );
            }
            assert_eq!(found.next(), None, "seed {seed}");
        }
    }
}

#[test]
fn calls_come_out_as_they_were_made_however_the_events_arrive() {
    check(Habit::None);
}

#[test]
fn no_call_is_paired_across_a_gap() {
    check(Habit::DropsEvents);
}

#[test]
fn a_coroutine_keeps_its_calls_open_while_it_is_suspended() {
    check(Habit::HasCoroutine);
}

#[test]
fn a_handler_just_out_of_reach_does_not_take_later_calls_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let (mut replay, stamps) = begin(&out);
    replay.unknown_image.switches_stacks = true;
    // Function 2 is a handler, below a signal frame of over 4K.
    let made = [
        (1, ENTER, 0),
        (2, ENTER, 4200),
        (2, EXIT, 4200),
        (3, ENTER, 200),
        (3, EXIT, 200),
        (1, EXIT, 0),
    ];
    let events = made.map(|(function, kind, below): (u32, u32, u64)| Event {
        place: ((1 << 30) - below).into(),
        time: 1.into(),
        word: (function << KIND_BITS | kind).into(),
    });
    let id = ThreadId {
        image: 1,
        pid: 1,
        tid: 1,
    };
    let writer = Writer {
        id,
        cpu: 0,
        thread_pointer: 0,
        resumes: 0,
    };
    assert_eq!(replay.take(&writer, 0, &events, stamps), events.len());
    replay.store.finish(1, 0);
    let calls = Vec::from_iter(read(&out).0.iter().map(|event| event.call));
    assert_eq!(calls, [1, 2, 2, 3, 3, 1]);
}

#[test]
fn a_new_name_shows_without_a_later_event_and_outlasts_polling() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let (mut replay, stamps) = begin(&out);
    replay.thread_name = |_, _| Some("kernel's".into());
    let id = |tid| ThreadId {
        image: 1,
        pid: 1,
        tid,
    };
    replay.rename_thread(id(2), "early");
    for tid in 1..=3 {
        let events = [ENTER, EXIT].map(|kind| Event {
            place: (u64::from(tid) << 30).into(),
            time: 1.into(),
            word: (1 << KIND_BITS | kind).into(),
        });
        let writer = Writer {
            id: id(tid),
            cpu: tid - 1,
            thread_pointer: 0,
            resumes: 0,
        };
        replay.take(&writer, 0, &events, stamps);
    }
    assert_eq!(replay.welcome(1, 1, b"library", 0, false), []);
    replay.rename_thread(id(1), "running");
    replay.rename_thread(id(3), "ended");
    replay.refresh_names();
    replay.refresh_names();
    replay.end_thread(id(3), 2);
    replay.settle();
    replay.store.finish(2, 0);
    let catalog = read(&out).1;
    let threads = catalog.threads.iter().map(|it| &it.thread);
    let latest = std::collections::BTreeMap::from_iter(threads.map(|it| (it.tid, &*it.name)));
    assert!(latest.into_values().eq(["running", "early", "ended"]));
}
