//! Decides which instructions leave a function.

use super::Code;
use super::flow::{self, FP, Flow, RA, Register, Registers, SP, T9, Target};
use crate::asm::{Kind, Statement};
use rustc_hash::FxHashSet;

/// A jump that leaves its function. The numbers are indexes in the function's body.
pub struct Exit<'a> {
    /// Where the jump's statements begin: at its `.reloc`, if it has one.
    pub first: usize,
    /// The jump.
    pub jump: usize,
    /// The instruction in its delay slot, unless the assembler is left to fill the slot.
    pub slot: Option<usize>,
    /// Where it goes.
    pub way: Way<'a>,
    /// Whether it could be a computed `goto` after all, so that any register may be live.
    pub doubtful: bool,
}

/// Where an exit goes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Way<'a> {
    /// To the caller.
    Return,
    /// To a named function.
    Tail(&'a [u8]),
    /// To the function that a register points to.
    ComputedTail(Register),
    /// To wherever `$25` points, in this function or not: only the address tells.
    Undecided,
}

/// Finds the exits among the instructions that the compiler wrote, or says why it can't.
pub fn find<'a>(code: &Code<'a>) -> Result<Vec<Exit<'a>>, &'static str> {
    let body = code.body;
    let labels = || body[code.entry + 1..].iter().filter(|s| is_place(s));
    let inside: FxHashSet<&[u8]> = labels().map(|label| label.name).collect();
    let is_inside = |name: &[u8]| {
        name == b"." || name.first().is_some_and(u8::is_ascii_digit) || inside.contains(name)
    };
    let mut sections: Vec<_> = (body.iter().filter(|s| s.is_compiled()))
        .map(|s| s.section)
        .collect();
    sections.dedup();
    let jumps_within = labels().any(|s| sections.contains(&s.section) && code.file.is_taken(s));
    // Once gcc has saved $31 it may reuse it, so a jump through $31 is not always a return.
    let ra_is_reused = jumps_within && body.iter().any(reuses_ra);

    let mut exits = Vec::new();
    for (jump, statement) in body.iter().enumerate().filter(|(_, s)| s.is_compiled()) {
        let target = match flow::of(statement) {
            Flow::Unusual => return Err("it has a jump that no ordinary function has"),
            Flow::Branch(name) if !is_inside(name) => return Err("it branches out of itself"),
            Flow::Jump(Target::Symbol(name)) if is_inside(name) => continue,
            Flow::Jump(target) => target,
            _ => continue,
        };
        let slot = delay_slot(code, jump)?;
        let hint = code.hint_before(jump);
        let block =
            || (slot.iter().map(|&slot| &body[slot])).chain(straight_code_before(&body[..jump]));
        let slot_changes_target = slot
            .and_then(|slot| flow::destination(&body[slot]))
            .map(Target::Register)
            == Some(target);
        let way = match (target, hint) {
            (Target::Symbol(name), _) | (_, Some((_, name))) => Way::Tail(code.file.resolve(name)),
            _ if has_jump_table(&body[slot.unwrap_or(jump) + 1..], &is_inside) => continue,
            _ if slot_changes_target && jumps_within => continue,
            _ if block().any(takes_other_stack) => continue,
            // A computed goto, or the jump to the next instruction that ends -msynci's cache flush.
            (Target::Register(RA), _)
                if !slot_changes_target
                    && block().find(|s| changes(s, RA)).is_some_and(reuses_ra)
                    && !block().any(|s| changes(s, SP)) =>
            {
                continue;
            }
            (Target::Register(RA), _) => Way::Return,
            (Target::Register(T9), _) if jumps_within && sections.len() > 1 => {
                return Err("it has a computed jump and a cold part; \
                            compile with -fno-reorder-blocks-and-partition");
            }
            (Target::Register(T9), _) if jumps_within => Way::Undecided,
            (Target::Register(T9), _) => Way::ComputedTail(T9),
            // Outside thunks, compilers make tail calls only through $25, so this jump stays
            // inside.
            _ if jumps_within || code.frame_bytes() > 0 => continue,
            (Target::Register(register), _) => Way::ComputedTail(register),
        };
        if slot_changes_target {
            return Err("a delay slot changes the register that its jump goes through");
        }
        exits.push(Exit {
            first: hint.map_or(jump, |(index, _)| index),
            jump,
            slot,
            way,
            doubtful: way == Way::Undecided || way == Way::Return && ra_is_reused,
        });
    }
    Ok(exits)
}

/// Whether it names a place in the code, as `name:` and gcc's `name = .` do.
pub fn is_place(statement: &Statement) -> bool {
    statement.kind == Kind::Label
        || statement.kind == Kind::Assignment && statement.operands == b"."
}

/// gcc may fill a jump table's slot with `.cprestore`, which is a store.
fn delay_slot(code: &Code, jump: usize) -> Result<Option<usize>, &'static str> {
    if !code.modes[jump].noreorder || !flow::has_delay_slot(&code.body[jump]) {
        return Ok(None);
    }
    let is_code = |s: &Statement| s.kind == Kind::Instruction || s.is_directive(b".cprestore");
    let is_remark = |s: &Statement| {
        is_place(s)
            || matches!(s.name, b".loc" | b".file" | b".option")
            || s.name.starts_with(b".cfi_")
            // In its long branches, gcc puts `.set at` between the jump and the delay slot.
            || s.name == b".set" && s.operands == b"at"
    };
    let slot = (jump + 1..code.body.len()).find(|&index| !is_remark(&code.body[index]));
    match slot.map(|slot| &code.body[slot]) {
        Some(s) if is_code(s) && !s.inline && flow::of(s) == Flow::Next => Ok(slot),
        _ => Err("a jump has no plain instruction in its delay slot"),
    }
}

/// The instructions since the latest jump or call, the last first.
fn straight_code_before<'a>(code: &'a [Statement<'a>]) -> impl Iterator<Item = &'a Statement<'a>> {
    let instructions = || code.iter().rev().filter(|s| s.kind == Kind::Instruction);
    // Stop before the instruction that follows that jump, since it may be the delay slot.
    let with_previous =
        instructions().zip(instructions().skip(1).map(flow::of).chain([Flow::Next]));
    with_previous
        .take_while(|&(s, previous)| flow::of(s) == Flow::Next && previous == Flow::Next)
        .map(|(s, _)| s)
}

fn changes(statement: &Statement, register: Register) -> bool {
    flow::destination(statement) == Some(register)
}

fn is_load(statement: &Statement) -> bool {
    matches!(statement.name, b"lw" | b"ld")
}

/// Whether it loads another frame's stack pointer, as `__builtin_longjmp` and a nested
/// function's `goto` do. They abandon this frame.
fn takes_other_stack(statement: &Statement) -> bool {
    is_load(statement) && changes(statement, SP)
}

fn reuses_ra(statement: &Statement) -> bool {
    let named = || Registers::named_by([statement]);
    changes(statement, RA) && !(is_load(statement) && (named().has(SP) || named().has(FP)))
}

/// Whether a switch's table follows a jump, which is where gcc puts it.
fn has_jump_table(following: &[Statement], is_inside: &impl Fn(&[u8]) -> bool) -> bool {
    let is_filler =
        |s: &&Statement| !s.is_data() && s.kind != Kind::Instruction && s.name != b".end";
    (following.iter().find(|s| !is_filler(s))).is_some_and(|entry| {
        entry.is_data() && !entry.inline && is_inside(crate::asm::leading_symbol(entry.operands).0)
    })
}
