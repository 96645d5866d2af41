//! What the patcher tells the user. It says each thing once, however many processes it holds for.

use super::files::Planned;
use super::install::Job;
use super::syscalls::is_one_of;
use super::{Work, lock};
use crate::Rule;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use trtools_cli::{first_few, note, warn};
use trtools_format::demangle::demangle;
use trtools_format::pattern::Selection;
use trtools_procfs as procfs;
use trtools_runtime::layout::agent::NOTICE_LOADER;

#[derive(Default)]
pub struct Remarks {
    said: Mutex<FxHashSet<String>>,
    /// The names of the modules that have been seen.
    modules: Mutex<BTreeSet<String>>,
    /// The module part of each rule that has matched one of them.
    matched: Mutex<FxHashSet<String>>,
}

impl Remarks {
    fn is_new(&self, key: &str) -> bool {
        let mut said = lock(&self.said);
        !said.contains(key) && said.insert(key.into())
    }

    pub fn warn(&self, text: String) {
        if self.is_new(&text) {
            warn(text);
        }
    }

    /// The `text` goes on from "process 12 (name)".
    pub fn warn_of(&self, tid: u32, text: &str) {
        let pid = procfs::process_of(tid).unwrap_or(tid);
        let name = procfs::name_if_running(pid).unwrap_or_default();
        if self.is_new(&format!("{name} {text}")) {
            warn(format_args!(
                "process {pid} ({}) {text}",
                name.escape_debug()
            ));
        }
    }

    pub fn note_module<'a>(&self, name: &str, rules: impl Iterator<Item = &'a Rule>) {
        lock(&self.modules).insert(name.into());
        lock(&self.matched).extend(rules.map(|rule| rule.module.clone()));
    }

    pub fn note_script(&self, script: &Path, pid: u32) {
        let interpreter = procfs::executable(pid).unwrap_or_default();
        lock(&self.matched).extend(["a.out", "ALL"].map(String::from));
        warn(format_args!(
            "{} is a script, so it runs unpatched, and only the programs that it starts are patched; \
             to patch its interpreter, begin the command with {}",
            script.file_name().unwrap_or_default().display(),
            interpreter.display()
        ));
    }
}

impl Work {
    /// Says how much of a module was patched, and what was not.
    pub fn remark_on_job(&self, job: &Job) {
        let (wanted, is_verbose) = (job.wanted, self.setup.choice.verbose);
        let (file, remarks) = (&wanted.file, &self.remarks);
        let refused = wanted.functions.iter().filter_map(|&index| {
            let refusal = file.plan.functions[index as usize].refusal?;
            refusal.is_counted().then(|| (index, refusal.to_string()))
        });
        let unsafe_here = (job.functions.iter())
            .filter_map(|&index| Some((index, job.why_unsafe(index)?.to_owned())));
        // `ALL:malloc` names every module, and chooses nothing in most.
        let is_meant = wanted.is_named && self.rules.iter().any(|rule| rule.module != "ALL");
        let is_first = job.syscalls.is_some()
            && (is_meant || !wanted.functions.is_empty())
            && remarks.is_new(&file.path);
        let mut left_out = Vec::from_iter(unsafe_here);
        if is_first {
            let patched = job.functions.len() - left_out.len();
            left_out.extend(refused);
            // `-A` may name nothing but functions that have trace points.
            let all = patched + left_out.len();
            if all > 0 || wanted.is_named {
                note(format_args!(
                    "patched {patched} of {all} functions in {}",
                    file.name
                ));
            }
        }
        if !is_first && !is_verbose && !left_out.is_empty() {
            let (count, name) = (left_out.len(), &file.name);
            remarks.warn(format!(
                "{count} more functions of {name} are left out of one process; -v lists them"
            ));
        }
        for (index, reason) in left_out.into_iter().filter(|_| is_verbose) {
            let name = file.name_of(index as usize);
            let line = format!("left out {} in {}: {reason}", demangle(&name), file.name);
            if remarks.is_new(&line) {
                note(line);
            }
        }
        self.remark_on_guards(job);
    }

