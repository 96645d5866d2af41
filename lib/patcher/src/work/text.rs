//! Reads and writes many small pieces of a process's code in few system calls.

use super::agent::PAGE;
use std::io;
use std::ops::Range;
use trtools_collect::outside::Memory;
use trtools_probe::Visit;

/// Writes to memory that the program itself can't.
pub fn write(memory: &Memory, visit: &Visit, address: u64, bytes: &[u8]) -> io::Result<()> {
    // The kernel's `proc_mem.force_override=never` forbids the quick way.
    memory
        .write(address, 0, bytes)
        .or_else(|_| visit.poke(address, bytes))
}

/// Joins the ranges that have no whole page between them.
fn runs(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut runs = Vec::from_iter(ranges);
    runs.sort_unstable_by_key(|it| it.start);
    runs.dedup_by(|next, run| {
        let joins = next.start < run.end + PAGE;
        if joins {
            run.end = run.end.max(next.end);
        }
        joins
    });
    runs
}

/// A copy of some of a process's memory.
pub struct Text(Vec<(u64, Vec<u8>)>);

impl Text {
    /// Copies those of the ranges that can be read.
    pub fn read(memory: &Memory, ranges: impl Iterator<Item = Range<u64>>) -> Self {
        let read =
            |run: Range<u64>| Some((run.start, memory.read(run.start, run.end - run.start).ok()?));
        Self(runs(ranges).into_iter().filter_map(read).collect())
    }

    fn locate(&self, range: Range<u64>) -> Option<(usize, Range<usize>)> {
        let index = self
            .0
            .partition_point(|(start, _)| *start <= range.start)
            .checked_sub(1)?;
        let (start, bytes) = &self.0[index];
        let inside = (range.start - start) as usize..(range.end - start) as usize;
        (inside.end <= bytes.len()).then_some((index, inside))
    }

    /// Whether these bytes are at the address.
    pub fn has(&self, address: u64, bytes: &[u8]) -> bool {
        (self.locate(address..address + bytes.len() as u64))
            .is_some_and(|(index, inside)| self.0[index].1[inside] == *bytes)
    }

    /// Writes pieces that lie inside the copy, both to it and to the process.
    pub fn write<'a>(
        &mut self,
        pieces: impl Iterator<Item = (u64, &'a [u8])>,
        memory: &Memory,
        visit: &Visit,
    ) -> io::Result<()> {
        let unreadable = || io::Error::from_raw_os_error(libc::EFAULT);
        let mut changed = Vec::new();
        for (address, bytes) in pieces {
            let range = address..address + bytes.len() as u64;
            let (index, inside) = self.locate(range.clone()).ok_or_else(unreadable)?;
            self.0[index].1[inside].copy_from_slice(bytes);
            changed.push(range);
        }
        for run in runs(changed.into_iter()) {
            let (index, inside) = self.locate(run.clone()).ok_or_else(unreadable)?;
            write(memory, visit, run.start, &self.0[index].1[inside])?;
        }
        Ok(())
    }
}
