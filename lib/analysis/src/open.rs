//! Opens a recording, whichever recorder made it.

use anyhow::{Result, bail};
use std::path::{Path, PathBuf};
use trtools_format::trace::Recording;
use trtools_replay::raw;

/// Whether `path` is a trace file, the `OUT` of some, or a board's raw file.
pub fn is_recording(path: &Path) -> bool {
    raw::is_raw(path) || Recording::exists(path)
}

/// Opens trace files, or one raw file.
pub fn open_recording(paths: &[PathBuf]) -> Result<Recording> {
    trtools_cli::allow_open_files();
    match (paths.iter().find(|path| raw::is_raw(path)), paths.len()) {
        (None, _) => Recording::open(paths),
        (Some(path), 1) => raw::open(path),
        (Some(path), _) => bail!("{} is a whole recording; name it alone", path.display()),
    }
}
