//! Trace points for x86_64.

mod exits;
mod flow;
mod frame;
mod kernel;
mod marks;
mod notices;
mod outlined;
mod recognise;
mod sites;
mod switches;

pub use marks::add_to_handwritten;
pub use recognise::{intel_syntax, recognise};

use super::{LeftOut, Numbered, Rewriter, children};
use crate::asm::{self, Function, Hint, Kind, Listing, Statement};
use crate::edits::Edits;
use crate::rewrite::OWN_BLOCK;
use flow::{Flow, Target};
use rustc_hash::{FxHashMap, FxHashSet};
use trtools_format::names::BlockWriter;

/// The rewriter, with what it knows of the whole file.
pub struct X86_64<'a> {
    listing: &'a Listing<'a>,
    labels_taken: FxHashSet<&'a [u8]>,
    local_aliases: FxHashMap<&'a [u8], &'a [u8]>,
    /// The outlined pieces that may read the flags that they are entered with.
    flag_readers: FxHashSet<&'a [u8]>,
    /// Whether the compiler comments on every tail call, as clang does.
    marks_tail_calls: bool,
    /// Whether the file switches the assembler out of 64-bit mode for good.
    narrow: bool,
    /// Whether the code is part of a kernel.
    in_kernel: bool,
    /// Whether that part is a loadable module.
    in_module: bool,
}

impl<'a> X86_64<'a> {
    /// Gathers what the rewriter must know about the whole file.
    pub fn new(listing: &'a Listing<'a>) -> Self {
        let statements = &listing.statements;
        let mode = (statements.iter().rev())
            .find(|s| s.kind == Kind::Directive && s.name.starts_with(b".code"));
        Self {
            listing,
            local_aliases: listing.local_aliases(),
            labels_taken: listing.labels_taken(|s| flow::of(s).direct_target().is_some()),
            flag_readers: outlined::flag_readers(listing),
            marks_tail_calls: (statements.iter())
                .any(|s| !s.inline && s.hint == Hint::FunctionBegins),
            narrow: mode.is_some_and(|mode| mode.name != b".code64"),
            in_kernel: false,
            in_module: false,
        }
    }

    fn body(&self, function: &Function) -> &'a [Statement<'a>] {
        &self.listing.statements[function.body.clone()]
    }

    /// Whether the function is only inline assembly, as a `naked` one is.
    fn is_all_assembly(&self, function: &Function) -> bool {
        let body = self.body(function);
        let filler = |s: &Statement| matches!(s.name, b"endbr64" | b"nop" | b"ud2");
        let leaves = |s: &Statement| match flow::of(s) {
            Flow::Return | Flow::Jump(Target::Computed(_)) => true,
            Flow::Jump(Target::Symbol(name)) => !asm::is_local_label(name),
            _ => false,
        };
        function.handwritten
            || body.iter().any(|s| s.inline)
                && (body.iter().filter(|s| s.is_compiled()).all(filler)
                    || body.iter().any(|s| s.inline && leaves(s))
                        && !body.iter().any(|s| !s.inline && leaves(s)))
    }
}

impl Rewriter for X86_64<'_> {
    fn obstacle(&self, function: &Function) -> Option<LeftOut> {
        let expected = |why| {
            Some(LeftOut {
                why,
                surprising: false,
            })
        };
        if flow::is_thunk(function.name) {
            return expected("it is a thunk that rewrites its return address");
        }
        if outlined::is_piece(function.name) {
            return expected("it is a piece of other functions, which the compiler outlined");
        }
        if self.in_kernel
            && let Some(why) = kernel::obstacle(function, self)
        {
            return expected(why);
        }
        if self.is_all_assembly(function) {
            return expected("it is written in assembly");
        }
        let compiled = || self.body(function).iter().filter(|s| s.is_compiled());
        if compiled().next().is_none() {
            return expected("it has no code");
        }
        let why = compiled().find_map(|statement| match flow::of(statement) {
            _ if self.narrow => Some("it is not 64-bit code"),
            Flow::Call(Target::Symbol(name)) if name.starts_with(b"__morestack") => {
                Some("it grows its own stack (-fsplit-stack)")
            }
            Flow::Call(Target::Symbol(name)) if flow::is_inner_label(name) => {
                Some("it calls into its own middle (use =thunk, not =thunk-inline)")
            }
            Flow::Jump(Target::Symbol(name)) | Flow::Branch(Target::Symbol(name))
                if self.flag_readers.contains(name) =>
            {
                Some(
                    "it ends in outlined code that needs the flags (turn off the machine outliner)",
                )
            }
            Flow::Unusual => Some("it leaves by an instruction that needs the flags"),
            _ => None,
        })?;
        Some(LeftOut {
            why,
            surprising: true,
        })
    }

    fn instrument(&self, function: &Numbered, names: &mut BlockWriter, edits: &mut Edits) {
        let body = self.body(function.function);
        let exits = exits::find(body, self);
        sites::add(self, function, body, &exits, names, edits);
    }

    fn target_kernel(&mut self, is_module: bool) -> bool {
        self.labels_taken = kernel::goto_labels(self.listing);
        (self.in_kernel, self.in_module) = (true, is_module);
        true
    }

    fn add_marks(&self, edits: &mut Edits) -> u32 {
        match self.in_kernel || self.narrow {
            true => 0,
            false => marks::add(self.listing, edits),
        }
    }

    fn announce_children(&self, edits: &mut Edits) -> u32 {
        if self.in_kernel {
            return kernel::announce_tasks(self, edits);
        }
        notices::add(self.listing, edits);
        let movers = ["arch_prctl", "wrfsbase", "wrfsbaseq"];
        let traits = children::traits(self.listing, &movers, |statement, name| {
            let calls =
                flow::of(statement) == Flow::Call(Target::Symbol(name)) && !statement.inline;
            if calls {
                let hook = if name.ends_with(b"vfork") {
                    "_trvfork"
                } else {
                    "_trclone"
                };
                edits.before(statement, &format!("\tcall\t{hook}\n"));
                edits.after(statement, "\tcall\t_trspawned\n");
            }
            calls
        });
        if traits != 0 {
            // With --gc-sections, lld would drop the traits if no traced function were left.
            let reference = format!("\t.reloc\t., R_X86_64_NONE, {OWN_BLOCK}\n");
            for function in self.listing.functions() {
                edits.after(&self.body(&function)[0], &reference);
            }
        }
        traits
    }
}
