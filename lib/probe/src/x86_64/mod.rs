//! What breakpoints need to know of the processor.

pub mod detour;
pub mod displace;
mod registers;

pub use registers::Registers;

/// `int3`.
pub const BREAKPOINT: u8 = 0xcc;
/// `syscall`.
pub const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// The length of the longest instruction.
pub const MAX_INSTRUCTION: usize = 15;
