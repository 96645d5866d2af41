//! All that planning knows of the instruction set. Another architecture would
//! supply the same names.

mod decode;
mod idioms;
mod jumps;
mod stubs;

pub use decode::Decoder;
pub use idioms::keeps_arguments;
pub use idioms::{Computed, Thunk, computed_jump, frame_bytes, linkage_word};
pub use idioms::{
    SIGNAL_RETURN, is_cancellable, sets_frame_pointer, skips_lock, syscall_number, thunk,
};
pub use idioms::{bytes_pushed, can_aim_call, returns_from_signal, saves_and_loads_stack_pointer};
pub use jumps::{JUMP_BYTES, Patch, SHORT_JUMP_BYTES, has_long_reach, short_reach};
pub use stubs::{Assembler, JumpOperand, Pending};

/// `int $0x80`.
pub const OLD_SYSCALL: [u8; 2] = [0xcd, 0x80];

/// The DWARF numbers of the stack pointer and of the return address.
pub const DWARF_REGISTERS: (u8, u8) = (7, 16);
