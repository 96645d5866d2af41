//! `tracex -A`: gives a module's functions recipes for their values, as the module joins the recording.

mod recipes;
mod syscalls;

use crate::recording::Recording;
use anyhow::{Context, Result};
use byteorder::{ByteOrder, LittleEndian};
use recipes::{Recipes, count_items};
use rustc_hash::{FxHashMap, FxHashSet};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use trtools_cli::{note, warn};
use trtools_format::demangle::demangle;
use trtools_format::names::{Function, Table};
use trtools_format::pattern::{Definitions, Pattern};
use trtools_procfs as procfs;
use trtools_replay::calls::SYSCALL_SOURCE;
use trtools_replay::catalog::{
    Answer, Captured, END_OF_SYSCALL, END_OF_SYSCALL_WITH_RESULT, SlotCatalog, index_in,
};
use trtools_runtime::layout::EXIT;
use trtools_runtime::layout::values::RECIPES;
use trtools_values::{Capture, Machine, Module, Planned, Recipe, Request, Target};

/// The values that the user wants.
#[derive(Clone, Default)]
pub struct Requests {
    /// Each `-A`, and its pattern.
    pub list: Vec<(Request, Pattern)>,
    /// Whether futex calls are to have the values that tell which thread woke which.
    pub wakers: bool,
    /// Whether to give every reason for a value that is unknown, and not just the first few.
    pub verbose: bool,
}

impl Requests {
    /// The indexes of those that ask for a function with any of these names.
    pub fn matching<'a>(
        &self,
        definitions: Option<&Definitions>,
        names: impl Iterator<Item = &'a str> + Clone,
        source: &str,
    ) -> Vec<usize> {
        let is_for_syscalls = |request: &Request| request.pattern().starts_with("sys:");
        let matches = |&index: &usize| {
            let (request, pattern) = &self.list[index];
            is_for_syscalls(request) == (source == SYSCALL_SOURCE)
                && names.clone().any(|name| match definitions {
                    Some(definitions) => pattern.matches_in(definitions, name, source),
                    None => pattern.matches(name, source),
                })
        };
        (0..self.list.len()).filter(matches).collect()
    }
}

/// Plans and publishes recipes.
pub(crate) struct Planner {
    requests: Requests,
    /// By request: whether any function has matched.
    is_used: Vec<bool>,
    recipes: Recipes,
    /// Tables of names with their slots filled in, and the same with recipes.
    tables: FxHashMap<Vec<u8>, Vec<u8>>,
    said: FxHashSet<String>,
}

impl Recording {
    /// Has values recorded, and enables their functions. The plan must have had an annex, and no module may have joined yet.
    pub fn record_values(&self, requests: Requests, catalog: &mut SlotCatalog) {
        let Some(annex) = self.annex() else {
            return;
        };
        catalog.enable_also(requests.list.iter().map(|it| it.1.clone()).collect());
        let _ = self.planner.set(Mutex::new(Planner {
            is_used: vec![false; requests.list.len()],
            requests,
            recipes: Recipes::new(annex),
            tables: FxHashMap::default(),
            said: FxHashSet::default(),
        }));
    }

    /// The table of names to give a module of process `pid`, whose runtime is the present one.
    pub fn table_for(&self, answer: &Answer, pid: u32, catalog: &mut SlotCatalog) -> Vec<u8> {
        let Some(mut planner) = self.planner().filter(|it| !it.requests.list.is_empty()) else {
            return answer.table.clone();
        };
        if !planner.tables.contains_key(&answer.table) {
            let table = planner.equip_module(&answer.table, pid, catalog);
            planner.tables.insert(answer.table.clone(), table);
        }
        planner.tables[&answer.table].clone()
    }

    /// Says so if a module with the runtime of release 0.1.0 has functions whose values are wanted.
    pub fn forgo_values(&self, answer: &Answer, pid: u32) {
        let functions = Table::parse(&answer.table).unwrap_or_default().functions;
        if let Some(mut planner) = self.planner()
            && let Some(function) = functions
                .iter()
                .find(|it| !planner.claim(it, None).is_empty())
        {
            let name = demangle(function.name);
            planner.warn(format!(
                "{name} has no values, since process {pid} has the runtime of release 0.1.0; relink it"
            ));
        }
    }

