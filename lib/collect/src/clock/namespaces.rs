//! Finds the offsets of programs whose `CLOCK_MONOTONIC` is that of another time namespace.

use super::Clock;
use crate::memory::Heading;
use rustc_hash::FxHashSet;
use std::ops::RangeInclusive;
use trtools_procfs::{Thread, processes};

/// A stamp that is off by this many nanoseconds is worth a search through every process.
pub const FAR: u64 = 500_000_000;

#[derive(Default)]
pub struct Namespaces {
    /// The images and processes that have had a right stamp, so that their offsets are known.
    settled: FxHashSet<(u32, u32)>,
}

impl Namespaces {
    /// Notes that a record's stamp is right.
    pub fn settle(&mut self, heading: &Heading) {
        if self.settled.len() == super::MOST_PROCESSES {
            self.settled.clear();
        }
        (self.settled).insert((heading.writer.id.image, heading.writer.id.pid));
    }

    /// Looks up the offset of a process that has just joined, and is waiting for the answer.
    pub fn greet(&mut self, clock: &Clock, heading: &Heading, window: RangeInclusive<u64>) {
        let id = heading.writer.id;
        if let Some(offset) = find_offset(clock, heading, window) {
            clock.set_offset((id.image, None), offset);
        }
    }

    /// Looks up the offset of a process that came without a greeting. Returns whether it found a new one.
    pub fn explain(
        &mut self,
        clock: &Clock,
        heading: &Heading,
        window: RangeInclusive<u64>,
    ) -> bool {
        let id = heading.writer.id;
        !self.settled.contains(&(id.image, id.pid))
            && find_offset(clock, heading, window)
                .map(|offset| clock.set_offset((id.image, Some(id.pid)), offset))
                .is_some()
    }
}

/// An offset, other than the one in force, by which a record was stamped within `window`.
fn find_offset(clock: &Clock, heading: &Heading, window: RangeInclusive<u64>) -> Option<i64> {
    let monotonic_offset = |pid| Thread::new(pid, pid).monotonic_offset();
    let (id, ours) = (heading.writer.id, monotonic_offset(std::process::id())?);
    let offset_of = |pid| Some(monotonic_offset(pid)?.wrapping_sub(ours));
    // The writer may have lost its CPU between the stamp and the record.
    let window = window.start().saturating_sub(FAR / 2)..=*window.end();
    let fits = |offset: &i64| window.contains(&heading.stamp.wrapping_sub(*offset as u64));
    let known = clock.scales().offset(id);
    // The process may have ended, or its id may be another namespace's, but others may share its clock.
    let search = || processes().into_iter().filter_map(offset_of).find(fits);
    (offset_of(id.pid).filter(fits))
        .or_else(|| (!fits(&known)).then(search)?)
        .filter(|&offset| offset != known)
}
