//! Finds the files that a command line means, and checks that they belong together.

use super::layout::section;
use super::scan::Scanner;
use super::sections::Sections;
use super::{Clock, Function, Origin, cpu_file, cpu_files, is_trace};
use anyhow::{Context, Result, bail};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The open files of one recording, or some of them.
pub struct Recording {
    /// Each file with its CPU, in the order of the CPUs.
    pub(super) files: Vec<(u16, Scanner)>,
    /// The recording's `OUT`, if the user named that and so asked for all of its files.
    pub(super) whole: Option<PathBuf>,
    pub(super) warnings: Vec<String>,
}

impl Recording {
    /// Whether `path` is a trace file, or the `OUT` of some `OUT.cpu<n>`.
    pub fn exists(path: &Path) -> bool {
        is_trace(path)
            || path.is_file() && cpu_in_name(path).is_some() && is_damaged_trace(path)
            || cpu_files(path).is_ok_and(|files| !files.is_empty())
    }

    /// Opens trace files; a path that is no trace stands for its `.cpu<n>` files.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut recording = Self {
            files: Vec::new(),
            whole: None,
            warnings: Vec::new(),
        };
        for path in paths {
            let siblings = cpu_files(path).unwrap_or_default();
            if !is_trace(path) && !siblings.is_empty() {
                siblings.iter().try_for_each(|file| recording.add(file))?;
                recording.whole = Some(path.clone());
            } else if Self::exists(path) {
                recording.add(path)?;
            } else {
                return Err(no_trace(path));
            }
        }
        let is_usable = |file: &Scanner| is_trace(&file.path) || file.begins_with_chunk();
        if let Some((_, first)) = recording.files.first()
            && !recording.files.iter().any(|(_, file)| is_usable(file))
        {
            return Err(no_trace(&first.path));
        }
        recording.files.sort_by_key(|&(cpu, _)| cpu);
        Ok(recording)
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let new = Scanner::open(path)?;
        let cpu = match &new.header {
            Some(header) => header.cpu,
            None => cpu_in_name(path).unwrap_or(0),
        };
        let cpu = u16::try_from(cpu)
            .with_context(|| format!("{}: CPU {cpu} is over the limit of 65535", path.display()))?;
        for (old_cpu, old) in &self.files {
            let names = || format!("{} and {}", old.path.display(), path.display());
            if let (Some(old), Some(new)) = (&old.header, &new.header)
                && old.recording != new.recording
            {
                bail!(
                    "{} are from different runs; name the files of one run",
                    names()
                );
            }
            if *old_cpu == cpu {
                if old.path.canonicalize()? == path.canonicalize()? {
                    return Ok(());
                }
                bail!(
                    "{} both hold CPU {cpu}; name one file for each CPU",
                    names()
                );
            }
        }
        if new.header.is_none() {
            self.warnings.push(format!(
                "{}: the file header is damaged; taking it for CPU {cpu} of this run",
                path.display()
            ));
        }
        self.files.push((cpu, new));
        Ok(())
    }

    /// Where and when it was made.
    pub fn origin(&self) -> Result<Origin> {
        let mut origin = Origin::default();
        if let Some(header) = self.files.iter().find_map(|(_, file)| file.header.as_ref()) {
            (origin.id, origin.wall.start) = (header.recording, header.start_unix_ns);
        }
        (self.files.iter()).try_fold(origin, |origin, (_, file)| file.add_to(origin))
    }

    /// Whether its times are from the coarse clock.
    pub(super) fn is_coarse(&self) -> bool {
        let mut headers = (self.files.iter()).filter_map(|(_, file)| file.header.as_ref());
        headers.any(|header| header.clock == Clock::Coarse as u32)
    }

    /// When the last of its files was written.
    pub fn written(&self) -> Option<SystemTime> {
        let modified = |(_, file): &(u16, Scanner)| file.modified();
        self.files.iter().filter_map(modified).max()
    }

    /// Whether all of its files were asked for.
    pub fn is_whole(&self) -> bool {
        self.whole.is_some()
    }

    /// The size of all its files.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, file)| file.size).sum()
    }

    /// Shows `visit` the functions of each sound chunk until it breaks, and
    /// returns whether it did.
    pub fn search_functions(
        &self,
        mut visit: impl FnMut(&[Function]) -> ControlFlow<()>,
    ) -> Result<bool> {
        self.search_tables(0, |sections| {
            let mut functions = Vec::new();
            match sections.each_function(|each| functions.push(each.clone())) {
                Some(()) => visit(&functions),
                None => ControlFlow::Continue(()),
            }
        })
    }

    /// Like [`Self::search_functions`], but shows `visit` each chunk's sections of names,
    /// and only for the chunks that end at `since` or later.
    pub(super) fn search_tables(
        &self,
        since: u64,
        mut visit: impl FnMut(&Sections) -> ControlFlow<()>,
    ) -> Result<bool> {
        let mut zstd = zstd::bulk::Decompressor::new()?;
        let (mut payload, mut sections) = (Vec::new(), Sections::default());
        for (_, file) in &self.files {
            let mut scanner = file.reopen()?;
            // Damage is reported when the events are read.
            while (scanner.next_chunk(since, &mut payload, &mut Vec::new())?).is_some() {
                let sound = sections.unpack(&payload, section::FUNCTIONS, &mut zstd);
                if sound.is_some() && visit(&sections).is_break() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

fn is_damaged_trace(path: &Path) -> bool {
    Scanner::open(path).is_ok_and(|file| file.begins_with_chunk())
}

fn cpu_in_name(path: &Path) -> Option<u32> {
    path.extension()?
        .to_str()?
        .strip_prefix("cpu")?
        .parse()
        .ok()
}

fn no_trace(path: &Path) -> anyhow::Error {
    let (name, first) = (path.display(), cpu_file(path, 0));
    let cure = "name the OUT that tracex was given, or its OUT.cpu<n> files";
    match path.metadata() {
        Err(error) => anyhow::anyhow!(
            "cannot read {name}: {error}, and there is no {} or other CPU's file; {cure}",
            first.display()
        ),
        Ok(found) if found.is_file() => match std::fs::File::open(path) {
            Err(error) => anyhow::anyhow!("cannot read {name}: {error}"),
            Ok(_) => anyhow::anyhow!("{name} is not a trace file; {cure}"),
        },
        Ok(_) => anyhow::anyhow!("{name} is not a trace file, or any regular file; {cure}"),
    }
}
