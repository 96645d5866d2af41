//! The jumps that are written over a module's code.

use crate::instruction::Instruction;
use std::ops::Range;

/// The length of a jump that reaches a stub.
pub const JUMP_BYTES: u64 = 5;
/// The length of a jump that reaches only nearby code.
pub const SHORT_JUMP_BYTES: u64 = 2;

pub(super) const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
/// `addr32 call`, as linkers write it.
const PADDED_CALL: [u8; 2] = [0x67, 0xe8];

/// Whether a direct jump can be aimed at a stub.
pub fn has_long_reach(jump: &Instruction) -> bool {
    u64::from(jump.length) >= JUMP_BYTES
}

/// The addresses that a short jump can reach, if it ends at `end`.
pub fn short_reach(end: u64) -> Range<u64> {
    end.saturating_sub(128)..end + 128
}

/// A change to a few bytes of code. Stubs are given by their offsets.
#[derive(Clone, Copy, Debug)]
pub enum Patch {
    /// A jump from `at` to a stub.
    Jump { at: u64, stub: u32 },
    /// A short jump.
    ShortJump { at: u64, to: u64 },
    /// Aims the long jump that ends at `end` at a stub.
    Aim { end: u64, stub: u32 },
    /// Makes a call of six bytes a direct call of a stub, with the same return address.
    Call { at: u64, stub: u32 },
    /// Aims the short jump that ends at `end`.
    ShortAim { end: u64, to: u64 },
}

impl Patch {
    /// The addresses that it changes.
    pub fn range(self) -> Range<u64> {
        match self {
            Self::Jump { at, .. } => at..at + JUMP_BYTES,
            Self::ShortJump { at, .. } => at..at + SHORT_JUMP_BYTES,
            Self::Aim { end, .. } => end - 4..end,
            Self::Call { at, .. } => at..at + JUMP_BYTES + 1,
            Self::ShortAim { end, .. } => end - 1..end,
        }
    }

    /// Its bytes, if the stubs begin at what the file would call `stubs`.
    pub fn bytes(self, stubs: u64) -> Vec<u8> {
        let distance = |to: u64| (to.wrapping_sub(self.range().end) as u32).to_le_bytes();
        let to_stub = |stub: u32| distance(stubs.wrapping_add(stub.into()));
        match self {
            Self::Jump { stub, .. } => [&[JUMP][..], &to_stub(stub)].concat(),
            Self::ShortJump { to, .. } => vec![SHORT_JUMP, distance(to)[0]],
            Self::Aim { stub, .. } => to_stub(stub).to_vec(),
            Self::Call { stub, .. } => [&PADDED_CALL[..], &to_stub(stub)].concat(),
            Self::ShortAim { to, .. } => vec![distance(to)[0]],
        }
    }
}
