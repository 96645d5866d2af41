//! Runs each program in `tests/cases/`, whose README explains their first lines.

#[path = "cases/builds.rs"]
mod builds;
#[path = "cases/linux.rs"]
mod linux;

use builds::Build;
use libtest_mimic::{Arguments, Trial};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use trtools_testkit::{Scratch, Trace, repository};

#[derive(Clone)]
struct Case {
    path: PathBuf,
    name: String,
    text: String,
    /// What `MANY` divides by.
    fewer_by: u64,
    lines: Vec<(String, String)>,
}

impl Case {
    fn load(path: &Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        let head = text.lines().map_while(|line| line.strip_prefix("// "));
        Self {
            path: path.into(),
            name: path.file_name().unwrap().to_str().unwrap().into(),
            lines: (head.filter_map(|line| line.split_once(':')))
                .map(|(key, value)| (key.into(), value.trim().into()))
                .collect(),
            text,
            fewer_by: 1,
        }
    }

    fn all(&self, key: &'static str) -> impl Iterator<Item = &str> {
        let lines = self.lines.iter();
        lines.filter(move |line| line.0 == key).map(|line| &*line.1)
    }

    fn number(&self, key: &'static str) -> Option<usize> {
        self.all(key).next().map(|value| value.parse().unwrap())
    }

    fn counts(&self, key: &'static str) -> Option<BTreeMap<String, u64>> {
        let pairs = self.all(key).next()?.split_whitespace();
        let pairs = pairs.map(|pair| pair.rsplit_once('=').unwrap());
        let value = |count: &str| match count.strip_prefix("MANY(") {
            Some(many) => many.trim_end_matches(')').parse::<u64>().unwrap() / self.fewer_by,
            None => count.parse().unwrap(),
        };
        Some(
            pairs
                .map(|(name, count)| (name.into(), value(count)))
                .collect(),
        )
    }

    fn suits(&self, build: Build) -> bool {
        let mut needs = self.all("only").flat_map(str::split_whitespace);
        let needs_library = self.text.contains("#include <") || self.name.ends_with(".cc");
        needs.all(|need| need.split('|').any(|choice| build.is(choice)))
            && !(build.is("musl") && self.name.ends_with(".cc"))
            && !(build.is("bare") && needs_library)
    }

    /// Builds `prog`, with trace points.
    fn build(&self, scratch: &Scratch, build: Build, driver: &str) {
        let flags = format!("{} {}", build.flags, self.all("flags").collect::<String>());
        let source = self.path.display();
        scratch
            .sh(format!(
                "trinsert --header trtools.h
                 {driver} {flags} -I. -S '{source}' -o plain.s
                 trinsert -f ordfile --grow plain.s traced.s
                 {driver} -c traced.s {}
                 {driver} traced.o {} {flags} -o prog",
                build.assembler_flags(),
                build.support(),
            ))
            .ok();
    }

    fn run(&self, build: Build) {
        let Some(driver) = build.driver(self.name.ends_with(".cc")) else {
            return;
        };
        let (scratch, prog) = (Scratch::new(), build.runner() + " ./prog");
        self.build(&scratch, build, &driver);
        let status = self.number("status").unwrap_or(0) as i32;
        scratch
            .sh(format!("ulimit -c 0; {prog}; exit"))
            .ends_with(status, "");
        let record = |recorder: &str, functions: &str| {
            scratch.write("funcfile", format!("{functions}\n!untraced_*\n"));
            let command = format!("ulimit -c 0; {recorder} ordfile funcfile out {prog}");
            scratch.sh(command).ends_with(status, " events, 0 lost");
            let printed = scratch.sh("trascii ordfile out").ok();
            assert_eq!(printed.stderr, "");
            printed.stdout
        };
        self.check_all(&record("tracex", "ALL"));
        // The ring differs only in the runtime, which a case's flags don't change.
        if build.flags == "-O2" {
            // The limit is for most functions, but must not enable those that are to stay untraced.
            self.check_all(&record("tracex --ring 32M --slower '[a-t]*=1000s'", "ALL"));
        }
        if build.is("x86_64") {
            self.check_all(&record("GLIBC_TUNABLES=glibc.pthread.rseq=0 tracex", "ALL"));
        }

        self.check_few(|names| record("tracex", &names.join("\n")));
    }

