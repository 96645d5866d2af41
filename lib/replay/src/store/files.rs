//! The `OUT.cpu<n>` files.

use super::claim::claim;
use super::{Chunk, Listener, Notice};
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use trtools_format::trace::layout::end_chunk;
use trtools_format::trace::{FileHeader, OriginLog, cpu_file, is_trace};

/// The OUT of the command line.
#[derive(Clone, Debug)]
pub struct Destination {
    out: PathBuf,
    /// Keeps other recorders away while any copy of this lasts.
    claim: Option<Arc<File>>,
    origin: OriginLog,
}

impl Destination {
    /// Like [`Self::check`], and keeps other recorders from `out`. It fails if one is already there.
    pub fn claim(out: &Path) -> Result<Self> {
        let mut destination = Self::check(out)?;
        if !destination.is_device() {
            match claim(destination.folder(), destination.split().1) {
                Ok(claim) => destination.claim = claim.map(Arc::new),
                Err(pid) => bail!(
                    "{destination} is being written by process {pid}; wait for it to end, or choose another OUT"
                ),
            }
        }
        Ok(destination)
    }

    /// Makes sure that the files can be written, and would replace only traces.
    pub fn check(out: &Path) -> Result<Self> {
        let destination = Self {
            out: out.into(),
            claim: None,
            origin: OriginLog::default(),
        };
        if destination.is_device() {
            return Ok(destination);
        }
        if out.as_os_str().as_bytes().ends_with(b"/") || out.as_os_str().is_empty() {
            bail!(
                "OUT begins the files' names, so give one like {}",
                out.join("trace").display()
            );
        }
        let folder = destination.folder();
        let earlier = tempfile::tempfile_in(folder)
            .map_err(|error| io::Error::from(error.kind()))
            .and_then(|_| destination.earlier_files())
            .with_context(|| {
                format!(
                    "cannot write {destination} in {}; name an OUT in a folder that exists and is writable",
                    folder.display()
                )
            })?;
        for path in earlier {
            let Ok(found) = fs::metadata(&path) else {
                continue;
            };
            // In a folder like /tmp, only a file's owner may remove it.
            let is_sticky =
                fs::metadata(folder).is_ok_and(|folder| folder.mode() & libc::S_ISVTX != 0);
            let me = rustix::process::geteuid().as_raw();
            if is_sticky && found.is_file() && me != 0 && found.uid() != me {
                bail!(
                    "{} is another user's, so it can't be replaced; choose another OUT",
                    path.display()
                );
            }
            if found.is_dir() || found.is_file() && found.len() > 0 && !is_trace(&path) {
                bail!(
                    "{} is not a trace file, so it won't be replaced; choose another OUT",
                    path.display()
                );
            }
        }
        Ok(destination)
    }

    /// What all its files, and its snapshots' too, are to say about the recording.
    pub fn origin(&self) -> &OriginLog {
        &self.origin
    }

    /// Has the files say that they are of this command, on this machine.
    pub fn note_command(&self, words: &[impl AsRef<OsStr>]) {
        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        self.origin.note_command(host.trim_end(), words);
    }

    /// The same for a process that is running.
    pub fn note_process(&self, pid: u32) {
        let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        // A server that sets its title leaves zeros after it.
        let used = line
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |at| at + 1);
        let words = line[..used].split(|&byte| byte == 0).map(OsStr::from_bytes);
        self.note_command(&Vec::from_iter(words.filter(|_| used > 0)));
    }

    /// Removes an earlier run's files.
    pub fn clear(&self) {
        let earlier = if self.is_device() {
            Ok(Vec::new())
        } else {
            self.earlier_files()
        };
        for path in earlier
            .unwrap_or_default()
            .iter()
            .filter(|path| path.is_file())
        {
            if let Err(error) = fs::remove_file(path) {
                trtools_cli::warn(format_args!("cannot remove {}: {error}", path.display()));
            }
        }
    }

    /// `OUT.snap<k>`.
    pub fn snapshot(&self, number: u32) -> Self {
        let mut name = self.out.clone().into_os_string();
        if !self.is_device() {
            name.push(format!(".snap{number}"));
        }
        Self {
            out: name.into(),
            ..self.clone()
        }
    }

    /// As for `/dev/null`, which then takes every CPU's file.
    fn is_device(&self) -> bool {
        fs::metadata(&self.out).is_ok_and(|found| found.file_type().is_char_device())
    }

    fn file(&self, cpu: u32) -> PathBuf {
        if self.is_device() {
            self.out.clone()
        } else {
            cpu_file(&self.out, cpu)
        }
    }

    fn split(&self) -> (&[u8], &[u8]) {
        let bytes = self.out.as_os_str().as_bytes();
        bytes.split_at(
            bytes
                .iter()
                .rposition(|&byte| byte == b'/')
                .map_or(0, |slash| slash + 1),
        )
    }

    fn folder(&self) -> &Path {
        match self.split().0 {
            [] => Path::new("."),
            folder => Path::new(OsStr::from_bytes(folder)),
        }
    }

    /// `OUT.cpu<n>` and `OUT.snap<k>.cpu<n>`.
    fn earlier_files(&self) -> io::Result<Vec<PathBuf>> {
        fn after_numbered<'a>(name: &'a [u8], word: &[u8]) -> Option<&'a [u8]> {
            let rest = name.strip_prefix(word)?;
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (digits > 0).then(|| &rest[digits..])
        }
        let mut paths = Vec::new();
        for entry in fs::read_dir(self.folder())? {
            let entry = entry?;
            if let Some(rest) = entry.file_name().as_bytes().strip_prefix(self.split().1) {
                let rest = after_numbered(rest, b".snap").unwrap_or(rest);
                paths.extend((after_numbered(rest, b".cpu") == Some(b"")).then(|| entry.path()));
            }
        }
        Ok(paths)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}{}",
            self.out.display(),
            if self.is_device() { "" } else { ".cpu*" }
        )
    }
}

