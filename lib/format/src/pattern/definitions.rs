//! Which source file defines each function of a module, for the pattern `@FILE`.

use super::glob::PathSuffix;
use crate::demangle::demangle;
use crate::events::one_line;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, OnceLock, PoisonError};
use trtools_binary::debug_file;
use trtools_binary::lines::Lines;
use trtools_cli::warn;

/// The source files of one module's functions. Nothing is read until a pattern `@FILE` asks.
/// If the answer can't be known, the user is warned, once for the module.
pub struct Definitions {
    module: String,
    build_ids: Vec<String>,
    lines: OnceLock<Result<Mutex<Lines>, String>>,
    warning: Once,
}

impl Definitions {
    /// For the module at this path. If `build_ids` has any, a file of another build is not used.
    pub fn of(module: &str, build_ids: &[String]) -> Self {
        Self {
            module: module.into(),
            build_ids: build_ids.into(),
            lines: OnceLock::new(),
            warning: Once::new(),
        }
    }

    /// Whether one of `files` defines the function with this symbol, and this `source` if it is static.
    pub(super) fn is_in(&self, files: &PathSuffix, name: &str, source: &str) -> bool {
        let by_symbol = || !source.is_empty() && files.matches(source);
        let lines = match self.lines.get_or_init(|| self.open()) {
            Ok(lines) => lines.lock().unwrap_or_else(PoisonError::into_inner),
            Err(reason) => {
                self.warn(|| format!("can match only static functions: {reason}"));
                return by_symbol();
            }
        };
        let places = lines.places(name, source);
        // Collecting the components drops the `./` that compilers leave in a path.
        let tidy = |file: &str| PathBuf::from_iter(Path::new(file).components());
        let is_meant = |(file, _): &&(&str, u32)| files.matches(&tidy(file).to_string_lossy());
        let meant = places.iter().filter(is_meant).count();
        let shown = || one_line(&demangle(name)).into_owned();
        if places.is_empty() && !is_start_up_code(name) {
            self.warn(|| {
                format!(
                    "may miss `{:.200}` and others, which have no debug information; \
                     build all of it with -g",
                    shown()
                )
            });
        } else if 0 < meant && meant < places.len() {
            self.warn(|| {
                format!(
                    "matches every `{:.200}`, as it can't tell them apart",
                    shown()
                )
            });
        }
        meant > 0 || places.is_empty() && by_symbol()
    }

    fn open(&self) -> Result<Mutex<Lines>, String> {
        if self.module.is_empty() {
            return Err("it names no executable; read trace files, not their text".into());
        }
        let roots = debug_file::roots(&[]);
        let lines = Lines::open(self.module.as_ref(), &self.build_ids, &roots);
        // Only `trascii --lines` has that option.
        let reason = |error| format!("{error:#}").replace(", or name --debug-dir", "");
        lines.map(Mutex::new).map_err(reason)
    }

    fn warn(&self, problem: impl FnOnce() -> String) {
        self.warning.call_once(|| {
            let module = if self.module.is_empty() {
                "this trace"
            } else {
                &self.module
            };
            warn(format_args!(
                "in {}, `@FILE` {}",
                one_line(module),
                problem()
            ));
        });
    }
}

/// Whether the toolchain adds this function to a module, with no debug information.
fn is_start_up_code(name: &str) -> bool {
    const NAMES: [&str; 4] = [
        "frame_dummy",
        "register_tm_clones",
        "deregister_tm_clones",
        "atexit",
    ];
    NAMES.contains(&name) || name.starts_with('_') && demangle(name) == name
}
