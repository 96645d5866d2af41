//! Matches a script's descriptions with functions, system calls and timed probes.

mod methods;
mod offsets;
mod statics;

use crate::family::Family;
use crate::profiles::Profiles;
use crate::ticks::Ticks;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use trtools_dlang::{Description, Probe, ProbeId, Program, Session};
use trtools_format::demangle::qualified_name;
use trtools_format::pattern::nearest;
use trtools_probe::probes::{Choice, Chooser, Code, Module, StaticProbe};
use trtools_probe::{Call, Needs, Syscalls, syscalls};

const ALL_STATIC_PROBES: &str = "*$target:::";

/// The system calls that a program has probes on, or needs the errors of.
pub fn wanted_syscalls(program: &Program) -> Syscalls {
    if program.reads_errno_in_functions() {
        return Syscalls::All;
    }
    let descriptions = Vec::from_iter(program.descriptions().iter().filter(|it| it.is_syscall()));
    let is_wanted = |name| descriptions.iter().any(|it| it.matches_function(name));
    let wanted = syscalls::all().iter().filter(|call| is_wanted(call.name));
    match BTreeSet::from_iter(wanted.map(|call| u64::from(call.number))) {
        numbers if numbers.is_empty() => Syscalls::None,
        numbers => Syscalls::Only(numbers),
    }
}

/// A session, and what its descriptions have matched.
pub struct Matcher {
    pub session: Session,
    pub ticks: Ticks,
    pub profiles: Profiles,
    pub family: Family,
    /// The probes that are static ones.
    pub static_tags: FxHashSet<u32>,
    methods: methods::Methods,
    /// The probes on each system call's entry and return.
    syscalls: FxHashMap<u32, Choice>,
    target: u32,
    /// Set for `-l`, which lists the probes without setting breakpoints.
    only_lists: bool,
    /// Whether any description names one instruction.
    has_offsets: bool,
    /// For each description, its probes.
    matched: Vec<FxHashSet<ProbeId>>,
    /// For each description, the modules that it has matched.
    matched_modules: Vec<BTreeSet<String>>,
    modules: BTreeSet<String>,
    /// The names of the static probes that have been seen, by provider.
    static_probes: BTreeMap<String, BTreeSet<String>>,
    /// Function names to suggest for a misspelt one. They are gathered until `check` has run.
    known_functions: Option<Vec<String>>,
}

impl Matcher {
    pub fn new(program: Program, target: u32, only_lists: bool) -> Self {
        let count = program.descriptions().len();
        let mut matcher = Self {
            has_offsets: (program.descriptions().iter()).any(|it| it.instruction().is_some()),
            session: Session::new(program, target),
            ticks: Ticks::default(),
            profiles: Profiles::default(),
            family: Family::default(),
            static_tags: FxHashSet::default(),
            methods: methods::Methods::default(),
            syscalls: FxHashMap::default(),
            target,
            only_lists,
            matched: vec![FxHashSet::default(); count],
            matched_modules: vec![BTreeSet::new(); count],
            modules: BTreeSet::new(),
            static_probes: BTreeMap::new(),
            known_functions: Some(Vec::new()),
        };
        for (probe, period) in matcher.enable_timed(Description::tick) {
            matcher.ticks.add(probe, period);
        }
        for (probe, period) in matcher.enable_timed(Description::profile) {
            matcher.profiles.add(probe, period);
        }
        matcher.enable_syscalls();
        matcher
    }

    fn descriptions(&self) -> &[Description] {
        self.session.program().descriptions()
    }

    fn select(&self, test: impl Fn(&Description) -> bool) -> Vec<usize> {
        let descriptions = self.descriptions();
        Vec::from_iter((0..descriptions.len()).filter(|&index| test(&descriptions[index])))
    }

    fn enable(&mut self, probe: Probe, descriptions: &[usize]) -> ProbeId {
        let id = self.session.enable(probe, descriptions);
        for &index in descriptions {
            self.matched[index].insert(id);
        }
        id
    }

