//! Function symbols of ELF files, of any architecture.

use crate::program::{Program, Symbol, function_name};
use anyhow::{Context, Result, bail};
use object::{File, Object, ObjectKind};
use trtools_binary::symbols::{self, Table};
use trtools_format::names;
use trtools_format::ordfile::{Entry, base_name};

const DAMAGED: &str = "this ELF file is damaged or cut short; build it again";

/// Adds an executable, a shared library or an object.
pub fn add_file(bytes: &[u8], program: &mut Program) -> Result<()> {
    let file = File::parse(bytes).context(DAMAGED)?;
    add_contents(&file, program)?;
    if file.symbols().next().is_some() || program.has_functions() {
        return Ok(());
    }
    if is_library(&file, &program.name) {
        add_symbols(&file, Table::Dynamic, program)?;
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
    let bytes = trtools_binary::names::bytes_of(file).context(DAMAGED)?;
    for function in names::Table::parse(&bytes)?.functions {
        program.built_in.push(Entry {
            ordinal: function.ordinal,
            name: function.name.to_owned(),
            source: function.source.to_owned(),
        });
    }
    add_symbols(file, Table::Full, program)
}

fn add_symbols(file: &File, table: Table, program: &mut Program) -> Result<()> {
    for symbol in symbols::in_code(file, table) {
        let symbol = symbol.context(DAMAGED)?;
        if let Some(name) = function_name(&symbol.name).filter(|_| symbol.is_in_section) {
            // A hidden symbol was global in the assembly, which is what trinsert goes by.
            let source = if symbol.is_hidden {
                ""
            } else {
                base_name(&symbol.source)
            };
            program.symbols.push(Symbol {
                name: name.to_owned(),
                source: source.to_owned(),
                local: !source.is_empty(),
            });
        }
    }
    Ok(())
}
