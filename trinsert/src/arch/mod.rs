//! What the rewriter needs from an architecture. Each has a folder here.

mod children;
mod mips;
mod x86_64;

use crate::asm::{Function, Kind, Listing, Statement};
use crate::edits::Edits;
use anyhow::{Result, bail};
use trtools_format::names::{BlockWriter, FunctionRecord};

/// An architecture that `trinsert` knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Arch {
    /// x86_64, in AT&T syntax
    #[value(name = "x86_64", aliases = ["x86-64", "amd64"])]
    X86_64,
    /// MIPS: o32, n32 and n64, in either byte order
    #[value(aliases = ["mipsel", "mips64", "mips64el"])]
    Mips,
}

/// Why a function gets no trace points.
pub struct LeftOut {
    /// The reason, which a message prints after the function's name.
    pub why: &'static str,
    /// Whether the user would have expected it to be traced.
    pub surprising: bool,
}

/// A function that is to get trace points.
pub struct Numbered<'a> {
    /// The function.
    pub function: &'a Function<'a>,
    /// Its ordinal.
    pub ordinal: u32,
    /// A prefix for local labels that nothing else uses.
    pub labels: String,
}

impl Numbered<'_> {
    /// Adds the function and its aliases to `names`, and returns its slot.
    fn record(&self, names: &mut BlockWriter, frame_bytes: u32, hook_offset: &str) -> String {
        let slot = names.function(&FunctionRecord {
            ordinal: self.ordinal,
            name: &String::from_utf8_lossy(self.function.name),
            local: self.function.local,
            frame_bytes,
            hook_offset,
        });
        for alias in &self.function.aliases {
            names.alias(&String::from_utf8_lossy(alias));
        }
        slot
    }
}

/// Rewrites one listing for one architecture.
pub trait Rewriter {
    /// Why `function` can't be instrumented safely, if it can't.
    fn obstacle(&self, function: &Function) -> Option<LeftOut>;

    /// Adds a function's trace points to `edits`, and its records to `names`.
    fn instrument(&self, function: &Numbered, names: &mut BlockWriter, edits: &mut Edits);

    /// Treats the code as a kernel's from now on. Returns false if this architecture can't.
    fn target_kernel(&mut self, _is_module: bool) -> bool {
        false
    }

    /// Mends what the compiler wrote and its own assembler would refuse.
    fn mend(&self, _edits: &mut Edits) {}

    /// Marks where the code switches stacks, or lands after `longjmp` or an exception.
    /// Returns traits for the file's table of names.
    fn add_marks(&self, _edits: &mut Edits) -> u32 {
        0
    }

    /// Tells the runtime of each call that can start a child in this memory.
    /// Returns the file's traits, for its table of names.
    fn announce_children(&self, edits: &mut Edits) -> u32;
}

/// Marks where a file that a person wrote switches stacks, and returns its traits.
pub fn mark_handwritten(listing: &Listing, edits: &mut Edits) -> u32 {
    let changes_mode = |s: &Statement| {
        s.kind == Kind::Directive
            && matches!(s.name, b".intel_syntax" | b".code16" | b".code32" | b".end")
    };
    match listing.statements.iter().any(changes_mode) {
        true => 0,
        false => x86_64::add_to_handwritten(listing, edits),
    }
}

/// The rewriter for `listing`, which is named `input` in messages.
pub fn rewriter<'a>(
    listing: &'a Listing<'a>,
    arch: Option<Arch>,
    input: &str,
) -> Result<Box<dyn Rewriter + 'a>> {
    if let Some(statement) = x86_64::intel_syntax(listing) {
        bail!(
            "{input}:{}: Intel syntax is not supported; compile without -masm=intel or -x86-asm-syntax=intel",
            listing.line(statement)
        );
    }
    let recognise = || match mips::recognise(listing) {
        true => Ok(Arch::Mips),
        false => x86_64::recognise(listing).map(|()| Arch::X86_64),
    };
    match arch.map_or_else(recognise, Ok) {
        Ok(Arch::Mips) => Ok(Box::new(mips::Mips::new(listing))),
        Ok(Arch::X86_64) => Ok(Box::new(x86_64::X86_64::new(listing))),
        Err(statement) => bail!(
            "{input}:{}: unknown architecture: `{}` is not x86_64 or MIPS assembly; \
             give the output of `cc -S` for one of those, or name it with --arch",
            listing.line(statement),
            listing.text[statement.start..statement.end.min(statement.start + 60)]
                .escape_ascii()
                .to_string()
                .replace("\\t", " ")
        ),
    }
}
