//! How lossless recording scales with its workers. Lua's events are captured once, and then
//! written to made-up lanes and drained with no program running. Only the draining is timed.

use crate::Settings;
use crate::programs::Program;
use crate::timing::{allowed_cpus, at_least, verdict};
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use trtools_collect::rehearsal::{Rehearsal, Route, Stamped, Turn, capture};
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::{ThreadId, Writer};

/// A lane's buffers, as in `tracex`.
const BUFFERS: usize = 64;
/// The events of each lane in a pass: half a lane, as under heavy load.
const PASS_EVENTS: usize = 1 << 17;
/// Two threads share each CPU, and take turns of this many events: about 0.4 ms.
const TURN_EVENTS: usize = 1 << 15;
/// In the middle of every so many passes, all threads move to the next CPU.
const PASSES_A_MOVE: usize = 8;
/// The passes that make the pages of the lanes and of the chunks, and are not timed.
const WARM_UP: usize = 3;
/// The events of all lanes in a run.
const EVENTS: usize = 1 << 27;
/// How often `tracex` does its chores.
const CHORES: Duration = Duration::from_millis(250);
/// No process has this id or a higher one.
const FIRST_ID: u32 = 1 << 23;
const SERIAL_LIMIT: f64 = 0.03;

/// One run. Its times are seconds for each call.
struct Drained {
    wall: f64,
    /// The part in which only one thread could work.
    serial: f64,
    /// The share of the events that workers left to the merge.
    merged: f64,
}

pub fn run(settings: &Settings) {
    let cpus = allowed_cpus().len();
    if cpus < 2 {
        return println!("not measured: it needs two CPUs");
    }
    let program = Program::lua();
    program.build_ours("gcc");
    let mut lua = program.scratch.command("sh");
    let command = format!("exec gcc/traced/a.out {} 48000", program.workload.arguments);
    let (catalog, events) = capture(lua.args(["-c", &command]).stdout(Stdio::null())).unwrap();
    let out = program.scratch.path("gcc/drained");

    let mut shapes = vec![(2, 1), (2, 2), (16, 1), (16, 2), (64, 1), (64, 2)];
    let more_workers = (2..=6)
        .map(|power| 1 << power)
        .filter(|&count| count <= cpus);
    shapes.extend(more_workers.map(|workers| (64, workers)));
    let mut runs = Vec::from_iter(shapes.iter().map(|_| Vec::new()));
    for _ in 0..settings.repeat {
        for (&(lanes, workers), runs) in shapes.iter().zip(&mut runs) {
            runs.push(drain(&catalog, &events, lanes, workers, &out));
        }
    }
    program.scratch.sh("rm gcc/drained.cpu*").ok();
    let fastest = |shape| {
        let runs = &runs[shapes.iter().position(|&each| each == shape).unwrap()];
        runs.iter()
            .min_by(|a, b| a.wall.total_cmp(&b.wall))
            .unwrap()
    };
    let speed_up = |(lanes, workers)| fastest((lanes, 1)).wall / fastest((lanes, workers)).wall;
    let serial_part =
        |(lanes, workers)| fastest((lanes, workers)).serial / fastest((lanes, 1)).wall;

    println!("lanes  workers  ns a call  speed-up  serial  left to the merge");
    for &shape @ (lanes, workers) in &shapes {
        print!("{lanes:>5}{workers:>9}{:>11.2}", 1e9 * fastest(shape).wall);
        match workers {
            1 => println!(),
            _ => println!(
                "{:>9.2}x{:>7.2}%{:>18.2}%",
                speed_up(shape),
                100.0 * serial_part(shape),
                100.0 * fastest(shape).merged
            ),
        }
    }
    at_least(
        "two workers against one, on 64 lanes",
        speed_up((64, 2)),
        1.8,
    );
    let serial = serial_part((64, 2));
    let met = verdict(serial < SERIAL_LIMIT);
    println!(
        "the part that stays serial: {:.2}% ({met} under 3%)",
        100.0 * serial
    );

    let call = seconds_a_call(&events);
    println!(
        "an estimate, for CPUs that each make a call every {:.0} ns, as Lua does when traced:",
        1e9 * call
    );
    for lanes in [16, 64] {
        // Amdahl's law, with the part that is not serial at its cost for two workers.
        let two = fastest((lanes, 2));
        let time_allowed = call / f64::from(lanes) - two.serial;
        match (2.0 * (two.wall - two.serial) / time_allowed).ceil() {
            workers if time_allowed > 0.0 => println!("  {lanes} busy CPUs need {workers} workers"),
            _ => println!("  {lanes} busy CPUs are too many for the serial part"),
        }
    }
}

