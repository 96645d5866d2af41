//! The memory that is shared with the traced programs.

mod errands;
mod files;
mod plan;

pub use plan::Plan;

use crate::door;
use crate::memory::{Buffers, Ring};
use crate::sys;
use crate::sys::segment::Segment;
use crate::values::Planner;
use anyhow::{Context, Result};
use files::Files;
use plan::Shape;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use trtools_runtime::layout::annex::Annex;
use trtools_runtime::layout::desk::{Desk, PARTS};
use trtools_runtime::layout::pool::{COMPACT, EXTENSION_AT, Extension, Flight, OffList, REVISION};
use trtools_runtime::layout::*;

const FAILURE: &str = "cannot make shared memory; check `ipcs -l` and `ulimit -v`, and that the kernel has CONFIG_SYSVIPC";

/// The memory that only the flight recorder has.
#[derive(Clone, Copy)]
pub(crate) struct FlightMemory {
    pub segment: &'static Segment,
    pub head: &'static Flight,
    spill: &'static [Record],
}

impl FlightMemory {
    /// Finds its parts in a segment, whose spill ring has so many `records`.
    pub fn new(segment: &'static Segment, records: usize) -> Option<Self> {
        Some(Self {
            segment,
            head: segment.at(0)?,
            spill: segment.slice(size_of::<Flight>(), records)?,
        })
    }

    /// The ring with the records that would otherwise go to the queue.
    pub fn spill(&self) -> Ring<'static> {
        Ring {
            head: &self.head.spill_head,
            records: self.spill,
        }
    }

    /// The ring that the collector reads as it is written.
    pub fn watched(&self) -> Ring<'static> {
        Ring {
            head: &self.head.watched_head,
            records: &self.head.watched,
        }
    }
}

/// A recording's segments, which last as long as this process.
#[derive(Clone, Copy)]
pub struct Recording {
    /// The segment that programs find first.
    pub segment: &'static Segment,
    /// Its start.
    pub shared: &'static Shared,
    pub(crate) extension: &'static Extension,
    /// Its lanes, whose buffers only the runtime of release 0.1.0 uses. A compact recording has none.
    pub lanes: &'static [Lane],
    pub(crate) desk_segment: &'static Segment,
    pub(crate) desk: &'static Desk,
    pool_segment: &'static Segment,
    /// Each CPU's buffers.
    pub pool: &'static [Buffers<'static>],
    pub(crate) flight: Option<FlightMemory>,
    annex_segment: Option<&'static Segment>,
    /// Random, and never 0; it tells this recording from any other.
    cookie: u32,
    pub(crate) plan: Plan,
    shape: Shape,
    /// With `--no-children`: the one process, by our id for it and by its own.
    only: Option<(u32, u32)>,
    old_runtime: &'static OnceLock<u32>,
    runner: &'static OnceLock<errands::Runner>,
    pub(crate) planner: &'static OnceLock<Mutex<Planner>>,
    files: &'static Files,
    pub(crate) family: &'static door::Family,
    /// The door's number and the cookie of its network namespace; zeros where there are no sockets.
    entrance: (u32, u32),
    /// The door's socket, until a collector takes it.
    listener: &'static Mutex<Option<OwnedFd>>,
}

/// A number that is not 0.
fn random() -> u32 {
    RandomState::new().hash_one(std::process::id()) as u32 | 1
}

fn lasting_segment(bytes: usize) -> Result<&'static Segment> {
    Ok(Box::leak(Box::new(
        Segment::create(bytes).context(FAILURE)?,
    )))
}

