//! Recognises the functions that were built with trace points, and the runtime that they call.

use super::Code;
use crate::Refusal;
use crate::instruction::{Flow, Use};

/// Every copy of the runtime has this function, and each of its global names has this prefix.
const WITNESS: &str = "_trrecord";
const PREFIX: &str = "_tr";

pub fn refuse_traced(code: &mut Code) {
    let table = code.module.names_table.clone();
    let is_named = |name: &str| {
        code.parts
            .iter()
            .any(|it| it.names().iter().any(|it| it == name))
    };
    if table.is_none() && !is_named(WITNESS) {
        return;
    }
    let table = table.unwrap_or_default();
    let (mut traced, mut runtime) = (Vec::new(), Vec::new());
    for (routine, parts) in code.routines.iter().map(|it| &it.parts).enumerate() {
        let head = &code.parts[parts[0]];
        let is_ours = |name: &String| name.starts_with(PREFIX);
        let mut is_runtime = head.names().iter().any(is_ours);
        let mut is_traced = false;
        for index in code.within(parts) {
            let instruction = &code.instructions[index];
            if !table.contains(&instruction.operand) {
                continue;
            }
            // A trace point pushes its slot and calls a hook. The runtime takes the table's address.
            let next = code.instructions.get(index + 1);
            match next.filter(|it| it.flow == Flow::Call && instruction.usage == Use::Access) {
                Some(call) => {
                    is_traced = true;
                    runtime.extend(owner_at(code, call.operand));
                }
                None => is_runtime |= instruction.operand == table.start,
            }
        }
        if is_traced {
            traced.push(routine);
        } else if is_runtime {
            runtime.push(routine);
        }
    }
    for routine in traced {
        code.routines[routine].refusal = Some(Refusal::HasTracePoints);
    }
    refuse_runtime(code, runtime);
}

/// The runtime calls no library, so all that it reaches is its own, with or without symbols.
fn refuse_runtime(code: &mut Code, mut pending: Vec<usize>) {
    while let Some(routine) = pending.pop() {
        let refusal = &mut code.routines[routine].refusal;
        if matches!(refusal, Some(Refusal::Runtime | Refusal::HasTracePoints)) {
            continue;
        }
        *refusal = Some(Refusal::Runtime);
        let parts = code.routines[routine].parts.clone();
        let operands = code.within(&parts).map(|index| &code.instructions[index]);
        let operands = operands.filter(|it| matches!(it.usage, Use::Target | Use::Address));
        pending.extend(operands.filter_map(|it| owner_at(code, it.operand)));
        for part in parts {
            code.parts[part].flaw = Some(Refusal::Runtime);
        }
    }
}

fn owner_at(code: &Code, address: u64) -> Option<usize> {
    code.part_of(code.at(address)?).owner
}
