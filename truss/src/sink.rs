//! Where text goes: standard error, or the file of `-o`.

use anyhow::{Context, Result};
use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use trtools_cli::Output;

const BUFFER_BYTES: usize = 1 << 16;

/// An output that can be written, but has replaced nothing yet.
pub struct Prepared {
    target: Target,
    name: String,
}

enum Target {
    /// Our own standard output or error, which the command writes to as well.
    Shared(File),
    Own(Output),
}

impl Prepared {
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |found: io::Result<Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        let is = |stream: &File, path| identity(stream.metadata()) == identity(fs::metadata(path));
        Ok(Self {
            target: match path {
                None => Target::Shared(stderr),
                Some(path) if is(&stderr, path) => Target::Shared(stderr),
                Some(path) if path == "-" || is(&stdout, path) => Target::Shared(stdout),
                Some(path) => Target::Own(Output::create(path)?),
            },
            name: path.map_or("standard error".into(), |path| path.display().to_string()),
        })
    }

    /// Replaces the file. It then grows by whole lines, so that `tail -f` works.
    pub fn publish(self) -> Result<()> {
        match self.target {
            Target::Shared(_) => Ok(()),
            Target::Own(output) => output.finish(),
        }
    }

    pub fn open(&self) -> Result<Sink> {
        let (file, is_shared) = match &self.target {
            Target::Shared(file) => (file.try_clone()?, true),
            Target::Own(output) => (output.handle()?, false),
        };
        let is_device = file.metadata()?.file_type().is_char_device();
        Ok(Sink {
            text: String::new(),
            is_prompt: file.is_terminal() || is_shared && !is_device,
            file,
            name: self.name.clone(),
        })
    }
}

/// Takes whole lines.
pub struct Sink {
    /// What is not written yet.
    pub text: String,
    /// Whether each line must appear before the program's next output.
    is_prompt: bool,
    file: File,
    name: String,
}

impl Sink {
    /// If lines are written at once, leaves that to the caller, and says where they go.
    pub fn give_up_promptness(&mut self) -> Option<PathBuf> {
        let path = fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd())).ok()?;
        std::mem::take(&mut self.is_prompt).then_some(path)
    }

    /// Call after adding lines to [`Self::text`].
    pub fn commit(&mut self) -> Result<()> {
        if self.is_prompt || self.text.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut rest = self.text.as_bytes();
        let mut outcome = Ok(());
        while !rest.is_empty() && outcome.is_ok() {
            match self.file.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // The command has made a stream that we share non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                Err(error) => outcome = Err(error),
            }
        }
        self.text.clear();
        outcome.with_context(|| format!("cannot write {}, so tracing ends here", self.name))
    }
}