/// The traced program's own pace. The median leaves out its waits for the capture.
fn seconds_a_call(events: &[Stamped]) -> f64 {
    let length = |turn: &[Stamped]| turn[TURN_EVENTS - 1].time.saturating_sub(turn[0].time);
    let mut lengths = Vec::from_iter(events.chunks_exact(TURN_EVENTS).map(length));
    lengths.sort_unstable();
    lengths[lengths.len() / 2] as f64 / 1e9 / (TURN_EVENTS / 2) as f64
}

fn drain(
    catalog: &SlotCatalog,
    events: &[Stamped],
    lanes: u32,
    workers: usize,
    out: &Path,
) -> Drained {
    let workers = NonZeroUsize::new(workers);
    let mut rehearsal = Rehearsal::new((lanes, BUFFERS), workers, catalog.clone(), out).unwrap();
    let mut threads = Threads {
        events,
        next: Vec::from_iter((0..2 * lanes as usize).map(|number| number * 50_000)),
        times: vec![0; lanes as usize],
        moves: 0,
        turn: Vec::new(),
    };
    for pass in 0..WARM_UP {
        threads.fill(&mut rehearsal, pass);
        rehearsal.pass();
    }
    let (passes, before) = (EVENTS / PASS_EVENTS / lanes as usize, rehearsal.work());
    let (mut wall, mut chores_due) = (Duration::ZERO, CHORES);
    for pass in 0..passes {
        threads.fill(&mut rehearsal, WARM_UP + pass);
        let began = Instant::now();
        rehearsal.pass();
        if wall >= chores_due {
            rehearsal.do_chores();
            chores_due += CHORES;
        }
        wall += began.elapsed();
    }
    let after = rehearsal.work();
    let serial = wall - (after.time - before.time) + (after.time_locked - before.time_locked);
    assert_eq!(rehearsal.finish().0.lost, 0);
    let calls = (EVENTS / 2) as f64;
    Drained {
        wall: wall.as_secs_f64() / calls,
        serial: serial.as_secs_f64() / calls,
        merged: 1.0 - (after.events - before.events) as f64 / EVENTS as f64,
    }
}

/// Made-up threads, which each go round the captured events from a place of its own.
struct Threads<'a> {
    events: &'a [Stamped],
    /// By thread: the index of its next event.
    next: Vec<usize>,
    /// By CPU: the time of its latest event.
    times: Vec<u64>,
    moves: usize,
    turn: Vec<Stamped>,
}

impl Threads<'_> {
    /// Writes a pass's events to every lane.
    fn fill(&mut self, rehearsal: &mut Rehearsal, pass: usize) {
        const TURNS: usize = PASS_EVENTS / TURN_EVENTS;
        let cpus = self.times.len();
        for turn in 0..TURNS {
            if turn == TURNS / 2 && pass.is_multiple_of(PASSES_A_MOVE) {
                self.moves += 1;
                let latest = *self.times.iter().max().unwrap();
                self.times.fill(latest);
            }
            for cpu in 0..cpus {
                let thread = (cpu + self.moves) % cpus + turn % 2 * cpus;
                self.take_turn(rehearsal, thread, cpu);
            }
        }
    }

    fn take_turn(&mut self, rehearsal: &mut Rehearsal, thread: usize, cpu: usize) {
        if self.next[thread] + TURN_EVENTS > self.events.len() {
            self.next[thread] = 0;
        }
        let events = &self.events[self.next[thread]..][..TURN_EVENTS];
        self.next[thread] += TURN_EVENTS;
        let (began, time) = (events[0].time, &mut self.times[cpu]);
        self.turn.clear();
        self.turn.extend(events.iter().map(|event| Stamped {
            time: *time + event.time.saturating_sub(began),
            ..*event
        }));
        *time = self.turn[TURN_EVENTS - 1].time + 1000;
        // Each is a process, so that its calls can use the same addresses.
        let id = FIRST_ID + thread as u32;
        let writer = Writer {
            id: ThreadId {
                image: 1,
                pid: id,
                tid: id,
            },
            cpu: cpu as u32,
            thread_pointer: 0,
            resumes: 0,
        };
        let turn = Turn {
            writer,
            route: Route::Lane,
            lost: 0,
            waited: 0,
        };
        rehearsal.lanes.write(turn, &self.turn);
    }
}
