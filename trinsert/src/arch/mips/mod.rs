//! Trace points for MIPS: o32, n32 and n64, from MIPS II to release 6.

mod exits;
mod flow;
mod reach;
mod settings;
mod sites;
mod spare;

use super::{LeftOut, Numbered, Rewriter, children};
use crate::asm::{self, Function, Kind, Listing, Statement};
use crate::edits::Edits;
use flow::{Flow, Registers, Target};
use rustc_hash::{FxHashMap, FxHashSet};
use settings::{Abi, Machine, Mode};
use sites::Sites;
use trtools_format::names::BlockWriter;

/// Whether the compiler's own directives show MIPS.
pub fn recognise(listing: &Listing) -> bool {
    (listing.sections.iter()).any(|section| section.name.starts_with(b".mdebug."))
        || (listing.statements.iter().take(64))
            .any(|s| !s.inline && (s.is_directive(b".abicalls") || s.is_directive(b".ent")))
}

/// The rewriter, with what it knows of the whole file.
pub struct Mips<'a> {
    listing: &'a Listing<'a>,
    machine: Result<Machine, &'static str>,
    modes: Vec<Mode>,
    is_clang: bool,
    /// The registers that any instruction in the file names.
    registers: Registers,
    /// The symbols whose address the program can hold as a value, without a leading `$`.
    taken: FxHashSet<&'a [u8]>,
    /// Each symbol that the file defines, and what it is set to, if anything.
    definitions: FxHashMap<&'a [u8], &'a [u8]>,
}

/// One function of the file.
pub struct Code<'a> {
    file: &'a Mips<'a>,
    function: &'a Function<'a>,
    body: &'a [Statement<'a>],
    modes: &'a [Mode],
    /// The statement after which the entry site goes.
    entry: usize,
}

impl<'a> Mips<'a> {
    /// Gathers what the rewriter must know about the whole file.
    pub fn new(listing: &'a Listing<'a>) -> Self {
        let statements = &listing.statements;
        let definitions = statements.iter().filter_map(|s| match s.kind {
            Kind::Label | Kind::Assignment => Some((s.name, s.operands)),
            _ if s.is_directive(b".set") => s.arguments().next().zip(s.arguments().nth(1)),
            _ => None,
        });
        let values = (statements.iter())
            .filter(|s| listing.has_values(s, |s| flow::of(s) != Flow::Next))
            .filter(|s| s.operands.iter().any(u8::is_ascii_alphabetic));
        Self {
            listing,
            machine: Machine::of(listing),
            modes: settings::modes(statements),
            is_clang: listing.is_clang(),
            registers: Registers::named_by(statements),
            taken: values
                .flat_map(|s| asm::symbols(s.operands))
                .filter(|name| !name[0].is_ascii_digit())
                .collect(),
            definitions: definitions.collect(),
        }
    }

