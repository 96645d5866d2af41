//! Function symbols of ELF files, of any architecture.

use crate::program::{Program, Symbol, function_name};
use anyhow::{Context, Result, bail};
use object::{File, Object, ObjectKind, ObjectSection, ObjectSymbol};
use object::{SectionKind, SymbolFlags, SymbolKind};
use trtools_format::names;
use trtools_format::ordfile::{Entry, base_name};

pub const MAGIC: &[u8] = b"\x7fELF";

const DAMAGED: &str = "this ELF file is damaged or cut short; build it again";

/// Adds an executable, a shared library or an object.
pub fn add_file(bytes: &[u8], program: &mut Program) -> Result<()> {
    let file = File::parse(bytes).context(DAMAGED)?;
    add_contents(&file, program)?;
    if file.symbols().next().is_some() || program.has_functions() {
        return Ok(());
    }
    if is_library(&file, &program.name) {
        add_symbols(&file, file.dynamic_symbols(), program)?;
    }
    if !program.has_functions() {
        bail!("it is stripped of its symbols; link it again without -s, and don't run strip");
    }
    let name = &program.name;
    trtools_cli::warn(format_args!(
        "{name} is stripped, so only its exports are numbered"
    ));
    Ok(())
}

/// Adds an object from an archive, which may well have no symbols.
pub fn add_member(bytes: &[u8], program: &mut Program) -> Result<()> {
    add_contents(&File::parse(bytes).context(DAMAGED)?, program)
}

fn is_library(file: &File, name: &str) -> bool {
    // Some libraries, such as libc, can also be run.
    file.kind() == ObjectKind::Dynamic
        && (file.section_by_name(".interp").is_none() || base_name(name).contains(".so"))
}

fn add_contents(file: &File, program: &mut Program) -> Result<()> {
    for section in file
        .sections()
        .filter(|section| section.name() == Ok(names::SECTION))
    {
        let table = names::Table::parse(section.data().context(DAMAGED)?)?;
        program
            .built_in
            .extend(table.functions.iter().map(|function| Entry {
                ordinal: function.ordinal,
                name: function.name.to_owned(),
                source: function.source.to_owned(),
            }));
    }
    add_symbols(file, file.symbols(), program)
}

fn add_symbols(file: &File, symbols: object::SymbolIterator, program: &mut Program) -> Result<()> {
    // A file symbol heads the local symbols of its object.
    let mut source = String::new();
    for symbol in symbols {
        let name = String::from_utf8_lossy(symbol.name_bytes().context(DAMAGED)?);
        let section = symbol
            .section_index()
            .and_then(|index| file.section_by_index(index).ok());
        let is_function = match symbol.kind() {
            SymbolKind::File => {
                source = base_name(&name).to_owned();
                false
            }
            SymbolKind::Text => section.is_some(),
            // A label in assembly that has no `.type`.
            SymbolKind::Unknown => section.is_some_and(|found| found.kind() == SectionKind::Text),
            _ => false,
        };
        if let Some(name) = function_name(&name).filter(|_| is_function) {
            let local = symbol.is_local() && !was_hidden(&symbol) && !source.is_empty();
            program.symbols.push(Symbol {
                name: name.to_owned(),
                source: if local { source.clone() } else { String::new() },
                local,
            });
        }
    }
    Ok(())
}

/// Linkers make hidden symbols local, though the compiler wrote them as global.
fn was_hidden(symbol: &object::Symbol) -> bool {
    matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. }
        if st_other.visibility() != object::elf::STV_DEFAULT)
}
