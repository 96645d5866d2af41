//! Whether the ordfile and the patterns fit the programs.

use crate::hints;
use crate::settings::{Choice, Settings};
use anyhow::{Result, bail};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use trtools_cli::{find_program, warn};
use trtools_format::names::{self, PATCHED, Table};
use trtools_format::ordfile::Ordfile;
use trtools_format::pattern::Selection;
use trtools_replay::catalog::SlotCatalog;

/// An ordfile that the user named.
pub struct Numbering {
    path: PathBuf,
    ordfile: Ordfile,
    /// The aliases of the command's functions, each with its source file. A pattern may
    /// name one, though the ordfile need not list it.
    aliases: Vec<(String, String)>,
    /// The command's file.
    program: Option<PathBuf>,
}

impl Numbering {
    /// Reads the ordfile at `path`.
    pub fn load(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            ordfile: Ordfile::load(path)?,
            aliases: Vec::new(),
            program: None,
        })
    }

    /// Warns of patterns that match nothing in the ordfile, and fails if no function is enabled.
    pub fn check_selection(&self, selection: &Selection, funcfile: &Path) -> Result<()> {
        // An ordfile doesn't say where a function is defined, so these are checked after the run.
        if selection.has_pattern_by_file() {
            return Ok(());
        }
        let entries = self.ordfile.entries().iter();
        let functions: Vec<_> = entries
            .map(|entry| (&*entry.name, &*entry.source))
            .chain(
                self.aliases
                    .iter()
                    .map(|(name, source)| (&**name, &**source)),
            )
            .collect();
        selection.unmatched(&functions).into_iter().for_each(warn);
        hints::point_to_libraries(selection, &functions, self.program.as_deref().into_iter());
        if !functions
            .iter()
            .any(|(name, source)| selection.matches(name, source))
        {
            bail!(
                "{} enables no function of {}, so the command was not run; list names from it, or ALL",
                funcfile.display(),
                self.path.display()
            );
        }
        Ok(())
    }

    /// Whether the patterns can enable any function that the ordfile lists.
    pub fn lists_any(&self, selection: &Selection) -> bool {
        let mut entries = self.ordfile.entries().iter();
        entries.any(|entry| selection.matches(&entry.name, &entry.source))
    }

    /// Fails if `command` is itself a program that was built with other ordinals.
    pub fn check_command(&mut self, command: &OsStr) -> Result<()> {
        self.program = find_program(command).ok();
        let bytes = (self.program.as_ref()).and_then(|path| trtools_binary::names::read(path).ok());
        let Some(table) = bytes.as_deref().and_then(|bytes| Table::parse(bytes).ok()) else {
            return Ok(());
        };
        if let Some(objection) = self.objection(&table) {
            bail!("{}", self.stale(&command.to_string_lossy(), &objection));
        }
        for function in table.functions {
            let aliases = function.aliases.iter();
            (self.aliases).extend(aliases.map(|&alias| (alias.into(), function.source.into())));
        }
        Ok(())
    }

    /// Fails if the running kernel, whose table this is, was built with other ordinals.
    pub fn check_kernel(&self, table: &Table) -> Result<()> {
        let Some(objection) = self.objection(table) else {
            return Ok(());
        };
        let path = self.path.display();
        bail!(
            "{path} is stale, or not the ordfile that the running kernel was built with: \
             {objection}; use `tracex --kernel`, which needs none, or if it is not a \
             module's, run `trord --fresh {path} vmlinux`"
        )
    }

    /// Warns if none of the recorded modules was built with this ordfile.
    fn check_modules(&self, modules: &[(&str, Table)]) {
        let objections: Option<Vec<_>> = modules
            .iter()
            .map(|(_, table)| self.objection(table))
            .collect();
        if let (Some([objection, ..]), [(path, _), ..]) = (objections.as_deref(), modules) {
            warn(self.stale(path, objection) + ". The trace has the program's own names");
        }
    }

    /// Describes a function whose ordinal shows that `table` was built with another
    /// ordfile. A table that mixes several ordfiles passes if this is one of them.
    fn objection(&self, table: &Table) -> Option<String> {
        let agrees = |f: &names::Function| {
            self.ordfile
                .get(f.ordinal)
                .is_some_and(|e| e.name == f.name)
        };
        if table.is_mixed() && table.functions.iter().any(agrees) {
            return None;
        }
        let function = table.functions.iter().find(|function| !agrees(function))?;
        let listed = self
            .ordfile
            .get(function.ordinal)
            .map_or("missing", |entry| &entry.name);
        Some(format!(
            "ordinal {} is {} there and {listed} here",
            function.ordinal, function.name
        ))
    }

    fn stale(&self, program: &str, objection: &str) -> String {
        let path = self.path.display();
        format!(
            "{path} is stale, or not the ordfile that {program} was built with: {objection}; \
             rebuild, run `trord --fresh {path} {program}`, or use `tracex -- CMD`, which needs none"
        )
    }
}