    fn code(&'a self, function: &'a Function<'a>) -> Code<'a> {
        let body = &self.listing.statements[function.body.clone()];
        Code {
            file: self,
            function,
            body,
            modes: &self.modes[function.body.clone()],
            entry: entry_point(body, function),
        }
    }

    fn is_taken(&self, label: &Statement) -> bool {
        self.taken
            .contains(label.name.strip_prefix(b"$").unwrap_or(label.name))
    }

    fn defines(&self, symbol: &[u8]) -> bool {
        self.definitions.contains_key(symbol)
    }

    /// The function that a thunk's private name stands for, as in gcc's `$LTHUNK0 = f`.
    fn resolve(&self, name: &'a [u8]) -> &'a [u8] {
        let is_private = name.starts_with(b"$L") || name.starts_with(b".L");
        let value = self
            .definitions
            .get(name)
            .filter(|value| is_private && !value.is_empty());
        value.unwrap_or(&name)
    }
}

/// The statement after which the entry site goes. That is ahead of any label that a loop
/// returns to, but after the instructions that set `$gp`, which must be the function's first.
fn entry_point(body: &[Statement], function: &Function) -> usize {
    let is_code = |s: &Statement| s.kind == Kind::Instruction || s.inline;
    let first = body.iter().position(is_code).unwrap_or(body.len());
    let pair = (first..body.len())
        .filter(|&index| is_code(&body[index]))
        .take(2);
    let begins = |s: &Statement| match s.kind {
        Kind::Label => function.aliases.contains(&s.name),
        _ => matches!(
            s.name,
            b".cfi_startproc" | b".frame" | b".mask" | b".fmask" | b".cpload"
        ),
    };
    (pair
        .filter(|&index| asm::contains(body[index].operands, b"(_gp_disp)"))
        .last())
    .or_else(|| body[..first].iter().rposition(begins))
    .unwrap_or(0)
}

impl<'a> Code<'a> {
    /// The `.reloc` that names where the jump at this index goes, and that name.
    fn hint_before(&self, jump: usize) -> Option<(usize, &'a [u8])> {
        let before = self.body[..jump].iter().enumerate().rev();
        (before.take_while(|(_, s)| s.kind != Kind::Instruction))
            .find_map(|(index, s)| Some((index, flow::hinted_target(s)?)))
    }

    /// The index of the statement that ends the code.
    fn last(&self) -> usize {
        let is_code = |s: &Statement| s.is_compiled() || s.kind == Kind::InlineEnd;
        self.body.iter().rposition(is_code).unwrap_or(0)
    }

    /// Whether the function is only inline assembly, as a `naked` one is.
    fn is_all_assembly(&self) -> bool {
        let leaves = |s: &Statement| matches!(flow::of(s), Flow::Jump(Target::Register(_)));
        self.function.handwritten
            || self.body.iter().any(|s| s.inline && leaves(s))
                && !self.body.iter().any(|s| !s.inline && leaves(s))
    }

    /// One less than the size of the frame. A callee's stack pointer is exactly a frame below
    /// this function's, and the recorder needs it to be more than this many bytes below.
    fn frame_bytes(&self) -> u32 {
        let frame = self.body.iter().find(|s| s.is_directive(b".frame"));
        let bytes = frame.and_then(|s| asm::number(s.arguments().nth(1)?));
        bytes
            .and_then(|bytes| u32::try_from(bytes).ok()?.checked_sub(1))
            .unwrap_or(0)
    }
}

impl Rewriter for Mips<'_> {
    fn obstacle(&self, function: &Function) -> Option<LeftOut> {
        let code = self.code(function);
        let (mode, section) = (
            code.modes[code.entry],
            &self.listing.sections[code.body[0].section],
        );
        let (why, surprising) = if section.name.starts_with(b".mips16.") {
            ("it is a stub that passes floating-point values", false)
        } else if code.is_all_assembly() {
            ("it is written in assembly", false)
        } else if mode.mips16 {
            ("it is MIPS16 code; compile without -mips16", true)
        } else if mode.micromips {
            ("it is microMIPS code; compile without -mmicromips", true)
        } else if !code.body.iter().any(Statement::is_compiled) {
            ("it has no code", false)
        } else {
            (self.machine.and_then(|_| exits::find(&code)).err()?, true)
        };
        Some(LeftOut { why, surprising })
    }

    fn instrument(&self, numbered: &Numbered, names: &mut BlockWriter, edits: &mut Edits) {
        let code = self.code(numbered.function);
        let (Ok(machine), Ok(exits)) = (self.machine, exits::find(&code)) else {
            unreachable!("a function with an obstacle is not instrumented");
        };
        // o32's local labels begin with `$`. Others would reach the symbol table, where a
        // debugger would take them for functions.
        let labels = &match machine.abi {
            Abi::O32 => numbered.labels.replacen('.', "$", 1),
            _ => numbered.labels.clone(),
        };
        let hook_offset = format!("({labels}_hooked)-({labels})");
        let offsets = reach::offsets(&code, &exits);
        let sites = Sites {
            code: &code,
            machine,
            labels,
            ordinal: numbered.ordinal,
            slot: numbered.record(names, code.frame_bytes(), &hook_offset),
            is_small: offsets[code.body.len()] < i16::MAX as usize
                && !code.body.iter().any(|s| s.inline)
                && code.body[0].section == code.body[code.last()].section,
        };
        sites.add(&exits, names, edits);
        reach::extend(&code, &offsets, labels, edits);
    }

    /// Quotes names that are not ASCII in `.ent` and `.end`, where clang 14 forgets to.
    fn mend(&self, edits: &mut Edits) {
        let brackets = (self.listing.statements.iter())
            .filter(|s| s.is_directive(b".ent") || s.is_directive(b".end"));
        for statement in brackets.filter(|s| self.is_clang && !s.operands.is_ascii()) {
            if let Ok(name) = str::from_utf8(statement.operands)
                && !name.starts_with('"')
            {
                edits.replace(
                    statement,
                    format!("{}\t\"{name}\"", statement.name.escape_ascii()),
                );
            }
        }
    }

    /// MIPS has no hooks around `vfork` and `clone`. The file is only marked, and the runtime
    /// then asks the kernel for the thread's id at every event.
    fn announce_children(&self, _: &mut Edits) -> u32 {
        children::traits(self.listing, &[], |_, _| false)
    }
}
