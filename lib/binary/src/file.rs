//! Recognises and opens ELF files.

use anyhow::{Result, ensure};
use object::ReadCache;
use std::fs::File;
use std::path::Path;

/// Whether a file that begins with `head` is an ELF file.
pub fn is_elf(head: &[u8]) -> bool {
    head.starts_with(&object::elf::ELFMAG)
}

/// Runs `read` on an ELF file, of which only the parts that it uses are loaded.
pub fn with_elf<T>(
    path: &Path,
    read: impl FnOnce(&object::File<&ReadCache<File>>) -> Result<T>,
) -> Result<T> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    read(&object::File::parse(&ReadCache::new(File::open(path)?))?)
}