    /// Builds it with no trace points, and patches the functions that trinsert would have rewritten.
    fn run_patched(&self, build: Build) {
        let Some(driver) = build.driver(self.name.ends_with(".cc")) else {
            return;
        };
        let scratch = Scratch::new();
        let flags = format!("{} {}", build.flags, self.all("flags").collect::<String>());
        // Only the runtime can pause a recording.
        let runtime = match self.text.contains("trtools.h") {
            true => build.support(),
            false => String::new(),
        };
        let listing = scratch.sh(format!(
            "trinsert --header trtools.h
             {driver} {flags} -I. -c '{}' -o plain.o
             {driver} plain.o {runtime} {flags} -o prog
             nm --defined-only plain.o | awk '$2 ~ /^[TtWi]$/ && $3 !~ /^untraced_|^__cfi_|\\.cold|__part|\\.eh$|_GLOBAL__sub_[ID]_00/ {{ print $3 }}'",
            self.path.display()
        ));
        let status = self.number("status").unwrap_or(0) as i32;
        let record = |options: &str| {
            let command = format!("ulimit -c 0; tracex -v {options} -- ./prog");
            let said = scratch.sh(command).ends_with(status, " events, 0 lost");
            if said.stderr.contains(": 0 events") {
                return (String::new(), said.stderr);
            }
            let printed = scratch.sh("trascii trace").ok();
            assert_eq!(printed.stderr, "");
            (printed.stdout, said.stderr)
        };
        let rules = |names: &[&str]| -> String {
            names
                .iter()
                .map(|name| format!(" -P 'a.out:{name}'"))
                .collect()
        };
        let all = rules(&Vec::from_iter(listing.ok().stdout.lines()));
        let (text, said) = record(&all);
        let case = self.without_left_out(&said, build);
        // A function that is left out takes its threads' gaps with it.
        if case.lines != self.lines && self.number("gaps").is_some() {
            return;
        }
        case.check_all(&text);
        if build.flags == "-O2" {
            case.check_all(&record(&format!("{all} --ring 32M --slower '[a-t]*=1000s'")).0);
            case.check_few(|names| record(&rules(names)).0);
            let everything = "ulimit -c 0; tracex --patch ALL --syscalls=fast -- ./prog";
            scratch.sh(everything).ends_with(status, " events, 0 lost");
        }
    }

    /// What is still to be expected, given the functions that `tracex -v` says it left out.
    fn without_left_out(&self, said: &str, build: Build) -> Self {
        let lines = said.lines().filter_map(|it| {
            it.strip_prefix("tracex: left out ")?
                .split_once(" in prog: ")
        });
        let mut case = self.clone();
        for (name, reason) in lines {
            let is_allowed = self
                .all("unpatched")
                .flat_map(str::split_whitespace)
                .any(|it| it == name)
                || build.may_leave_out(reason);
            let is_named = |item: &str| item.rsplit_once('=').map_or(item, |it| it.0) == name;
            for (key, value) in &mut case.lines {
                let separator = if key == "stack" { ">" } else { " " };
                let kept = Vec::from_iter(value.split(separator).filter(|it| !is_named(it)))
                    .join(separator);
                assert!(is_allowed || kept == *value, "{said}");
                *value = kept;
            }
            case.lines
                .retain(|(key, value)| key != "depth" && (key != "stack" || !value.is_empty()));
        }
        case
    }

    /// `record` gives the trace of these functions alone.
    fn check_few(&self, record: impl Fn(&[&str]) -> String) {
        // Every other function, among those that are called at all.
        let calls = self.counts("calls").unwrap().into_iter();
        let mut few: BTreeMap<_, _> = calls.filter(|&(_, count)| count > 0).step_by(2).collect();
        let trace = Trace::parse(&record(&Vec::from_iter(few.keys().map(String::as_str))));
        let mut calls = trace.calls();
        calls.retain(|name, _| !name.contains("thunk"));
        few.retain(|_, count| *count > 0);
        assert_eq!(calls, few, "with only some functions enabled");
        self.check_pairing(&trace);
    }