    /// Enables the function's `entry` and `return`, for those descriptions that name each.
    fn enable_pair(&mut self, [provider, module, function]: [&str; 3], among: &[usize]) -> Choice {
        let [entry, exit] = ["entry", "return"].map(|name| {
            let mut descriptions = among.to_vec();
            descriptions.retain(|&index| self.descriptions()[index].matches_name(name));
            let probe = Probe {
                provider: provider.into(),
                module: module.into(),
                function: function.into(),
                name: name.into(),
            };
            (!descriptions.is_empty()).then(|| self.enable(probe, &descriptions).0)
        });
        Choice { entry, exit }
    }

    /// Enables the probes of one kind, `tick-N` or `profile-N`, and gives each one's period.
    fn enable_timed(
        &mut self,
        kind: fn(&Description) -> Option<(Probe, Duration)>,
    ) -> Vec<(ProbeId, Duration)> {
        let named = Vec::from_iter(self.descriptions().iter().filter_map(kind));
        let enable = |(probe, period)| {
            let descriptions = self.select(|it| kind(it).is_some_and(|(other, _)| other == probe));
            (self.enable(probe, &descriptions), period)
        };
        named.into_iter().map(enable).collect()
    }

    fn enable_syscalls(&mut self) {
        let of_syscalls = self.select(Description::is_syscall);
        for call in syscalls::all() {
            let mut descriptions = of_syscalls.clone();
            descriptions.retain(|&index| self.descriptions()[index].matches_function(call.name));
            let choice = self.enable_pair(["syscall", "", call.name], &descriptions);
            self.syscalls.insert(call.number, choice);
        }
    }

    pub fn probes_of(&self, call: &Call) -> Choice {
        syscalls::of(call).map_or(Choice::default(), |known| self.syscalls[&known.number])
    }

    /// How many probes the descriptions of one script or `-n` have matched.
    pub fn count(&self, source: usize) -> usize {
        let special = |it: &Description| {
            let names = ["BEGIN", "END", "ERROR"].into_iter();
            names
                .filter(|name| it.is_special() && it.matches_name(name))
                .count()
        };
        (self.descriptions().iter().zip(&self.matched))
            .filter(|(description, _)| description.source == source)
            .map(|(description, probes)| special(description) + probes.len())
            .sum()
    }

    /// Fails at the first description that has matched nothing, unless that is allowed.
    pub fn check(&mut self) -> Result<(), trtools_dlang::Error> {
        let functions = self.known_functions.take().unwrap_or_default();
        let program = self.session.program();
        // A plain `-l` asks for all static probes, of which there may be none.
        let is_needed = |it: &Description| {
            !(it.is_special() || self.only_lists && it.to_string() == ALL_STATIC_PROBES)
        };
        let mut all = self.descriptions().iter().enumerate();
        match all.find(|&(index, it)| self.matched[index].is_empty() && is_needed(it)) {
            Some((index, description)) if !program.options().allow_unmatched => {
                let reason = self.why_unmatched(index, &functions);
                let message = format!("{description} does not match any probes: {reason}");
                Err(program.error_at(index, &message))
            }
            _ => Ok(()),
        }
    }

    fn why_unmatched(&self, index: usize, functions: &[String]) -> String {
        let description = &self.descriptions()[index];
        let hint = |names: Vec<&str>| {
            (description.function_literal()).map_or(String::new(), |name| nearest(name, &names))
        };
        if description.process(self.target).is_none() {
            let hint = hint(syscalls::all().iter().map(|call| call.name).collect());
            format!("it is no system call, and a function needs pid$target as its provider{hint}")
        } else if self.matched_modules[index].is_empty() {
            let modules = abridged(self.modules.iter());
            format!("the modules are {modules}; for one that is loaded later, add -Z")
        } else if description.instruction().is_some() {
            "no such function has an instruction that begins there; `objdump -d` shows them".into()
        } else if description.is_static() {
            self.why_no_static_probe(description)
        } else {
            let modules = abridged(self.matched_modules[index].iter());
            let hint = hint(functions.iter().map(String::as_str).collect());
            format!(
                "no such function is in {modules}; it may be inlined or stripped, \
                 or be loaded later (add -Z){hint}"
            )
        }
    }

    fn select_for_module(&self, pid: u32, module: &Module) -> Vec<usize> {
        let founder = self.family.founder_of(pid);
        self.select(|it| {
            it.process(self.target) == Some(founder)
                && it.matches_module(&module.name, module.is_executable)
        })
    }

