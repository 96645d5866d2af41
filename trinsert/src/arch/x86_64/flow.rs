//! Where an instruction sends control.

use crate::asm::{self, Kind, Statement};

/// Where a jump or call goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// To a symbol or label, perhaps through the PLT or the GOT.
    Symbol(&'a [u8]),
    /// To the address in an operand, or in the register that a retpoline takes.
    Computed(Operand<'a>),
}

/// What holds a computed target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand<'a> {
    /// The operand as written, after its `*`.
    Text(&'a [u8]),
    /// A register's name, without its `%`.
    Register(&'a [u8]),
}

/// What an instruction does to the flow of control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow<'a> {
    /// Nothing.
    Next,
    /// It returns.
    Return,
    /// It calls.
    Call(Target<'a>),
    /// It jumps.
    Jump(Target<'a>),
    /// It may jump.
    Branch(Target<'a>),
    /// It leaves in a way that the C calling convention doesn't know.
    Unusual,
}

impl<'a> Flow<'a> {
    /// The symbol or label that it goes to.
    pub fn direct_target(self) -> Option<&'a [u8]> {
        match self {
            Self::Call(Target::Symbol(name))
            | Self::Jump(Target::Symbol(name))
            | Self::Branch(Target::Symbol(name)) => Some(name),
            _ => None,
        }
    }
}

/// Decodes a statement.
#[inline]
pub fn of<'a>(statement: &Statement<'a>) -> Flow<'a> {
    // Most instructions are moves, and this is asked of each several times.
    if statement.kind != Kind::Instruction || statement.name.starts_with(b"mov") {
        return Flow::Next;
    }
    let (mut mnemonic, mut operands) = (statement.name, statement.operands);
    while is_prefix(mnemonic) {
        (mnemonic, operands) = asm::leading_symbol(operands);
        operands = operands.trim_ascii_start();
    }
    match mnemonic {
        b"ret" | b"retq" => Flow::Return,
        b"call" | b"callq" => Flow::Call(target(operands)),
        b"jmp" | b"jmpq" if operands.starts_with(b"__x86_return_thunk") => Flow::Return,
        b"jmp" | b"jmpq" => Flow::Jump(target(operands)),
        [b'j', ..] => Flow::Branch(target(operands)),
        b"iret" | b"iretq" | b"uiret" | b"lret" | b"lretq" | b"sysretq" => Flow::Unusual,
        _ => Flow::Next,
    }
}

/// Whether a word is an instruction prefix, which may also stand on a line of its own.
pub fn is_prefix(word: &[u8]) -> bool {
    matches!(
        word,
        b"rep" | b"repz" | b"notrack" | b"bnd" | b"cs" | b"rex64"
    )
}

/// Whether a symbol is one of the compilers' stand-ins for `ret` and `jmp *`.
pub fn is_thunk(name: &[u8]) -> bool {
    name.starts_with(b"__x86_return_thunk") || thunk_register(name).is_some()
}

/// The function that a name stands for: clang calls `f` as `.Lf$local`.
pub fn function_name(name: &[u8]) -> &[u8] {
    (name.strip_prefix(b".L"))
        .and_then(|rest| rest.strip_suffix(b"$local"))
        .unwrap_or(name)
}

/// Whether a name is a label inside a function.
pub fn is_inner_label(name: &[u8]) -> bool {
    // clang's private functions also begin with `.L`, but go on with a name, not a number.
    let numbered = |prefix: &[u8]| {
        (name.strip_prefix(prefix)).is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_digit))
    };
    [&b""[..], b".L", b".LIND", b".LBB", b".Ltmp"]
        .into_iter()
        .any(numbered)
}

fn thunk_register(name: &[u8]) -> Option<&[u8]> {
    [
        &b"__x86_indirect_thunk_"[..],
        b"__llvm_retpoline_",
        b"__llvm_lvi_thunk_",
    ]
    .into_iter()
    .find_map(|prefix| name.strip_prefix(prefix))
}

fn target(operand: &[u8]) -> Target<'_> {
    // A name that begins with `$` is written in parentheses.
    fn symbol(text: &[u8]) -> &[u8] {
        asm::leading_symbol(text.strip_prefix(b"(").unwrap_or(text)).0
    }
    match operand.strip_prefix(b"*") {
        Some(through_got) if through_got.ends_with(b"@GOTPCREL(%rip)") => {
            let name = symbol(through_got);
            Target::Symbol(name)
        }
        Some(computed) => Target::Computed(Operand::Text(computed)),
        None if operand.starts_with(b"%") => Target::Computed(Operand::Text(operand)),
        None => match thunk_register(symbol(operand)) {
            Some(register) => Target::Computed(Operand::Register(register)),
            None => Target::Symbol(symbol(operand)),
        },
    }
}
