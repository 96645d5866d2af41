//! Which modules and functions of a process are to be patched.

use super::agent::PAGE;
use super::files::Planned;
use super::modules::{self, Module};
use super::{Work, lock};
use crate::Rule;
use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use trtools_format::pattern::Selection;
use trtools_patch::TailTarget;

/// What the runtime of a rebuilt module imports for itself.
const RUNTIME_IMPORTS: [&str; 2] = ["getauxval", "__errno_location"];

/// A module that needs sites.
pub struct Wanted {
    pub module: Module,
    /// A thread that has it.
    pub tid: u32,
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
        let takes_also = |module: &Module, rules: &[usize]| {
            !choice.also.is_empty() && (!rules.is_empty() || module.is_executable && !is_script)
        };
        let mut needed = Vec::new();
        for module in modules {
            let is_meant = |rule: &Rule| {
                let alias = module.alias.as_ref().filter(|_| !is_script);
                !(is_script && rule.module == "ALL")
                    && rule.matches(&module.name, module.is_executable && !is_script)
                    || alias.is_some_and(|alias| rule.matches(alias, true))
            };
            let rules =
                Vec::from_iter((0..self.rules.len()).filter(|&it| is_meant(&self.rules[it])));
            self.remarks
                .note_module(&module.name, rules.iter().map(|&it| &self.rules[it]));
            if takes_also(&module, &rules)
                || !rules.is_empty()
                || module.is_system()
                || choice.libcalls
                || choice.syscalls
            {
                needed.push((module, rules));
            }
        }
        let plans = self
            .files
            .plan_all(&Vec::from_iter(needed.iter().map(|it| &it.0)), tid);
        let mut all = Vec::new();
        for ((module, rules), plan) in needed.into_iter().zip(plans) {
            let place = |file: Arc<Planned>| {
                Ok((file.bias(&module.text).context("it has no segments")?, file))
            };
            match plan.and_then(place) {
                // A program may map some of a file's code again, as V8 does.
                Ok((bias, file))
                    if !module
                        .heads
                        .contains(&(file.plan.extent.start.wrapping_add(bias) & !(PAGE - 1))) => {}
                Ok((bias, file)) => all.push(Wanted {
                    functions: self.chosen(&file, &rules, takes_also(&module, &rules)),
                    tid,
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

    /// The functions that the rules with these indexes choose, and perhaps [`Choice::also`](crate::Choice::also).
    fn chosen(&self, file: &Planned, rules: &[usize], takes_also: bool) -> Vec<u32> {
        if rules.is_empty() && !takes_also {
            return Vec::new();
        }
        let choose = || {
            let mut patterns =
                Vec::from_iter(rules.iter().map(|&it| self.rules[it].pattern.clone()));
            patterns.extend_from_slice(&self.setup.choice.also);
            let selection = Selection::from_args(&patterns, &[]).expect("each has been parsed");
            let is_chosen = |&index: &u32| file.is_chosen(index as usize, &selection);
            (0..file.plan.functions.len() as u32)
                .filter(is_chosen)
                .collect()
        };
        lock(&file.chosen)
            .entry(rules.into())
            .or_insert_with(choose)
            .clone()
    }
}

/// Adds the functions that traced modules import, or that the executable does if none is traced.
/// It also adds those that they reach by tail calls, without which their calls would end too soon.
fn add_imported(all: &mut [Wanted]) {
    let is_traced = |it: &Wanted| it.is_named || it.file.plan.has_trace_points;
    let has_traced = all.iter().any(is_traced);
    // Each function is a module's index and its own.
    let mut exports = FxHashMap::<&str, Vec<(usize, usize)>>::default();
    for (module, library) in all
        .iter()
        .enumerate()
        .filter(|(_, it)| !it.module.is_executable)
    {
        // A local function with more names may be an ifunc's choice.
        let functions = library.file.plan.functions.iter().enumerate();
        for (index, function) in
            functions.filter(|(_, it)| it.source.is_empty() || it.names.len() > 1)
        {
            for name in &function.names {
                exports.entry(name).or_default().push((module, index));
            }
        }
    }
    let exporters = |name: &String| exports.get(name.as_str()).into_iter().flatten().copied();
    let mut pending = Vec::new();
    for importer in all
        .iter()
        .filter(|it| is_traced(it) || !has_traced && it.module.is_executable)
    {
        let plan = &importer.file.plan;
        let is_programs =
            |name: &&String| !plan.has_trace_points || !RUNTIME_IMPORTS.contains(&name.as_str());
        pending.extend(plan.imports.iter().filter(is_programs).flat_map(exporters));
    }
    let mut reached = FxHashSet::default();
    while let Some((module, index)) = pending.pop() {
        let function = &all[module].file.plan.functions[index];
        if function.refusal.is_none_or(|it| it.is_counted()) && reached.insert((module, index)) {
            for (target, _) in &function.tail_calls {
                match target {
                    TailTarget::Function(index) => pending.push((module, *index)),
                    TailTarget::Import(name) => pending.extend(exporters(name)),
                }
            }
        }
    }
    for (module, index) in reached {
        all[module].functions.push(index as u32);
    }
    for wanted in all {
        wanted.functions.sort_unstable();
        wanted.functions.dedup();
    }
}