impl Recording {
    /// Opens a recording that ends, at the latest, when the calling thread does.
    pub fn open(plan: Plan) -> Result<Self> {
        const TOO_LARGE: &str = "cannot make room for the ring; lower --ring";
        let shape = plan.shape();
        let (cpus, lane_bytes) = (shape.cpus, shape.lane_bytes());
        let segment = lasting_segment(shape.first_bytes())?;
        let desk_segment = lasting_segment(size_of::<Desk>())?;
        let pool_segment = match lasting_segment(cpus * lane_bytes) {
            Err(error) if plan.ring_events.is_some() => return Err(error.context(TOO_LARGE)),
            result => result?,
        };
        let buffers = |cpu: usize| {
            Some(Buffers {
                cpu: cpu as u32,
                head: segment.at(size_of::<Shared>() + cpu * shape.stride())?,
                slots: pool_segment.slice(cpu * lane_bytes, lane_bytes / size_of::<Event>())?,
            })
        };
        let flight = plan.spill_records().map(|records| {
            let segment = lasting_segment(size_of::<Flight>() + records * size_of::<Record>())
                .context(TOO_LARGE)?;
            FlightMemory::new(segment, records).context(FAILURE)
        });
        let number = random();
        let listener = door::listen(number, None).ok();
        let old_lanes = if shape.is_compact { 0 } else { cpus };
        let recording = Self {
            segment,
            shared: segment.at(0).context(FAILURE)?,
            extension: segment.at(EXTENSION_AT).context(FAILURE)?,
            lanes: segment
                .slice(size_of::<Shared>(), old_lanes)
                .context(FAILURE)?,
            desk_segment,
            desk: desk_segment.at(0).context(FAILURE)?,
            pool_segment,
            pool: (0..cpus)
                .map(buffers)
                .collect::<Option<Vec<_>>>()
                .context(FAILURE)?
                .leak(),
            flight: flight.transpose()?,
            annex_segment: ((plan.budget.is_some() || plan.has_annex)
                .then(|| lasting_segment(size_of::<Annex>())))
            .transpose()?,
            cookie: random(),
            plan,
            shape,
            only: None,
            runner: Box::leak(Box::default()),
            planner: Box::leak(Box::default()),
            old_runtime: Box::leak(Box::default()),
            files: Box::leak(Box::default()),
            family: Box::leak(Box::default()),
            entrance: (listener.as_ref()).map_or((0, 0), |it| {
                (number, sys::network::namespace_cookie(it) as u32)
            }),
            listener: Box::leak(Box::new(Mutex::new(listener))),
        };
        recording.open_files();
        recording
            .extension
            .follower_gate
            .store(recording.whereabouts(), SeqCst);
        // Small numbers are too common in memory to tell a process by.
        recording.desk.births.store(random(), SeqCst);
        recording.pool.iter().for_each(Buffers::reset);
        // A thread that has written no record has 0 for the order of its latest.
        recording.shared.sequence.store(1, SeqCst);
        recording.write_header();
        trtools_runtime::hold_while_alive(&recording.shared.collector).context(FAILURE)?;
        Ok(recording)
    }

    /// Notes the command's process as soon as it has started, so that a daemon that it forks is let in.
    pub fn note_command(&self, pid: u32) {
        self.family.add_starting(pid);
    }

    /// Leaves out every process but `pid`, which knows itself as `own_pid`. No program may have joined yet.
    pub fn keep_only(&mut self, pid: u32, own_pid: u32) {
        self.only = Some((pid, own_pid));
        self.write_header();
    }

    /// Whether a process is left out. The runtime of release 0.1.0 does not leave itself out, and goes by its own id.
    pub(crate) fn leaves_out(&self, pid: u32) -> bool {
        self.only
            .is_some_and(|(ours, own)| pid != ours && pid != own && pid < desk::MADE_UP)
    }

    /// Notes that a process has a module with the runtime of release 0.1.0.
    pub fn note_old_runtime(&self, pid: u32) {
        self.old_runtime.get_or_init(|| pid);
        self.extension.has_old_runtime.store(1, SeqCst);
        self.pin(pid);
    }

    /// Whether the runtime of release 0.1.0 can join.
    pub fn admits_old_runtime(&self) -> bool {
        !self.shape.is_compact
    }

    /// The first such process.
    pub fn process_with_old_runtime(&self) -> Option<u32> {
        self.old_runtime.get().copied()
    }

