//! Random programs on 64 CPUs, recorded by one worker and by many.

use super::*;
use fastrand::Rng;
use rustc_hash::FxHashMap;
use trtools_format::annotation::{Annotation, Destination, WAIT};
use trtools_format::events::{Kind, Source};
use trtools_format::pattern::Selection;
use trtools_format::trace::{Function, Reader, Start, cpu_files};
use trtools_replay::catalog::{Shape, TailCall};
use trtools_replay::pairing::{ThreadId, Writer};
use trtools_runtime::layout::*;

const CPUS: u32 = 64;
const THREADS: u32 = 96;
const PROCESSES: u32 = 3;
const COROUTINES: u64 = 40;
const FUNCTIONS: u32 = 6;
const TURNS: usize = 3000;
const LONGEST_TURN: usize = 80;
/// No process has this id or a higher one, so `/proc` has no names for the threads.
const FIRST_ID: u32 = 1 << 23;

/// What a program does besides calls, jumps, `longjmp`, and moving from CPU to CPU.
#[derive(Clone, Copy, Default)]
struct Habits {
    coroutines: bool,
    /// Losses, pauses, waits, scribbles, and the ways to the collector that workers can't take.
    mishaps: bool,
    /// Whether many events have the same time.
    coarse_clock: bool,
}

#[derive(Default)]
struct Stack {
    top: u64,
    /// The running function of each frame.
    frames: Vec<u32>,
}

struct Thread {
    writer: Writer,
    stack: Stack,
    /// While it is in a coroutine.
    own_stack: Option<Stack>,
    /// The words and places of the events that it is about to write, last first.
    due: Vec<(u32, u64)>,
}

impl Thread {
    fn new(number: u32) -> Self {
        // The last few have the low bits of others' ids.
        let tid = FIRST_ID + number % (THREADS - 4) + number / (THREADS - 4) * THREAD_SLOTS;
        let process = number % PROCESSES;
        let id = ThreadId {
            image: 1 + process,
            pid: FIRST_ID + process,
            tid,
        };
        Self {
            writer: Writer {
                id,
                cpu: number % CPUS,
                thread_pointer: 0,
                resumes: 0,
            },
            stack: Stack {
                top: u64::from(1 + number) << 32,
                frames: Vec::new(),
            },
            own_stack: None,
            due: Vec::new(),
        }
    }

    /// Function N is at address 100 N, and 0 is not traced.
    fn next_event(&mut self, random: &mut Rng) -> (u32, u64) {
        if let Some(event) = self.due.pop() {
            return event;
        }
        let Stack { top, frames } = &mut self.stack;
        let event = |index: u32, kind, depth: usize, function: u32| {
            let sp = *top - 64 * depth as u64;
            (
                index << KIND_BITS | kind,
                sp | u64::from(100 * function) << STACK_BITS,
            )
        };
        let (choice, callee) = (random.u8(..100), random.u32(1..=FUNCTIONS));
        if choice == 0 && !frames.is_empty() {
            frames.truncate(random.usize(..frames.len()));
        }
        let depth = frames.len();
        let Some(running) = frames.pop_if(|_| choice >= 45 || depth > 40) else {
            frames.push(callee);
            return event(callee, ENTER, depth + 1, callee);
        };
        if choice < 90 {
            return event(running, EXIT, depth, 0);
        }
        let target = if choice < 92 { 0 } else { callee };
        if target != 0 {
            frames.push(target);
            self.due.push(event(target, ENTER, depth, target));
        }
        match random.u8(..if target == 0 { 20 } else { 2 }) {
            0 => event(running, JUMP, depth, target),
            _ => event(running * (FUNCTIONS + 1) + target, TAIL, depth, 0),
        }
    }

