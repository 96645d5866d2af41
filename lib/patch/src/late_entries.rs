//! Entries that have no room for a jump, because a call comes within their first bytes.
//!
//! The call stays where it is, and is aimed at a stub that records the entry and goes on to the callee.

use crate::code::Code;
use crate::instruction::Flow;
use crate::x86_64::{self, JUMP_BYTES};

/// A function whose entry is recorded at its first call.
pub struct LateEntry {
    pub routine: usize,
    pub call: usize,
    /// How far the stack pointer has moved by then.
    pub pushed: u32,
    /// Whether its arguments are still in their registers then.
    pub has_arguments: bool,
}

/// Finds the call that runs once for each entry at instruction `entry`, if there is one.
pub fn find(code: &Code, routine: usize, entry: usize) -> Option<LateEntry> {
    let (start, mut pushed) = (code.instructions[entry].address, 0);
    let is_loop = |source| code.part_of(source).owner == Some(routine);
    if code.jumps_to(entry).any(is_loop) {
        return None;
    }
    for index in entry..code.part_of(entry).instructions.end {
        let (instruction, marks) = (&code.instructions[index], code.marks[index]);
        if instruction.address >= start + JUMP_BYTES
            || index > entry && (marks.is_pinned || marks.is_jumped_to)
        {
            return None;
        }
        match instruction.flow {
            Flow::Call if x86_64::can_aim_call(code.module, instruction) => {
                return Some(LateEntry {
                    routine,
                    call: index,
                    pushed,
                    has_arguments: x86_64::keeps_arguments(
                        code.module,
                        &code.instructions[entry..index],
                    ),
                });
            }
            Flow::Next | Flow::Nop => pushed += x86_64::bytes_pushed(code.module, instruction)?,
            _ => return None,
        }
    }
    None
}
