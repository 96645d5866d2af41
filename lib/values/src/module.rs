//! An ELF file, and what can be known about its functions' values.

use crate::machine::Machine;
use crate::plan::{Knowledge, Planned, plan};
use crate::request::Request;
use anyhow::{Context, Result};
use std::path::Path;

/// An executable or library, with its debug information.
pub struct Module {
    machine: Machine,
    is_libc: bool,
}

/// A function of a module.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// Its symbol, not demangled.
    pub symbol: &'a str,
    /// A static function's file, or nothing.
    pub source: &'a str,
    /// Its address in the file. Without one, it is found by its symbol and source.
    pub address: Option<u64>,
}

impl Module {
    /// Opens the file at `path`. Separate debug files are sought under `root`, which is
    /// where the process's file system is seen: `/` or `/proc/PID/root`.
    pub fn open(path: &Path, _root: &Path) -> Result<Self> {
        let machine = trtools_binary::with_elf(path, |elf| Machine::of(elf))
            .with_context(|| format!("can't read {}", path.display()))?;
        let is_libc =
            crate::libc::is_library(&path.file_name().unwrap_or_default().to_string_lossy());
        Ok(Self { machine, is_libc })
    }

    /// A module of which only `argN` and `ret`, with forms, can be asked.
    pub fn without_file(machine: Machine) -> Self {
        Self {
            machine,
            is_libc: false,
        }
    }

    /// What to capture for `function`. The requests are merged, and no label is repeated.
    pub fn recipe(&self, function: &Target, requests: &[&Request]) -> Planned {
        let known = crate::libc::signature(self.machine, function.symbol).filter(|_| self.is_libc);
        let knowledge = known.map(Knowledge::Typed).unwrap_or(Knowledge::Untyped {
            why: "there is no debug information; build with -g, install the -dbgsym package".into(),
            is_exception: false,
            doubt: function.symbol.contains('.').then_some("it is a clone"),
        });
        plan(self.machine, &knowledge, requests)
    }
}