    /// Leaves its coroutine for any thread of the process to resume, or resumes one.
    fn switch_stacks(&mut self, suspended: &mut Vec<Stack>, random: &mut Rng) {
        if let Some(own) = self.own_stack.take() {
            suspended.push(std::mem::replace(&mut self.stack, own));
        } else {
            let next = suspended.swap_remove(random.usize(..suspended.len()));
            self.own_stack = Some(std::mem::replace(&mut self.stack, next));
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

fn choose_turn(thread: &mut Thread, habits: Habits, random: &mut Rng) -> Turn {
    if random.u8(..3) == 0 {
        thread.writer.cpu = random.u32(..CPUS);
    }
    let mut turn = Turn {
        writer: thread.writer,
        route: Route::Lane,
        lost: 0,
        waited: 0,
    };
    match random.u16(..600) {
        _ if !habits.mishaps => {}
        0..3 => turn.route = Route::Queue,
        3..6 => (turn.route, turn.writer.cpu) = (Route::OldLane, 0),
        6..12 => turn.route = Route::LaneAfterFailure,
        12..30 => turn.lost = random.u32(1..100),
        30..90 => turn.waited = random.u64(1..100_000),
        90..99 => {
            thread.writer.resumes += 1;
            (turn.writer.resumes, turn.waited) = (thread.writer.resumes, 1);
        }
        99..105 => thread.due.push((99 << KIND_BITS, thread.stack.top)),
        _ => {}
    }
    turn
}

/// Runs a random program. Returns its last event's time, and how many calls it made.
fn run(rehearsal: &mut Rehearsal, habits: Habits, random: &mut Rng) -> (u64, usize) {
    let mut threads = Vec::from_iter((0..THREADS).map(Thread::new));
    let coroutines = || {
        (1..=COROUTINES).map(|number| Stack {
            top: number << 24,
            frames: Vec::new(),
        })
    };
    let mut suspended = Vec::from_iter((0..PROCESSES).map(|_| Vec::from_iter(coroutines())));
    let (mut time, mut calls) = (0, 0);
    for _ in 0..TURNS {
        let number = random.u32(..THREADS);
        let thread = &mut threads[number as usize];
        let turn = choose_turn(thread, habits, random);
        let mut events = Vec::new();
        for _ in 0..random.usize(1..=LONGEST_TURN) {
            let rarity = if thread.own_stack.is_some() { 60 } else { 1000 };
            if habits.coroutines
                && thread.due.is_empty()
                && !thread.stack.frames.is_empty()
                && random.u16(..rarity) == 0
            {
                thread.switch_stacks(&mut suspended[(number % PROCESSES) as usize], random);
            }
            let (word, place) = thread.next_event(random);
            calls +=
                usize::from(word % (1 << KIND_BITS) == ENTER && word >> KIND_BITS <= FUNCTIONS);
            time += [1, 9, 20, 700][random.usize(..4)];
            let time = if habits.coarse_clock {
                time | 0xfffff
            } else {
                time
            };
            events.push(Stamped { time, word, place });
        }
        rehearsal.lanes.write(turn, &events);
        match random.u16(..1500) {
            0..4 => rehearsal.pass(),
            4 => rehearsal.do_chores(),
            _ => {}
        }
    }
    rehearsal.pass();
    (time | 0xfffff, calls)
}

/// What an event says, but for its call's number.
#[derive(Debug, PartialEq)]
struct Line {
    tid: u32,
    time: u64,
    cpu: u16,
    kind: Kind,
    /// For `lost`, the count.
    function: String,
    depth: u32,
    /// The index of the line that begins its call, if any does.
    entry: Option<usize>,
}

/// A trace's lines, thread by thread, and its annotations. No time is later than `end`.
fn read(out: &Path, end: u64) -> (Vec<Line>, Vec<Annotation>) {
    let recording = trace::Recording::open(&cpu_files(out).unwrap()).unwrap();
    let mut reader = Reader::new(recording, Start::At(0), true).unwrap();
    let (mut events, mut annotations, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let mut more = true;
    while more {
        let mut batch = Vec::new();
        more = reader.read(&mut batch, &mut warnings).unwrap();
        events.append(&mut batch);
        annotations.extend_from_slice(reader.annotations());
    }
    assert_eq!(warnings, [""; 0]);
    let catalog = reader.catalog();
    events.sort_by_key(|event| catalog.thread(event.thread).tid);
    annotations.sort_by_key(|it| (it.tid, it.times.start, it.times.end));
    let mut entries = FxHashMap::default();
    for (index, event) in events.iter().enumerate() {
        if event.kind == Kind::Enter {
            assert_eq!(
                entries.insert(event.call, index),
                None,
                "two calls have one number"
            );
        }
    }
    for annotation in &mut annotations {
        annotation.times = annotation.times.start.min(end)..annotation.times.end.min(end);
        if let Destination::Call(call) = &mut annotation.destination {
            *call = entries[call] as u64;
        }
    }
    let lines = events.iter().map(|event| {
        let is_lost = event.kind == Kind::Lost;
        Line {
            tid: catalog.thread(event.thread).tid,
            time: event.time.min(end),
            cpu: event.cpu,
            kind: event.kind,
            function: if is_lost {
                event.call.to_string()
            } else {
                catalog.label(event.function).into()
            },
            depth: event.depth,
            entry: (!is_lost && event.call != 0).then(|| entries[&event.call]),
        }
    });
    (lines.collect(), annotations)
}

/// Workers must take at least `least_share` of the events, or the comparison would show little.
fn compare(habits: Habits, least_share: f64) {
    let seeds = std::env::var("TRTOOLS_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let folder = tempfile::tempdir().unwrap();
        let out = folder.path().join("out");
        let [one, many] = [1, [2, 7, 64][seed as usize % 3]].map(|workers| {
            let mut rehearsal =
                Rehearsal::new((CPUS, 4), NonZeroUsize::new(workers), catalog(), &out).unwrap();
            let (end, calls) = run(&mut rehearsal, habits, &mut Rng::with_seed(seed));
            let share = rehearsal.work().events as f64 / (TURNS * LONGEST_TURN / 2) as f64;
            assert!(
                if workers == 1 {
                    share == 0.0
                } else {
                    share > least_share
                },
                "seed {seed}: {share}"
            );
            let (totals, waits) = rehearsal.finish();
            let (lines, annotations) = read(&out, end);
            assert_eq!(
                lines.iter().filter(|line| line.kind == Kind::Enter).count(),
                calls
            );
            let waits = waits.for_room;
            let marked = annotations.iter().filter(|it| *it.kind == WAIT);
            assert_eq!(waits.count as usize, marked.count());
            (
                lines,
                annotations,
                [totals.events, totals.lost, waits.nanoseconds],
            )
        });
        for (index, (one, many)) in one.0.iter().zip(&many.0).enumerate() {
            assert_eq!(one, many, "seed {seed}, line {index}");
        }
        for (one, many) in one.1.iter().zip(&many.1) {
            assert_eq!(one, many, "seed {seed}");
        }
        assert_eq!(
            (one.0.len(), one.1.len(), one.2),
            (many.0.len(), many.1.len(), many.2),
            "seed {seed}"
        );
    }
}

#[test]
fn workers_follow_threads_from_cpu_to_cpu() {
    compare(Habits::default(), 0.8);
}

#[test]
fn workers_keep_a_threads_order_where_times_are_equal() {
    compare(
        Habits {
            coarse_clock: true,
            ..Habits::default()
        },
        0.5,
    );
}

#[test]
fn workers_pair_coroutines_that_move_between_threads_as_one_does() {
    compare(
        Habits {
            coroutines: true,
            ..Habits::default()
        },
        0.1,
    );
}

#[test]
fn workers_mark_losses_and_waits_as_one_does_and_keep_the_queue_in_its_place() {
    compare(
        Habits {
            mishaps: true,
            ..Habits::default()
        },
        0.1,
    );
    compare(
        Habits {
            mishaps: true,
            coroutines: true,
            ..Habits::default()
        },
        0.05,
    );
}
