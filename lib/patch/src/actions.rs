//! What stubs must do, and at which instructions.

use crate::Passage;
use crate::x86_64::JumpOperand;

/// When an action happens, in relation to its instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    /// Before it, unless control came by a jump that is to bypass the action.
    Arriving,
    /// Before it. For a conditional jump, that is only if it is taken.
    Leaving,
    /// Between it and the next instruction.
    GoingOn,
}

/// A call of a hook.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    AfterSyscall(Option<u32>),
    Notice(u32),
    Entry,
    /// A return, or a tail call with the number of its place among its function's.
    Exit(Option<usize>),
    Jump(JumpOperand),
    /// A computed jump that may stay inside its function.
    JumpIfLeaving(JumpOperand),
    BeforeSyscall(Option<u32>),
}

/// What an action is done for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    /// The events of this routine.
    Routine(usize),
    /// The notice at this routine's entry.
    Notice(usize),
    /// The mark at the entry of this routine, which switches stacks.
    Switch(usize),
    /// The system call with this index.
    Syscall(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Action {
    pub instruction: usize,
    pub when: When,
    pub hook: Hook,
    pub client: Client,
}

impl Action {
    pub fn passage(&self) -> Passage {
        let (Client::Routine(index)
        | Client::Notice(index)
        | Client::Switch(index)
        | Client::Syscall(index)) = self.client;
        match self.hook {
            Hook::Entry if self.when == When::Arriving => Passage::Entry(index),
            Hook::Entry => Passage::SideEntry(index),
            Hook::Exit(None) => Passage::Return(index),
            Hook::Exit(Some(_)) => Passage::TailCall(index),
            Hook::Jump(_) | Hook::JumpIfLeaving(_) => Passage::Jump(index),
            Hook::BeforeSyscall(_) => Passage::BeforeSyscall(index),
            Hook::AfterSyscall(_) => Passage::AfterSyscall(index),
            Hook::Notice(notice) => Passage::Notice(notice as usize),
        }
    }

    /// Sorts actions into the order in which they happen.
    pub fn order(&self) -> (usize, When, u8) {
        let rank = match self.hook {
            Hook::AfterSyscall(_) => 0,
            Hook::Notice(_) => 1,
            Hook::Exit(_) | Hook::Jump(_) | Hook::JumpIfLeaving(_) => 2,
            Hook::Entry => 3,
            Hook::BeforeSyscall(_) => 4,
        };
        (self.instruction, self.when, rank)
    }
}
