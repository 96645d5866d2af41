//! Instruments one file of assembly.

use crate::arch::{self, Arch, LeftOut, Numbered, Rewriter};
use crate::asm::{Function, Kind, Listing, commas};
use crate::edits::Edits;
use crate::settings::Settings;
use anyhow::{Context, Result, bail};
use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use trtools_cli::first_few;
use trtools_format::names::{self, BlockWriter};
use trtools_format::ordfile::Ordfile;
use trtools_format::pattern::Selection;

pub const NO_ORDFILE: &str = "no ordfile is named; give -f ORDFILE or set TRACE_ORDFILE";

/// The label of the block of names that belongs to no COMDAT group.
pub(crate) const OWN_BLOCK: &str = ".Ltrnames";

/// What to instrument.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// The file that numbers the functions
    #[arg(short = 'f', long, value_name = "ORDFILE", env = "TRACE_ORDFILE")]
    pub ordfile: Option<PathBuf>,
    /// Append the functions that the ordfile lacks, making it if need be
    #[arg(long)]
    pub grow: bool,
    /// Leave out the functions that match
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
    /// Leave out functions of fewer instructions than this
    #[arg(
        long,
        value_name = "INSTRUCTIONS",
        default_value_t = 0,
        hide_default_value = true
    )]
    pub min_size: usize,
    /// The architecture, where the input doesn't show it
    #[arg(long)]
    pub arch: Option<Arch>,
    /// The code is part of a kernel
    #[arg(long)]
    pub kernel: bool,
    /// Say what was left out and why
    #[arg(short, long)]
    pub verbose: bool,
    /// The path of the source file, if better known than the assembly's `.file` has it.
    #[arg(skip)]
    pub source: Option<String>,
}

/// The result of [`instrument`].
pub struct Instrumented {
    /// The new assembly.
    pub assembly: Vec<u8>,
    /// How many functions got trace points.
    pub functions: usize,
}

/// The part of `assembly` that shows whether it is text. Later, a string may hold any byte.
pub(crate) fn opening(assembly: &[u8]) -> &[u8] {
    &assembly[..assembly.len().min(64)]
}

/// Adds trace points to `assembly`, which messages call `input`. Warnings go to standard error.
pub fn instrument(assembly: &[u8], input: &str, options: &Options) -> Result<Instrumented> {
    instrument_with(assembly, input, &options.clone().into())
}

pub(crate) fn instrument_with(
    assembly: &[u8],
    input: &str,
    options: &Settings,
) -> Result<Instrumented> {
    let text = as_compiled(assembly).with_context(|| input.to_owned())?;
    let listing = Listing::parse(&text);
    let mut rewriter = arch::rewriter(&listing, options.arch, input)?;
    if options.is_for_kernel() && !rewriter.target_kernel(options.module) {
        bail!("{input}: --kernel is for x86_64 only");
    }
    if listing
        .sections
        .iter()
        .any(|section| section.name == names::SECTION.as_bytes())
    {
        trtools_cli::warn(format_args!(
            "{input} is instrumented already, or is the runtime; copied as it is"
        ));
        return Ok(Instrumented {
            assembly: text.to_vec(),
            functions: 0,
        });
    }
    let source = options
        .source
        .clone()
        .or_else(|| listing.source())
        .unwrap_or_default();
    let file = File {
        listing: &listing,
        input,
        source: &source,
        options,
        line_ends: OnceCell::new(),
    };
    let functions = listing.functions();
    let numbered = file.number(file.choose(&functions, &*rewriter)?)?;
    Ok(Instrumented {
        assembly: file.rewrite(&numbered, &*rewriter),
        functions: numbered.len(),
    })
}

/// Adds marks to assembly that a person wrote. `None` unless it switches stacks.
pub(crate) fn mark_switches(assembly: &[u8]) -> Option<Vec<u8>> {
    let mut edits = Edits::default();
    let traits = arch::mark_handwritten(&Listing::parse(assembly), &mut edits);
    let mut block = BlockWriter::new(OWN_BLOCK.into(), "");
    block.set_traits(traits);
    (traits != 0).then(|| [edits.apply(assembly), table_of(block).into()].concat())
}

/// The lines that end a file, and begin its table of names with `block`.
fn table_of(block: BlockWriter) -> String {
    let section = names::SECTION;
    format!("\n\t.hidden\t_trmask\n\t.section\t{section},\"aw\",@progbits\n") + &block.finish()
}

/// The text as the compiler wrote it, before an editor or `sed` got to it.
fn as_compiled(assembly: &[u8]) -> Result<Cow<'_, [u8]>> {
    trtools_cli::ensure_text(opening(assembly))?;
    let mut text = trtools_cli::undo_reencoding(assembly)?;
    // To an assembler, lines that end in a bare CR are one line.
    if memchr::memchr(b'\n', &text).is_none() && text.contains(&b'\r') {
        let line_ends = text.to_mut().iter_mut().filter(|byte| **byte == b'\r');
        line_ends.for_each(|byte| *byte = b'\n');
    }
    Ok(commas::undo_spacing(&text).map_or(text, Cow::Owned))
}

struct File<'a> {
    listing: &'a Listing<'a>,
    input: &'a str,
    source: &'a str,
    options: &'a Options,
    /// The offsets of the line ends, found once, since `-v` may need a line number for every
    /// function.
    line_ends: OnceCell<Vec<usize>>,
}

