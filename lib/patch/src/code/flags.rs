//! Finds where the status flags are in use. A site overwrites them.
//!
//! The ABI leaves them free at every call and return. But some assembly returns a result in
//! the carry, and clang's machine outliner cuts "functions" out of the middle of others.

use super::Code;
use crate::Refusal;
use crate::instruction::{Flow, STATUS_FLAGS, Use};

/// How many instructions a search looks at before it gives up.
const STEPS: usize = 1024;

/// Refuses each function that gets flags from its caller, or whose caller reads them after it.
pub fn refuse_carriers(code: &mut Code) {
    let mut carriers = Vec::new();
    for (index, call) in code.instructions.iter().enumerate() {
        let next = index + 1;
        // What follows a call that never returns belongs to another path.
        if call.flow == Flow::Call
            && call.usage == Use::Target
            && next < code.instructions.len()
            && code.is_fallen_into(next)
            && code.reads_flags(next) == Some(true)
            && let Some(callee) = code.at(call.operand).map(|it| code.part_of(it))
            && callee.has.returns
        {
            carriers.extend(callee.owner);
        }
    }
    carriers.extend((0..code.routines.len()).filter(|&routine| {
        let head = &code.parts[code.routines[routine].parts[0]];
        code.reads_flags(head.instructions.start) == Some(true)
    }));
    for routine in carriers {
        (code.routines[routine].refusal).get_or_insert(Refusal::Flags);
    }
}

impl Code<'_> {
    /// Whether the code from this instruction on may read a flag before it has set it,
    /// or `None` if the search gave up.
    pub fn reads_flags(&self, start: usize) -> Option<bool> {
        let (mut branches, mut seen) = (Vec::new(), Vec::new());
        let mut path = Some(Path {
            index: start,
            unset: STATUS_FLAGS,
            caller: None,
        });
        for _ in 0..STEPS {
            let Some(mut at) = path.take().or_else(|| branches.pop()) else {
                return Some(false);
            };
            let Some(it) = self.instructions.get(at.index) else {
                continue;
            };
            if it.flags_read & at.unset != 0 {
                return Some(true);
            }
            at.unset &= !it.flags_set;
            if at.unset == 0 {
                continue;
            }
            let target = || (it.usage == Use::Target).then(|| self.at(it.operand))?;
            let to = |index| Path { index, ..at };
            path = match it.flow {
                Flow::Next | Flow::Nop | Flow::Landing | Flow::Syscall => Some(to(at.index + 1)),
                Flow::Call if at.caller.is_none() => target().map(|index| Path {
                    caller: Some(at.index),
                    ..to(index)
                }),
                Flow::Return => at.caller.map(|call| Path {
                    caller: None,
                    ..to(call + 1)
                }),
                // Only an outlined piece passes flags on, and that has no jump or call.
                _ if at.caller.is_some() || seen.contains(&at) => None,
                Flow::Jump | Flow::Branch | Flow::FixedBranch => {
                    seen.push(at);
                    branches.extend(it.falls_through().then(|| to(at.index + 1)));
                    target().map(to)
                }
                _ => None,
            };
        }
        None
    }
}

/// How far one way through the code has been followed.
#[derive(Clone, Copy, PartialEq)]
struct Path {
    index: usize,
    /// The flags that nothing on it has set.
    unset: u8,
    /// The call that it is inside.
    caller: Option<usize>,
}
