//! Finds every instruction that control can come to, other than from the one before.
//!
//! It errs towards too many: a false target only takes room away from a site.

use super::Code;
use crate::Refusal;
use crate::instruction::{Flow, Use};
use crate::x86_64::{self, Computed, Decoder, Thunk};
use rustc_hash::FxHashSet;
use trtools_binary::stretches::landing_pads;

/// Tables may overlap in a damaged file, so the reading of them has a limit for each instruction.
const TABLE_WORK: usize = 64;

pub fn mark(code: &mut Code) {
    let mut work_left = TABLE_WORK * code.instructions.len();
    let mut called = FxHashSet::default();
    for part in 0..code.parts.len() {
        let instructions = code.parts[part].instructions.clone();
        for index in instructions {
            let instruction = &code.instructions[index];
            // Most calls go where others have gone, and each look-up misses the cache.
            let is_known = instruction.flow == Flow::Call
                && instruction.usage == Use::Target
                && !called.insert(instruction.operand);
            if instruction.usage != Use::None && !is_known {
                follow_operand(code, index);
            }
        }
        read_jump_tables(code, part, &mut work_left);
    }
    code.jumps.sort_unstable();
    mark_pointers(code);
    mark_landing_pads(code, &mut work_left);
    mark_padding(code);
}

fn spoil(code: &mut Code, index: usize, flaw: Refusal) {
    let part = code.marks[index].part as usize;
    code.parts[part].flaw.get_or_insert(flaw);
}

/// Pins the instruction at `address`, which control is known to come to.
fn pin(code: &mut Code, address: u64) -> Option<usize> {
    let index = code.around(address)?;
    pin_within(code, index, address);
    Some(index)
}

fn pin_within(code: &mut Code, index: usize, address: u64) {
    code.marks[index].is_pinned = true;
    if code.instructions[index].address != address {
        spoil(code, index, Refusal::OverlappingInstructions);
    }
}

/// Pins an instruction whose address something holds.
fn label(code: &mut Code, index: usize) {
    code.marks[index].is_pinned = true;
    code.marks[index].is_label = true;
}

fn follow_operand(code: &mut Code, source: usize) {
    let instruction = code.instructions[source];

    let Some(target) = code.around(instruction.operand) else {
        return;
    };
    let is_exact = code.instructions[target].address == instruction.operand;
    let part = code.marks[target].part as usize;
    let is_own = code.marks[source].part as usize == part;
    match instruction.usage {
        Use::Target if is_exact && instruction.flow != Flow::Call => {
            code.marks[target].is_jumped_to = true;
            code.jumps.push((target as u32, source as u32));
            if !is_own && matches!(code.parts[part].thunk, Some(Thunk::Jump(_))) {
                code.parts[code.marks[source].part as usize].has.thunk_jumps = true;
            }
        }
        Use::Target
            if is_own
                && x86_64::skips_lock(
                    code.module,
                    &code.instructions[target],
                    instruction.operand,
                ) =>
        {
            code.instructions[target].is_movable = false;
            code.marks[target].is_pinned = true;
        }
        Use::Target => {
            pin_within(code, target, instruction.operand);
            code.marks[target].is_called |= is_exact;
            code.parts[part].has.called_middle |= !code.starts_part(target);
        }
        Use::Address | Use::Number if is_exact => {
            label(code, target);
            let is_certain = instruction.usage == Use::Address;
            code.parts[part].has_address_taken |=
                !code.starts_part(target) && (is_own || is_certain);
        }
        Use::Address | Use::Access => spoil(code, target, Refusal::HoldsData),
        Use::Number | Use::None => {}
    }
}

/// Takes every address that a part with a computed jump mentions for that of a table.
fn read_jump_tables(code: &mut Code, part: usize, work_left: &mut usize) {
    let (body, has) = (code.body(part), code.parts[part].has);
    if !has.computed_jumps && !has.thunk_jumps {
        return;
    }
    let mut tables = Vec::new();
    for (index, instruction) in body.iter().enumerate() {
        if instruction.flow == Flow::ComputedJump
            && let Computed::Table(table) = x86_64::computed_jump(code.module, &body[..=index])
        {
            tables.push((table, 8));
        } else if matches!(instruction.usage, Use::Address | Use::Number) {
            tables.push((instruction.operand, 4));
        }
    }
    tables.sort_unstable();
    tables.dedup();
    for (table, entry_bytes) in tables {
        read_jump_table(code, part, table, entry_bytes, work_left);
    }
}

