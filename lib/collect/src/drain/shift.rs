//! A *shift*: workers drain lanes at once, until each lane has ended or needs the merge.
//!
//! A worker owns a lane, and so its CPU's file, for as long as it can go on with it. When a
//! record shows that a thread has come from another CPU, the lane is put aside until the
//! thread's events there have been taken. No worker ever waits for another, but for the lock.

use super::job::{Job, Rules};
use super::links::{Links, chain_of};
use crate::coarse::SLICE;
use crate::crew::Crew;
use crate::memory::{Heading, LaneReader, Next};
use rayon_core::Scope;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use trtools_format::trace::Packer;
use trtools_replay::pairing::{Common, Lobby, Replay, Tools};
use trtools_replay::store::Pacing;

/// A lane, and its latest record.
pub type Place<'a, 'memory> = (
    &'a mut (dyn LaneReader<'memory> + 'memory),
    &'a mut Option<Heading>,
);

/// Has up to `workers` of the crew drain `lanes`, of which a CPU has at most one. Returns how many events they took.
pub fn run(
    lanes: Vec<Place>,
    links: &mut Links,
    rules: &Rules,
    (crew, workers): (&mut Crew, usize),
    replay: &mut Replay,
) -> u64 {
    let mut places = Vec::from_iter(std::iter::repeat_with(|| None).take(replay.store.cpus()));
    let mut ready = VecDeque::new();
    for (lane, heading) in lanes {
        let (cpu, next) = (lane.cpu() as usize, lane.peek());
        // A thread in mid-turn must be at its station, which is what keeps other lanes from taking it.
        if let (Next::Events(events), Some(heading)) = (&next, &heading) {
            replay.seat(&heading.writer, &events[0]);
        }
        ready.extend((!matches!(next, Next::End)).then_some(cpu));
        places[cpu] = Some((lane, heading));
    }
    let (Some(pool), Some((own_packer, packers))) =
        (&crew.pool, crew.packers[..workers].split_first_mut())
    else {
        return 0;
    };
    replay.share(|common, lobby, stations| {
        let jobs = places.iter_mut().zip(stations).map(|(place, station)| {
            place.as_mut().map(|(lane, heading)| Job {
                lane: &mut **lane,
                heading,
                station,
                has_new_link: false,
                waits: Default::default(),
                events: 0,
            })
        });
        let shift = Shift {
            common,
            rules,
            board: Mutex::new(Board {
                jobs: jobs.collect(),
                ready,
                blocked: Vec::new(),
                idle: packers.iter_mut().collect(),
                links,
                lobby,
                time_locked: Duration::ZERO,
            }),
        };
        let began = Instant::now();
        pool.in_place_scope(|scope| {
            let Some(publisher) = &crew.publisher else {
                return shift.work(scope, own_packer, Pacing::default());
            };
            let pacing = Pacing {
                before_packing: Some(&|| publisher.withdraw()),
                while_packing: Some(&|| _ = publisher.tick()),
            };
            shift.work(scope, own_packer, pacing);
            publisher.withdraw();
        });
        crew.work.time += began.elapsed();
        let board = shift
            .board
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let mut events = 0;
        for job in board.jobs.iter().flatten() {
            events += job.events;
            crew.waits.merge(job.waits);
        }
        crew.work.time_locked += board.time_locked;
        crew.work.events += events;
        events
    })
}

struct Shift<'a, 'memory, 'replay, 'lobby> {
    common: Common<'a>,
    rules: &'a Rules<'a>,
    board: Mutex<Board<'a, 'memory, 'replay, 'lobby>>,
}

/// What workers change only under the lock, which they take when a CPU's thread changes.
struct Board<'a, 'memory, 'replay, 'lobby> {
    /// By CPU, unless a worker has it.
    jobs: Vec<Option<Job<'a, 'memory, 'replay>>>,
    /// The CPUs whose jobs may be able to go on.
    ready: VecDeque<usize>,
    /// The CPUs whose next record waits for a turn elsewhere to end, each with that record's chain.
    blocked: Vec<(usize, u32)>,
    /// The compressor of each worker that is not at work.
    idle: Vec<&'a mut Packer>,
    links: &'a mut Links,
    lobby: &'a mut Lobby<'lobby>,
    time_locked: Duration,
}