/// Whether `command` is an emulator, or a program for another processor.
pub fn is_emulated(command: &OsStr) -> bool {
    let machine = |path: &Path| {
        let mut start = [0; 20];
        File::open(path).ok()?.read_exact(&mut start).ok()?;
        // In both classes of ELF file, these bytes name the processor.
        start
            .starts_with(&object::elf::ELFMAG)
            .then(|| [start[18], start[19]])
    };
    let Ok(program) = find_program(command) else {
        return false;
    };
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let processor = name
        .strip_prefix("qemu-")
        .map(|rest| rest.trim_end_matches("-static"));
    let is_emulator = processor.is_some_and(|it| it.starts_with("mips") || it == "x86_64");
    let machines = machine(&program).zip(machine("/proc/self/exe".as_ref()));
    is_emulator || machines.is_some_and(|(its, ours)| its != ours)
}

/// Fails if `command` is emulated. What an event costs there is not known.
pub fn refuse_budget_if_emulated(command: &OsStr) -> Result<()> {
    if is_emulated(command) {
        bail!(
            "--budget does not work with an emulated program, so the command was not run; \
             record it once, and leave out the functions that `hist --tiny` lists"
        );
    }
    Ok(())
}

/// Warns of the patterns that match nothing in any module so far.
pub fn warn_of_patterns(catalog: &SlotCatalog) {
    let mut names = Vec::from_iter(
        catalog
            .observed
            .iter()
            .map(|(name, source)| (&**name, *source)),
    );
    for function in catalog.modules().flat_map(|(_, table)| table.functions) {
        let symbols = function.aliases.into_iter().chain([function.name]);
        names.extend(symbols.map(|name| (name, function.source)));
    }
    catalog
        .selection()
        .unmatched(&names)
        .into_iter()
        .for_each(warn);
    let paths = catalog
        .modules()
        .filter(|(_, table)| table.traits & PATCHED == 0);
    hints::point_to_libraries(
        catalog.selection(),
        &names,
        paths.map(|(path, _)| path.as_ref()),
    );
}

/// Says what kept a finished recording from being what the user meant.
pub fn review(
    catalog: &SlotCatalog,
    numbering: Option<&Numbering>,
    settings: &Settings,
    is_patching: bool,
) {
    let mut modules: Vec<_> = catalog
        .modules()
        .filter(|(_, table)| !table.functions.is_empty())
        .collect();
    let patch = hints::command_for_plain_program;
    if modules.is_empty() && is_patching {
        return;
    }
    if modules.is_empty() && settings.no_children {
        return warn(format_args!(
            "the command's own process had no trace points; leave out --no-children, give the traced \
             program itself as the command, or run `{}`",
            patch()
        ));
    }
    if modules.is_empty() {
        return warn(format_args!(
            "nothing that ran had trace points. Run `{}`, which needs none. Or build the program with \
             `make CC=\"trcc -f $PWD/ordfile gcc\"`, or pass its assembly through trinsert and link trace.o. \
             (A program with trace points is not traced if it loses its environment.)",
            patch()
        ));
    }
    modules.retain(|(_, table)| table.traits & PATCHED == 0);
    if let Some(numbering) = numbering {
        numbering.check_modules(&modules);
    }
    if numbering.is_none() || catalog.selection().has_pattern_by_file() {
        warn_of_patterns(catalog);
    }
    if let Choice::Patterns { enable, .. } = &settings.choice
        && modules.is_empty()
        && !enable.is_empty()
    {
        warn(
            "-e chooses among rebuilt functions, and there were none; give a pattern as --patch MODULE:PATTERN",
        );
    }
    if catalog.functions.len() == 1 {
        warn("the patterns enabled no function of the programs that ran");
    }
    warn_of_limits(catalog, &settings.slower);
}

/// Warns of the patterns of `--slower` that match nothing.
pub fn warn_of_limits(catalog: &SlotCatalog, slower: &[(String, u64)]) {
    for index in catalog.unused_limits() {
        warn(format_args!(
            "--slower: no function matches {}",
            slower[index].0
        ));
    }
}
