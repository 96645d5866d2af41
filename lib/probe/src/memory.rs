//! Reads a traced thread's memory.

use crate::sys::process;
use std::cell::RefCell;

thread_local! {
    /// While a tracer reports what a probe has captured, its thread's memory is only what was copied.
    static COPIES: RefCell<Copies> = RefCell::default();
}

#[derive(Default)]
struct Copies {
    tid: Option<u32>,
    /// The pieces, as a record has them.
    words: Vec<[u8; 8]>,
}

impl Copies {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let (mut rest, mut best) = (&self.words[..], &[][..]);
        while let [start, length, later @ ..] = rest
            && let Some(bytes) = later
                .as_flattened()
                .get(..u64::from_ne_bytes(*length) as usize)
        {
            let found = bytes.get(address.wrapping_sub(u64::from_ne_bytes(*start)) as usize..);
            best = found.filter(|it| it.len() > best.len()).unwrap_or(best);
            rest = &later[bytes.len().div_ceil(8)..];
        }
        let count = best.len().min(into.len());
        into[..count].copy_from_slice(&best[..count]);
        count
    }
}

#[inline]
pub(crate) fn read_from_copies(tid: u32, pieces: impl Iterator<Item = u64>) {
    COPIES.with_borrow_mut(|copies| {
        copies.tid = Some(tid);
        copies.words.clear();
        copies.words.extend(pieces.map(u64::to_ne_bytes));
    });
}

pub(crate) fn forget_copies() {
    COPIES.with_borrow_mut(|copies| copies.tid = None);
}

/// The memory that a thread sees.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    tid: u32,
}

/// Why a string's reading ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StringEnd {
    /// The string is whole.
    Nul,
    /// It goes on past the limit.
    Limit,
    /// It runs into memory that can't be read.
    Fault,
}

impl Memory {
    /// The memory of thread `tid`.
    pub fn of(tid: u32) -> Self {
        Self { tid }
    }

    /// Fills `into` up to the first page that can't be read, and says how far that was.
    pub fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let copied =
            COPIES.with_borrow(|it| (it.tid == Some(self.tid)).then(|| it.read(address, into)));
        copied.unwrap_or_else(|| process::read_memory(self.tid, address, into))
    }

    /// Fills `into`, or gives false.
    pub fn read_exact(&self, address: u64, into: &mut [u8]) -> bool {
        self.read(address, into) == into.len()
    }

    /// The word at `address`.
    pub fn read_u64(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.read_exact(address, &mut word)
            .then(|| u64::from_ne_bytes(word))
    }

    /// Appends at most `limit` bytes of the C string at `address`, without its NUL.
    pub fn read_string(&self, address: u64, limit: usize, into: &mut Vec<u8>) -> StringEnd {
        let mut chunk = [0; 512];
        let mut done = 0;
        loop {
            // One more than the limit tells a string that just fits from a longer one.
            let wanted = chunk.len().min((limit - done).saturating_add(1));
            let count = self.read(address.wrapping_add(done as u64), &mut chunk[..wanted]);
            let nul = memchr::memchr(0, &chunk[..count]);
            let length = nul.unwrap_or(count).min(limit - done);
            into.extend_from_slice(&chunk[..length]);
            done += length;
            if nul.is_some() {
                return StringEnd::Nul;
            } else if length < count {
                return StringEnd::Limit;
            } else if count < wanted {
                return StringEnd::Fault;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_end_at_their_nul_the_limit_or_a_bad_page() {
        let text = [vec![b'x'; 1024], vec![0]].concat();
        let read = |address, limit| {
            let mut bytes = Vec::new();
            let end = Memory::of(std::process::id()).read_string(address, limit, &mut bytes);
            (bytes.len(), end)
        };
        let address = text.as_ptr() as u64;
        assert_eq!(read(address, usize::MAX), (1024, StringEnd::Nul));
        assert_eq!(read(address, 1024), (1024, StringEnd::Nul));
        assert_eq!(read(address, 1023), (1023, StringEnd::Limit));
        assert_eq!(read(address, 0), (0, StringEnd::Limit));
        assert_eq!(read(8, 10), (0, StringEnd::Fault));
    }
}
