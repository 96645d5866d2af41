//! `--path`: whether a call touches one of the files.

use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use trtools_probe::syscalls::Call;

/// The files, each by the absolute paths that lead to it. They need not exist.
pub struct Paths(Vec<PathBuf>);

impl Paths {
    pub fn new(given: &[PathBuf]) -> Result<Self> {
        let mut all = Vec::new();
        for path in given {
            let absolute = path::absolute(path)
                .with_context(|| format!("cannot tell where {} is", path.display()))?;
            // The first keeps a symbolic link at the end, and the second follows it.
            all.extend([resolve_folders(&absolute)]);
            all.extend(absolute.canonicalize());
            all.push(absolute);
        }
        Ok(Self(all))
    }

    /// Whether the call names one of the files, or is given a descriptor of one, or waits for
    /// one among `polled`. `target` says what a descriptor, or `AT_FDCWD`, stands for.
    pub fn are_touched_by(
        &self,
        call: &Call,
        polled: &[RawFd],
        target: impl Fn(RawFd) -> Option<PathBuf>,
    ) -> bool {
        let given = call.descriptors().map(|(_, fd)| fd).filter(|&fd| fd >= 0);
        let mut opened = given.chain(polled.iter().copied()).filter_map(&target);
        let mut named =
            call.paths()
                .filter_map(|(start, path)| match Path::new(OsStr::from_bytes(path)) {
                    path if path.is_absolute() => Some(path.to_owned()),
                    path => Some(target(start)?.join(path)),
                });
        opened.any(|path| self.has_open(&path)) || named.any(|path| self.has_named(&path))
    }

    fn has(&self, path: &Path) -> bool {
        self.0.iter().any(|own| own == path)
    }

    fn has_open(&self, target: &Path) -> bool {
        let former = target.as_os_str().as_bytes().strip_suffix(b" (deleted)");
        self.has(target) || former.is_some_and(|path| self.has(OsStr::from_bytes(path).as_ref()))
    }

    /// Folders are looked up only if the last name fits, since that takes time, and could wait
    /// for a FUSE server that waits for us.
    fn has_named(&self, path: &Path) -> bool {
        let may_fit = |name| self.0.iter().any(|own| own.file_name() == Some(name));
        self.has(path) || path.file_name().is_none_or(may_fit) && self.has(&resolve_folders(path))
    }
}

/// An absolute path without `..` and symbolic links, in those of its folders that exist.
fn resolve_folders(path: &Path) -> PathBuf {
    let folders = path.ancestors().skip(path.file_name().iter().count());
    let mut resolved = folders.filter_map(|folder| {
        Some(
            folder
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(folder).ok()?),
        )
    });
    resolved.next().unwrap_or(path.into())
}
