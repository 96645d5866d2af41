//! Functions too short for a jump, which only direct calls lead to. Those calls are aimed at a whole copy.

use crate::code::Code;
use crate::instruction::{Flow, Use};
use crate::x86_64::{self, JUMP_BYTES};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A function that is copied whole.
pub struct Tiny {
    pub routine: usize,
    /// They run in a straight line, and the last is a return.
    pub instructions: Range<usize>,
    pub calls: Vec<usize>,
}

/// Those of `routines` that can be copied. `is_taken` says whether a call is being aimed elsewhere.
pub fn find(
    code: &Code,
    routines: impl Iterator<Item = usize>,
    is_taken: impl Fn(usize) -> bool,
) -> Vec<Tiny> {
    let by_address = routines.filter_map(|routine| {
        let instructions = straight_line(code, routine)?;
        let address = code.instructions[instructions.start].address;
        Some((
            address,
            Tiny {
                routine,
                instructions,
                calls: Vec::new(),
            },
        ))
    });
    let mut found = FxHashMap::from_iter(by_address);
    if found.is_empty() {
        return Vec::new();
    }
    for address in &code.module.pointers.exported {
        found.remove(address);
    }
    for (index, call) in code.instructions.iter().enumerate() {
        if (call.flow, call.usage) == (Flow::Call, Use::Target)
            && let Some(tiny) = found.get_mut(&call.operand)
        {
            tiny.calls.push(index);
        }
    }
    let can_aim = |&call: &usize| {
        code.part_of(call).flaw.is_none()
            && x86_64::can_aim_call(code.module, &code.instructions[call])
            && !is_taken(call)
    };
    let mut all = Vec::from_iter(
        found
            .into_values()
            .filter(|it| !it.calls.is_empty() && it.calls.iter().all(can_aim)),
    );
    all.sort_unstable_by_key(|it| it.routine);
    all
}

fn straight_line(code: &Code, routine: usize) -> Option<Range<usize>> {
    let &[part] = &code.routines[routine].parts[..] else {
        return None;
    };
    let (range, all) = (
        &code.parts[part].range,
        code.parts[part].instructions.clone(),
    );
    let last = all
        .clone()
        .find(|&it| !matches!(code.instructions[it].flow, Flow::Next | Flow::Nop))?;
    let is_plain = |it: usize| {
        let marks = code.marks[it];
        code.instructions[it].is_movable
            && !marks.is_label
            && !marks.is_jumped_to
            && (it == all.start || !marks.is_pinned)
    };
    let fits = range.end - range.start < 2 * JUMP_BYTES
        && code.instructions[last].flow == Flow::Return
        && (all.start..=last).all(is_plain)
        && !(part > 0 && code.parts[part - 1].runs_on);
    fits.then_some(all.start..last + 1)
}
