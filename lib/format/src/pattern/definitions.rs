//! Which source file defines each function of a module, for the pattern `@FILE`.

use super::glob::PathSuffix;
use crate::demangle::demangle;
use crate::events::one_line;
use crate::names::Table;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, OnceLock, PoisonError};
use trtools_binary::lines::Lines;
use trtools_binary::{build_id, debug_file, names};
use trtools_cli::warn;

/// The source files of one module's functions. Nothing is read until a pattern `@FILE` asks.
/// If the answer can't be known, the user is warned, once for the module.
pub struct Definitions {
    module: String,
    build_ids: Vec<String>,
    lines: OnceLock<Result<Mutex<Lines>, String>>,
    /// For code without debug information: the file that each global function was compiled from.
    units: OnceLock<FxHashMap<String, String>>,
    warning: Once,
}

impl Definitions {
    /// For the module at this path. If `build_ids` has any, a file of another build is not used.
    pub fn of(module: &str, build_ids: &[String]) -> Self {
        Self {
            module: module.into(),
            build_ids: build_ids.into(),
            lines: OnceLock::new(),
            units: OnceLock::new(),
            warning: Once::new(),
        }
    }

    /// Whether one of `files` defines the function with this symbol, and this `source` if it is static.
    pub(super) fn is_in(&self, files: &PathSuffix, name: &str, source: &str) -> bool {
        let by_symbol = || {
            let unit = || self.units.get_or_init(|| self.read_units()).get(name);
            match source {
                "" => unit().is_some_and(|unit| files.matches(unit)),
                _ => files.matches(source),
            }
        };
        let lines = match self.lines.get_or_init(|| self.open()) {
            Ok(lines) => lines.lock().unwrap_or_else(PoisonError::into_inner),
            Err(reason) => {
                self.warn(|| format!("may miss functions: {reason}"));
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

    /// Why the file that defines a function can't be known, and the cure.
    pub(super) fn doubt(&self, name: &str, source: &str) -> Option<String> {
        match self.lines.get_or_init(|| self.open()) {
            Ok(lines) => {
                let lines = lines.lock().unwrap_or_else(PoisonError::into_inner);
                (lines.places(name, source).is_empty() && !is_start_up_code(name))
                    .then(|| "it has no debug information; build it with -g".to_owned())
            }
            Err(reason) if self.module.is_empty() => Some(reason.clone()),
            Err(reason) => Some(format!("in {}, {reason}", one_line(&self.module))),
        }
    }

    fn open(&self) -> Result<Mutex<Lines>, String> {
        if self.module.is_empty() {
            return Err("no executable is named; read trace files, not their text or JSON".into());
        }
        let roots = debug_file::roots(&[]);
        let lines = Lines::open(self.module.as_ref(), &self.build_ids, &roots);
        // Only `trascii --lines` has that option.
        let reason = |error| format!("{error:#}").replace(", or name --debug-dir", "");
        lines.map(Mutex::new).map_err(reason)
    }

    fn read_units(&self) -> FxHashMap<String, String> {
        let path = Path::new(&self.module);
        let is_that_build =
            (self.build_ids.iter()).all(|id| build_id::at(path).as_ref() == Some(id));
        let bytes = names::read(path)
            .ok()
            .filter(|_| is_that_build)
            .unwrap_or_default();
        let (table, units) = Table::parse_with_units(&bytes).unwrap_or_default();
        (table.functions.iter().zip(units))
            .filter(|(function, unit)| function.source.is_empty() && !unit.is_empty())
            .map(|(function, unit)| (function.name.into(), unit.into()))
            .collect()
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
