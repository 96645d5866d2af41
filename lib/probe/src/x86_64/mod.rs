//! What breakpoints need to know of the processor.

pub mod displace;
pub mod flow;
mod registers;

pub use registers::{DWARF_FRAME_POINTER, DWARF_RETURN_ADDRESS, DWARF_STACK_POINTER, Registers};

/// `int3`.
pub const BREAKPOINT: u8 = 0xcc;
/// `syscall`.
pub const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// The length of the longest instruction.
pub const MAX_INSTRUCTION: usize = 15;
