//! What the user wants patched.

use anyhow::{Context, Result, ensure};
use borsh::{BorshDeserialize, BorshSerialize};
use trtools_format::pattern::Selection;
use trtools_glob::Glob;

/// The options that call for patching.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Choice {
    /// The text of each [`Rule`].
    pub rules: Vec<String>,
    /// More patterns, for the executable and for the modules that the rules name.
    pub also: Vec<String>,
    /// Whether to trace the library functions that traced modules import.
    pub libcalls: bool,
    /// Whether to record system calls.
    pub syscalls: bool,
    /// Whether to list what is left out.
    pub verbose: bool,
}

impl Choice {
    /// Whether it asks for any function.
    pub fn has_functions(&self) -> bool {
        self.libcalls || !self.rules.is_empty() || !self.also.is_empty()
    }

    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        !self.has_functions() && !self.syscalls
    }
}

/// `MODULE[:PATTERN]`.
pub struct Rule {
    pub(crate) module: String,
    pub(crate) pattern: String,
    glob: Glob,
}

impl Rule {
    /// Parses one.
    pub fn parse(text: &str) -> Result<Self> {
        let (module, pattern) = text.split_once(':').unwrap_or((text, "ALL"));
        // People give a program's path, but only its last part names a module.
        let module = module.trim().rsplit('/').next().unwrap_or_default();
        ensure!(
            !module.is_empty(),
            "begin with a module, such as a.out, libc or ALL"
        );
        Selection::from_args(&[pattern.into()], &[])?;
        let glob = Glob::probe(if module == "ALL" { "*" } else { module });
        Ok(Self {
            module: module.into(),
            pattern: pattern.into(),
            glob: (glob.map_err(anyhow::Error::msg)).context("its module is not a glob")?,
        })
    }

    /// Whether it means a file with this name.
    pub(crate) fn matches(&self, name: &str, is_executable: bool) -> bool {
        self.glob.matches_module(name, is_executable)
    }
}
