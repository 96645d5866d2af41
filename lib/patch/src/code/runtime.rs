//! Recognises the functions that were built with trace points, and the runtime that they call.

use super::Code;
use crate::Refusal;
use crate::instruction::{Flow, Use};
use std::ops::Range;

/// Every copy of the runtime has this function, and each of its global names has this prefix.
const WITNESS: &str = "_trrecord";
const PREFIX: &str = "_tr";

pub fn refuse_traced(code: &mut Code) {
    let mut runtime = named(code, |name| name == WITNESS);
    if let Some(table) = code.module.names_table.clone() {
        for routine in 0..code.routines.len() {
            if has_trace_points(code, routine, &table, &mut runtime) {
                code.routines[routine].refusal = Some(Refusal::HasTracePoints);
            }
        }
    }
    if runtime.is_empty() {
        return;
    }
    refuse_runtime(code, runtime);
    // The prefix alone proves nothing, since a program may have a `_trim`.
    let is_runtime = |it: usize| code.routines[it].refusal == Some(Refusal::Runtime);
    let mut front_doors = named(code, |name| name.starts_with(PREFIX));
    front_doors.retain(|&it| mentioned_by(code, it).any(is_runtime));
    refuse_runtime(code, front_doors);
}

fn named(code: &Code, is_wanted: impl Fn(&str) -> bool) -> Vec<usize> {
    let parts = (code.parts.iter()).filter(|it| it.names().iter().any(|name| is_wanted(name)));
    parts.filter_map(|it| it.owner).collect()
}

/// A trace point pushes its slot in the `table` of names, and calls a hook. The runtime
/// takes the table's address. Both tell of routines that are added to `runtime`.
fn has_trace_points(
    code: &Code,
    routine: usize,
    table: &Range<u64>,
    runtime: &mut Vec<usize>,
) -> bool {
    let mut has_any = false;
    for index in code.within(&code.routines[routine].parts) {
        let instruction = &code.instructions[index];
        let call = (code.instructions.get(index + 1)).filter(|it| it.flow == Flow::Call);
        match (instruction.usage, call) {
            (Use::Access, Some(call)) if table.contains(&instruction.operand) => {
                has_any = true;
                runtime.extend(owner_at(code, call.operand));
            }
            (Use::Address | Use::Number, _) if instruction.operand == table.start => {
                runtime.push(routine)
            }
            _ => {}
        }
    }
    has_any
}

/// The runtime calls no library, so all that it reaches is its own, with or without symbols.
fn refuse_runtime(code: &mut Code, mut pending: Vec<usize>) {
    while let Some(routine) = pending.pop() {
        let refusal = &mut code.routines[routine].refusal;
        if matches!(refusal, Some(Refusal::Runtime | Refusal::HasTracePoints)) {
            continue;
        }
        *refusal = Some(Refusal::Runtime);
        pending.extend(mentioned_by(code, routine));
        for &part in &code.routines[routine].parts {
            code.parts[part].flaw = Some(Refusal::Runtime);
        }
    }
}

/// The routines that this one calls, jumps to or takes the address of.
fn mentioned_by(code: &Code, routine: usize) -> impl Iterator<Item = usize> {
    (code.within(&code.routines[routine].parts))
        .map(|index| &code.instructions[index])
        .filter(|it| matches!(it.usage, Use::Target | Use::Address))
        .filter_map(|it| owner_at(code, it.operand))
}

fn owner_at(code: &Code, address: u64) -> Option<usize> {
    code.part_of(code.at(address)?).owner
}