    fn check_all(&self, text: &str) {
        let trace = Trace::parse(text);
        let calls = trace.calls();
        for (name, count) in self.counts("calls").unwrap() {
            assert_eq!(
                calls.get(&name).copied().unwrap_or(0),
                count,
                "calls of {name}"
            );
        }
        for (key, kind) in [("unwinds", "unwind"), ("tails", "tail")] {
            if let Some(expected) = self.counts(key) {
                assert_eq!(trace.count(kind), expected, "{key}");
            }
        }
        let unnumbered = trace.events.iter().filter(|event| event.call.is_none());
        let inherited = Trace {
            events: unnumbered.cloned().collect(),
        };
        assert_eq!(
            inherited.count("exit"),
            self.counts("inherited").unwrap_or_default()
        );
        if let Some(depth) = self.number("depth") {
            assert_eq!(
                trace.events.iter().map(|event| event.depth + 1).max(),
                Some(depth)
            );
        }
        self.check_owners(&trace, text);
        self.check_stacks(&trace);
        self.check_pairing(&trace);
    }

    fn check_owners(&self, trace: &Trace, text: &str) {
        let threads = text
            .lines()
            .filter_map(|line| line.strip_prefix("# thread "));
        let pids: HashMap<u32, u32> = threads
            .map(|line| line.split(' ').collect::<Vec<_>>())
            .map(|words| (words[0].parse().unwrap(), words[2].parse().unwrap()))
            .collect();
        for key in ["threads", "processes"] {
            for (name, count) in self.counts(key).unwrap_or_default() {
                let tids = trace
                    .events
                    .iter()
                    .filter(|e| e.function == name)
                    .map(|e| e.tid);
                let owners = tids.map(|tid| if key == "threads" { tid } else { pids[&tid] });
                assert_eq!(
                    owners.collect::<BTreeSet<_>>().len() as u64,
                    count,
                    "{key} of {name}"
                );
            }
        }
    }

    fn check_stacks(&self, trace: &Trace) {
        let mut unseen: Vec<Vec<&str>> =
            self.all("stack").map(|s| s.split('>').collect()).collect();
        let mut open: HashMap<u32, (Vec<Option<u64>>, Vec<&str>)> = HashMap::new();
        for event in &trace.events {
            if unseen.is_empty() {
                return;
            }
            let (calls, names) = open.entry(event.tid).or_default();
            if event.kind == "enter" {
                calls.push(event.call);
                names.push(&event.function);
                unseen.retain(|stack| !names.ends_with(stack));
            } else if let Some(at) = calls.iter().rposition(|&call| call == event.call) {
                calls.remove(at);
                names.remove(at);
            }
        }
        assert!(unseen.is_empty(), "stacks never seen: {unseen:?}");
    }

    fn check_pairing(&self, trace: &Trace) {
        assert!(trace.events.is_sorted_by(|a, b| a.time <= b.time));
        let gaps = trace
            .events
            .iter()
            .filter(|event| event.kind == "lost")
            .count();
        assert_eq!(gaps, self.number("gaps").unwrap_or(0));
        let mut open = HashMap::new();
        for event in &trace.events {
            let Some(call) = event.call else { continue };
            let identity = (&event.function, event.depth);
            if event.kind == "enter" {
                assert_eq!(open.insert(call, identity), None, "{event:?}");
            } else {
                assert_eq!(open.remove(&call), Some(identity), "{event:?}");
            }
        }
        assert!(gaps > 0 || open.is_empty(), "never ended: {open:?}");
    }
}

fn trial(case: Case, build: Build, is_patched: bool) -> Trial {
    let (how, run): (_, fn(&Case, Build)) = match is_patched {
        true => (" patched", Case::run_patched),
        false => ("", Case::run),
    };
    let name = format!("{}{how} {build}", case.name);
    named_trial(name, move || run(&case, build))
}

/// Runs `test` in a thread with the test's name, as Rust's own harness would,
/// because a skip is listed under its thread's name.
fn named_trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    let thread = std::thread::Builder::new().name(name.clone());
    Trial::test(name, move || {
        let outcome = thread.spawn(test)?.join();
        outcome.map_err(|panic| std::panic::resume_unwind(panic))
    })
}

fn main() {
    let folder = repository().join("tests/cases").read_dir().unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|end| end == "c" || end == "cc")
    });
    paths.sort();
    let cases = Vec::from_iter(paths.iter().map(|path| Case::load(path)));
    let mut trials = linux::trials(&cases);
    for case in cases {
        for build in builds::of(&case.name) {
            if case.suits(build) {
                let fewer_by = if build.is("mips") { 10 } else { 1 };
                let case = Case {
                    fewer_by,
                    ..case.clone()
                };
                if build.is_patched() {
                    trials.push(trial(case.clone(), build, true));
                }
                if case.all("patched").next().is_none() {
                    trials.push(trial(case, build, false));
                }
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
