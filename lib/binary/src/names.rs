//! Loads the table of names that `trinsert` builds into a program.
//!
//! `trtools_format::names` parses these bytes, wherever they came from.

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use std::fs::File;
use std::path::Path;

/// The section's name. It is a C identifier so that the linker marks its bounds.
pub const SECTION: &str = "trtools_names";

/// The bytes of the table, which are none if the file has no trace points. An object
/// may have several such sections, and they are joined as a linker would join them.
pub fn bytes_of<'data>(elf: &impl Object<'data>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for section in elf.sections() {
        if section.name() == Ok(SECTION) {
            bytes.extend_from_slice(section.data()?);
        }
    }
    Ok(bytes)
}

/// Whether `file` is an ELF file with trace points.
pub fn is_in(file: File) -> bool {
    let file = ReadCache::new(file);
    object::File::parse(&file).is_ok_and(|elf| elf.section_by_name(SECTION).is_some())
}

/// Whether `file` is an ELF file that has no trace points, and imports `function`.
pub fn is_untraced_caller(file: File, function: &str) -> bool {
    let file = ReadCache::new(file);
    object::File::parse(&file).is_ok_and(|elf| {
        let mut imports = elf.dynamic_symbols().filter(ObjectSymbol::is_undefined);
        elf.section_by_name(SECTION).is_none() && imports.any(|it| it.name() == Ok(function))
    })
}

/// The bytes of the table in the ELF file at `path`.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    crate::with_elf(path, |elf| bytes_of(elf))
}