impl<'a> File<'a> {
    fn source_of(&self, function: &Function) -> Option<&'a str> {
        function.local.then_some(self.source)
    }

    /// The functions that can have trace points, and that the options don't leave out.
    fn choose(
        &self,
        functions: &'a [Function<'a>],
        rewriter: &dyn Rewriter,
    ) -> Result<Vec<(&'a Function<'a>, &'a str)>> {
        let selection = Selection::from_args(&[], &self.options.exclude)?;
        let is_utf8 = str::from_utf8(self.listing.text).is_ok();
        let mut chosen = Vec::new();
        let mut surprises: BTreeMap<&str, Vec<&Function>> = BTreeMap::new();
        for function in functions {
            let body = &self.listing.statements[function.body.clone()];
            let size = body.iter().filter(|s| s.kind == Kind::Instruction).count();
            let left_out = |why, surprising| Some(LeftOut { why, surprising });
            let name = String::from_utf8_lossy(function.name);
            let reason = if !selection.matches(&name, self.source) {
                left_out("it matches --exclude", false)
            } else if size < self.options.min_size {
                left_out("it is under --min-size", false)
            } else if name.len() > names::MAX_NAME_BYTES {
                left_out("its name is over the limit of 1 MiB", true)
            } else if !is_utf8
                && body
                    .iter()
                    .any(|s| str::from_utf8(s.operands).is_err() && s.is_compiled())
            {
                left_out("it uses a name that is not UTF-8", true)
            } else {
                rewriter.obstacle(function)
            };
            match (reason, str::from_utf8(function.name)) {
                (None, Ok(name)) => chosen.push((function, name)),
                (None, Err(_)) => surprises
                    .entry("its name is not UTF-8")
                    .or_default()
                    .push(function),
                (
                    Some(LeftOut {
                        why,
                        surprising: true,
                    }),
                    _,
                ) => surprises.entry(why).or_default().push(function),
                (Some(reason), _) => self.note(function, reason.why),
            }
        }
        // One compiler flag can rule out every function of a file, so warn once for each reason.
        for (why, functions) in surprises {
            for some in functions.chunks(if self.options.verbose { 1 } else { usize::MAX }) {
                trtools_cli::warn(self.left_out(some, why));
            }
        }
        Ok(chosen)
    }

    fn note(&self, function: &Function, why: &str) {
        if self.options.verbose {
            trtools_cli::note(self.left_out(&[function], why));
        }
    }

    fn left_out(&self, functions: &[&Function], why: &str) -> String {
        let start = self.listing.statements[functions[0].body.start].start;
        let find_ends = || memchr::memchr_iter(b'\n', self.listing.text).collect();
        let line = 1 + self
            .line_ends
            .get_or_init(find_ends)
            .partition_point(|&end| end < start);
        let names = first_few(functions.iter().map(|f| f.name.escape_ascii().to_string()));
        format!("{}:{line}: left out {names}: {why}", self.input)
    }

    fn number(&self, chosen: Vec<(&'a Function<'a>, &str)>) -> Result<Vec<Numbered<'a>>> {
        let path = self.options.ordfile.as_ref().context(NO_ORDFILE)?;
        let wanted: Vec<_> = (chosen.iter())
            .map(|&(function, name)| (name, self.source_of(function)))
            .collect();
        let ordfile = if self.options.grow {
            Ordfile::grow(path, &wanted)?
        } else {
            Ordfile::load_for(path, &wanted)?
        };
        let mut numbered = Vec::new();
        let mut lacking = Vec::new();
        for (function, name) in chosen {
            match ordfile.find(name, self.source_of(function)) {
                Some(entry) => numbered.push(Numbered {
                    function,
                    ordinal: entry.ordinal,
                    labels: format!(".Ltr{}", numbered.len()),
                }),
                None => {
                    self.note(function, "the ordfile lacks it");
                    lacking.push(name);
                }
            }
        }
        if !lacking.is_empty() {
            let list = first_few(lacking.iter());
            trtools_cli::warn(format_args!(
                "{}: not traced, because {} lacks them: {list}; run trord again or add --grow",
                self.input,
                path.display()
            ));
        }
        Ok(numbered)
    }

    fn rewrite(&self, functions: &[Numbered], rewriter: &dyn Rewriter) -> Vec<u8> {
        let listing = self.listing;
        let mut edits = Edits::default();
        let mut blocks = BTreeMap::new();
        let mut own = BlockWriter::new(OWN_BLOCK.into(), self.source);
        rewriter.mend(&mut edits);
        // This comes first, so that a hook after a call is placed before any stubs at that point.
        let traits = rewriter.announce_children(&mut edits) | rewriter.add_marks(&mut edits);
        own.set_traits(traits);
        for numbered in functions {
            let label = &listing.statements[numbered.function.body.start];
            let block = match listing.sections[label.section].group {
                None => &mut own,
                Some(group) => blocks.entry(group).or_insert_with(|| {
                    let source = self.source_of(numbered.function).unwrap_or_default();
                    BlockWriter::new(format!("{}_names", numbered.labels), source)
                }),
            };
            rewriter.instrument(numbered, block, &mut edits);
        }
        let mut assembly = edits.apply(listing.text);
        if functions.is_empty() && traits == 0 {
            return assembly;
        }
        let section = names::SECTION;
        let mut tail = table_of(own);
        // The names get a COMDAT group of their own. In the function's group they would stop
        // `--gc-sections` from removing the function when it is unused.
        for (group, block) in blocks {
            let group = String::from_utf8_lossy(group);
            tail +=
                &format!("\t.section\t{section},\"awG\",@progbits,\"trtools.{group}\",comdat\n");
            tail += &block.finish();
        }
        assembly.extend_from_slice(tail.as_bytes());
        assembly
    }
}
