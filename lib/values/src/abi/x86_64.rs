//! The System V classification, which sorts each 8 bytes of a value into a kind of register.

use super::{Further, Layout};
use crate::machine::Machine;
use crate::signature::{Origin, Piece, Place};
use crate::types::{Budget, Kind, Type};

const RAX: u8 = 0;
const RDX: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Padding,
    Integer,
    Sse,
    /// The upper half of the same register as the 8 bytes before.
    SseUp,
    X87,
    Memory,
}

enum Way {
    Registers([Class; 2]),
    /// On the stack as an argument, and in the x87's registers as a result.
    X87,
    Memory,
    Reference,
}

/// The registers that are still free.
#[derive(Clone, Copy)]
struct Free {
    integers: &'static [u8],
    floats: &'static [u8],
}

/// Places all that it can, and stops at the first type that it can't.
pub fn fill(layout: &mut Layout, parameters: &[&Type], result: &Type) -> Option<Further> {
    let all = Free {
        integers: Machine::X86_64.argument_registers(),
        floats: Machine::X86_64.float_registers(),
    };
    let mut free = all;
    layout.result = match way_of(result)? {
        Way::Registers(classes) => {
            let integers = &[RAX, RDX];
            Free { integers, ..all }.take(classes)?
        }
        Way::X87 => Place::Lost("it is in a register of the x87"),
        Way::Memory | Way::Reference => {
            free.integers = &free.integers[1..];
            Place::at(Origin::Register(RAX), 0)
        }
    };
    let mut stack_bytes = 0u64;
    for &ty in parameters {
        let mut on_stack = |size: u64, alignment: u64| {
            let start = stack_bytes.next_multiple_of(alignment.max(8));
            stack_bytes = start + size.next_multiple_of(8);
            u16::try_from(start + 8).ok()
        };
        let way = way_of(ty)?;
        let in_registers = match way {
            Way::Registers(classes) => free.take(classes),
            Way::Reference => (free.integers.split_off_first())
                .map(|&register| Place::at(Origin::Register(register), 0)),
            Way::X87 | Way::Memory => None,
        };
        layout.parameters.push(match (in_registers, way) {
            (Some(place), _) => place,
            (None, Way::Reference) => Place::at(Origin::Stack(on_stack(8, 8)?), 0),
            (None, _) => {
                let (size, alignment) = room_on_stack(ty)?;
                Place::at(Origin::Arguments, on_stack(size, alignment)?.into())
            }
        });
    }
    Some(Further::After {
        registers: all.integers.len() - free.integers.len(),
        stack_bytes,
    })
}

/// A value's size and alignment on the stack, where compilers agree on them.
fn room_on_stack(ty: &Type) -> Option<(u64, u64)> {
    if ty.string.is_some() {
        return Some((16, 8));
    }
    let ty = ty.clone().completed();
    let alignment = ty.aligned_to(&mut Budget::default())?;
    // Before version 18, clang split an `__int128` between the last register and the stack.
    let is_disputed = ty.is_integral() && alignment > 8;
    (!is_disputed && alignment <= 64 && ty.size < 1 << 32).then_some((ty.size, alignment))
}

impl Free {
    /// Takes registers for all of a value, or for none of it.
    fn take(&mut self, classes: [Class; 2]) -> Option<Place> {
        let (mut left, mut pieces) = (*self, Vec::new());
        for (offset, class) in [0, 8].into_iter().zip(classes) {
            let register = match class {
                Class::Integer => left.integers.split_off_first()?,
                Class::Sse => left.floats.split_off_first()?,
                _ => continue,
            };
            pieces.push(Piece {
                offset,
                size: 8,
                word: Origin::Register(*register).into(),
            });
        }
        *self = left;
        Some(Place::Pieces(pieces))
    }
}

fn way_of(ty: &Type) -> Option<Way> {
    if ty.is_passed_by_reference(&mut Budget::default())? {
        return Some(Way::Reference);
    }
    let ty = match ty.string {
        Some(_) => ty.clone(),
        None => ty.clone().completed(),
    };
    if matches!(ty.kind, Kind::Complex { is_long: true }) {
        return Some(Way::X87);
    }
    if ty.size > 16 {
        // Whether a wide vector, alone or wrapped, has a register depends on `-mavx`.
        let alignment = ty.aligned_to(&mut Budget::default())?;
        return (alignment < ty.size || ty.size > 64).then_some(Way::Memory);
    }
    let mut classes = [Class::Padding; 2];
    classify(&ty, 0, &mut classes, &mut Budget::default())?;
    Some(match classes {
        [Class::X87, Class::X87] => Way::X87,
        [Class::Memory | Class::X87, _] | [_, Class::Memory | Class::X87] => Way::Memory,
        // The gap may be a bit-field without a name, which DWARF leaves out.
        [Class::Padding, _] if ty.size > 1 && ty.size > ty.alignment => return None,
        [_, Class::Padding] if ty.size > 8 && ty.alignment < 16 => return None,
        [first, Class::SseUp] if first != Class::Sse => Way::Registers([first, Class::Sse]),
        _ => Way::Registers(classes),
    })
}

/// Merges in the classes of a `ty` that is `offset` bytes into the value.
fn classify(ty: &Type, offset: u64, classes: &mut [Class; 2], budget: &mut Budget) -> Option<()> {
    let mut scalar = |class, size, alignment: u64| match offset % alignment.max(1) {
        0 => merge(classes, offset, size, class),
        _ => merge(classes, offset, size, Class::Memory),
    };
    match &ty.kind {
        _ if ty.string.is_some() => scalar(Class::Integer, 16, 8),
        Kind::Void => Some(()),
        Kind::MemberPointer => scalar(Class::Integer, ty.size, 8),
        _ if ty.is_integral() => scalar(Class::Integer, ty.size, ty.size),
        Kind::Float | Kind::Vector if ty.size == 16 => {
            scalar(Class::Sse, 8, 16)?;
            merge(classes, 8, 8, Class::SseUp)
        }
        Kind::Float => scalar(Class::Sse, ty.size, ty.size),
        Kind::Complex { .. } => scalar(Class::Sse, ty.size, ty.size / 2),
        Kind::LongDouble => scalar(Class::X87, 16, 16),
        Kind::Array { element, count } => {
            let element = element.get().completed();
            (0..count.filter(|&count| count > 0)?).try_for_each(|index| {
                let offset = offset.checked_add(index.checked_mul(element.size)?)?;
                budget.descend(|budget| classify(&element, offset, classes, budget))
            })
        }
        Kind::Record(record) => record.members.iter().try_for_each(|member| {
            let position = member.position?;
            let offset = offset.checked_add(position / 8)?;
            match member.bits {
                Some(bits) => {
                    let size = bits.checked_add(position % 8)?.div_ceil(8);
                    merge(classes, offset, size, Class::Integer)
                }
                None => budget.descend(|budget| {
                    classify(&member.ty.get().completed(), offset, classes, budget)
                }),
            }
        }),
        _ => None,
    }
}

fn merge(classes: &mut [Class; 2], offset: u64, size: u64, new: Class) -> Option<()> {
    let last = offset.checked_add(size.checked_sub(1)?)?;
    for class in classes.get_mut(offset as usize / 8..=last as usize / 8)? {
        *class = match (*class, new) {
            (old, new) if old == new || old == Class::Padding => new,
            (Class::Memory, _) | (_, Class::Memory) => Class::Memory,
            (Class::Integer, _) | (_, Class::Integer) => Class::Integer,
            (Class::X87, _) | (_, Class::X87) => Class::Memory,
            _ => Class::Sse,
        };
    }
    Some(())
}