/// No table says how long it is, so it ends at the first entry that leads to no instruction.
fn read_jump_table(
    code: &mut Code,
    part: usize,
    table: u64,
    entry_bytes: usize,
    work_left: &mut usize,
) {
    let module = code.module;
    for entry in module.bytes_from(table).chunks_exact(entry_bytes) {
        let address = match *entry {
            [a, b, c, d] => table.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
            _ => entry.try_into().map_or(0, u64::from_le_bytes),
        };
        let Some(target) = code.at(address) else {
            // An impossible case may be given the address just past the code.
            match module.code.iter().any(|section| section.end == address) {
                true => continue,
                false => return,
            }
        };
        if *work_left == 0 {
            code.parts[part].flaw.get_or_insert(Refusal::UnknownTargets);
            return;
        }
        *work_left -= 1;
        label(code, target);
        let target_part = code.marks[target].part as usize;
        if target_part == part {
            code.marks[target].is_case = true;
            code.parts[part].has_jump_table = true;
        } else if code.table_links.last() != Some(&(part, target_part)) {
            code.table_links.push((part, target_part));
        }
    }
}

fn mark_pointers(code: &mut Code) {
    let module = code.module;
    for &address in &module.pointers.in_data {
        match code.around(address) {
            Some(index) if code.instructions[index].address == address => label(code, index),
            // In a fixed file it is only a number, such as a short string.
            Some(index) if !module.is_fixed => spoil(code, index, Refusal::HoldsData),
            _ => {}
        }
    }
    let linkage = (module.linkage.iter()).flat_map(|range| Decoder::new(module, range.clone()));
    let from_linkage = linkage
        .filter(|it| it.usage == Use::Target)
        .map(|it| it.operand);
    for address in from_linkage.chain(module.pointers.exported.iter().copied()) {
        pin(code, address);
    }
    for &place in &module.pointers.relocated_code {
        for address in [place, place + 7] {
            if let Some(index) = code.around(address) {
                spoil(code, index, Refusal::HoldsData);
            }
        }
    }
    let mut sequences = module.pointers.restartable.clone();
    sequences.sort_unstable_by_key(|range| range.start);
    let mut next = 0;
    for range in sequences {
        next = next.max(code.first_from(range.start));
        while let Some(it) = (code.instructions.get_mut(next)).filter(|it| it.address < range.end) {
            it.is_movable = false;
            next += 1;
        }
    }
}

fn mark_landing_pads(code: &mut Code, work_left: &mut usize) {
    let module = code.module;
    for stretch in &module.stretches.entries {
        let Some(table) = stretch.exception_table else {
            continue;
        };
        let read = || landing_pads(module.bytes_from(table), table, stretch.range.start);
        let Some(pads) = (*work_left > 0).then(read).flatten() else {
            let first = code
                .parts
                .partition_point(|it| it.range.end <= stretch.range.start);
            let later = code.parts[first..].iter_mut();
            for part in later.take_while(|it| it.range.start < stretch.range.end) {
                part.flaw.get_or_insert(Refusal::UnknownLandingPads);
            }
            continue;
        };
        *work_left = work_left.saturating_sub(pads.len());
        for pad in pads {
            if let Some(index) = pin(code, pad) {
                code.marks[index].is_landing_pad = true;
            }
        }
    }
}

/// Looks at what follows each jump and return.
fn mark_padding(code: &mut Code) {
    for part in &mut code.parts {
        let mut is_fallen_into = true;
        for index in part.instructions.clone() {
            let (instruction, marks) = (&code.instructions[index], &mut code.marks[index]);
            if !is_fallen_into && !marks.is_jumped_to {
                marks.is_dead = instruction.is_filler() && !marks.is_pinned;
                if !instruction.is_filler() && !marks.is_landing_pad && !marks.is_called {
                    part.detached.push(index);
                }
            }
            is_fallen_into = !marks.is_dead && instruction.falls_through();
        }
    }
}
