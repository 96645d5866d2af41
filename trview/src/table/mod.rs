//! Parquet: a row for each call, written a group of rows at a time.

mod dictionary;
mod file;
mod rows;

use anyhow::Result;
use file::File;
use rows::Calls;
use std::io::Write;
use trtools_analysis::Input;
use trtools_format::trace::Origin;

/// Writes the whole file, as the events come. `name` is the recording's `OUT`.
pub fn export(input: Input, origin: &Origin, name: &str, out: impl Write + Send) -> Result<()> {
    // The snapshots of one run share an id, and each numbers its calls from 1.
    let mut file = File::new(format!("{name}-{:016x}", origin.id), &origin.host, out)?;
    let mut stacks = input.stacks(Calls::new(&origin.wall));
    let catalog = input.read_annotated(|events, annotations, catalog| {
        stacks.feed_annotated(events, annotations, catalog);
        match stacks.observer.rows.is_full() {
            true => file.write(&mut stacks.observer.rows, catalog),
            false => Ok(()),
        }
    })?;
    stacks.finish(&catalog).report();
    file.write(&mut stacks.observer.rows, &catalog)?;
    file.finish()
}
