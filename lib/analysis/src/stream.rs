//! Unbuffered files and standard streams for bulk text.

use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;

/// Text to be read.
pub struct TextStream {
    /// Where it comes from.
    pub file: File,
    /// What messages call it.
    pub name: String,
    /// Its length, if it is a regular file.
    pub size: Option<u64>,
}

impl TextStream {
    /// Opens a file, or standard input for `-` or none.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (file, name) = match path {
            Some(path) if path != Path::new("-") => (File::open(path), path.display().to_string()),
            None if io::stdin().is_terminal() => {
                bail!("no input: name a file, or pipe in the output of trascii; see --help")
            }
            _ => (duplicate(io::stdin()), "standard input".to_owned()),
        };
        let file = file.with_context(|| format!("cannot read {name}"))?;
        let size = (file.metadata().ok()).and_then(|found| found.is_file().then_some(found.len()));
        Ok(Self { file, name, size })
    }
}

/// Standard output, without the line buffering of [`io::stdout`].
pub fn stdout() -> io::Result<File> {
    duplicate(io::stdout())
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    // With a pipe's usual 64K, its two ends mostly wait for each other. This
    // fails harmlessly on anything else.
    let _ = rustix::pipe::fcntl_setpipe_size(&stream, 1 << 20);
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}
