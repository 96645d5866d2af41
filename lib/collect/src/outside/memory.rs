//! A running process's memory, and the runtime's state in it.

use byteorder::{ByteOrder, NativeEndian};
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};
use trtools_runtime::layout::{MAGIC, MASK_BYTES, Module};

/// The most that is searched of a module's data, or taken as its table.
const MAX_BYTES: u64 = 1 << 30;

/// A process's `/proc/PID/mem`.
pub struct Memory(pub File);

impl Memory {
    /// So many bytes, or an error if any can't be read.
    pub fn read(&self, at: u64, bytes: u64) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; bytes.min(MAX_BYTES) as usize];
        self.0.read_exact_at(&mut buffer, at).map(|()| buffer)
    }

    /// A field of four bytes.
    pub fn read_word(&self, module: u64, offset: usize) -> io::Result<u32> {
        Ok(NativeEndian::read_u32(
            &self.read(module + offset as u64, 4)?,
        ))
    }

    /// A field of eight bytes.
    pub fn read_address(&self, module: u64, offset: usize) -> io::Result<u64> {
        Ok(NativeEndian::read_u64(
            &self.read(module + offset as u64, 8)?,
        ))
    }

    /// Writes a field.
    pub fn write(&self, start: u64, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, start + offset as u64)
    }

    /// Whether the program has ended, or been replaced by `exec`.
    pub fn is_gone(&self) -> bool {
        matches!(self.0.read_at(&mut [0], 0), Ok(0))
    }

    /// Whether a module's state is at this address, between its first constructor and its last destructor.
    pub fn is_module(&self, at: u64) -> bool {
        self.read_word(at, offset_of!(Module, magic))
            .is_ok_and(|magic| magic == MAGIC)
            && self
                .read_address(at, offset_of!(Module, address))
                .is_ok_and(|own| own == at)
    }

    /// Whether a module has ever been set up for a recording. A fresh state has no bit vector.
    pub fn has_mask(&self, module: u64) -> bool {
        self.read_word(module, offset_of!(Module, mask_bytes))
            .is_ok_and(|bytes| bytes != 0)
    }

    /// The cookie of the recording that a module is to join, or has; 0 for none.
    pub fn cookie(&self, module: u64) -> u32 {
        self.read_word(module, offset_of!(Module, cookie))
            .unwrap_or(0)
    }

    /// Writes the start of a module's bit vector.
    pub fn write_mask(&self, module: u64, mask: &[u8]) -> io::Result<()> {
        self.write(
            self.read_address(module, offset_of!(Module, mask))?,
            0,
            mask,
        )
    }

    /// Turns off all of a module's functions.
    pub fn clear_mask(&self, module: u64) -> io::Result<()> {
        let bytes = self.read_word(module, offset_of!(Module, mask_bytes))? as usize;
        self.write_mask(module, &vec![0; bytes.min(MASK_BYTES)])
    }
}

/// While this lasts, the process's modules wait in their last destructor, so none that
/// has been checked is unmapped. See `attach_flag` in the runtime.
pub struct Hold<'a> {
    memory: &'a Memory,
    sign: u64,
    own_pid: u32,
}

impl<'a> Hold<'a> {
    /// `stack_end` is that of the first thread's stack. Nothing is held until the first [`Self::keeps`].
    pub fn new(memory: &'a Memory, stack_end: u64, own_pid: u32) -> Self {
        Self {
            memory,
            sign: stack_end - size_of::<u64>() as u64,
            own_pid,
        }
    }

    /// Renews the hold, and returns whether `module` is still there. If so, it stays for long enough to be written to.
    pub fn keeps(&self, module: u64) -> bool {
        /// If this process is killed, the program waits no longer than this, once.
        const LEASE: Duration = Duration::from_millis(500);
        let until =
            (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + LEASE).as_millis() as u32;
        let words = [self.own_pid, until.max(1)].map(u32::to_ne_bytes).concat();
        self.memory.write(self.sign, 0, &words).is_ok() && self.memory.is_module(module)
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        // The process may have ended.
        let _ = self.memory.write(self.sign, 0, &[0; 8]);
    }
}
