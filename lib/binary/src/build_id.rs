//! The id that the linker gives each build of a file, in hexadecimal.

use object::{Object, ReadCache};
use std::fs::File;
use std::path::Path;

/// That of a parsed file.
pub fn of<'data>(elf: &impl Object<'data>) -> Option<String> {
    let bytes = elf.build_id().ok()??;
    Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// That of an open file.
pub fn in_file(file: File) -> Option<String> {
    of(&object::File::parse(&ReadCache::new(file)).ok()?)
}

/// That of the file at `path`.
pub fn at(path: &Path) -> Option<String> {
    crate::with_elf(path, |elf| Ok(of(elf))).ok()?
}