    /// Writes the words that never change, or mends them after a program's stray write.
    pub(crate) fn write_header(&self) {
        let (shared, extension) = (self.shared, self.extension);
        for (word, value) in [
            (&shared.magic, MAGIC),
            (&shared.cookie, self.cookie()),
            (
                &shared.layout,
                if self.shape.is_compact {
                    COMPACT
                } else {
                    LAYOUT
                },
            ),
            (&shared.options, self.plan.options),
            (&shared.cpus, self.shape.cpus as u32),
            (&extension.revision, REVISION),
            (&extension.pool_segment, self.pool_segment.id()),
            (&extension.lane_buffers, self.shape.lane_buffers as u32),
            (
                &extension.flight_segment,
                self.flight.map_or(0, |it| it.segment.id()),
            ),
            (
                &extension.spill_records,
                self.flight.map_or(0, |it| it.spill.len() as u32),
            ),
            (&extension.only_pid, self.only.map_or(0, |(_, own)| own)),
            (&extension.desk_segment, self.desk_segment.id()),
            (&extension.whereabouts, self.whereabouts()),
            (
                &extension.annex_segment,
                self.annex_segment.map_or(0, |it| it.id() + 1),
            ),
        ] {
            if word.load(SeqCst) != value {
                word.store(value, SeqCst);
            }
        }
        for buffers in self.pool {
            if buffers.head.now.load(SeqCst) != 0 {
                buffers.head.now.store(0, SeqCst);
            }
        }
        shared.now.store(0, SeqCst);
        self.answer_latecomers();
    }

    /// Makes it private to another user.
    pub fn give_to(&self, uid: u32) -> io::Result<()> {
        self.segments().try_for_each(|segment| segment.give_to(uid))
    }

    /// Frees its pages, so that processes that still map it hold only zeros.
    pub(crate) fn wipe(&self) {
        self.segments()
            .chain(self.left_segments())
            .for_each(Segment::wipe);
    }

    /// How much of a program's address space it takes.
    pub(crate) fn bytes(&self) -> u64 {
        self.segments().map(|it| it.bytes() as u64).sum()
    }

    /// By `PART_` constant.
    pub(crate) fn parts(&self) -> [Option<&'static Segment>; PARTS as usize] {
        [
            Some(self.segment),
            Some(self.desk_segment),
            Some(self.pool_segment),
            self.flight.map(|it| it.segment),
            self.annex_segment,
        ]
    }

    fn segments(&self) -> impl Iterator<Item = &'static Segment> + use<> {
        self.parts().into_iter().flatten()
    }

    /// Where programs look for the functions to turn off, if there is a budget.
    pub(crate) fn off_list(&self) -> Option<&'static OffList> {
        Some(
            &self
                .annex()
                .filter(|_| self.plan.budget.is_some())?
                .off_list,
        )
    }

    pub(crate) fn annex(&self) -> Option<&'static Annex> {
        self.annex_segment?.at(0)
    }

    /// What a program must show to join.
    pub fn cookie(&self) -> u32 {
        self.cookie
    }

    /// The value of the environment variable that names the recording.
    pub fn address(&self) -> String {
        let (door, network) = self.entrance;
        format!("{}:{}:{door}:{network}", self.segment.id(), self.cookie())
    }

    /// The number of its door, unless the kernel has no Unix sockets.
    pub fn door(&self) -> Option<u32> {
        Some(self.entrance.0).filter(|&door| door != 0)
    }

    /// What tells a runtime whether it is in the door's network namespace.
    pub fn network(&self) -> u32 {
        self.entrance.1
    }

    pub(crate) fn take_listener(&self) -> Option<OwnedFd> {
        self.listener.lock().ok()?.take()
    }

    /// Whether any other process has it mapped.
    pub fn is_in_use(&self) -> bool {
        self.segment
            .status()
            .is_ok_and(|status| status.attachments > 1)
            || self.is_any_file_lent()
    }

    /// Whether programs may still write to it.
    pub(crate) fn is_open(&self) -> bool {
        self.shared.collector.load(SeqCst) & COLLECTOR_ALIVE != 0
    }

    /// Whether programs drop events when the buffers are full.
    pub fn may_drop(&self) -> bool {
        self.plan.options & OPTION_DROP != 0 || self.flight.is_some()
    }

    /// Wakes the collector.
    pub fn ring(&self) {
        self.shared.doorbell.store(0, SeqCst);
        sys::futex_wake(&self.shared.doorbell);
    }

    /// Tells the programs to stop: each does at its next event.
    pub fn close(&self) {
        self.shared.collector.store(0, SeqCst);
        self.disown_lanes();
    }

    /// Sends each CPU's next event down the slow path.
    pub(crate) fn disown_lanes(&self) {
        for lane in self.pool {
            if lane.head.owner.load(SeqCst) != 0 {
                lane.head.owner.store(0, SeqCst);
            }
        }
    }
}
