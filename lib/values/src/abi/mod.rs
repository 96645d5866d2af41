//! Where a machine's calling convention puts arguments and results.

mod mips;
mod x86_64;

use crate::machine::Machine;
use crate::signature::{Load, Origin, Place, Word};
use crate::types::Type;

/// The DWARF number of `%rsp`.
pub const STACK_POINTER: u8 = 7;

pub const UNCLASSIFIED: &str =
    "the debug information doesn't show how it, or something before it, is passed";
pub const NOT_ON_MIPS: &str = "on MIPS, only integers and pointers in one register are captured";

pub struct Layout {
    /// It ends before the first parameter whose way of being passed is unknown.
    pub parameters: Vec<Place>,
    pub result: Place,
    pub further: Further,
}

/// The places that are left for integer arguments which no type describes.
#[derive(Clone, Copy)]
pub enum Further {
    After { registers: usize, stack_bytes: u64 },
    Lost(&'static str),
}

pub fn lay_out(machine: Machine, parameters: &[&Type], result: &Type) -> Layout {
    let mut layout = Layout {
        parameters: Vec::new(),
        result: Place::Lost(UNCLASSIFIED),
        further: Further::Lost(UNCLASSIFIED),
    };
    let further = match machine {
        Machine::X86_64 => x86_64::fill(&mut layout, parameters, result),
        Machine::Mips { .. } => mips::fill(&mut layout, machine, parameters, result),
    };
    layout.further = further.unwrap_or(layout.further);
    layout
}

impl Further {
    pub const ALL: Self = Self::After {
        registers: 0,
        stack_bytes: 0,
    };

    /// The place of the integer argument that is this many further on.
    pub fn integer(self, machine: Machine, index: usize) -> Place {
        let (registers, stack_bytes) = match self {
            Self::After {
                registers,
                stack_bytes,
            } => (registers, stack_bytes),
            Self::Lost(why) => return Place::Lost(why),
        };
        let free = (machine.argument_registers().get(registers..)).unwrap_or_default();
        if let Some(&register) = free.get(index) {
            return Place::whole(Origin::Register(register), machine.register_bytes());
        }
        // Nothing vouches that the stack reaches so far, so the kernel reads it.
        let offset = 8 * (1 + (index - free.len()) as u128) + u128::from(stack_bytes);
        match (machine, i32::try_from(offset)) {
            (Machine::X86_64, Ok(offset)) => {
                let origin = Origin::Register(STACK_POINTER);
                let loads = vec![Load { offset, bytes: 8 }];
                Place::whole(Word { origin, loads }, 8)
            }
            (Machine::X86_64, Err(_)) => Place::Lost("no call has so many arguments"),
            (Machine::Mips { .. }, _) => Place::Lost(NOT_ON_MIPS),
        }
    }
}

/// The place of a `double` in the floating-point register with this index.
pub fn float(machine: Machine, index: usize) -> Place {
    match (machine.float_registers().get(index), machine) {
        (Some(&register), _) => Place::whole(Origin::Register(register), 8),
        (None, Machine::X86_64) => Place::Lost("only 8 floating-point arguments are in registers"),
        (None, Machine::Mips { .. }) => Place::Lost(NOT_ON_MIPS),
    }
}
