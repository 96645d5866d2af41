//! What the fuzz targets share.

use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use trtools_analysis::{Profile, Stacks};
use trtools_format::events::{Catalog, Event, Source};

/// A file that has a path, and lives only in memory.
pub struct MemoryFile(File);

impl MemoryFile {
    pub fn new(content: &[u8]) -> Self {
        let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC).unwrap());
        file.write_all(content).unwrap();
        Self(file)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// All that a source gives, unless it fails.
pub struct Reading {
    pub events: Vec<Event>,
    pub catalog: Catalog,
    pub warnings: Vec<String>,
}

impl Reading {
    pub fn of(mut source: impl Source) -> Option<Self> {
        let (mut events, mut warnings, mut more) = (Vec::new(), Vec::new(), true);
        while more {
            let mut batch = Vec::new();
            more = source.read(&mut batch, &mut warnings).ok()?;
            events.append(&mut batch);
        }
        let catalog = source.catalog().clone();
        Some(Self {
            events,
            catalog,
            warnings,
        })
    }

    /// Pairs the events as `hist` does, and checks that each is counted once.
    pub fn check_pairing(&self) {
        let mut stacks = Stacks::new(Profile::new(false));
        stacks.feed(&self.events, &self.catalog);
        let gaps = stacks.finish(&self.catalog);
        let rows = stacks.observer.into_rows();
        let paired: u64 = rows.iter().map(|row| row.durations.count()).sum();
        let ends = self.events.iter().filter(|event| event.kind.is_end());
        assert_eq!(paired + gaps.unbegun, ends.count() as u64);
        for row in rows {
            let buckets = row.durations.buckets(24);
            let counted: u64 = buckets.iter().map(|bucket| bucket.count).sum();
            assert_eq!(counted, row.durations.count());
            assert!(row.durations.median() <= row.durations.percentile(99));
        }
    }
}
