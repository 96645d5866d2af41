//! An instruction, reduced to what planning needs on any architecture.

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next one.
    Next,
    /// To the next one, having done nothing.
    Nop,
    /// To the next one. Indirect jumps may land only on such an instruction.
    Landing,
    /// To a signal handler, which may resume after it.
    Trap,
    /// To the kernel, and then to the next one.
    Syscall,
    /// To a function, and then to the next one.
    Call,
    /// To its target.
    Jump,
    /// To its target or the next one.
    Branch,
    /// The same, but it has no form that reaches a stub.
    FixedBranch,
    /// To an address in a register or in memory.
    ComputedJump,
    /// To the caller.
    Return,
    /// These bytes are no instruction that a program would have.
    Invalid,
}

/// What an instruction does with [`Instruction::operand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It has none.
    None,
    /// It goes there.
    Target,
    /// It reads or writes there.
    Access,
    /// It takes the address.
    Address,
    /// It has that number in it, which may be an address.
    Number,
}

/// A bit for each status flag.
pub const STATUS_FLAGS: u8 = 0x3f;

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u64,
    /// An address that it mentions.
    pub operand: u64,
    pub usage: Use,
    pub length: u8,
    pub flow: Flow,
    /// Whether it would do the same in a stub.
    pub is_movable: bool,
    /// Whether it loads the stack pointer with a value that may be on another stack.
    pub loads_stack_pointer: bool,
    /// Whether it uses the memory below the stack pointer.
    pub uses_red_zone: bool,
    /// The status flags that it depends on.
    pub flags_read: u8,
    /// Those that it always overwrites.
    pub flags_set: u8,
}

impl Instruction {
    /// Stands for bytes that must never run.
    pub fn trap(address: u64, length: u8) -> Self {
        Self {
            address,
            operand: 0,
            usage: Use::None,
            length,
            flow: Flow::Trap,
            is_movable: false,
            loads_stack_pointer: false,
            uses_red_zone: false,
            flags_read: 0,
            flags_set: 0,
        }
    }

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.length)
    }

    /// Whether the next instruction can run after it.
    pub fn falls_through(&self) -> bool {
        !matches!(self.flow, Flow::Jump | Flow::ComputedJump | Flow::Return)
    }

    /// Whether it is a computed jump, and not one through a single fixed word.
    pub fn may_jump_anywhere(&self) -> bool {
        self.flow == Flow::ComputedJump && self.usage != Use::Access
    }

    /// Whether assemblers and linkers fill gaps with it.
    pub fn is_filler(&self) -> bool {
        matches!(self.flow, Flow::Nop | Flow::Trap)
    }

    /// Where it jumps, if it is a direct jump of any kind.
    pub fn jump_target(&self) -> Option<u64> {
        matches!(self.flow, Flow::Jump | Flow::Branch | Flow::FixedBranch).then_some(self.operand)
    }
}
