//! Leaves out the switches and faults that the recorder itself causes.

use crate::clock::Clock;
use crate::recording::Recording;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use trtools_replay::monotonic_ns;
use trtools_replay::pairing::{Sighted, Sighting};
use trtools_runtime::layout::annex::{ADDRESSES, Annex, WAITS, Wait};

/// A wait that is still open after so many nanoseconds is that of a thread that was killed.
const LONGEST_WAIT: u64 = 10_000_000_000;

/// A stretch in which a tracer of ours keeps stopping a thread. It ends when this is dropped.
pub struct Hold(&'static Wait);

impl Recording {
    /// Has a thread's switches left out, as those of its own waits are.
    pub fn begin_hold(&self, tid: u32) -> Option<Hold> {
        let annex = self.annex()?;
        let wait = &annex.waits[(annex.waits_begun.fetch_add(1, SeqCst) % WAITS) as usize];
        wait.from.store(monotonic_ns(), Relaxed);
        wait.to.store(0, Relaxed);
        wait.is_monotonic.store(1, Relaxed);
        wait.tid.store(tid, Release);
        Some(Hold(wait))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.to.store(monotonic_ns(), Relaxed);
    }
}

/// What the programs' runtimes have said of themselves in the annex.
pub struct Footprint {
    recording: Recording,
    annex: &'static Annex,
    /// The ticket of the oldest wait that may still have switches to come.
    oldest: u32,
}

impl Footprint {
    pub fn new(recording: Recording) -> Self {
        Self {
            recording,
            annex: recording.annex().expect("the recording has no annex"),
            oldest: 0,
        }
    }

    /// The trace has a wait in place of the switches in it, and no faults in the recording's own memory.
    pub fn erase_from(&mut self, sightings: &mut Vec<Sighting>, clock: &Clock) {
        if sightings.is_empty() {
            return;
        }
        let waits = self.waits(clock);
        sightings.retain_mut(|sighting| {
            let is_waiting = || {
                let mut own = waits.get(&sighting.tid).into_iter().flatten();
                own.any(|wait| wait.contains(&sighting.time))
            };
            match sighting.what {
                Sighted::Fault(address) => {
                    return !is_waiting() && !self.is_in_recording(sighting.pid, address);
                }
                Sighted::Blocked | Sighted::Preempted if is_waiting() => {
                    sighting.what = Sighted::Waited
                }
                _ => {}
            }
            true
        });
    }

    /// The recent waits, by thread.
    fn waits(&mut self, clock: &Clock) -> FxHashMap<u32, Vec<Range<u64>>> {
        // A wait's records were in the kernel's buffers well before this long after its end.
        const SETTLED: u64 = 100_000_000;
        let end = self.annex.waits_begun.load(Acquire);
        let first = end.wrapping_sub(end.wrapping_sub(self.oldest).min(WAITS));
        let (scales, now) = ([false, true].map(|it| clock.scale(it)), clock.now());
        let mut waits = FxHashMap::<_, Vec<_>>::default();
        self.oldest = first;
        for ticket in (0..end.wrapping_sub(first)).map(|it| first.wrapping_add(it)) {
            let wait = &self.annex.waits[(ticket % WAITS) as usize];
            let tid = wait.tid.load(Acquire);
            let scale = scales[usize::from(wait.is_monotonic.load(Relaxed) != 0)];
            let from = scale.time(wait.from.load(Relaxed));
            let to = match wait.to.load(Relaxed) {
                0 => from.saturating_add(LONGEST_WAIT),
                to => scale.time(to),
            };
            waits.entry(tid).or_default().push(from..to);
            // One of the newest may not be filled in yet.
            if ticket == self.oldest
                && to.saturating_add(SETTLED) < now
                && end.wrapping_sub(ticket) > 64
            {
                self.oldest = ticket.wrapping_add(1);
            }
        }
        waits
    }

    fn is_in_recording(&self, pid: u32, address: u64) -> bool {
        let addresses = &self.annex.addresses[(pid % ADDRESSES) as usize];
        let mut parts = addresses.starts.iter().zip(self.recording.parts());
        addresses.pid.load(Relaxed) == u64::from(pid)
            && parts.any(|(start, part)| {
                let start = start.load(Relaxed);
                start != 0 && address.wrapping_sub(start) < part.map_or(0, |it| it.bytes() as u64)
            })
    }
}
