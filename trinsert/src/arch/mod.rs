//! What the rewriter needs from an architecture. Each has a folder here.

mod x86_64;

use crate::asm::{Function, Listing};
use crate::edits::Edits;
use anyhow::{Result, bail};
use trtools_format::names::BlockWriter;

/// An architecture that `trinsert` knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Arch {
    /// x86_64, in AT&T syntax
    #[value(name = "x86_64", aliases = ["x86-64", "amd64"])]
    X86_64,
}

/// Why a function gets no trace points.
pub struct LeftOut {
    /// The reason, to follow the function's name.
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

/// Rewrites one listing for one architecture.
pub trait Rewriter {
    /// Why `function` can't be instrumented safely, if it can't.
    fn obstacle(&self, function: &Function) -> Option<LeftOut>;

    /// Adds a function's trace points to `edits`, and its records to `names`.
    fn instrument(&self, function: &Numbered, names: &mut BlockWriter, edits: &mut Edits);

    /// Takes the code for a kernel's from now on. Returns whether it knows how to.
    fn target_kernel(&mut self) -> bool {
        false
    }

    /// Tells the runtime of each call that can start a child in this memory.
    /// Returns the file's traits, for its table of names.
    fn announce_children(&self, edits: &mut Edits) -> u32;
}

/// The rewriter for `listing`, which is named `input` in messages.
pub fn rewriter<'a>(
    listing: &'a Listing<'a>,
    arch: Option<Arch>,
    input: &str,
) -> Result<Box<dyn Rewriter + 'a>> {
    if let Some(statement) = x86_64::intel_syntax(listing) {
        bail!(
            "{input}:{}: Intel syntax is not supported; compile without -masm=intel",
            listing.line(statement)
        );
    }
    match arch.map_or_else(|| x86_64::recognise(listing).map(|()| Arch::X86_64), Ok) {
        Ok(Arch::X86_64) => Ok(Box::new(x86_64::X86_64::new(listing))),
        Err(statement) => bail!(
            "{input}:{}: unknown architecture: `{}` is not x86_64 assembly; \
             give the output of `cc -S` for x86_64, or --arch x86_64 if this is that",
            listing.line(statement),
            listing.text[statement.start..statement.end.min(statement.start + 60)]
                .escape_ascii()
                .to_string()
                .replace("\\t", " ")
        ),
    }
}