/// What became of the events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// In the files.
    pub events: u64,
    /// Dropped, or not written.
    pub lost: u64,
    /// Pushed out of a ring by newer ones.
    pub overwritten: u64,
    /// The files' size.
    pub bytes: u64,
    /// Whether a write failed.
    pub is_cut_short: bool,
    /// Snapshots past the limit.
    pub refused_snapshots: u32,
}

/// One recording's or snapshot's files. They grow under their own names, a whole
/// chunk at a time, so that what was written opens even if `tracex` is killed.
/// Threads may write at once, to different CPUs' files.
pub(super) struct Files {
    destination: Destination,
    header: FileHeader,
    state: Mutex<State>,
    listener: Listener,
}

#[derive(Default)]
struct State {
    /// Each file, except while a thread is writing to it.
    open: BTreeMap<u32, Open>,
    /// Once they are cut short nothing more is written, so the files end at about one time.
    totals: Totals,
}

struct Open {
    file: File,
    length: u64,
    /// How many of the origin's records it has.
    records: usize,
}

impl Files {
    pub(super) fn new(destination: Destination, header: FileHeader, listener: Listener) -> Self {
        Self {
            listener,
            destination,
            header,
            state: Mutex::default(),
        }
    }

    pub(super) fn write(&self, chunk: &Chunk) {
        let is_written = self.append(chunk.cpu, &chunk.bytes);
        let totals = &mut self.state().totals;
        totals.lost += chunk.header.lost;
        let fate = if is_written {
            &mut totals.events
        } else {
            &mut totals.lost
        };
        *fate += u64::from(chunk.header.events);
    }

    pub(super) fn write_to_all(&self, bytes: &[u8]) {
        for cpu in self.cpus() {
            self.append(cpu, bytes);
        }
    }

    pub(super) fn finish(self, now: u64) -> Totals {
        self.write_to_all(&end_chunk(now, &self.cpus()));
        let state = self.state();
        Totals {
            bytes: state.open.values().map(|open| open.length).sum(),
            ..state.totals
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cpus(&self) -> Vec<u32> {
        self.state().open.keys().copied().collect()
    }

    /// Returns whether the bytes were written.
    fn append(&self, cpu: u32, bytes: &[u8]) -> bool {
        let mut open = match &mut *self.state() {
            state if state.totals.is_cut_short => return false,
            state => state.open.remove(&cpu),
        };
        let result = self.try_append(cpu, &mut open, bytes);
        let mut state = self.state();
        if let Err(error) = &result {
            let path = self.destination.file(cpu);
            if !std::mem::replace(&mut state.totals.is_cut_short, true) {
                (self.listener)(Notice::CannotWrite(&path, error));
            }
            // A torn chunk, or a file without a header, would only draw warnings.
            match &open {
                Some(Open { length: 0, .. }) if path.is_file() => drop(fs::remove_file(path)),
                Some(open) => drop(open.file.set_len(open.length)),
                None => {}
            }
        }
        state.open.extend(open.map(|open| (cpu, open)));
        result.is_ok()
    }

    fn try_append(&self, cpu: u32, open: &mut Option<Open>, bytes: &[u8]) -> io::Result<()> {
        let Open {
            file,
            length,
            records,
        } = match open {
            Some(known) => known,
            None => {
                // Raised only now, so that the command, which has started, does not inherit the higher limit.
                trtools_cli::allow_open_files();
                open.insert(Open {
                    file: File::create(self.destination.file(cpu))?,
                    length: 0,
                    records: 0,
                })
            }
        };
        if *length == 0 {
            file.write_all(&FileHeader { cpu, ..self.header }.encode())?;
            *length = FileHeader::BYTES as u64;
        }
        let news;
        (news, *records) = self.destination.origin.chunks_after(*records);
        for bytes in [&news, bytes] {
            file.write_all(bytes)?;
            *length += bytes.len() as u64;
        }
        Ok(())
    }
}
