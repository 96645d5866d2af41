//! Reads a traced thread's memory.

use crate::sys::process;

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
        process::read_memory(self.tid, address, into)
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
