//! What a file's directives say of its target, and of each statement in it.

use crate::asm::{self, Kind, Listing, Statement};

/// A calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// 32-bit registers.
    O32,
    /// 64-bit registers and 32-bit addresses.
    N32,
    /// 64 bits throughout.
    N64,
}

/// The properties of the target, which are the same throughout a file.
#[derive(Clone, Copy)]
pub struct Machine {
    /// The calling convention.
    pub abi: Abi,
    /// Whether two instructions can hold an address that the linker fixes.
    pub fixed_addresses: bool,
}

impl Machine {
    /// Reads the file's directives, or says why nothing in it can be instrumented.
    pub fn of(listing: &Listing) -> Result<Self, &'static str> {
        let abi = listing
            .sections
            .iter()
            .find_map(|section| match section.name {
                b".mdebug.abi32" => Some(Abi::O32),
                b".mdebug.abiN32" => Some(Abi::N32),
                b".mdebug.abi64" => Some(Abi::N64),
                _ => None,
            });
        let abi = abi.ok_or("the file is not a compiler's output for -mabi=32, n32 or 64")?;
        let preamble = || (listing.statements.iter()).take_while(|s| s.kind != Kind::Label);
        let says = |name, operands| preamble().any(|s| s.name == name && s.operands == operands);
        if says(&b".module"[..], &b"arch=mips1"[..]) {
            return Err("it is MIPS I code; compile with -march=mips2 or later");
        }
        let is_fixed = !says(b".abicalls", b"")
            || says(b".option", b"pic0")
            || asm::contains(listing.text, b"%hi(__gnu_local_gp)\n");
        Ok(Self {
            abi,
            fixed_addresses: is_fixed && abi != Abi::N64,
        })
    }
}

/// The assembler's state after a statement.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    /// The compiler has filled the delay slots, and the assembler will not.
    pub noreorder: bool,
    /// Each statement is one instruction.
    pub nomacro: bool,
    /// The code is MIPS16.
    pub mips16: bool,
    /// The code is microMIPS.
    pub micromips: bool,
    /// The code has unwind directives.
    pub unwinds: bool,
}

/// The mode of each statement.
pub fn modes(statements: &[Statement]) -> Vec<Mode> {
    let (mut mode, mut pushed) = (Mode::default(), Vec::new());
    let follow = |statement: &Statement| {
        match (statement.name, statement.operands) {
            _ if statement.kind != Kind::Directive => {}
            (b".cfi_startproc", _) => mode.unwinds = true,
            (b".cfi_endproc", _) => mode.unwinds = false,
            (b".set", b"push") => pushed.push(mode),
            (b".set", b"pop") => {
                let unwinds = mode.unwinds;
                mode = pushed.pop().unwrap_or(mode);
                mode.unwinds = unwinds;
            }
            (b".set" | b".module", option) => {
                let negated = option.starts_with(b"no");
                match option.strip_prefix(b"no").unwrap_or(option) {
                    b"reorder" => mode.noreorder = negated,
                    b"macro" => mode.nomacro = negated,
                    b"mips16" => mode.mips16 = !negated,
                    b"micromips" => mode.micromips = !negated,
                    _ => {}
                }
            }
            _ => {}
        }
        mode
    };
    statements.iter().map(follow).collect()
}
