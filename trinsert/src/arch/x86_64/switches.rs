//! Finds where assembly that a person wrote switches stacks.

use super::flow::{self, Flow};
use crate::asm::{self, Kind, Listing, Statement, contains};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// The switches of one file. Places are indexes of statements.
#[derive(Default)]
pub struct Switches<'a> {
    /// The first statement of each piece of code that switches.
    pub beginnings: Vec<usize>,
    /// The last of each that is in the middle of a compiled function.
    pub ends: Vec<usize>,
    /// The jump with which each function like `longjmp` ends, by when it is on the other stack.
    pub arrivals: Vec<usize>,
    /// The first statement of each function like `setjmp`.
    pub savers: Vec<usize>,
    /// The names of those that are functions.
    pub names: FxHashSet<&'a [u8]>,
    /// Whether any code loads the stack pointer, even code that is none of these.
    pub is_any: bool,
}

/// Those in a compiler's assembly, which `asm` statements put there.
pub fn in_inline_assembly<'a>(listing: &Listing<'a>) -> Switches<'a> {
    let (mut switches, statements) = (Switches::default(), &listing.statements);
    if !statements
        .iter()
        .any(|s| s.inline && loaded_from(s).is_some())
    {
        return switches;
    }
    let functions = listing.functions();
    let compiled = Vec::from_iter(functions.iter().filter(|it| !it.handwritten));
    let mut start = 0;
    for block in
        statements.chunk_by(|one, next| one.inline && next.inline && one.kind != Kind::InlineEnd)
    {
        let range = start..start + block.len();
        start = range.end;
        if !block[0].inline || find_load(block).is_none() {
            continue;
        }
        switches.is_any = true;
        let around = compiled.partition_point(|it| it.body.end <= range.start);
        let is_in_function = compiled
            .get(around)
            .is_some_and(|it| it.body.contains(&range.start));
        let stays_in_section = block.iter().all(|s| s.section == block[0].section);
        if is_in_function && stays_in_section && block[0].name != b".pushsection" {
            switches.beginnings.push(range.start);
            switches.ends.push(range.end - 1);
        } else {
            switches.add_functions(statements, range);
        }
    }
    switches
}

/// Those in a file that is all a person's.
pub fn in_handwritten<'a>(listing: &Listing<'a>) -> Switches<'a> {
    let mut switches = Switches::default();
    switches.add_functions(&listing.statements, 0..listing.statements.len());
    switches
}

impl<'a> Switches<'a> {
    /// Adds the functions that save the stack pointer and load another, before any jump. Code that
    /// only loads it may be running on no stack at all, unless it is one of a pair like `setjmp` and `longjmp`.
    fn add_functions(&mut self, statements: &[Statement<'a>], range: Range<usize>) {
        let is_name = |s: &Statement| s.kind == Kind::Label && !asm::is_local_label(s.name);
        let is_code = |s: &Statement| s.kind == Kind::Instruction && s.name != b"endbr64";
        let (mut names, mut at) = (Vec::new(), range.start);
        let (mut savers, mut restorers) = (Vec::new(), Vec::new());
        while at < range.end {
            if is_name(&statements[at]) {
                names.push(statements[at].name);
            } else if is_code(&statements[at]) && !names.is_empty() {
                let rest = &statements[at..range.end];
                let ends = |s: &Statement| {
                    is_name(s) || matches!(flow::of(s), Flow::Return | Flow::Jump(_))
                };
                let code = &rest[..rest.iter().position(ends).unwrap_or(rest.len())];
                if find_load(code).is_some_and(|load| code[..=load].iter().any(saves)) {
                    self.beginnings.push(at);
                    self.names.extend(&names);
                } else if let Some(last) = rest.get(code.len())
                    // Calls of the C library's have marks already.
                    && !names.iter().any(|name| super::marks::is_standard_jump(name))
                {
                    if is_like_setjmp(code, last) {
                        savers.push(at);
                    } else if is_like_longjmp(code, last) {
                        restorers.push((at, at + code.len()));
                    }
                }
                names.clear();
            }
            at += 1;
        }
        if !savers.is_empty() && !restorers.is_empty() {
            self.savers.extend(savers);
            self.beginnings.extend(restorers.iter().map(|it| it.0));
            self.arrivals.extend(restorers.iter().map(|it| it.1));
        }
    }
}

/// Whether code that ends with `last` saves the stack pointer and `%rbx` where its first argument points.
fn is_like_setjmp(code: &[Statement], last: &Statement) -> bool {
    let stores = |s| moved(s).is_some_and(|(from, to)| from == b"%rbx" && to.ends_with(b"(%rdi)"));
    flow::of(last) == Flow::Return
        && find_load(code).is_none()
        && code.iter().any(saves)
        && code.iter().any(stores)
}

/// Whether code loads both from there, and `last` then jumps through a pointer that is not on the stack.
fn is_like_longjmp(code: &[Statement], last: &Statement) -> bool {
    let loads = |s| moved(s).is_some_and(|(from, to)| to == b"%rbx" && from.ends_with(b"(%rdi)"));
    matches!(flow::of(last), Flow::Jump(_))
        && last.operands.starts_with(b"*")
        && !contains(last.operands, b"%rsp")
        && find_load(code).is_some()
        && code.iter().any(loads)
}

/// The first instruction that loads the stack pointer with anything but a copy of its own value.
fn find_load(code: &[Statement]) -> Option<usize> {
    let mut copies: Vec<&[u8]> = vec![b"%rbp"];
    code.iter().position(|statement| {
        let is_load = loaded_from(statement).is_some_and(|source| !copies.contains(&source));
        if let Some((source, destination)) = moved(statement) {
            copies.retain(|&copy| copy != destination);
            copies.extend(
                (source == b"%rsp" && destination.starts_with(b"%r")).then_some(destination),
            );
        }
        is_load
    })
}

/// What an instruction loads the stack pointer from, unless that is a constant.
fn loaded_from<'a>(statement: &Statement<'a>) -> Option<&'a [u8]> {
    match moved(statement)? {
        (source, b"%rsp") if !source.starts_with(b"$") => Some(source),
        (b"%rsp", other) if statement.name.starts_with(b"xchg") => Some(other),
        _ => None,
    }
}

/// Whether an instruction copies the stack pointer, or an address that is reckoned from it.
fn saves(statement: &Statement) -> bool {
    let is_lea = statement.name.starts_with(b"lea");
    let swaps = |to: &[u8]| to == b"%rsp" && statement.name.starts_with(b"xchg");
    is_lea && contains(statement.operands, b"(%rsp") && !statement.operands.ends_with(b"%rsp")
        || moved(statement).is_some_and(|(from, to)| from == b"%rsp" || swaps(to))
}

/// The source and destination of a move or an exchange.
fn moved<'a>(statement: &Statement<'a>) -> Option<(&'a [u8], &'a [u8])> {
    matches!(statement.name, b"mov" | b"movq" | b"xchg" | b"xchgq").then_some(())?;
    let operands = statement.operands;
    let mut is_inside = false;
    let comma = operands.iter().position(|&byte| {
        is_inside = byte == b'(' || is_inside && byte != b')';
        byte == b',' && !is_inside
    })?;
    Some((
        operands[..comma].trim_ascii(),
        operands[comma + 1..].trim_ascii(),
    ))
}
