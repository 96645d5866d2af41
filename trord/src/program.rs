//! The functions of one input, whatever its kind.

use crate::{elf, listing};
use anyhow::{Context, Result};
use memmap2::Mmap;
use object::read::archive::ArchiveFile;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use trtools_binary::is_elf;
use trtools_format::ordfile::Entry;

/// A defined function symbol.
pub struct Symbol {
    pub name: String,
    /// The base name of a local symbol's file, if known.
    pub source: String,
    pub local: bool,
}

/// What one input holds.
#[derive(Default)]
pub struct Program {
    /// What messages call it.
    pub name: String,
    pub symbols: Vec<Symbol>,
    /// The ordinals that trinsert built into it.
    pub built_in: Vec<Entry>,
}

impl Program {
    pub fn read(path: &Path) -> Result<Self> {
        let mut program = Self {
            name: trtools_cli::input_name(path).into_owned(),
            ..Self::default()
        };
        let content = load(path)?;
        let bytes = (*content).as_ref();
        if is_elf(bytes) {
            let added = elf::add_file(bytes, &mut program);
            added.with_context(|| program.name.clone())?;
        } else if is_archive(bytes) {
            let added = program.add_archive(bytes, path);
            added.with_context(|| format!("cannot read the archive {}", program.name))?;
        } else {
            program.symbols = listing::parse(bytes, &program.name)?;
        }
        Ok(program)
    }

    pub fn has_functions(&self) -> bool {
        !self.symbols.is_empty() || !self.built_in.is_empty()
    }

    fn add_archive(&mut self, archive: &[u8], path: &Path) -> Result<()> {
        for member in ArchiveFile::parse(archive)?.members() {
            let member = member?;
            let name = Path::new(OsStr::from_bytes(member.name()));
            let outside = member
                .is_thin()
                .then(|| load(&path.with_file_name(name)))
                .transpose()?;
            let bytes = match &outside {
                Some(content) => (**content).as_ref(),
                None => member.data(archive)?,
            };
            if is_elf(bytes) {
                elf::add_member(bytes, self).with_context(|| name.display().to_string())?;
            } else {
                let name = name.display();
                trtools_cli::warn(format_args!(
                    "{}: skipped {name}, which is not ELF",
                    self.name
                ));
            }
        }
        Ok(())
    }
}

/// Maps a file where it can: a kernel with debug information is gigabytes, of
/// which little is read.
#[expect(unsafe_code)]
fn load(path: &Path) -> Result<Box<dyn AsRef<[u8]>>> {
    if path != Path::new("-")
        && path.is_file()
        && let Ok(file) = File::open(path)
        // SAFETY: the bytes are only parsed, with every bound checked; a linker
        // replaces its output and doesn't write into it.
        && let Ok(map) = unsafe { Mmap::map(&file) }
    {
        return Ok(Box::new(map));
    }
    let check = |head: &[u8]| match is_elf(head) || is_archive(head) {
        true => Ok(()),
        false => listing::ensure_text(head, &trtools_cli::input_name(path)),
    };
    Ok(Box::new(trtools_cli::read_checked(path, check)?))
}

fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&object::archive::MAGIC) || bytes.starts_with(&object::archive::THIN_MAGIC)
}

/// The function's name in a symbol, or `None` for the marks that assemblers and
/// linkers leave in code.
pub fn function_name(symbol: &str) -> Option<&str> {
    let is_mapping = symbol.strip_prefix('$').is_some_and(|kind| {
        matches!(kind.split('.').next(), Some("a" | "d" | "t" | "x")) || kind.starts_with("xrv")
    });
    let is_stub = ["@plt", "$plt", "$pltgot"]
        .iter()
        .any(|end| symbol.ends_with(end));
    // The MIPS linker's, for lazy binding and for calls between kinds of code.
    let is_stub = is_stub
        || ["_MIPS_STUBS_", "_PROCEDURE_LINKAGE_TABLE_", "_ftext"].contains(&symbol)
        || [".pic.", ".mips16.", "__fn_stub_", "__call_stub_"]
            .iter()
            .any(|start| symbol.starts_with(start));
    // The last two are the padding before a function, in Linux and with -fsanitize=kcfi.
    let is_label = [".L", ".text", "__pfx_", "__cfi_"]
        .iter()
        .any(|start| symbol.starts_with(start))
        && !["__cfi_check", "__cfi_check_fail"].contains(&symbol);
    let unversioned = symbol.split('@').next()?;
    (!(is_mapping || is_stub || is_label || unversioned.is_empty())).then_some(unversioned)
}
