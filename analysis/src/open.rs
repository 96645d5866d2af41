//! Opens a recording, whichever recorder made it.

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::path::{Path, PathBuf};
use trtools_format::trace::Recording;
use trtools_replay::raw;

/// Whether `path` is a trace file, the `OUT` of some, or a board's raw file.
pub fn is_recording(path: &Path) -> bool {
    raw::is_raw(path) || Recording::exists(path)
}

/// Opens trace files, or one raw file.
pub fn open_recording(paths: &[PathBuf]) -> Result<Recording> {
    // Each CPU's file stays open, and the usual soft limit is 1,024. If it
    // can't be raised, the file that won't open says so.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    match (paths.iter().find(|path| raw::is_raw(path)), paths.len()) {
        (None, _) => Recording::open(paths),
        (Some(path), 1) => raw::open(path),
        (Some(path), _) => bail!("{} is a whole recording; name it alone", path.display()),
    }
}
