//! Recognises the functions that were built with trace points, and the runtime that they call.

use super::Code;
use crate::Refusal;
use crate::instruction::{Flow, Use};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// Every copy of the runtime has this function.
const WITNESS: &str = "_trrecord";
/// The file that the runtime's local symbols name.
const SOURCE: &str = "trace.c";
/// How many routines may lie between the known part of the runtime and more of it.
const NEARBY: usize = 4;

pub fn refuse_traced(code: &mut Code) {
    let mut runtime: Vec<usize> = (0..code.routines.len())
        .filter(|&it| is_witness(code, it))
        .collect();
    if let Some(table) = code.module.names_table.clone() {
        for routine in 0..code.routines.len() {
            if has_trace_points(code, routine, &table, &mut runtime) {
                code.routines[routine].refusal = Some(Refusal::HasTracePoints);
            }
        }
    }
    while !runtime.is_empty() {
        refuse_runtime(code, runtime);
        runtime = relatives(code);
    }
}

fn is_witness(code: &Code, routine: usize) -> bool {
    let head = &code.parts[code.routines[routine].parts[0]];
    head.names().iter().any(|name| name == WITNESS)
}

/// Finds more of the runtime, such as its destructor, that no hook reaches. The runtime
/// is one object, so these are routines close to it that use its code or its data.
fn relatives(code: &Code) -> Vec<usize> {
    let refusal = |routine: usize| code.routines.get(routine).and_then(|it| it.refusal);
    let is_runtime = |routine| refusal(routine) == Some(Refusal::Runtime);
    let data_of = |routine: usize| {
        let all = code
            .within(&code.routines[routine].parts)
            .map(|it| &code.instructions[it]);
        all.filter(|it| it.usage == Use::Access && it.flow == Flow::Next)
            .map(|it| it.operand)
    };
    let all = 0..code.routines.len();
    let data: FxHashSet<u64> = all
        .clone()
        .filter(|&it| is_runtime(it))
        .flat_map(data_of)
        .collect();
    all.filter(|&it| !is_runtime(it) && refusal(it) != Some(Refusal::HasTracePoints))
        .filter(|&it| may_be_runtime(code, it))
        .filter(|&it| (it.saturating_sub(NEARBY)..=it + NEARBY).any(is_runtime))
        .filter(|&it| {
            mentioned_by(code, it).any(is_runtime) || data_of(it).any(|it| data.contains(&it))
        })
        .collect()
}

/// A program's function may lie beside the runtime and call it, but then has a name of its own.
fn may_be_runtime(code: &Code, routine: usize) -> bool {
    let symbol = code.parts[code.routines[routine].parts[0]].symbol.as_ref();
    symbol
        .is_none_or(|it| it.source == SOURCE || it.names.iter().any(|name| name.starts_with("_tr")))
}

/// A trace point pushes its slot in the `table` of names, and calls a hook. The runtime
/// takes the table's bounds. Both tell of routines that are added to `runtime`.
fn has_trace_points(
    code: &Code,
    routine: usize,
    table: &Range<u64>,
    runtime: &mut Vec<usize>,
) -> bool {
    let (mut has_any, mut has_start, mut has_end) = (false, false, false);
    for index in code.within(&code.routines[routine].parts) {
        let instruction = &code.instructions[index];
        let call = (code.instructions.get(index + 1)).filter(|it| it.flow == Flow::Call);
        match (instruction.usage, call) {
            (Use::Access, Some(call)) if table.contains(&instruction.operand) => {
                has_any = true;
                runtime.extend(owner_at(code, call.operand));
            }
            (Use::Address | Use::Number, _) => {
                has_start |= instruction.operand == table.start;
                has_end |= instruction.operand == table.end;
            }
            _ => {}
        }
    }
    // One of them alone may be the end or the start of the program's own data.
    if has_start && has_end {
        runtime.push(routine);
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
