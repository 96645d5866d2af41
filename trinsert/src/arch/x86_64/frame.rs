//! What a function's unwind directives and prologue say about its stack frame.

use crate::asm::{self, Kind, Statement};

/// Follows the rule for the canonical frame address through a function.
#[derive(Default)]
pub struct Unwind {
    /// `None` where the code has no unwind directives.
    rule: Option<Rule>,
    remembered: Vec<Option<Rule>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Rule {
    from_rsp: bool,
    offset: Option<i64>,
}

const AT_ENTRY: Rule = Rule {
    from_rsp: true,
    offset: Some(8),
};

impl Unwind {
    /// Takes in the next statement.
    pub fn follow(&mut self, statement: &Statement) {
        if statement.kind != Kind::Directive || !statement.name.starts_with(b".cfi_") {
            return;
        }
        let mut arguments = statement.arguments();
        let (first, second) = (arguments.next().unwrap_or_default(), arguments.next());
        let is_rsp = matches!(first, b"7" | b"%rsp" | b"rsp");
        match (statement.name, &mut self.rule) {
            (b".cfi_startproc", rule) => *rule = Some(AT_ENTRY),
            (b".cfi_endproc", rule) => *rule = None,
            (b".cfi_remember_state", rule) => self.remembered.push(*rule),
            (b".cfi_restore_state", rule) => *rule = self.remembered.pop().flatten(),
            (b".cfi_def_cfa", Some(rule)) => {
                (rule.from_rsp, rule.offset) = (is_rsp, second.and_then(asm::number));
            }
            (b".cfi_def_cfa_register", Some(rule)) => rule.from_rsp = is_rsp,
            (b".cfi_def_cfa_offset", Some(rule)) => rule.offset = asm::number(first),
            (b".cfi_adjust_cfa_offset", Some(rule)) => {
                rule.offset = (rule.offset.zip(asm::number(first)))
                    .and_then(|(offset, change)| offset.checked_add(change));
            }
            (b".cfi_escape", Some(rule)) if asm::number(first) == Some(DEF_CFA_EXPRESSION) => {
                rule.from_rsp = false;
            }
            _ => {}
        }
    }

    /// The rule's offset, if it is known and is from the stack pointer.
    pub fn offset_from_rsp(&self) -> Option<i64> {
        self.rule.filter(|rule| rule.from_rsp)?.offset
    }

    /// Whether the function is known to have a frame here, so that no jump leaves it.
    pub fn has_frame(&self) -> bool {
        self.rule.is_some_and(|rule| rule != AT_ENTRY)
    }
}

const DEF_CFA_EXPRESSION: i64 = 0x0f;
const EXPRESSION: i64 = 0x10;

/// Directives that bring the unwind rules after `code` back to those at entry.
pub fn reset_directives(code: &[Statement]) -> String {
    let mut unwind = Unwind::default();
    let mut saved: Vec<&[u8]> = Vec::new();
    for statement in code {
        unwind.follow(statement);
        let mut arguments = statement.arguments();
        let register = match statement.name {
            b".cfi_offset" | b".cfi_rel_offset" | b".cfi_register" => arguments.next(),
            b".cfi_escape" if arguments.next().and_then(asm::number) == Some(EXPRESSION) => {
                arguments.next()
            }
            _ => None,
        };
        saved.extend(register.filter(|register| !saved.contains(register)));
    }
    let mut directives = String::new();
    if unwind.has_frame() {
        directives += "\t.cfi_def_cfa 7, 8\n";
    }
    // The compiler keeps the unwind rule of a popped register, since its saved copy stays
    // intact under the stack pointer. A stub's pushes overwrite that copy, so reset the rule.
    for register in saved {
        directives += &format!("\t.cfi_restore {}\n", register.escape_ascii());
    }
    directives
}

/// The bytes that the prologue subtracts from the stack pointer.
pub fn reserved_bytes(body: &[Statement]) -> u32 {
    let reserved = (body.iter().filter(|s| s.is_compiled()))
        .take_while(|s| !s.name.starts_with(b"call"))
        .filter(|s| s.name == b"subq" && s.operands.ends_with(b"%rsp"))
        .find_map(|s| asm::number(s.arguments().next()?.strip_prefix(b"$")?));
    reserved
        .and_then(|bytes| bytes.try_into().ok())
        .unwrap_or(0)
}