    fn remark_on_guards(&self, job: &Job) {
        let (file, Some(syscalls)) = (&job.wanted.file, &job.syscalls) else {
            return;
        };
        let has_failed =
            |site: Option<u32>| site.is_some_and(|it| job.unsafe_sites.contains_key(&it));
        let failed = file
            .plan
            .syscalls
            .iter()
            .filter(|it| has_failed(it.before) || has_failed(it.after));
        let missing = Vec::from_iter(syscalls.left_out.iter().copied().chain(failed));
        if self.setup.choice.syscalls
            && !missing.is_empty()
            && self.remarks.is_new(&format!("{} calls", file.path))
        {
            let (name, all) = (&file.name, file.plan.syscalls.len());
            let places = missing.iter().map(|call| {
                let known = call
                    .number
                    .and_then(|number| trtools_probe::syscalls::name(number.into()));
                format!("{} at {:#x}", known.unwrap_or("any call"), call.address)
            });
            let list = match self.setup.choice.verbose {
                true => Vec::from_iter(places).join(", "),
                false => first_few(places),
            };
            note(format_args!(
                "{} of {all} system call sites in {name} have no room, and are not recorded: {list}",
                missing.len()
            ));
        }
        if missing
            .iter()
            .any(|call| is_one_of(call, &[libc::SYS_execve]))
        {
            self.remarks.warn(format!(
                "programs that {} starts are not patched, since its execve has no room for a site",
                file.name
            ));
        }
        let notice = file.noticed[NOTICE_LOADER as usize]
            .and_then(|index| file.plan.functions[index].entry_site);
        let module = &job.wanted.module;
        if module.is_loader && !module.is_executable && (notice.is_none() || has_failed(notice)) {
            self.remarks.warn(format!("libraries that load later are not patched, since _dl_debug_state in {} has no room for a site", file.name));
        }
    }

    /// Warns of the rules that have chosen nothing.
    pub fn remark_on_rules(&self) {
        let (seen, matched) = (lock(&self.remarks.modules), lock(&self.remarks.matched));
        for (index, rule) in self.rules.iter().enumerate().filter(|_| !seen.is_empty()) {
            let mut files = self.files.all();
            files.retain(|file| {
                lock(&file.chosen)
                    .keys()
                    .any(|rules| rules.contains(&index))
            });
            if !matched.contains(&rule.module) {
                let (module, others) = (&rule.module, first_few(seen.iter()));
                warn(format_args!(
                    "--patch {module}: no such module was loaded; there were a.out, {others}"
                ));
            } else if !files.is_empty() && rule.pattern != "ALL" {
                warn_if_idle(rule, &files);
            }
        }
    }
}

/// Warns if a rule's pattern matches nothing in the `files` that it was tried on.
fn warn_if_idle(
    Rule {
        module, pattern, ..
    }: &Rule,
    files: &[Arc<Planned>],
) {
    let selection =
        Selection::from_args(std::slice::from_ref(pattern), &[]).expect("it has been parsed");
    let has_chosen = |file: &Arc<Planned>| {
        (0..file.plan.functions.len()).any(|index| file.is_chosen(index, &selection))
    };
    if selection.has_pattern_by_file() && files.iter().any(has_chosen) {
        return;
    }
    let mut names = Vec::new();
    for file in files {
        for (index, function) in file.plan.functions.iter().enumerate() {
            let all = function
                .names
                .iter()
                .skip(1)
                .cloned()
                .chain([file.name_of(index)]);
            names.extend(all.map(|name| (name, function.source.as_str())));
        }
    }
    let names = Vec::from_iter(names.iter().map(|(name, source)| (name.as_str(), *source)));
    for text in selection.unmatched(&names) {
        let imports_it = |file: &&Arc<Planned>| {
            file.plan
                .imports
                .iter()
                .any(|name| selection.matches(name, ""))
        };
        match files.iter().find(imports_it).filter(|_| module != "ALL") {
            Some(file) => warn(format_args!(
                "--patch {module}: {} imports `{pattern}` from a library; give --patch 'ALL:{pattern}'",
                file.name
            )),
            None => warn(format_args!("--patch {module}: {text}")),
        }
    }
}
