//! Output files that appear whole or not at all.

use anyhow::{Context, Result};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// A file being written, unbuffered. A regular file takes its name only in
/// [`Output::finish`]; `-`, a device or a pipe is written to directly.
pub struct Output {
    file: File,
    rename: Option<(TempPath, PathBuf)>,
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
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".trtools-")
            .make_in(target.parent().unwrap_or(Path::new("/")), |name| {
                File::create_new(name)
            })?
            .into_parts();
        if let Some(existing) = existing {
            file.set_permissions(Permissions::from_mode(existing.permissions().mode()))?;
        }
        Ok(Self {
            file,
            rename: Some((temporary, target)),
        })
    }

    /// Gives the file its name now, for a log that is read while it grows.
    pub fn into_growing_file(self) -> Result<File> {
        let file = self.file.try_clone()?;
        self.finish().map(|()| file)
    }

    /// Gives the file its name. Dropping an `Output` instead leaves nothing.
    pub fn finish(self) -> Result<()> {
        if let Some((temporary, target)) = self.rename {
            temporary
                .persist(&target)
                .map_err(|failure| failure.error)
                .with_context(|| format!("cannot replace {}", target.display()))?;
        }
        Ok(())
    }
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
        Output::create(&path).unwrap().write_all(b"new").unwrap();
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
