//! Where each function is defined, from its module's DWARF.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use trtools_binary::debug_file;
use trtools_binary::lines::Lines;
use trtools_cli::warn;
use trtools_format::events::one_line;
use trtools_format::pattern::is_reserved;
use trtools_format::trace::{Function, Origin};

/// Opens each module when its first function is asked for.
pub struct Locator {
    roots: Vec<PathBuf>,
    origin: Arc<Origin>,
    recorded: Option<SystemTime>,
    modules: HashMap<Arc<str>, Option<Lines>>,
    is_quiet: bool,
}

impl Locator {
    /// `recorded` is when the trace was written.
    pub fn new(debug_dirs: &[PathBuf], origin: Arc<Origin>, recorded: Option<SystemTime>) -> Self {
        Self {
            roots: debug_file::roots(debug_dirs),
            origin,
            recorded,
            modules: HashMap::new(),
            is_quiet: false,
        }
    }

    /// Doesn't warn of modules without lines, for a user who hasn't asked for any.
    pub fn quiet(self) -> Self {
        Self {
            is_quiet: true,
            ..self
        }
    }

    /// The `file:line` of the function's definition, if exactly one place fits.
    pub fn locate(&mut self, function: &Function) -> Option<String> {
        if is_reserved(&function.source) {
            return None;
        }
        let path = &function.module;
        let open = || {
            let (file, name) = (Path::new(&**path), one_line(path));
            let build_ids = self.origin.build_ids(path);
            let lines = Lines::open(file, build_ids, &self.roots)
                .inspect_err(|error| {
                    if !self.is_quiet {
                        warn(format_args!("no lines for `{name}`: {error:#}"))
                    }
                })
                .ok()?;
            let modified = file.metadata().and_then(|found| found.modified()).ok();
            if build_ids.is_empty() && self.recorded.is_some_and(|time| modified > Some(time)) {
                warn(format_args!(
                    "`{name}` changed after the recording, so its lines may have moved"
                ));
            }
            Some(lines)
        };
        let lines = self.modules.entry(path.clone()).or_insert_with(open);
        match lines.as_ref()?.places(&function.name, &function.source)[..] {
            [(file, line)] => Some(format!("{file}:{line}")),
            _ => None,
        }
    }
}
