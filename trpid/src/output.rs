//! Gathers a script's output, so that a firing costs no system call for it.

use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};
use trtools_probe::Waker;

const CAPACITY: usize = 64 << 10;
/// The longest that text waits to be written.
const DELAY: Duration = Duration::from_millis(20);

pub struct Output {
    file: File,
    text: Vec<u8>,
    is_terminal: bool,
    due: Option<Instant>,
    /// `None` while output is held back. The loader's probes fire before we know whether every
    /// description matches, and a script that is then refused should print nothing.
    tracer: Option<Waker>,
}

impl Output {
    /// Appends to `path`, or writes to standard output. It is held until [`Self::release`].
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let file = match path {
            Some(path) => (File::options().append(true).create(true).open(path))
                .with_context(|| format!("cannot open {}", path.display()))?,
            None => io::stdout().as_fd().try_clone_to_owned()?.into(),
        };
        Ok(Self {
            is_terminal: file.is_terminal(),
            file,
            text: Vec::new(),
            due: None,
            tracer: None,
        })
    }

    /// Stops holding output back. Ctrl-C interrupts a write to a full pipe, since the target
    /// waits for us.
    pub fn release(&mut self, tracer: Waker) -> io::Result<()> {
        self.tracer = Some(tracer);
        self.flush()
    }

    /// When the gathered text should be written.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Call after each firing. A terminal is written at once, to keep order with the target's
    /// output.
    pub fn settle(&mut self) -> io::Result<()> {
        if self.is_terminal {
            self.flush()?;
        } else if !self.text.is_empty() && self.tracer.is_some() {
            self.due.get_or_insert_with(|| Instant::now() + DELAY);
        }
        Ok(())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A signal is not acted on until all earlier firings have been, and a full pipe must not hold those up.
        if self.text.len() >= CAPACITY && !self.tracer.as_ref().is_some_and(Waker::has_signal) {
            self.flush()?;
        }
        self.text.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.due = None;
        let Some(tracer) = &self.tracer else {
            return Ok(());
        };
        let written = tracer.write_until_signal(&self.file, &self.text);
        let explain = |cause: io::Error| {
            io::Error::new(cause.kind(), format!("cannot write the output: {cause}"))
        };
        self.text.drain(..written.map_err(explain)?);
        Ok(())
    }
}
