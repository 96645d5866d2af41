//! Finds a site the registers that it needs.
//!
//! Position-independent code learns its own address only by overwriting `$31`,
//! so a site needs a place for that, and a register to work in. The calling
//! convention is not enough to go by: gcc keeps values in any register across a
//! call to a function of the same file that it has seen leave it alone, and
//! clang passes arguments in all of them to a static function.

use super::Code;
use super::exits::{Exit, Way};
use super::flow::{self, AT, Flow, Register, Registers, Target};

/// No ABI passes arguments or results in these registers.
const TEMPORARIES: [Register; 4] = [24, 14, 13, 12];

/// What a site may change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spare {
    /// The register that keeps the return address. Without one, the address goes just under the
    /// stack pointer, in the 32 bytes that Linux skips when it delivers a signal.
    pub keeper: Option<Register>,
    /// The register in which the function's bit is tested.
    pub worker: Register,
    /// Whether `worker` may be in use, and so must also be saved under the stack pointer.
    pub borrowed: bool,
}

/// Chooses the spare registers for the sites of one function.
pub struct Chooser<'a> {
    code: &'a Code<'a>,
    /// The registers that gcc knows the function to change, so no caller keeps a value in them.
    changed: Option<Registers>,
    calls_out: bool,
}

impl<'a> Chooser<'a> {
    /// Finds which registers the function and its callers may be using.
    pub fn new(code: &'a Code<'a>) -> Self {
        let compiled = || code.body.iter().filter(|s| !s.inline);
        let mut callees = compiled().filter_map(|s| match flow::of(s) {
            // gcc uses `bal` only to learn its own address, and does not count it as a call.
            Flow::Call(Target::Symbol(name)) if s.name != b"bal" => Some(name),
            _ => flow::hinted_target(s),
        });
        let is_gcc = !code.file.is_clang;
        Self {
            code,
            changed: is_gcc.then(|| Registers::named_by(compiled())),
            // gcc adds the profiler's call after it has allotted the registers.
            calls_out: is_gcc && callees.any(|name| name != b"_mcount" && !code.file.defines(name)),
        }
    }

    /// The spare registers at the entry.
    pub fn at_entry(&self) -> Spare {
        let follows_abi = self.code.file.is_clang && !self.code.function.local;
        Spare {
            keeper: (TEMPORARIES.into_iter()).find(|&r| follows_abi || self.is_free(r)),
            worker: AT,
            borrowed: false,
        }
    }

    /// The spare registers at an exit, whose site comes before its delay slot.
    pub fn at_exit(&self, exit: &Exit) -> Spare {
        let (body, is_clang) = (self.code.body, self.code.file.is_clang);
        let used = Registers::named_by([exit.jump].iter().chain(&exit.slot).map(|&i| &body[i]));
        let follows_abi = is_clang && exit.way == Way::Return;
        let mut free = (TEMPORARIES.into_iter())
            .filter(|&r| !exit.doubtful && !used.has(r) && (follows_abi || self.is_free(r)));
        let keeper = free.next();
        // clang allots $1 like any other register.
        let worker = match used.has(AT) || is_clang && exit.doubtful {
            true => free.next(),
            false => Some(AT),
        };
        Spare {
            keeper,
            worker: worker.unwrap_or(AT),
            borrowed: worker.is_none(),
        }
    }

    fn is_free(&self, register: Register) -> bool {
        self.calls_out
            || !self.code.file.registers.has(register)
            || self.changed.is_some_and(|changed| changed.has(register))
    }
}
