//! o32, n32 and n64. Arguments fill slots of a register's size, whatever their types,
//! and the first slots are registers.

use super::{Further, Layout, NOT_ON_MIPS};
use crate::machine::Machine;
use crate::signature::{Origin, Place};
use crate::types::{Budget, Kind, Type};

/// Places all that it can, and stops at the first type that it can't.
pub fn fill(
    layout: &mut Layout,
    machine: Machine,
    parameters: &[&Type],
    result: &Type,
) -> Option<Further> {
    let slot_bytes = machine.register_bytes();
    let in_register = |register: Option<u8>, ty: &Type| match register {
        Some(register) if ty.is_integral() && ty.size <= slot_bytes => {
            Place::whole(Origin::Register(register), ty.size)
        }
        _ => Place::Lost(NOT_ON_MIPS),
    };
    layout.result = in_register(Some(machine.result_register()), result);
    let mut slots = usize::from(has_hidden_pointer(result, slot_bytes)?);
    for &ty in parameters {
        let register = |slot: usize| machine.argument_registers().get(slot).copied();
        if ty.is_passed_by_reference(&mut Budget::default())? {
            let copy = register(slots).map(|it| Place::at(Origin::Register(it), 0));
            layout
                .parameters
                .push(copy.unwrap_or(Place::Lost(NOT_ON_MIPS)));
            slots += 1;
            continue;
        }
        let ty = ty.clone().completed();
        // Compilers differ over empty records, and n64 splits complex numbers.
        let is_empty = matches!(&ty.kind, Kind::Record(_) if ty.size <= 1);
        if is_empty
            || matches!(
                ty.kind,
                Kind::Complex { .. } | Kind::Vector | Kind::Declared(_)
            )
        {
            return None;
        }
        if ty.string.is_none() && ty.aligned_to(&mut Budget::default())? > slot_bytes {
            slots = slots.next_multiple_of(2);
        }
        layout.parameters.push(in_register(register(slots), &ty));
        slots += usize::from(u16::try_from(ty.size.div_ceil(slot_bytes)).ok()?);
    }
    Some(Further::After {
        registers: slots,
        stack_bytes: 0,
    })
}

fn has_hidden_pointer(result: &Type, slot_bytes: u64) -> Option<bool> {
    if result.is_passed_by_reference(&mut Budget::default())? {
        return Some(true);
    }
    let result = result.clone().completed();
    match result.kind {
        Kind::Record(_) => Some(slot_bytes == 4 || result.size > 16),
        Kind::MemberPointer | Kind::Complex { .. } | Kind::Vector | Kind::Declared(_) => None,
        _ => Some(false),
    }
}
