//! Which modules and functions of a process are to be patched.

use super::Work;
use super::files::Planned;
use super::modules::{self, Module};
use crate::Rule;
use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use trtools_format::pattern::Selection;

/// What the runtime of a rebuilt module imports for itself.
const RUNTIME_IMPORTS: [&str; 2] = ["getauxval", "__errno_location"];

/// A module that needs sites.
pub struct Wanted {
    pub module: Module,
    pub file: Arc<Planned>,
    pub bias: u64,
    /// The indexes of the functions to trace, in order. Some may have been refused.
    pub functions: Vec<u32>,
    /// Whether a rule names it.
    pub is_named: bool,
}

impl Work {
    /// Fails if the executable is needed and can't be planned, since then nothing is known to be safe.
    pub fn wanted(&self, tid: u32, modules: Vec<Module>) -> Result<Vec<Wanted>> {
        let choice = &self.setup.choice;
        let is_script = self
            .script
            .get()
            .is_some_and(|&it| Some(it) == modules::image_of(tid));
        let mut all = Vec::new();
        for module in modules {
            let is_meant = |rule: &&Rule| {
                !(is_script && rule.module == "ALL")
                    && rule.matches(&module.name, module.is_executable && !is_script)
            };
            let rules = Vec::from_iter(self.rules.iter().filter(is_meant));
            self.remarks.note_module(&module.name, &rules);
            if rules.is_empty() && !module.is_system() && !choice.libcalls && !choice.syscalls {
                continue;
            }
            let place = |file: Arc<Planned>| {
                Ok((file.bias(&module.text).context("it has no segments")?, file))
            };
            match self.files.plan(&module, tid).and_then(place) {
                Ok((bias, file)) => all.push(Wanted {
                    functions: match rules.is_empty() {
                        true => Vec::new(),
                        false => chosen(&file, module.is_executable, &rules).to_vec(),
                    },
                    is_named: !rules.is_empty(),
                    module,
                    file,
                    bias,
                }),
                Err(error) if module.is_executable => return Err(error),
                Err(error) if super::threads::is_an_end(&error, tid) => return Err(error),
                Err(error) => self
                    .remarks
                    .warn(format!("{} is not patched: {error:#}", module.name)),
            }
        }
        if choice.libcalls && !is_script {
            add_imported(&mut all);
        }
        all.retain(|it| {
            let has_syscalls = !it.file.plan.syscalls.is_empty() && choice.syscalls;
            it.is_named || !it.functions.is_empty() || it.module.is_system() || has_syscalls
        });
        Ok(all)
    }
}

fn chosen<'a>(file: &'a Planned, is_executable: bool, rules: &[&Rule]) -> &'a [u32] {
    file.chosen[usize::from(is_executable)].get_or_init(|| {
        let patterns = Vec::from_iter(rules.iter().map(|rule| rule.pattern.clone()));
        let selection = Selection::from_args(&patterns, &[]).expect("each has been parsed");
        let is_chosen = |&index: &u32| {
            let function = &file.plan.functions[index as usize];
            match function.names.is_empty() {
                true => selection.matches(&file.name_of(index as usize), ""),
                false => selection
                    .matches_any(function.names.iter().map(String::as_str), &function.source),
            }
        };
        (0..file.plan.functions.len() as u32)
            .filter(is_chosen)
            .collect()
    })
}

/// Adds the functions that traced modules import, or that the executable does if none is traced.
fn add_imported(all: &mut [Wanted]) {
    let is_traced = |it: &Wanted| it.is_named || it.file.plan.has_trace_points;
    let has_traced = all.iter().any(is_traced);
    let importers = all
        .iter()
        .filter(|it| is_traced(it) || !has_traced && it.module.is_executable);
    let importers = Vec::from_iter(importers.map(|it| it.file.clone()));
    let imports = FxHashSet::from_iter(importers.iter().flat_map(|file| {
        let names = file.plan.imports.iter().map(String::as_str);
        names.filter(|name| !file.plan.has_trace_points || !RUNTIME_IMPORTS.contains(name))
    }));
    for library in all.iter_mut().filter(|it| !it.module.is_executable) {
        for (index, function) in (0..).zip(&library.file.plan.functions) {
            let is_imported = function
                .names
                .iter()
                .any(|name| imports.contains(name.as_str()));
            if is_imported
                && function.source.is_empty()
                && function.refusal.is_none_or(|it| it.is_counted())
            {
                library.functions.push(index);
            }
        }
        library.functions.sort_unstable();
        library.functions.dedup();
    }
}
