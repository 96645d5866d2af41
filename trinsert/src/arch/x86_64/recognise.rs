//! Tells x86_64 assembly from other text.

use crate::asm::{Kind, Listing, Statement, contains};

/// The directive that puts the compiler's own output in Intel syntax.
pub fn intel_syntax<'a>(listing: &'a Listing<'a>) -> Option<&'a Statement<'a>> {
    (listing.statements.iter()).find(|s| s.is_directive(b".intel_syntax") && !s.inline)
}

/// Succeeds for x86_64, and for a file without code; else gives the statement that is foreign.
pub fn recognise<'a>(listing: &'a Listing<'a>) -> Result<(), &'a Statement<'a>> {
    let compiled = || listing.statements.iter().filter(|s| !s.inline);
    if let Some(foreign) = compiled().find(|s| is_foreign(s)) {
        return Err(foreign);
    }
    let instructions = || compiled().filter(|s| s.kind == Kind::Instruction);
    if instructions().any(names_a_register) {
        return Ok(());
    }
    instructions()
        .find(|s| !needs_no_register(s))
        .map_or(Ok(()), Err)
}

fn is_foreign(statement: &Statement) -> bool {
    match statement.name {
        _ if statement.kind == Kind::Label => false,
        b".abicalls" | b".ent" | b".machine" | b".eabi_attribute" | b".option" | b".def" => true,
        b".arch" => statement.operands.starts_with(b"arm"),
        // 32-bit x86, and x32.
        b"pushl" | b"popl" | b"retl" | b"calll" | b"endbr32" => true,
        b"call" => statement.operands.starts_with(b"__x86.get_pc_thunk"),
        b"movl" => contains(statement.operands, b"(%esp"),
        _ => false,
    }
}

fn names_a_register(statement: &Statement) -> bool {
    let mut registers = statement.operands.split(|&byte| byte == b'%').skip(1);
    registers.any(|register| {
        matches!(
            register,
            [b'r' | b'e', b'a'..=b'd', b'x', ..]
                | [b'r' | b'e', b's' | b'd', b'i', ..]
                | [b'r', b's' | b'b' | b'i', b'p', ..]
                | [b'x' | b'y' | b'z', b'm', b'm', ..]
                | [b'a', b'l', ..]
        )
    })
}

fn needs_no_register(statement: &Statement) -> bool {
    let name = statement.name;
    let prefixes: [&[u8]; 12] = [
        b"ret", b"rep", b"jmp", b"call", b"nop", b"ud2", b"endbr64", b"fld", b"int3", b"pause",
        b"vzero", b"rdtsc",
    ];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with(b"fence")
        || super::flow::is_prefix(name)
}
