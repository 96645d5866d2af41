//! The memory that the kernel shares.

use super::driver::Driver;
use crate::sys::device::Mapping;
use anyhow::{Context, Result};
use std::mem::offset_of;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use trtools_collect::memory::Lane;
use trtools_runtime::layout::kernel::{Counters, IDLE_TID, LARGEST_LANE, SMALLEST_LANE, TASK_LOST};
use trtools_runtime::layout::{self, Event};

/// Each CPU's buffers, unless memory is short: a million events.
const USUAL_BYTES: u64 = 16 << 20;
const HEAD_BYTES: usize = offset_of!(layout::Lane, events);

/// Parses the size of a CPU's buffers, and rounds it up to a power of two.
pub fn parse_buffer(text: &str) -> Result<u32, String> {
    let bytes = u32::try_from(trtools_cli::parse_size(text)?).ok();
    (bytes.filter(|bytes| (SMALLEST_LANE..=LARGEST_LANE).contains(bytes)))
        .map(u32::next_power_of_two)
        .ok_or("a CPU's buffers take from 256K to 1G; write a size like 64M".into())
}

/// The counters, the lanes and the tasks' words.
pub struct Memory {
    mapping: Mapping,
    cpus: usize,
    tids: usize,
    lane_bytes: usize,
}

impl Memory {
    /// Has the kernel make it, with the `chosen` bytes of buffers for each CPU.
    pub fn reserve(driver: &Driver, chosen: Option<u32>) -> Result<Self> {
        let description = &driver.description;
        let cpus = description.cpus.load(Relaxed) as usize;
        let tids = description.tids.load(Relaxed) as usize;
        let share = description.spare_memory.load(Relaxed) / 4 / cpus as u64;
        let bytes = chosen.unwrap_or(1 << share.clamp(SMALLEST_LANE.into(), USUAL_BYTES).ilog2());
        let lane_bytes = HEAD_BYTES + bytes as usize;
        let all =
            size_of::<Counters>() + cpus * lane_bytes + (tids + cpus) * size_of::<AtomicU32>();
        let mapping = (driver.device.reserve(bytes)).and_then(|()| driver.device.map(all));
        Ok(Self {
            mapping: mapping.with_context(|| {
                format!(
                    "cannot get {}K of buffers for each of {cpus} CPUs; lower --buffer",
                    bytes >> 10
                )
            })?,
            cpus,
            tids,
            lane_bytes,
        })
    }

    /// Its start.
    pub fn counters(&self) -> &Counters {
        &self.mapping.slice(0, 1)[0]
    }

    /// Its lanes.
    pub fn lanes(&self) -> Vec<Lane<'_>> {
        let events = (self.lane_bytes - HEAD_BYTES) / size_of::<Event>();
        let lane = |start| Lane {
            owner: &self
                .mapping
                .slice(start + offset_of!(layout::Lane, owner), 1)[0],
            cursor: &self
                .mapping
                .slice(start + offset_of!(layout::Lane, cursor), 1)[0],
            drained: &self
                .mapping
                .slice(start + offset_of!(layout::Lane, drained), 1)[0],
            events: self.mapping.slice(start + HEAD_BYTES, events),
        };
        (0..self.cpus).map(|cpu| lane(self.start_of(cpu))).collect()
    }

    /// Each task that has dropped events and not reported them, and their number.
    pub fn unreported_losses(&self) -> impl Iterator<Item = (u32, u32)> {
        let words: &[AtomicU32] =
            (self.mapping).slice(self.start_of(self.cpus), self.tids + self.cpus);
        let counts = words.iter().map(|word| word.load(Relaxed) & TASK_LOST);
        let tids = (0..self.tids as u32).chain(IDLE_TID..);
        tids.zip(counts).filter(|&(_, count)| count > 0)
    }

    fn start_of(&self, lane: usize) -> usize {
        size_of::<Counters>() + lane * self.lane_bytes
    }
}
