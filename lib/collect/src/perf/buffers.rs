//! The kernel's buffers, and the thread that keeps them from filling.

use super::events::{builder, refusal, setting};
use anyhow::{Result, bail};
use byteorder::{ByteOrder, NativeEndian};
use perf_event::events::Software;
use perf_event::{Record, Sampler};
use rustc_hash::FxHashMap;
use rustix::event::epoll;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use trtools_replay::pairing::{Sighted, Sighting};

const LARGEST_BYTES: usize = 2 << 20;
const SMALLEST_BYTES: usize = 32 << 10;

/// From `linux/perf_event.h`.
const RECORD_LOST: u32 = 2;
const RECORD_EXIT: u32 = 4;
const RECORD_SAMPLE: u32 = 9;
const RECORD_SWITCH: u32 = 14;
const MISC_SWITCH_OUT: u16 = 1 << 13;
const MISC_SWITCH_OUT_PREEMPT: u16 = 1 << 14;
const HEADER_BYTES: usize = 8;

pub struct Buffers(Mutex<Contents>);

struct Contents {
    buffers: Vec<Buffer>,
    /// Their times are still `CLOCK_MONOTONIC`'s.
    sightings: Vec<Sighting>,
}

/// It belongs to an event on `tracex` itself, which reports nothing, and outlives the threads that are watched.
struct Buffer {
    cpu: usize,
    sampler: Sampler,
    bytes: usize,
    /// Where a thread may have two events, one of them inherited: the one that counts, by thread.
    chosen: Option<FxHashMap<u32, u64>>,
}

impl Buffers {
    /// Makes one for each CPU that is online, as large as this user may lock.
    pub fn open(cpus: usize) -> Result<Self> {
        let mut bytes = LARGEST_BYTES;
        while bytes >= SMALLEST_BYTES {
            if let Some(buffers) = open_all(cpus, bytes)? {
                let sightings = Vec::new();
                return Ok(Self(Mutex::new(Contents { buffers, sightings })));
            }
            bytes /= 2;
        }
        bail!(
            "kernel.perf_event_mlock_kb is {}, and with `ulimit -l` leaves no room for buffers; raise either, \
             or end your other programs that use perf events",
            setting("perf_event_mlock_kb").unwrap_or(0)
        )
    }

    /// Each one's CPU and descriptor.
    pub fn descriptors(&self) -> Vec<(usize, RawFd)> {
        Vec::from_iter((self.lock().buffers.iter()).map(|it| (it.cpu, it.sampler.as_raw_fd())))
    }

    /// Is told that some threads may be reported twice.
    pub fn expect_repeats(&self) {
        for buffer in &mut self.lock().buffers {
            buffer.chosen.get_or_insert_default();
        }
    }

    /// Starts the thread, which lasts as long as this process.
    pub fn start_emptying(self) -> io::Result<Arc<Self>> {
        let waiter = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for buffer in &self.lock().buffers {
            let (data, flags) = (epoll::EventData::new_u64(0), epoll::EventFlags::IN);
            epoll::add(
                &waiter,
                crate::sys::descriptor_of(&buffer.sampler),
                data,
                flags,
            )?;
        }
        let buffers = Arc::new(self);
        let shared = buffers.clone();
        let work = move || {
            loop {
                let _ = epoll::wait(&waiter, &mut [MaybeUninit::uninit()], None);
                shared.lock().empty();
            }
        };
        std::thread::Builder::new()
            .name("perf".into())
            .spawn(work)?;
        Ok(buffers)
    }

    /// Everything so far.
    pub fn take(&self) -> Vec<Sighting> {
        let mut contents = self.lock();
        contents.empty();
        std::mem::take(&mut contents.sightings)
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns `None` if they take more memory than may be locked.
fn open_all(cpus: usize, bytes: usize) -> Result<Option<Vec<Buffer>>> {
    let mut buffers = Vec::new();
    for cpu in 0..cpus {
        let event = match (builder(Software::DUMMY, cpu).wakeup_watermark(bytes / 4)).build() {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
            result => result.map_err(|error| refusal(&error, None))?,
        };
        let Ok(sampler) = event.sampled(bytes) else {
            return Ok(None);
        };
        buffers.push(Buffer {
            cpu,
            sampler,
            bytes,
            chosen: None,
        });
    }
    Ok(Some(buffers))
}

impl Contents {
    fn empty(&mut self) {
        for buffer in &mut self.buffers {
            buffer.empty_into(&mut self.sightings);
        }
    }
}

impl Buffer {
    fn empty_into(&mut self, sightings: &mut Vec<Sighting>) {
        const LONGEST_RECORD: usize = 64;
        let (mut bytes, mut latest) = (0, None);
        // It stops after one lap, so that a busy CPU can't keep the others waiting.
        while bytes + LONGEST_RECORD < self.bytes {
            let Some(record) = self.sampler.next_record() else {
                return;
            };
            bytes += HEADER_BYTES + record.len();
            let Some((sighting, event)) = parse(&record, self.cpu as u32) else {
                continue;
            };
            let chosen = self.chosen.as_mut();
            if record.ty() == RECORD_EXIT {
                chosen.map(|it| it.remove(&sighting.tid));
            } else if record.ty() == RECORD_LOST
                || chosen.is_none_or(|it| *it.entry(sighting.tid).or_insert(event) == event)
            {
                sightings.push(sighting);
                latest = Some(sighting);
            }
        }
        // The kernel tells of a loss only with its next record, which may never come.
        let what = Sighted::MissingUntil(trtools_replay::monotonic_ns());
        sightings.extend(latest.map(|latest| Sighting {
            what,
            tid: 0,
            ..latest
        }));
    }
}

/// Also returns the id of the event that the record is from.
fn parse(record: &Record, cpu: u32) -> Option<(Sighting, u64)> {
    let bytes = record.to_contiguous();
    let word = |bytes: &[u8], index: usize| {
        bytes
            .get(8 * index..8 * index + 8)
            .map(NativeEndian::read_u64)
    };
    // A sample is the ids, the time, the address and the event. Any other record ends in all of those but the address.
    let common = match record.ty() {
        RECORD_SAMPLE => &bytes[..],
        _ => bytes.last_chunk::<24>()?,
    };
    let what = match record.ty() {
        RECORD_SAMPLE => Sighted::Fault(word(common, 2)?),
        RECORD_LOST => Sighted::Lost(word(&bytes, 1)?),
        RECORD_SWITCH if record.misc() & MISC_SWITCH_OUT == 0 => Sighted::Resumed,
        RECORD_SWITCH if record.misc() & MISC_SWITCH_OUT_PREEMPT != 0 => Sighted::Preempted,
        RECORD_SWITCH | RECORD_EXIT => Sighted::Blocked,
        _ => return None,
    };
    let sighting = Sighting {
        time: word(common, 1)?,
        cpu,
        pid: NativeEndian::read_u32(common),
        tid: NativeEndian::read_u32(&common[4..]),
        what,
    };
    Some((sighting, NativeEndian::read_u64(common.last_chunk::<8>()?)))
}