    /// Adds a system call that is caught inside the process, and returns its slot.
    pub fn slot_for_syscall(&self, name: &str, catalog: &mut SlotCatalog) -> u32 {
        let word = catalog.add_observed(SYSCALL_SOURCE, name);
        let planner = self.planner().filter(|_| word != 0);
        (planner.and_then(|mut it| it.equip_syscall(name, word, catalog))).unwrap_or(word)
    }

    /// The slot for the end of a system call whose number is not known beforehand.
    pub fn slot_for_any_syscall(&self) -> u32 {
        let word = END_OF_SYSCALL_WITH_RESULT - EXIT;
        let planner = self.planner().filter(|it| it.recipes.has_any());
        let published = planner.and_then(|mut it| it.recipes.publish(word, &[], &syscalls::RESULT));
        published.map_or(END_OF_SYSCALL - EXIT, |it| it.slot)
    }

    /// The requests that no function has matched.
    pub fn unused_requests(&self) -> Vec<Request> {
        let Some(planner) = self.planner() else {
            return Vec::new();
        };
        let all = planner.requests.list.iter().zip(&planner.is_used);
        all.filter(|(_, is_used)| !**is_used)
            .map(|(it, _)| it.0.clone())
            .collect()
    }

    fn planner(&self) -> Option<MutexGuard<'static, Planner>> {
        Some(
            self.planner
                .get()?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }
}

impl Planner {
    /// The requests that a function matches.
    fn claim(&mut self, function: &Function, definitions: Option<&Definitions>) -> Vec<usize> {
        let names = [function.name]
            .into_iter()
            .chain(function.aliases.iter().copied());
        let found = self.requests.matching(definitions, names, function.source);
        found.iter().for_each(|&index| self.is_used[index] = true);
        found
    }

    fn equip_module(&mut self, plain: &[u8], pid: u32, catalog: &mut SlotCatalog) -> Vec<u8> {
        let word_of = |function: &Function| LittleEndian::read_u32(&plain[function.slot..]);
        let mut functions = Table::parse(plain).unwrap_or_default().functions;
        functions.retain(|function| word_of(function) != 0);
        let (mut module, mut recipes) = (None, Vec::new());
        for function in &functions {
            let path = &catalog.functions[index_in(word_of(function)) as usize].module;
            let found = self.claim(function, catalog.definitions(path).as_deref());
            recipes.push((!found.is_empty()).then_some(()).and_then(|()| {
                let module = module
                    .get_or_insert_with(|| self.open(path, pid))
                    .as_ref()?;
                Some(self.plan(module, function.name, function.source, &found))
            }));
        }
        pass_results_back(&functions, &mut recipes);
        let mut table = plain.to_vec();
        for (function, recipe) in functions.iter().zip(recipes) {
            if let Some(slot) = recipe.and_then(|it| self.publish(word_of(function), it, catalog)) {
                LittleEndian::write_u32(&mut table[function.slot..], slot);
            }
        }
        table
    }

    fn equip_syscall(&mut self, name: &str, word: u32, catalog: &mut SlotCatalog) -> Option<u32> {
        let found = self
            .requests
            .matching(None, [name].into_iter(), SYSCALL_SOURCE);
        found.iter().for_each(|&index| self.is_used[index] = true);
        let recipe = match (name, &found[..]) {
            ("futex", _) if self.requests.wakers => syscalls::futex(),
            (_, []) => return None,
            _ => {
                let module = Module::without_file(Machine::X86_64);
                syscalls::adapt(self.plan(&module, name, SYSCALL_SOURCE, &found))
            }
        };
        self.publish(word, recipe, catalog)
    }

    fn open(&mut self, path: &str, pid: u32) -> Option<Module> {
        let warn = |error| self.warn(format!("the functions of {path} have no values: {error:#}"));
        open_module(path.as_ref(), pid).map_err(warn).ok()
    }