impl<'a, 'memory, 'replay, 'lobby> Shift<'a, 'memory, 'replay, 'lobby> {
    /// Does jobs until none is ready, and calls in idle workers while some are.
    fn work<'scope>(&'scope self, scope: &Scope<'scope>, packer: &'a mut Packer, pacing: Pacing) {
        let (slice, pace) = match pacing.while_packing {
            Some(tick) => (SLICE, tick),
            None => (usize::MAX, &(|| ()) as &dyn Fn()),
        };
        let mut done = None;
        loop {
            let mut tools = Tools {
                common: self.common,
                packer,
                pacing,
            };
            let (mut board, since) = (self.lock(), Instant::now());
            if let Some(job) = done.take() {
                board.hand_in(job, self.rules);
            }
            let next = board.next_job(&mut tools, self.rules);
            // Each worker calls two more, so that many start in little time.
            let wanted = board.ready.len();
            let helpers =
                [0, 1].map(|called| (called < wanted).then(|| board.idle.pop()).flatten());
            board.time_locked += since.elapsed();
            let Some(mut job) = next else {
                return board.idle.push(packer);
            };
            drop(board);
            for packer in helpers.into_iter().flatten() {
                scope.spawn(|scope| self.work(scope, packer, Pacing::default()));
            }
            job.run(&mut tools, self.rules, slice, pace);
            done = Some(job);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Board<'a, 'memory, 'replay, 'lobby>> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a, 'memory, 'replay> Board<'a, 'memory, 'replay, '_> {
    /// Takes back a job that has gone as far as it could alone.
    fn hand_in(&mut self, mut job: Job<'a, 'memory, 'replay>, rules: &Rules) {
        let cpu = job.lane.cpu() as usize;
        self.lobby.take_back(job.station);
        if let Some(latest) = &*job.heading {
            if std::mem::take(&mut job.has_new_link) {
                self.links.note(latest);
            }
            let woken = (self.blocked).extract_if(.., |(_, chain)| *chain == chain_of(latest));
            self.ready.extend(woken.map(|(cpu, _)| cpu));
        }
        // It goes first, since its memory is in this worker's cache.
        if job.next_record(rules).is_some() {
            self.ready.push_front(cpu);
        }
        self.jobs[cpu] = Some(job);
    }

    fn next_job(&mut self, tools: &mut Tools, rules: &Rules) -> Option<Job<'a, 'memory, 'replay>> {
        loop {
            let cpu = self.ready.pop_front()?;
            let mut job = self.jobs[cpu].take()?;
            if job.is_in_mid_turn() || self.begin_turn(&mut job, tools, rules) {
                return Some(job);
            }
            self.jobs[cpu] = Some(job);
        }
    }

    /// Takes a job's next record and brings its thread to the station, if that can be done now.
    fn begin_turn(&mut self, job: &mut Job, tools: &mut Tools, rules: &Rules) -> bool {
        let Some(record) = job.next_record(rules) else {
            return false;
        };
        let is_here = job.station.has(record.writer.id);
        if !is_here && !job.station.end_turn(tools) {
            return false;
        }
        self.lobby.take_back(job.station);
        if !self.links.is_next(&record) || !(is_here || self.fetch(&record, tools)) {
            self.blocked
                .push((record.writer.cpu as usize, chain_of(&record)));
            return false;
        }
        job.begin_turn(record);
        if !is_here && let Next::Events(events) = job.lane.peek() {
            (self.lobby).seat(job.station, &record.writer, &events[0]);
        }
        true
    }

    /// Brings a record's thread to the lobby, unless it still has events to be taken on another CPU.
    fn fetch(&mut self, record: &Heading, tools: &mut Tools) -> bool {
        let Some(cpu) = self.lobby.cpu_of(record.writer.id) else {
            return true;
        };
        let Some(other) = &mut self.jobs[cpu as usize] else {
            return false;
        };
        let has_left = !other.is_in_mid_turn() && other.station.end_turn(tools);
        self.lobby.take_back(other.station);
        has_left
    }
}
