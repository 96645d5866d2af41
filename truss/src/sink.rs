//! Where text goes: standard error, or the file of `-o`.

use anyhow::{Context, Result};
use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use trtools_cli::Output;
use trtools_probe::{Tracer, Waker, procfs};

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

    pub fn open(&self, tracer: &Tracer) -> Result<Sink> {
        let (file, is_shared) = match &self.target {
            Target::Shared(file) => (file.try_clone()?, true),
            Target::Own(output) => (output.handle()?, false),
        };
        let is_device = file.metadata()?.file_type().is_char_device();
        Ok(Sink {
            text: String::new(),
            written: 0,
            tracer: tracer.waker(),
            is_prompt: file.is_terminal() || is_shared && !is_device,
            file,
            name: self.name.clone(),
        })
    }
}

/// A buffered output, to which callers add whole lines.
pub struct Sink {
    /// What is not written yet.
    pub text: String,
    /// How many bytes of `text` an interrupted write has already taken.
    written: usize,
    /// Whether each line must appear before the program's next output.
    is_prompt: bool,
    file: File,
    name: String,
    tracer: Waker,
}

impl Sink {
    /// If this sink writes each line at once, makes it buffer instead, and returns the path of
    /// its stream. The caller must then flush before the program writes there.
    pub fn give_up_promptness(&mut self) -> Option<PathBuf> {
        let path = procfs::own_descriptor_target(self.file.as_raw_fd())?;
        std::mem::take(&mut self.is_prompt).then_some(path)
    }

    /// Call after adding lines to [`Self::text`].
    pub fn commit(&mut self) -> Result<()> {
        // A signal is not acted on until all earlier events have been, and a full pipe must not hold those up.
        if (self.is_prompt || self.text.len() >= BUFFER_BYTES) && !self.tracer.has_signal() {
            self.flush()?;
        }
        Ok(())
    }

    /// Writes the text. If a signal comes while the pipe is full, the rest is kept.
    pub fn flush(&mut self) -> Result<()> {
        let rest = &self.text.as_bytes()[self.written..];
        let outcome = self.tracer.write_until_signal(&self.file, rest);
        self.written += outcome.as_ref().map_or(rest.len(), |&count| count);
        if self.written == self.text.len() {
            self.text.clear();
            self.written = 0;
        }
        let failure = || format!("cannot write {}, so tracing ends here", self.name);
        outcome.map(drop).with_context(failure)
    }
}
