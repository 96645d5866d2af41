//! Looks for signs that a function's code is not all that it was taken for.

use super::Code;
use crate::Refusal;
use crate::instruction::Flow;
use crate::x86_64::{self, Computed};
use trtools_binary::stretches::Depth;

pub fn find_flaws(code: &mut Code) {
    for routine in 0..code.routines.len() {
        let parts = std::mem::take(&mut code.routines[routine].parts);
        let flaw = spread_flaw(code, &parts);
        code.routines[routine].refusal = flaw.or_else(|| unbalancing(code, &parts));
        code.routines[routine].parts = parts;
    }
    for part in 0..code.parts.len() {
        if code.parts[part].owner.is_none() {
            spread_flaw(code, &[part]);
        }
    }
}

/// Finds why the `parts` of one function must not be changed, and tells each of them.
fn spread_flaw(code: &mut Code, parts: &[usize]) -> Option<Refusal> {
    let thunk = code.parts[parts[0]].thunk.map(|_| Refusal::Thunk);
    let known = thunk.or_else(|| parts.iter().find_map(|&part| code.parts[part].flaw));
    let flaw = known.or_else(|| hidden_ways_in(code, parts));
    parts.iter().for_each(|&part| code.parts[part].flaw = flaw);
    flaw
}

fn hidden_ways_in(code: &mut Code, parts: &[usize]) -> Option<Refusal> {
    let mut jumps: Vec<Computed> = (code.within_those(parts, |has| has.computed_jumps))
        .filter(|&index| code.instructions[index].may_jump_anywhere())
        .map(|index| x86_64::computed_jump(code.module, code.up_to(index)))
        .collect();
    if parts.iter().any(|&part| code.parts[part].has.thunk_jumps) {
        // Its operand isn't followed, so assume the worst.
        jumps.push(Computed::Sum);
    }
    if parts.iter().any(|&part| code.parts[part].has_address_taken) {
        // The address may be that of data, or a base to which offsets are added.
        if jumps.is_empty() {
            return Some(Refusal::HoldsData);
        } else if jumps.contains(&Computed::Sum) {
            return Some(Refusal::UnknownTargets);
        }
    }
    let detached = parts
        .iter()
        .flat_map(|&part| &code.parts[part].detached)
        .copied();
    let unreached: Vec<usize> = detached
        .filter(|&it| jumps.is_empty() || !code.marks[it].is_label)
        .collect();
    let may_have_table = jumps.iter().any(|&it| it != Computed::Pointer);
    for index in unreached {
        code.marks[index].is_pinned = true;
        if may_have_table && !is_dropped_landing_pad(code, index) {
            return Some(Refusal::UnknownTargets);
        } else if leads_to_exit(code, index) {
            return Some(Refusal::HoldsData);
        }
    }
    None
}

/// Compilers leave the code of some landing pads that their tables no longer mention.
fn is_dropped_landing_pad(code: &Code, index: usize) -> bool {
    let part = code.part_of(index);
    let stretch = part
        .unwind_entry
        .map(|it| &code.module.stretches.entries[it]);
    stretch.is_some_and(|it| it.exception_table.is_some())
        && part.has_jump_table
        && !part.has_address_taken
}

/// Whether the bytes from here on would get a site, before anything is known to run.
fn leads_to_exit(code: &Code, first: usize) -> bool {
    let part = code.part_of(first);
    for index in first..part.instructions.end {
        let (instruction, marks) = (&code.instructions[index], code.marks[index]);
        if index > first && (marks.is_jumped_to || !code.is_fallen_into(index)) {
            break;
        }
        let stays =
            |address| (code.at(address)).is_some_and(|it| code.part_of(it).owner == part.owner);
        if matches!(
            instruction.flow,
            Flow::Return | Flow::ComputedJump | Flow::Syscall
        ) || instruction.jump_target().is_some_and(|it| !stays(it))
        {
            return true;
        }
    }
    false
}

/// Why a function would not leave once for each time that it is entered, with the same stack.
fn unbalancing(code: &Code, parts: &[usize]) -> Option<Refusal> {
    let first = code.parts[parts[0]].instructions.start;
    let pops_return_address = parts.iter().any(|&part| {
        let mut depths = (code.module.stretches).depths_within(code.parts[part].range.clone());
        depths.any(|depth| matches!(depth, Depth::Bytes(..8)))
    });
    let switches_stacks = |index: usize| {
        code.instructions[index].loads_stack_pointer
            && match code.depth_at(index) {
                Depth::Framed => false,
                Depth::Unknown => !x86_64::sets_frame_pointer(code.module, code.body(parts[0])),
                // gcc pops arguments so, and then the unwind rule changes.
                depth => depth == (code.module.stretches).depth_at(code.instructions[index].end()),
            }
    };
    if pops_return_address
        || !code.depth_at(first).may_be_bare()
        || (code.within_those(parts, |has| has.stack_pointer_loads)).any(switches_stacks)
    {
        return Some(Refusal::OddStack);
    }
    let is_called_inside = parts.iter().any(|&part| code.parts[part].has.called_middle);
    is_called_inside.then_some(Refusal::SharedCode)
}
