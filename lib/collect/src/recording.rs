//! The memory that is shared with the traced programs.

use crate::sys;
use crate::sys::segment::{self, Segment};
use anyhow::{Context, Result};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::SeqCst;
use trtools_runtime::layout::{LAYOUT, Lane, MAGIC, OPTION_DROP, Shared};

/// A recording's segment, which lasts as long as this process.
#[derive(Clone, Copy)]
pub struct Recording {
    /// The segment.
    pub segment: &'static Segment,
    /// Its start.
    pub shared: &'static Shared,
    /// Its lanes.
    pub lanes: &'static [Lane],
    /// Random, and never 0; it tells this recording from any other.
    cookie: u32,
    options: u32,
}

impl Recording {
    /// Opens a recording that ends, at the latest, when the calling thread does.
    pub fn open(options: u32) -> Result<Self> {
        const FAILURE: &str =
            "cannot make shared memory; check `ipcs -l`, and that the kernel has CONFIG_SYSVIPC";
        let cpus = trtools_procfs::possible_cpus();
        let segment =
            Segment::create(size_of::<Shared>() + cpus * size_of::<Lane>()).context(FAILURE)?;
        let segment = Box::leak(Box::new(segment));
        let recording = Self {
            segment,
            shared: &segment.slice(0, 1).context(FAILURE)?[0],
            lanes: segment.slice(size_of::<Shared>(), cpus).context(FAILURE)?,
            cookie: RandomState::new().hash_one(std::process::id()) as u32 | 1,
            options,
        };
        recording.write_header();
        segment::hold_while_alive(&recording.shared.collector).context(FAILURE)?;
        Ok(recording)
    }

    /// Writes the words that never change, or mends them after a program's stray write.
    pub fn write_header(&self) {
        let shared = self.shared;
        for (word, value) in [
            (&shared.magic, MAGIC),
            (&shared.cookie, self.cookie()),
            (&shared.layout, LAYOUT),
            (&shared.options, self.options),
            (&shared.cpus, self.lanes.len() as u32),
        ] {
            if word.load(SeqCst) != value {
                word.store(value, SeqCst);
            }
        }
        shared.now.store(0, SeqCst);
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
        self.options & OPTION_DROP != 0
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
