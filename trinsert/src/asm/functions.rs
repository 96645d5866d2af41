//! Finds the functions in a listing.

use super::{Kind, Listing, Statement, contains, is_local_label, leading_symbol};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// A function: its label, and everything up to its `.size`, cold parts included.
#[derive(Debug)]
pub struct Function<'a> {
    /// Its symbol.
    pub name: &'a [u8],
    /// Other symbols for the same code.
    pub aliases: Vec<&'a [u8]>,
    /// Whether the symbol is local to the file.
    pub local: bool,
    /// Whether a person wrote it, outside any C function.
    pub handwritten: bool,
    /// Its statements; the first is its label.
    pub body: Range<usize>,
}

#[derive(Default)]
struct Symbols<'a> {
    functions: FxHashSet<&'a [u8]>,
    indirect: FxHashSet<&'a [u8]>,
    globals: FxHashSet<&'a [u8]>,
    /// Each alias and what it stands for.
    aliases: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Symbols<'a> {
    fn collect(statements: &[Statement<'a>]) -> Self {
        let mut symbols = Self::default();
        for statement in statements {
            match (statement.kind, statement.name) {
                (Kind::Assignment, name) => symbols.aliases.push((name, statement.operands)),
                (Kind::Directive, b".set" | b".equ" | b".weakref") => {
                    let mut arguments = statement.arguments();
                    (symbols.aliases).extend(arguments.next().zip(arguments.next()));
                }
                (Kind::Directive, b".globl" | b".global" | b".weak") => {
                    symbols.globals.extend(statement.arguments());
                }
                (Kind::Directive, b".type") => {
                    let (name, kind) = leading_symbol(statement.operands);
                    if contains(kind, b"indirect_function") || contains(kind, b"STT_GNU_IFUNC") {
                        symbols.indirect.insert(name);
                    } else if contains(kind, b"function") || contains(kind, b"STT_FUNC") {
                        symbols.functions.insert(name);
                    }
                }
                _ => {}
            }
        }
        // With clang's -fsanitize=kcfi, `__cfi_f` is no code: it holds the hash of `f`'s type,
        // which callers read just before `f`.
        let is_hash = |name: &&[u8]| {
            (name.strip_prefix(b"__cfi_")).is_some_and(|own| symbols.functions.contains(own))
        };
        for hash in Vec::from_iter(symbols.functions.iter().copied().filter(is_hash)) {
            symbols.functions.remove(hash);
        }
        symbols
    }
}

pub(super) fn find<'a>(listing: &Listing<'a>) -> Vec<Function<'a>> {
    let symbols = Symbols::collect(&listing.statements);
    let clang = listing.is_clang();
    let mut functions: Vec<Function> = Vec::new();
    let mut open = false;
    let mut has_code = false;
    for (index, statement) in listing.statements.iter().enumerate() {
        let name = statement.name;
        let defines = statement.kind == Kind::Label
            && !is_local_label(name)
            && symbols.functions.contains(name);
        if let Some(function) = functions.last_mut().filter(|_| open) {
            let own = statement.inline == listing.statements[function.body.start].inline;
            if defines && own && !has_code {
                function.aliases.push(name);
                continue;
            }
            // One in an `asm` statement may have no `.size`, and then ends at the compiler's next.
            let begins_another = defines && (own || !statement.inline);
            if !begins_another || is_part_of(name, function.name) {
                function.body.end = index + 1;
                has_code |= statement.kind == Kind::Instruction;
                if statement.is_directive(b".size") {
                    let (sized, size) = leading_symbol(statement.operands);
                    open = sized != function.name;
                    // clang's own functions have `func_end` in their `.size`, even without
                    // comments.
                    function.handwritten |= !open && clang && !contains(size, b"func_end");
                }
                continue;
            }
        }
        if defines {
            (open, has_code) = (true, false);
            functions.push(Function {
                name,
                aliases: Vec::new(),
                local: !symbols.globals.contains(name),
                handwritten: statement.inline,
                body: index..index + 1,
            });
        }
    }
    add_aliases(&mut functions, &symbols);
    functions
}

/// Whether `name` is a piece that the compiler moved out of `function`.
fn is_part_of(name: &[u8], function: &[u8]) -> bool {
    name.strip_prefix(function).is_some_and(|suffix| {
        suffix.starts_with(b".cold") || suffix.starts_with(b".__part.") || suffix == b".eh"
    })
}

fn add_aliases<'a>(functions: &mut [Function<'a>], symbols: &Symbols<'a>) {
    let mut owners: FxHashMap<&[u8], usize> =
        (functions.iter().map(|function| function.name).zip(0..)).collect();
    for &(alias, target) in &symbols.aliases {
        // An ifunc's symbol is set to its resolver, which is different code, so it is no alias.
        if let Some(&owner) = owners.get(target)
            && !symbols.indirect.contains(alias)
            && owners.insert(alias, owner).is_none()
        {
            functions[owner].aliases.push(alias);
        }
    }
}