    fn plan(&mut self, module: &Module, symbol: &str, source: &str, found: &[usize]) -> Recipe {
        let requests = Vec::from_iter(found.iter().map(|&index| &self.requests.list[index].0));
        let address = None;
        let Planned {
            recipe,
            mistakes,
            remarks,
        } = module.recipe(
            &Target {
                symbol,
                source,
                address,
            },
            &requests,
        );
        mistakes
            .into_iter()
            .chain(remarks)
            .for_each(|it| self.warn(format!("{}: {it}", demangle(symbol))));
        recipe
    }

    /// Returns the function's new slot.
    fn publish(&mut self, word: u32, recipe: Recipe, catalog: &mut SlotCatalog) -> Option<u32> {
        let Recipe { entry, exit } = recipe;
        let Some(published) = self.recipes.publish(word, &entry.steps, &exit.steps) else {
            self.warn(format!(
                "there is room for the values of {RECIPES} functions at most, and the rest have none; narrow its pattern"
            ));
            return None;
        };
        let [entry, exit] = [entry, exit].map(|Capture { steps, shape }| Captured {
            shape,
            items: count_items(&steps),
        });
        catalog.set_values(index_in(word), entry, exit, published.result_method);
        Some(published.slot)
    }

    fn warn(&mut self, text: String) {
        const FEW: usize = 10;
        if self.said.insert(text.clone()) {
            match self.said.len() {
                count if count <= FEW || self.requests.verbose => warn(format_args!("-A: {text}")),
                count if count == FEW + 1 => {
                    note("-A: there is more to say of values; -v says all")
                }
                _ => {}
            }
        }
    }
}

/// A function that ends in a tail call returns what its callee does, so that callee captures the same for it.
fn pass_results_back(functions: &[Function], recipes: &mut [Option<Recipe>]) {
    let mut pending = Vec::from_iter((0..recipes.len()).filter(|&index| recipes[index].is_some()));
    let mut by_name = FxHashMap::<&str, Vec<usize>>::default();
    for (index, function) in functions.iter().enumerate().filter(|_| !pending.is_empty()) {
        for name in function.aliases.iter().chain([&function.name]) {
            by_name.entry(name).or_default().push(index);
        }
    }
    while let Some(caller) = pending.pop() {
        let steps = recipes[caller].as_ref().map(|it| it.exit.steps.clone());
        let Some(steps) = steps.filter(|it| !it.is_empty()) else {
            continue;
        };
        let targets = functions[caller].tail_calls.iter();
        for &callee in targets.filter_map(|(name, _)| by_name.get(name)).flatten() {
            let exit = &mut recipes[callee].get_or_insert_default().exit;
            if exit.steps.is_empty() {
                exit.steps = steps.clone();
                pending.push(callee);
            }
        }
    }
}

/// Opens the file that a process has mapped and knows as `path`, which may be in a container, or deleted.
pub fn open_module(path: &Path, pid: u32) -> Result<Module> {
    let tid = procfs::living_thread(pid);
    let mappings = procfs::process_mappings(pid)?;
    let is_it = |it: &&procfs::Mapping| it.path == path || it.former_path() == path;
    let mapping = mappings
        .iter()
        .find(is_it)
        .context("it is no longer loaded")?;
    let file = mapping.open(tid, procfs::executable(tid).as_ref() == Some(&mapping.path))?;
    let root = PathBuf::from(format!("/proc/{tid}/root"));
    // A separate debug file may lie beside it, so its own path is better where that leads to it.
    let identity = |it: std::fs::Metadata| (it.dev(), it.ino());
    let inside = root.join(path.strip_prefix("/").unwrap_or(path));
    let mut paths = [path.to_owned(), inside].into_iter();
    let own = file.metadata().map(identity)?;
    let found = paths.find(|it| it.metadata().is_ok_and(|it| identity(it) == own));
    Module::open(
        &found.unwrap_or(format!("/proc/self/fd/{}", file.as_raw_fd()).into()),
        &root,
    )
}
