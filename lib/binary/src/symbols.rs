//! The symbols that an ELF file defines in its code, for any architecture.

use anyhow::{Context, Result};
use object::elf::{STT_FILE, STT_FUNC, STT_GNU_IFUNC, STV_DEFAULT};
use object::read::elf::{ElfFile, ElfSymbol, FileHeader, SectionHeader, Sym};
use object::{File, Object, ObjectSection, ObjectSymbol, ReadRef, SectionKind, SymbolKind};
use std::borrow::Cow;

/// One of a file's two tables of symbols.
#[derive(Clone, Copy)]
pub enum Table {
    /// `.symtab`, which `strip` removes.
    Full,
    /// `.dynsym`, which has only what the dynamic loader needs.
    Dynamic,
}

/// What a symbol stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An ordinary function.
    Function,
    /// An indirect function: its code is a resolver, which returns the real address.
    Indirect,
    /// A place in code that has no type, as when assembly lacks `.type`.
    Label,
}

/// A defined symbol.
pub struct Symbol<'data> {
    /// Its name, with any `@VERSION`.
    pub name: Cow<'data, str>,
    /// The source file that a local symbol came from. It is empty for other
    /// symbols, and where the table doesn't say.
    pub source: Cow<'data, str>,
    /// What it stands for.
    pub kind: Kind,
    /// Its address in the file.
    pub address: u64,
    /// Its size in bytes, or 0 if none was given.
    pub size: u64,
    /// Whether its binding is local.
    pub is_local: bool,
    /// Whether its binding is weak.
    pub is_weak: bool,
    /// Whether its visibility is other than the default. A linker makes a hidden
    /// symbol local, though the compiler wrote it as global.
    pub is_hidden: bool,
    /// Whether it belongs to a section, as an absolute symbol does not.
    pub is_in_section: bool,
}

/// The symbols of code in `table`, in its order. A damaged entry gives an error, and
/// the entries after it can still be read.
pub fn in_code<'data, 'file>(
    file: &'file File<'data, impl ReadRef<'data>>,
    table: Table,
) -> Box<dyn Iterator<Item = Result<Symbol<'data>>> + 'file> {
    match file {
        File::Elf32(elf) => Box::new(read_table(elf, table)),
        File::Elf64(elf) => Box::new(read_table(elf, table)),
        _ => Box::new(std::iter::empty()),
    }
}

fn read_table<'data, Header: FileHeader>(
    elf: &ElfFile<'data, Header, impl ReadRef<'data>>,
    table: Table,
) -> impl Iterator<Item = Result<Symbol<'data>>> {
    let (symbols, table) = match table {
        Table::Full => (elf.symbols(), elf.elf_symbol_table()),
        Table::Dynamic => (elf.dynamic_symbols(), elf.elf_dynamic_symbol_table()),
    };
    // Asking each symbol for its name would cost a read of the file for each.
    let strings = (elf.elf_section_table().section(table.string_section()))
        .and_then(|section| section.data(elf.endian(), elf.data()))
        .unwrap_or_default();
    let mut source = Cow::default();
    let read = move |symbol: ElfSymbol<'data, '_, Header, _>| {
        let entry = symbol.elf_symbol();
        let name = string_at(strings, entry.st_name(elf.endian()))
            .context("a symbol's name is outside the table of strings")?;
        let section = (symbol.section_index()).and_then(|index| elf.section_by_index(index).ok());
        let is_in_section = section.is_some();
        let is_label = || {
            symbol.kind() == SymbolKind::Unknown
                && section.is_some_and(|section| section.kind() == SectionKind::Text)
        };
        let kind = match entry.st_type() {
            // It comes before the local symbols of its object.
            STT_FILE => {
                source = String::from_utf8_lossy(name);
                return Ok(None);
            }
            _ if symbol.is_undefined() => return Ok(None),
            STT_FUNC => Kind::Function,
            STT_GNU_IFUNC => Kind::Indirect,
            _ if is_label() => Kind::Label,
            _ => return Ok(None),
        };
        Ok(Some(Symbol {
            name: String::from_utf8_lossy(name),
            source: match symbol.is_local() {
                true => source.clone(),
                false => Cow::default(),
            },
            kind,
            address: symbol.address(),
            size: symbol.size(),
            is_local: symbol.is_local(),
            is_weak: symbol.is_weak(),
            is_hidden: entry.st_other().visibility() != STV_DEFAULT,
            is_in_section,
        }))
    };
    symbols.map(read).filter_map(Result::transpose)
}

fn string_at(strings: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = strings.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}
