//! Finds the file that holds a module's debug information, where gdb would.

use anyhow::{Context, Result};
use object::Object;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use crate::with_elf;

/// The folders to search: the user's, then the system's.
pub fn roots(debug_dirs: &[PathBuf]) -> Vec<PathBuf> {
    [debug_dirs, &["/usr/lib/debug".into()]].concat()
}

/// The file with the debug information of `module`: the module itself, or else the
/// separate file that its build id or debug link names.
pub fn find(module: &Path, roots: &[PathBuf]) -> Result<PathBuf> {
    with_elf(module, |elf| {
        if elf.has_debug_symbols() {
            return Ok(module.to_owned());
        }
        separate(elf, module, roots)
            .context("it has no debug information; build it with -g, or name --debug-dir")
    })
}

/// The file that the build id or debug link of `elf`, loaded from `module`, names.
pub fn separate<'data>(
    elf: &impl Object<'data>,
    module: &Path,
    roots: &[PathBuf],
) -> Option<PathBuf> {
    let by_id = (elf.build_id().ok().flatten()).and_then(|id| by_build_id(id, roots));
    by_id.or_else(|| by_link(module, elf.gnu_debuglink().ok()??, roots))
}

fn by_build_id(id: &[u8], roots: &[PathBuf]) -> Option<PathBuf> {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, name) = hex.split_at_checked(2)?;
    (roots.iter())
        .map(|root| root.join(format!(".build-id/{folder}/{name}.debug")))
        .find(|path| path.is_file())
}

fn by_link(module: &Path, (name, checksum): (&[u8], u32), roots: &[PathBuf]) -> Option<PathBuf> {
    let folder = module.parent()?;
    let relative = folder.strip_prefix("/").unwrap_or(folder);
    [folder.to_owned(), folder.join(".debug")]
        .into_iter()
        .chain(
            roots
                .iter()
                .flat_map(|root| [root.join(relative), root.clone()]),
        )
        .map(|folder| folder.join(std::ffi::OsStr::from_bytes(name)))
        .find(|path| path.is_file() && checksum_of(path) == Some(checksum))
}

fn checksum_of(path: &Path) -> Option<u32> {
    let (mut file, mut hasher) = (
        BufReader::new(File::open(path).ok()?),
        crc32fast::Hasher::new(),
    );
    while let bytes @ [_, ..] = file.fill_buf().ok()? {
        let length = bytes.len();
        hasher.update(bytes);
        file.consume(length);
    }
    Some(hasher.finalize())
}
