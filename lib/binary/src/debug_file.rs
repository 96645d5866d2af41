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
    Some(Search::among_ours(module, roots).find(elf)?.0)
}

/// Where to look for a module's separate debug file.
pub struct Search<'a> {
    /// The module's path.
    pub module: &'a Path,
    /// As [`roots`] gives them.
    pub roots: &'a [PathBuf],
    /// Opens a regular file, for example one of a container.
    pub open: &'a dyn Fn(&Path) -> Option<File>,
}

impl<'a> Search<'a> {
    /// A search among the files that this process sees.
    pub fn among_ours(module: &'a Path, roots: &'a [PathBuf]) -> Self {
        Self {
            module,
            roots,
            open: &|path| path.is_file().then(|| File::open(path).ok())?,
        }
    }

    /// The debug file of `elf`, and its path.
    pub fn find<'data>(&self, elf: &impl Object<'data>) -> Option<(PathBuf, File)> {
        let by_id = (elf.build_id().ok().flatten()).and_then(|id| self.by_build_id(id));
        by_id.or_else(|| self.by_link(elf.gnu_debuglink().ok()??))
    }

    /// The file into which `dwz` moved what a debug file at `path` shares with others.
    /// `name` and `id` are those in its `.gnu_debugaltlink`.
    pub fn supplement(&self, path: &Path, name: &[u8], id: &[u8]) -> Option<File> {
        let named = path.with_file_name(std::ffi::OsStr::from_bytes(name));
        let has_id = |file: &File| {
            let file = object::ReadCache::new(file);
            object::File::parse(&file).is_ok_and(|elf| elf.build_id() == Ok(Some(id)))
        };
        ((self.open)(&named).filter(has_id)).or_else(|| Some(self.by_build_id(id)?.1))
    }

    fn by_build_id(&self, id: &[u8]) -> Option<(PathBuf, File)> {
        let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (folder, name) = hex.split_at_checked(2)?;
        (self.roots.iter())
            .find_map(|root| self.opened(root.join(format!(".build-id/{folder}/{name}.debug"))))
    }

    fn by_link(&self, (name, checksum): (&[u8], u32)) -> Option<(PathBuf, File)> {
        let folder = self.module.parent()?;
        let relative = folder.strip_prefix("/").unwrap_or(folder);
        let in_roots = (self.roots.iter()).flat_map(|root| [root.join(relative), root.clone()]);
        [folder.to_owned(), folder.join(".debug")]
            .into_iter()
            .chain(in_roots)
            .filter_map(|folder| self.opened(folder.join(std::ffi::OsStr::from_bytes(name))))
            .find(|(_, file)| checksum_of(file) == Some(checksum))
    }

    fn opened(&self, path: PathBuf) -> Option<(PathBuf, File)> {
        (self.open)(&path).map(|file| (path, file))
    }
}

fn checksum_of(file: &File) -> Option<u32> {
    let (mut file, mut hasher) = (BufReader::new(file), crc32fast::Hasher::new());
    while let bytes @ [_, ..] = file.fill_buf().ok()? {
        let length = bytes.len();
        hasher.update(bytes);
        file.consume(length);
    }
    Some(hasher.finalize())
}
