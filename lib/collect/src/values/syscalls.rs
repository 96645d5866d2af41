//! The values of system calls that are caught inside the process.

use trtools_format::values::{Bits, Field, Form, Shape};
use trtools_values::{Capture, Recipe, Step};

/// The DWARF numbers of the registers that matter here.
const RAX: u8 = 0;
const RDX: u8 = 1;
const RCX: u8 = 2;
const RSI: u8 = 4;
const RDI: u8 = 5;
const R10: u8 = 10;

/// Captures a result.
pub const RESULT: [Step; 2] = [Step::Register(RAX), Step::Word];

/// What tells which thread woke which.
pub fn futex() -> Recipe {
    let arguments = [
        ("addr", RDI, Form::Hexadecimal(Bits::low(64))),
        ("op", RSI, Form::Unsigned(Bits::low(32))),
        ("val", RDX, Form::Unsigned(Bits::low(32))),
    ];
    let mut entry = Capture::default();
    for (label, register, form) in arguments {
        entry.steps.extend([Step::Register(register), Step::Word]);
        let label = label.into();
        entry.shape.fields.push(Field { label, form });
    }
    let exit = Capture {
        steps: RESULT.into(),
        shape: Shape::of_one("ret", Form::Signed(Bits::low(64))),
    };
    Recipe { entry, exit }
}

/// Adapts a function's recipe to a system call, whose fourth argument is in another register.
pub fn adapt(mut recipe: Recipe) -> Recipe {
    for step in &mut recipe.entry.steps {
        if *step == Step::Register(RCX) {
            *step = Step::Register(R10);
        }
    }
    recipe
}
