//! Output files that appear whole or not at all.

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, OFlags, linkat};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};

const OPEN_FILES: &str = "/proc/self/fd";

/// A file being written, unbuffered. A regular file takes its name only in
/// [`Output::finish`]; `-`, a device or a pipe is written to directly.
pub struct Output {
    file: File,
    /// The file's temporary name, and its final one. Where the file system allows, it
    /// has no temporary name, so that nothing is left behind if the tool is killed.
    rename: Option<(Option<TempPath>, PathBuf)>,
}

impl Output {
    /// Starts writing `path`.
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).with_context(|| {
            format!(
                "cannot write {}; name a file in a folder that exists and is writable",
                path.display()
            )
        })
    }

    /// Writes all of `path` in one step.
    pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
        let mut output = Self::create(path)?;
        output
            .write_all(content)
            .with_context(|| format!("cannot write {}", path.display()))?;
        output.finish()
    }

    fn open(path: &Path) -> io::Result<Self> {
        let direct = |file| Self { file, rename: None };
        if path == Path::new("-") {
            return Ok(direct(io::stdout().as_fd().try_clone_to_owned()?.into()));
        }
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return Ok(direct(File::options().write(true).open(path)?));
        }
        // Replace what a symbolic link points to, not the link.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let (file, temporary) = match nameless_beside(&target) {
            Some(file) => (file, None),
            None => {
                let (file, name) = beside(&target, |name| File::create_new(name))?.into_parts();
                (file, Some(name))
            }
        };
        if let Some(existing) = existing {
            file.set_permissions(Permissions::from_mode(existing.permissions().mode()))?;
        }
        Ok(Self {
            file,
            rename: Some((temporary, target)),
        })
    }

    /// Another handle, for a log that goes on growing after [`Self::finish`].
    pub fn handle(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Gives the file its name. Dropping an `Output` instead leaves nothing.
    pub fn finish(self) -> Result<()> {
        let Some((temporary, target)) = self.rename else {
            return Ok(());
        };
        let link = |name: &Path| {
            let open_file = format!("{OPEN_FILES}/{}", self.file.as_raw_fd());
            Ok(linkat(CWD, open_file, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        };
        (temporary.map_or_else(
            || Ok(beside(&target, link)?.into_temp_path()),
            io::Result::Ok,
        ))
        .and_then(|name| Ok(name.persist(&target)?))
        .with_context(|| format!("cannot replace {}", target.display()))
    }
}

fn nameless_beside(target: &Path) -> Option<File> {
    let folder = target.parent().filter(|_| Path::new(OPEN_FILES).is_dir())?;
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    Some(rustix::fs::open(folder, flags, 0o666.into()).ok()?.into())
}

/// Lets `make` create something under a hidden name in the folder of `target`.
fn beside<T>(
    target: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    (tempfile::Builder::new().prefix(".trtools-"))
        .make_in(target.parent().unwrap_or(Path::new("/")), make)
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_output_leaves_the_old_file_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        Output::write_whole(&path, b"old").unwrap();
        let mut unfinished = Output::create(&path).unwrap();
        unfinished.write_all(b"new").unwrap();
        // As if the tool had been killed.
        std::mem::forget(unfinished);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_symbolic_link_stays_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        fs::write(&real, "old").unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        Output::write_whole(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&real).unwrap(), b"new");
    }
}
