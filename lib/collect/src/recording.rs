//! The memory that is shared with the traced programs.

use crate::memory::{Buffers, Ring};
use crate::sys;
use crate::sys::segment::{self, Segment};
use anyhow::{Context, Result};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use trtools_runtime::layout::pool::{EXTENSION_AT, Extension, Flight, OffList, REVISION};
use trtools_runtime::layout::*;

const FAILURE: &str =
    "cannot make shared memory; check `ipcs -l`, and that the kernel has CONFIG_SYSVIPC";

/// What kind of recording to make.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// The `OPTION_` constants.
    pub options: u32,
    /// Whether the collector publishes the time.
    pub is_coarse: bool,
    /// The time that tracing may add, as a share of the programs' own, if there is a limit.
    pub budget: Option<f64>,
    /// For the flight recorder: how many of the newest events it keeps.
    pub ring_events: Option<u64>,
    /// For a lossless recording: how many workers drain it, if not as many as the load needs.
    pub workers: Option<NonZeroUsize>,
}

impl Plan {
    fn lane_buffers(&self) -> usize {
        // The spare room is for records, and for what is written while a snapshot is being copied.
        let bytes = self
            .ring_events
            .unwrap_or(0)
            .saturating_mul(size_of::<Event>() as u64);
        let buffers = bytes.saturating_add(bytes / 32) / u64::from(BUFFER_BYTES) + 2;
        buffers.clamp((LANE_BYTES / BUFFER_BYTES).into(), u32::MAX.into()) as usize
    }

    fn spill_records(&self) -> Option<usize> {
        const MOST: u64 = 1 << 28;
        let events = self.ring_events?;
        Some(
            events
                .saturating_add(events / 32)
                .clamp(QUEUE_RECORDS.into(), MOST) as usize,
        )
    }
}

/// The memory that only the flight recorder has.
#[derive(Clone, Copy)]
pub(crate) struct FlightMemory {
    segment: &'static Segment,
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
    /// Its lanes, whose buffers only the runtime of release 0.1.0 uses.
    pub lanes: &'static [Lane],
    pool_segment: &'static Segment,
    /// Each CPU's buffers.
    pub pool: &'static [Buffers<'static>],
    pub(crate) flight: Option<FlightMemory>,
    off_segment: Option<&'static Segment>,
    /// Random, and never 0; it tells this recording from any other.
    cookie: u32,
    pub(crate) plan: Plan,
    only_pid: u32,
    old_runtime: &'static OnceLock<u32>,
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
        let cpus = trtools_procfs::possible_cpus();
        let segment = lasting_segment(size_of::<Shared>() + cpus * size_of::<Lane>())?;
        let lane_bytes = plan.lane_buffers() * BUFFER_BYTES as usize;
        let pool_segment = match lasting_segment(cpus * lane_bytes) {
            Err(error) if plan.ring_events.is_some() => return Err(error.context(TOO_LARGE)),
            result => result?,
        };
        let buffers = |cpu: usize| {
            Some(Buffers {
                cpu: cpu as u32,
                head: segment.at(size_of::<Shared>() + cpu * size_of::<Lane>())?,
                slots: pool_segment.slice(cpu * lane_bytes, lane_bytes / size_of::<Event>())?,
            })
        };
        let flight = plan.spill_records().map(|records| {
            let segment = lasting_segment(size_of::<Flight>() + records * size_of::<Record>())
                .context(TOO_LARGE)?;
            FlightMemory::new(segment, records).context(FAILURE)
        });
        let recording = Self {
            segment,
            shared: segment.at(0).context(FAILURE)?,
            extension: segment.at(EXTENSION_AT).context(FAILURE)?,
            lanes: segment.slice(size_of::<Shared>(), cpus).context(FAILURE)?,
            pool_segment,
            pool: (0..cpus)
                .map(buffers)
                .collect::<Option<Vec<_>>>()
                .context(FAILURE)?
                .leak(),
            flight: flight.transpose()?,
            off_segment: (plan.budget.map(|_| lasting_segment(size_of::<OffList>())))
                .transpose()?,
            cookie: RandomState::new().hash_one(std::process::id()) as u32 | 1,
            plan,
            only_pid: 0,
            old_runtime: Box::leak(Box::default()),
        };
        recording.pool.iter().for_each(Buffers::reset);
        // A thread that has written no record has 0 for the order of its latest.
        recording.shared.sequence.store(1, SeqCst);
        recording.write_header();
        segment::hold_while_alive(&recording.shared.collector).context(FAILURE)?;
        Ok(recording)
    }

    /// Leaves out every process but the one that knows itself as `pid`. No program may have joined yet.
    pub fn keep_only(&mut self, pid: u32) {
        self.only_pid = pid;
        self.write_header();
    }

    /// Whether a process is left out. The runtime of release 0.1.0 does not leave itself out.
    pub(crate) fn leaves_out(&self, pid: u32) -> bool {
        self.only_pid != 0 && pid != self.only_pid
    }

    /// Notes that a process has a module with the runtime of release 0.1.0.
    pub fn note_old_runtime(&self, pid: u32) {
        self.old_runtime.get_or_init(|| pid);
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
            (&shared.layout, LAYOUT),
            (&shared.options, self.plan.options),
            (&shared.cpus, self.lanes.len() as u32),
            (&extension.revision, REVISION),
            (&extension.pool_segment, self.pool_segment.id()),
            (&extension.lane_buffers, self.plan.lane_buffers() as u32),
            (
                &extension.flight_segment,
                self.flight.map_or(0, |it| it.segment.id()),
            ),
            (
                &extension.spill_records,
                self.flight.map_or(0, |it| it.spill.len() as u32),
            ),
            (&extension.only_pid, self.only_pid),
            (
                &extension.off_segment,
                self.off_segment.map_or(0, |it| it.id() + 1),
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
    }

    /// Makes it private to another user.
    pub fn give_to(&self, uid: u32) -> io::Result<()> {
        self.segments().try_for_each(|segment| segment.give_to(uid))
    }

    /// Frees its pages, so that processes that still map it hold only zeros.
    pub(crate) fn wipe(&self) {
        self.segments().for_each(Segment::wipe);
    }

    fn segments(&self) -> impl Iterator<Item = &'static Segment> {
        [self.segment, self.pool_segment]
            .into_iter()
            .chain(self.off_segment)
            .chain(self.flight.map(|it| it.segment))
    }

    /// Where programs look for the functions to turn off, if there is a budget.
    pub(crate) fn off_list(&self) -> Option<&'static OffList> {
        self.off_segment?.at(0)
    }

    /// What a program must show to join.
    pub fn cookie(&self) -> u32 {
        self.cookie
    }

    /// The value of the environment variable that names the recording.
    pub fn address(&self) -> String {
        format!("{}:{}", self.segment.id(), self.cookie())
    }

    /// Whether any other process has it mapped.
    pub fn is_in_use(&self) -> bool {
        self.segment
            .status()
            .is_ok_and(|status| status.attachments > 1)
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
        for lane in self.lanes {
            lane.owner.store(0, SeqCst);
        }
    }
}
