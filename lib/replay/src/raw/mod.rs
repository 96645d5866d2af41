//! Reads the raw file of a board's collector, and pairs its events as `tracex` would have.

mod blocks;
mod entries;

pub use blocks::is_raw;

use crate::store::{Destination, Notice, Store};
use anyhow::{Context, Result, ensure};
use blocks::{Block, Blocks};
use entries::{Entries, Start};
use std::path::Path;
use trtools_cli::warn;
use trtools_format::text::Micros;
use trtools_format::trace::{Clock, FileHeader, Recording, cpu_files};

/// The CPUs that a board can have.
const CPUS: usize = 1024;

/// Opens a raw file, by way of trace files that are gone when the result is dropped.
pub fn open(path: &Path) -> Result<Recording> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let out = folder.path().join("trace");
    convert(path, Destination::check(&out)?)?;
    Recording::open(&cpu_files(&out)?)
}

fn convert(path: &Path, destination: Destination) -> Result<()> {
    let name = path.display();
    let mut blocks = Blocks::open(path)?;
    let unreadable = || format!("cannot read {name}");
    let start = match blocks.next().with_context(unreadable)? {
        Block::Sound(bytes) => Start::parse(&bytes),
        _ => None,
    };
    let start = start.with_context(|| {
        format!("{name} is damaged at its start; copy it again, as a binary file")
    })?;
    let header = FileHeader {
        cpu: 0,
        clock: Clock::Monotonic as u32,
        recording: start.random,
        start_unix_ns: start.unix_ns,
    };
    let mut entries = Entries::new(
        &start,
        Store::reporting_to(Notice::print, destination, header, CPUS, None)?,
    );
    while !entries.has_ended {
        let problem = match blocks.next().with_context(unreadable)? {
            Block::Sound(bytes) if entries.take_all(&bytes).is_some() => continue,
            Block::Missing => "the file is truncated or its recording did not finish".to_owned(),
            _ => format!("the block at byte {} is damaged", blocks.offset),
        };
        let time = Micros(entries.time());
        warn(format_args!(
            "{name}: {problem}; missing: any events after {time} us"
        ));
        break;
    }
    ensure!(
        !entries.finish().is_cut_short,
        "cannot unpack {name}; set TMPDIR to a folder with room"
    );
    Ok(())
}
