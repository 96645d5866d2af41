//! Says when `-u` has found nothing, and why.

use super::rules::{self, Rule};
use trtools_format::events::one_line;
use trtools_probe::probes::Module;

/// What the rules have found so far.
pub struct Matches {
    /// For each rule, whether it has matched a function.
    has_matched: Vec<bool>,
    /// The name of the last executable.
    program: Option<String>,
    /// Whether any executable has had a symbol that stripping removes.
    has_symbols: bool,
    has_told_of_stripping: bool,
}

impl Matches {
    pub fn new(rules: &[Rule]) -> Self {
        Self {
            has_matched: vec![false; rules.len()],
            program: None,
            has_symbols: false,
            has_told_of_stripping: false,
        }
    }

    pub fn note_module(&mut self, module: &Module) {
        if module.is_executable {
            self.program = Some(module.name.clone());
        }
    }

    pub fn note_function(&mut self, rules: &[Rule], module: &Module, names: &[String]) {
        let library = rules::library_name(module);
        for (rule, has_matched) in rules.iter().zip(&mut self.has_matched) {
            *has_matched = *has_matched || rule.find(library, names).is_some();
        }
        let is_start = |name: &String| ["main", "_start", "main.main"].contains(&name.as_str());
        self.has_symbols |= module.is_executable && names.iter().any(is_start);
    }

    /// Warns, once, if a rule asks for the functions of a program that has no symbols.
    pub fn warn_if_stripped(&mut self, rules: &[Rule]) {
        let Some(program) = self.program.as_ref().filter(|_| !self.has_symbols) else {
            return;
        };
        if self.has_told_of_stripping {
            return;
        }
        let mut own = rules
            .iter()
            .zip(&self.has_matched)
            .filter(|(rule, _)| is_for_program(rule));
        let Some(first) = own.next() else { return };
        let exception = match *first.1 || own.any(|(_, has_matched)| *has_matched) {
            true => ", apart from those that it exports",
            false => "",
        };
        trtools_cli::warn(format_args!(
            "-u found no functions in {}, which is stripped{exception}; install its debug \
             symbols (Debian's PACKAGE-dbgsym), or build it without -s and strip; -u libc shows \
             its calls of the C library",
            one_line(program)
        ));
        self.has_told_of_stripping = true;
    }

    /// Names the rules that have found no function.
    pub fn warn_of_all(&mut self, rules: &[Rule]) {
        self.warn_if_stripped(rules);
        for (rule, has_matched) in rules.iter().zip(&self.has_matched) {
            let is_explained = self.has_told_of_stripping && is_for_program(rule);
            if let Some(wish) = rule.wish().filter(|_| !has_matched && !is_explained) {
                trtools_cli::warn(format_args!(
                    "-u {wish} matched no function; write libc:malloc, or a.out:main for the \
                     program's own; a stripped file names only the functions that it exports"
                ));
            }
        }
    }
}

fn is_for_program(rule: &Rule) -> bool {
    rule.wish().is_some() && rule.covers("a.out")
}
