//! Finds the system calls, and the actions around them.

use crate::actions::{Action, Client, Hook, When};
use crate::code::Code;
use crate::instruction::{Flow, Instruction};
use crate::{Refusal, Syscall, x86_64};

/// Lists the system calls, as yet without sites, and adds their actions.
pub fn find(code: &Code, actions: &mut Vec<Action>) -> Vec<Syscall> {
    let mut syscalls = Vec::new();
    for part in code.parts.iter().filter(|part| part.has.syscalls) {
        if part.flaw == Some(Refusal::Runtime) || part.has.invalid_bytes {
            continue;
        }
        for index in part.instructions.clone() {
            if code.instructions[index].flow != Flow::Syscall {
                continue;
            }
            let number = x86_64::syscall_number(code.module, only_way_to(code, index));
            // With no unwind table, a signal's frame is known by the bytes of that call.
            let must_stay = number == Some(x86_64::SIGNAL_RETURN)
                && !(part.is_signal_return && part.flaw.is_none());
            let client = Client::Syscall(syscalls.len());
            let mut add = |instruction, when, hook| {
                actions.push(Action {
                    instruction,
                    when,
                    hook,
                    client,
                });
            };
            if !must_stay && has_one_way_in(code, index) {
                add(index - 1, When::GoingOn, Hook::BeforeSyscall(number));
            }
            if number != Some(x86_64::SIGNAL_RETURN)
                && index + 1 < part.instructions.end
                && !code.marks[index + 1].is_pinned
            {
                add(index + 1, When::Arriving, Hook::AfterSyscall(number));
            }
            syscalls.push(Syscall {
                address: code.instructions[index].address,
                number,
                is_cancellable: x86_64::is_cancellable(
                    code.module,
                    code.instructions[index].address,
                ),
                before: None,
                after: None,
            });
        }
    }
    syscalls
}

/// Whether any code that is surely code has `int $0x80`.
pub fn has_old_ones(code: &Code) -> bool {
    let is_one = |it: &Instruction| {
        it.length == 2
            && code
                .module
                .bytes_from(it.address)
                .starts_with(&x86_64::OLD_SYSCALL)
    };
    let sound = code
        .parts
        .iter()
        .filter(|part| part.flaw.is_none() && !part.has.invalid_bytes);
    sound
        .flat_map(|part| &code.instructions[part.instructions.clone()])
        .any(is_one)
}

fn has_one_way_in(code: &Code, index: usize) -> bool {
    let marks = code.marks[index];
    !marks.is_pinned && !marks.is_jumped_to && code.is_fallen_into(index)
}

/// The last few instructions that must have run before this one.
fn only_way_to<'a>(code: &'a Code, index: usize) -> &'a [Instruction] {
    const FARTHEST: usize = 48;
    let earlier = (0..=index).rev().take(FARTHEST);
    let count = earlier.take_while(|&it| has_one_way_in(code, it)).count();
    &code.instructions[index - count..index]
}