    /// Those of the descriptions `among` that match a function with these names, and the names
    /// of the module and function for its probes.
    fn match_function<'a>(
        &self,
        mut among: Vec<usize>,
        module: &'a Module,
        names: &'a [String],
    ) -> Option<(Vec<usize>, [&'a str; 2])> {
        if among.is_empty() {
            return None;
        }
        let descriptions = self.descriptions();
        // C++ and Rust functions also go by their names in the source.
        let readable = Vec::from_iter(names.iter().map(|name| qualified_name(name)));
        let alias_for = |description: &Description| {
            (0..names.len()).find(|&alias| {
                description.matches_function(&names[alias])
                    || readable[alias]
                        .as_ref()
                        .is_some_and(|it| description.matches_function(it))
            })
        };
        among.retain(|&index| alias_for(&descriptions[index]).is_some());
        let matches = || among.iter().map(|&index| &descriptions[index]);
        // Prefer the alias that the script spells out, since it may compare `probefunc` with that.
        let rank = |it: &Description| (it.function_literal().is_none(), alias_for(it));
        let alias = matches().map(rank).min()?.1?;
        let module = match matches().any(|it| it.module_literal() == Some("a.out")) {
            true => "a.out",
            false => &module.name,
        };
        Some((among, [module, &names[alias]]))
    }
}

/// The first few names, with commas between them.
fn abridged<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 12;
    let more = (names.len() > SHOWN).then_some("...");
    Vec::from_iter(names.take(SHOWN).map(String::as_str).chain(more)).join(", ")
}

impl Chooser for Matcher {
    fn needs(&mut self, tag: u32) -> Result<Needs, String> {
        self.needs_of(tag)
    }

    fn note_method(&mut self, tag: u32, method: Result<(), &str>) {
        self.tell_method(tag, method);
    }

    fn wants_process(&mut self, pid: u32) -> bool {
        let founder = self.family.founder_of(pid);
        (self.descriptions().iter()).any(|it| it.process(self.target) == Some(founder))
    }

    fn wants_module(&mut self, pid: u32, module: &Module) -> bool {
        let descriptions = self.select_for_module(pid, module);
        self.modules.insert(module.name.clone());
        for &index in &descriptions {
            self.matched_modules[index].insert(module.name.clone());
        }
        !descriptions.is_empty()
    }

    fn choose(&mut self, pid: u32, module: &Module, names: &[String]) -> Choice {
        if let Some(known) = &mut self.known_functions {
            known.push(names[0].clone());
        }
        let mut among = self.select_for_module(pid, module);
        let is_for_calls = |it: &Description| !it.is_static() && it.instruction().is_none();
        among.retain(|&index| is_for_calls(&self.descriptions()[index]));
        let Some((matching, [module, function])) = self.match_function(among, module, names) else {
            return Choice::default();
        };
        let provider = format!("pid{}", self.family.founder_of(pid));
        let choice = self.enable_pair([&provider, module, function], &matching);
        if self.only_lists {
            return Choice::default();
        }
        [choice.entry, choice.exit]
            .into_iter()
            .flatten()
            .for_each(|tag| self.tell_if_settled(tag));
        choice
    }

    fn choose_static(
        &mut self,
        pid: u32,
        module: &Module,
        names: &[String],
        probe: &StaticProbe,
    ) -> Option<u32> {
        let id = self.enable_static(pid, module, names, probe)?;
        self.static_tags.insert(id.0);
        (!self.only_lists).then_some(id.0).inspect(|&tag| {
            self.tell_method(tag, Err("it is a static probe"));
        })
    }

    fn choose_instructions(&mut self, pid: u32, module: &Module, code: &Code) -> Vec<(u64, u32)> {
        let mut chosen = self.enable_instructions(pid, module, code);
        chosen.retain(|_| !self.only_lists);
        for &(_, tag) in &chosen {
            self.tell_method(tag, Err("it is on a single instruction"));
        }
        chosen
    }

    fn sampling_period(&mut self, pid: u32) -> Option<Duration> {
        let is_wanted = self.family.founder_of(pid) == self.target && !self.only_lists;
        self.profiles.period().filter(|_| is_wanted)
    }
}
