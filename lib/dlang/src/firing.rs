//! What the evaluator sees of the traced process.

/// One firing of a probe. What else a script may ask about the thread, such as
/// `execname` or `vtimestamp`, is read from `/proc`.
pub trait Firing {
    /// `arg0` to `arg9`.
    fn argument(&mut self, index: usize) -> u64;

    /// The process.
    fn pid(&self) -> u32;

    /// The thread, which owns the `self->` variables.
    fn tid(&self) -> u32;

    /// Reads the process's memory, and returns how many leading bytes it got.
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize;

    /// Writes to the process's memory, and says whether all of it was written.
    fn write(&mut self, _address: u64, _bytes: &[u8]) -> bool {
        false
    }

    /// Sends the process a signal. Gives false if the probe fired in no traced process.
    fn raise(&mut self, _signal: i32) -> bool {
        false
    }

    /// When it happened, by `CLOCK_MONOTONIC`, if that is not now.
    fn timestamp(&self) -> Option<u64> {
        None
    }

    /// The CPU that the thread was on, if it may have left that.
    fn cpu(&self) -> Option<u32> {
        None
    }

    /// The same for two firings only if no process can have changed its name between them.
    fn epoch(&self) -> Option<u64> {
        None
    }

    /// The error of the thread's last system call.
    fn errno(&mut self) -> i32 {
        0
    }

    /// A register by its name in lower case: `rax`, `rip`, `r8`, `eflags`.
    fn register(&mut self, _name: &str) -> u64 {
        0
    }

    /// The program counter, then the return addresses, innermost first.
    fn stack(&mut self, _max_frames: usize) -> Vec<u64> {
        Vec::new()
    }

    /// What is mapped at an address.
    fn symbol(&mut self, _address: u64) -> Option<Symbol> {
        None
    }

    /// What an address is in the file of its module, which is the same in every run.
    fn address_in_file(&mut self, _address: u64) -> Option<u64> {
        None
    }

    /// The readable form of a C++ or Rust symbol.
    fn demangle(&self, symbol: String) -> String {
        symbol
    }
}

/// The names of an address.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// The base name of the executable or library.
    pub module: String,
    /// The function, and the address's offset in it.
    pub function: Option<(String, u64)>,
}
