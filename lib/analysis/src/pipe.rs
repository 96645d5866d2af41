//! Bulk output that lends its pages to a pipe.
//!
//! `write` makes the kernel allocate, clear and fill a small page at a time, with
//! the pipe's reader locked out. Lending parts of a huge page costs a third of that.
//! A page is written once and then unmapped, since the reader may splice it
//! onward and nobody can tell when it has been read.

#![allow(unsafe_code, reason = "vmsplice and mincore have no safe wrappers")]

use memmap2::{Advice, MmapMut};
use rustix::pipe::{IoSliceRaw, SpliceFlags, vmsplice};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;

const HUGE_PAGE: usize = 2 << 20;
/// Smaller writes would waste the pipe's slots.
const LEAST_LENT: usize = 16 << 10;
/// How much is written plainly at first, and after the system had no huge page to give.
const PLAIN_SPELL: usize = 8 * HUGE_PAGE;

/// An unbuffered file that is written faster if it is a pipe.
pub struct BulkWriter {
    file: File,
    /// How much more to write plainly, before asking for a huge page.
    plain: usize,
    page: Option<HugePage>,
}

/// A mapping, and what is unused of the huge page in it.
struct HugePage {
    map: MmapMut,
    unused: std::ops::Range<usize>,
}

impl HugePage {
    fn new() -> Option<Self> {
        let mut map = MmapMut::map_anon(2 * HUGE_PAGE).ok()?;
        let start = map.as_ptr().align_offset(HUGE_PAGE);
        map.advise_range(Advice::HugePage, start, HUGE_PAGE).ok()?;
        map[start] = 1;
        // Only a huge page brings in its middle along with its first byte.
        let (middle, mut resident) = (&raw mut map[start + HUGE_PAGE / 2], 0);
        // SAFETY: the call writes one byte for the one page that it is asked about.
        unsafe { libc::mincore(middle.cast(), 1, &raw mut resident) };
        let unused = start..start + HUGE_PAGE;
        (resident & 1 == 1).then_some(Self { map, unused })
    }

    /// Lends a copy of the leading bytes, and returns how many the pipe took.
    fn lend(&mut self, bytes: &[u8], pipe: &File) -> io::Result<usize> {
        let length = bytes.len().min(self.unused.len());
        let copy = &mut self.map[self.unused.start..][..length];
        copy.copy_from_slice(&bytes[..length]);
        self.unused.start += length;
        let mut lent = 0;
        while lent < length {
            let rest = [IoSliceRaw::from_slice(&copy[lent..])];
            // SAFETY: this end of the pipe has been written to, so the call only reads
            // the memory; and no byte is changed once it has left `unused`.
            match unsafe { vmsplice(pipe, &rest, SpliceFlags::empty()) } {
                Ok(count) => lent += count,
                Err(_) if lent > 0 => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(lent)
    }
}

impl BulkWriter {
    /// Writes to `file`.
    pub fn new(file: File) -> Self {
        let is_pipe = (file.metadata()).is_ok_and(|found| found.file_type().is_fifo());
        Self {
            file,
            plain: if is_pipe { PLAIN_SPELL } else { usize::MAX },
            page: None,
        }
    }
}

impl Write for BulkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.plain == 0 && bytes.len() >= LEAST_LENT {
            self.page.take_if(|page| page.unused.is_empty());
            self.page = self.page.take().or_else(HugePage::new);
            // If the pipe itself is at fault, the plain write says so.
            match (self.page.as_mut()).map(|page| page.lend(bytes, &self.file)) {
                Some(Ok(lent)) => return Ok(lent),
                _ => self.plain = PLAIN_SPELL,
            }
        }
        let written = self.file.write(bytes)?;
        self.plain = self.plain.saturating_sub(written);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
