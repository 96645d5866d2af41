//! Where an instruction sends control, and which registers it names.

use crate::asm::{self, Kind, Statement};

/// A general register, by number.
pub type Register = u8;

/// The register that is reserved for the assembler.
pub const AT: Register = 1;
/// It holds the address of a function that is being called.
pub const T9: Register = 25;
/// The stack pointer.
pub const SP: Register = 29;
/// The frame pointer.
pub const FP: Register = 30;
/// The return address.
pub const RA: Register = 31;

/// Where a jump or call goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// To a symbol or label.
    Symbol(&'a [u8]),
    /// To the address in a register.
    Register(Register),
}

/// What an instruction does to the flow of control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow<'a> {
    /// Nothing.
    Next,
    /// It calls.
    Call(Target<'a>),
    /// It jumps.
    Jump(Target<'a>),
    /// It may jump to this symbol or label.
    Branch(&'a [u8]),
    /// It jumps in a way that no compiled C function does.
    Unusual,
}

/// Decodes a statement.
#[inline]
pub fn of<'a>(statement: &Statement<'a>) -> Flow<'a> {
    let name = statement.name;
    if statement.kind != Kind::Instruction || !matches!(name, [b'b' | b'j' | b'e' | b'd', ..]) {
        return Flow::Next;
    }
    let first = statement.arguments().next().unwrap_or_default();
    let last = statement.arguments().last().unwrap_or_default();
    match name {
        b"j" | b"jr" | b"jrc" | b"jr.hb" | b"b" | b"bc" => Flow::Jump(target(last)),
        b"jic" if last == b"0" => Flow::Jump(target(first)),
        b"jalr" | b"jalr.hb" if register(first) == Some(0) => Flow::Jump(target(last)),
        b"jal" | b"jalx" | b"jalr" | b"jalrc" | b"jalr.hb" | b"bal" | b"balc" => {
            Flow::Call(target(last))
        }
        b"jialc" => Flow::Call(target(first)),
        [b'j', ..] | b"eret" | b"eretnc" | b"deret" => Flow::Unusual,
        // Many mnemonics begin with `b`, but only a branch has a label as its last operand.
        [b'b', ..] if names_a_place(last) => Flow::Branch(symbol(last)),
        _ => Flow::Next,
    }
}

/// Whether a jump runs the instruction after it, as all do but release 6's compact ones.
pub fn has_delay_slot(jump: &Statement) -> bool {
    !jump.name.ends_with(b"c")
}

/// The symbol that a `.reloc` says the next jump through a register goes to.
pub fn hinted_target<'a>(statement: &Statement<'a>) -> Option<&'a [u8]> {
    let mut arguments = statement.arguments().skip(1);
    (statement.is_directive(b".reloc") && arguments.next()?.ends_with(b"MIPS_JALR"))
        .then(|| arguments.next().map(symbol))?
}

/// The register that an instruction may change: its first operand, unless it is a store.
pub fn destination(statement: &Statement) -> Option<Register> {
    let stores = matches!(statement.name, b"sb" | b"sh" | b"sw" | b"sd");
    (statement.kind == Kind::Instruction && !stores && of(statement) == Flow::Next)
        .then(|| register(statement.arguments().next()?))?
}

/// A set of registers.
#[derive(Clone, Copy, Default)]
pub struct Registers(u32);

impl Registers {
    /// The registers that the instructions among `statements` name.
    pub fn named_by<'a>(statements: impl IntoIterator<Item = &'a Statement<'a>>) -> Self {
        let instructions = (statements.into_iter()).filter(|s| s.kind == Kind::Instruction);
        let words = instructions.flat_map(|s| s.operands.split(|byte| b",() \t".contains(byte)));
        Self(words.filter_map(register).fold(0, |set, r| set | 1 << r))
    }

    /// Whether it has `register`.
    pub fn has(self, register: Register) -> bool {
        self.0 >> register & 1 != 0
    }
}

/// The register that a word names, as compilers spell it.
pub fn register(word: &[u8]) -> Option<Register> {
    match *word.strip_prefix(b"$")? {
        [units @ b'0'..=b'9'] => Some(units - b'0'),
        [tens @ b'1'..=b'3', units @ b'0'..=b'9'] => {
            Some((tens - b'0') * 10 + (units - b'0')).filter(|&number| number <= RA)
        }
        [b'z', b'e', b'r', b'o'] => Some(0),
        [b'a', b't'] => Some(AT),
        [b't', b'9'] => Some(T9),
        [b's', b'p'] => Some(SP),
        [b'f', b'p'] => Some(FP),
        [b'r', b'a'] => Some(RA),
        _ => None,
    }
}

fn target(operand: &[u8]) -> Target<'_> {
    register(operand).map_or_else(|| Target::Symbol(symbol(operand)), Target::Register)
}

/// A name that begins with `$` may be written in parentheses.
fn symbol(operand: &[u8]) -> &[u8] {
    asm::leading_symbol(operand.strip_prefix(b"(").unwrap_or(operand)).0
}

fn names_a_place(operand: &[u8]) -> bool {
    let is_vector = matches!(operand, [b'$', b'w' | b'f', b'0'..=b'9', ..]);
    !(operand.is_empty() || is_vector)
        && register(operand).is_none()
        && asm::number(operand).is_none()
}
