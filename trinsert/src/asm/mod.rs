//! Reads GNU assembly, for any architecture.

pub mod commas;
mod functions;
mod lexer;
mod sections;

pub use functions::Function;
pub use lexer::{Hint, Kind, Statement, strings_in_line};
pub use sections::Section;

use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// A file of assembly, as statements.
pub struct Listing<'a> {
    /// The text that the statements' offsets refer to.
    pub text: &'a [u8],
    /// All statements but those of debugging sections.
    pub statements: Vec<Statement<'a>>,
    /// The sections, by [`Statement::section`].
    pub sections: Vec<Section<'a>>,
}

impl<'a> Listing<'a> {
    /// Splits `text` into statements. Any text is accepted.
    pub fn parse(text: &'a [u8]) -> Self {
        let mut tracker = sections::Tracker::new();
        let mut statements =
            Vec::with_capacity(memchr::memchr_iter(b'\n', text).count().min(1 << 22));
        let mut macro_depth = 0_u32;
        for mut statement in lexer::Lexer::new(text) {
            // A macro's body takes effect where it is used, not here.
            if statement.is_directive(b".macro") {
                macro_depth += 1;
            } else if statement.is_directive(b".endm") {
                macro_depth = macro_depth.saturating_sub(1);
            }
            if macro_depth > 0 {
                continue;
            }
            statement.section = tracker.follow(&statement);
            if !tracker.in_debug_section() || statement.is_directive(b".ident") {
                statements.push(statement);
            }
        }
        Self {
            text,
            statements,
            sections: tracker.finish(),
        }
    }

    /// The functions that the file defines.
    pub fn functions(&self) -> Vec<Function<'a>> {
        functions::find(self)
    }

    /// The number of the line that a statement is on.
    pub fn line(&self, statement: &Statement) -> usize {
        1 + memchr::memchr_iter(b'\n', &self.text[..statement.start]).count()
    }

    /// The source file that the compiler names, if it does.
    pub fn source(&self) -> Option<String> {
        let named = |s: &&Statement| s.is_directive(b".file") && s.operands.starts_with(b"\"");
        let file = self.statements.iter().find(named)?;
        Some(String::from_utf8_lossy(&lexer::unescape(file.operands)).into_owned())
    }

    /// Whether clang wrote the file.
    pub fn is_clang(&self) -> bool {
        self.statements.iter().rev().any(|s| {
            s.is_directive(b".addrsig")
                || s.is_directive(b".ident") && contains(s.operands, b"clang")
        })
    }

    /// The statements whose text has any of `words` in it, in order.
    pub fn mentioning(&self, words: &[&str]) -> Vec<&Statement<'a>> {
        let places = words
            .iter()
            .flat_map(|word| memchr::memmem::find_iter(self.text, word));
        let indexes: BTreeSet<usize> = places
            .map(|at| (at, self.statements.partition_point(|s| s.end <= at)))
            .filter(|&(at, index)| self.statements.get(index).is_some_and(|s| s.start <= at))
            .map(|(_, index)| index)
            .collect();
        indexes
            .into_iter()
            .map(|index| &self.statements[index])
            .collect()
    }

    /// The local labels that stand for a symbol, as in gcc's `.set .LTHUNK0,f`.
    pub fn local_aliases(&self) -> FxHashMap<&'a [u8], &'a [u8]> {
        let sets = self
            .statements
            .iter()
            .filter(|s| s.is_directive(b".set") && !s.inline);
        sets.filter_map(|s| s.arguments().next().zip(s.arguments().nth(1)))
            .filter(|(alias, symbol)| is_local_label(alias) && !is_local_label(symbol))
            .collect()
    }

    /// Whether the program can hold the addresses that a statement names as values.
    /// `is_branch` picks out the instructions that only go to their operand.
    pub fn has_values(
        &self,
        statement: &Statement,
        is_branch: impl Fn(&Statement) -> bool,
    ) -> bool {
        match statement.kind {
            Kind::Instruction => !is_branch(statement),
            _ => statement.is_data() && !self.sections[statement.section].is_unwind_data(),
        }
    }

    /// The local labels that statements which [have values](Self::has_values) name.
    pub fn labels_taken(&self, is_branch: impl Fn(&Statement) -> bool) -> FxHashSet<&'a [u8]> {
        self.statements
            .iter()
            .filter(|s| s.operands.contains(&b'L'))
            .filter(|s| self.has_values(s, &is_branch))
            .flat_map(|s| symbols(s.operands))
            .filter(|symbol| symbol.starts_with(b".L"))
            .collect()
    }
}

/// Whether `text` has `part` in it.
pub fn contains(text: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(text, part).is_some()
}

/// Whether a name is the assembler's alone, like `.L3` or `1f`.
pub fn is_local_label(name: &[u8]) -> bool {
    name.starts_with(b".L") || name.first().is_some_and(u8::is_ascii_digit)
}

/// The words of an expression that could be symbols.
pub fn symbols(operands: &[u8]) -> impl Iterator<Item = &[u8]> {
    operands
        .split(|&byte| !lexer::is_symbol_byte(byte))
        .map(|word| word.strip_prefix(b"$").unwrap_or(word))
        .filter(|word| !word.is_empty())
}

/// The symbol that `text` begins with, without its quotes, and what follows it.
pub fn leading_symbol(text: &[u8]) -> (&[u8], &[u8]) {
    let (symbol, rest) = text.split_at(lexer::symbol_end(text, 0));
    (lexer::unquote(symbol), rest)
}

/// A decimal or hexadecimal constant.
pub fn number(text: &[u8]) -> Option<i64> {
    let text = std::str::from_utf8(text).ok()?.trim();
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
