//! Runs each program in `tests/cases/`, whose README explains their first lines.

use libtest_mimic::{Arguments, Trial};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use trtools_testkit::{Scratch, Trace, have, repository};

/// Flags that change how functions begin and end. Each is tried on [`SAMPLES`].
const VARIATIONS: [(&str, &str); 19] = [
    ("gcc", "-O1 -g -fno-pie -no-pie"),
    ("gcc", "-O3 -g -fPIC -fno-plt -fno-semantic-interposition"),
    (
        "gcc",
        "-O2 -static -fstack-protector-all -fstack-clash-protection",
    ),
    (
        "gcc",
        "-O2 -static-pie -fno-omit-frame-pointer -fzero-call-used-regs=all",
    ),
    (
        "gcc",
        "-O2 -fno-asynchronous-unwind-tables -fpatchable-function-entry=5",
    ),
    ("gcc", "-O2 -mcmodel=large"),
    ("gcc", "-O2 -mharden-sls=all -mtune=k8 -fcf-protection"),
    (
        "gcc",
        "-O2 -mindirect-branch=thunk -mindirect-branch-cs-prefix -mfunction-return=thunk",
    ),
    ("gcc", "-O2 -fsanitize=undefined --coverage -pg -mfentry"),
    (
        "gcc",
        "-O2 -ffunction-sections -Wl,--gc-sections -fuse-ld=mold",
    ),
    (
        "gcc",
        "-O2 -ffunction-sections -Wl,--gc-sections,--icf=safe -fuse-ld=gold",
    ),
    ("clang", "-O3 -g -fno-pie -no-pie"),
    ("clang", "-O2 -g -fPIC -fno-plt -fno-semantic-interposition"),
    (
        "clang",
        "-Oz -fno-verbose-asm -fno-asynchronous-unwind-tables",
    ),
    ("clang", "-O2 -fbasic-block-sections=all"),
    ("clang", "-O2 -fno-integrated-as -static"),
    (
        "clang",
        "-O2 -ffunction-sections -Wl,--gc-sections -fuse-ld=lld",
    ),
    ("musl-gcc", "-O2"),
    ("musl-gcc", "-O2 -static"),
];
const SAMPLES: [&str; 9] = [
    "alias_weak.cc",
    "cold_partition.c",
    "jump_or_tail.c",
    "longjmp_out.c",
    "switch_red_zone.c",
    "tail_conditional.c",
    "tail_indirect.c",
    "throw_rethrow.cc",
    "paused.c",
];
/// musl has no rseq area, and its own threads and start-up.
const MUSL_SAMPLES: [&str; 6] = [
    "children_any_route.c",
    "errno_kept.c",
    "fork_clone.c",
    "signal_storm.c",
    "thread_migrate.c",
    "vfork_busy.c",
];

struct Case {
    path: PathBuf,
    name: String,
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
        Some(
            pairs
                .map(|(name, count)| (name.into(), count.parse().unwrap()))
                .collect(),
        )
    }

    fn suits(&self, compiler: &str) -> bool {
        let library = if compiler == "musl-gcc" {
            "musl"
        } else {
            "glibc"
        };
        let mut needs = self.all("only").flat_map(str::split_whitespace);
        needs.all(|need| need == "x86_64" || need == library || compiler.ends_with(need))
            && !(library == "musl" && self.name.ends_with(".cc"))
    }

    fn run(&self, compiler: &str, flags: &str) {
        let driver = match (compiler, self.name.ends_with(".cc")) {
            ("gcc", true) => "g++",
            ("clang", true) => "clang++",
            _ => compiler,
        };
        if !have(driver) {
            return;
        }
        let scratch = Scratch::new();
        let cc = format!("{driver} {flags} {}", self.all("flags").collect::<String>());
        let (source, runtime) = (self.path.display(), runtime(compiler));
        scratch
            .sh(format!(
                "trinsert --header trtools.h
                 {cc} -I. -S '{source}' -o plain.s
                 trinsert -f ordfile --grow plain.s traced.s
                 {driver} -c traced.s {}
                 {driver} traced.o '{}' {} -o prog",
                if flags.contains("-fno-integrated-as") {
                    "-fno-integrated-as"
                } else {
                    ""
                },
                runtime.display(),
                &cc[driver.len()..],
            ))
            .ok();
        let status = self.number("status").unwrap_or(0) as i32;
        scratch.sh("ulimit -c 0; ./prog; exit").fails(status, "");
        let record = |environment: &str, functions: &str| {
            scratch.write("funcfile", format!("{functions}\n!untraced_*\n"));
            let command = format!("ulimit -c 0; {environment} tracex ordfile funcfile out ./prog");
            scratch.sh(command).fails(status, " events, 0 lost");
            let printed = scratch.sh("trascii ordfile out").ok();
            assert_eq!(printed.stderr, "");
            printed.stdout
        };
        self.check_all(&record("", "ALL"));
        self.check_all(&record("GLIBC_TUNABLES=glibc.pthread.rseq=0", "ALL"));

        // Every other function, among those that are called at all.
        let calls = self.counts("calls").unwrap().into_iter();
        let mut few: BTreeMap<_, _> = calls.filter(|&(_, count)| count > 0).step_by(2).collect();
        let trace = Trace::parse(&record(
            "",
            &few.keys().cloned().collect::<Vec<_>>().join("\n"),
        ));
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
        let mut inherited = trace.clone();
        inherited.events.retain(|event| event.call.is_none());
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

/// Built once for each compiler.
fn runtime(compiler: &str) -> PathBuf {
    static BUILT: OnceLock<Mutex<BTreeSet<String>>> = OnceLock::new();
    let folder = Scratch::at(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("runtimes"));
    let mut built = BUILT.get_or_init(Mutex::default).lock().unwrap();
    if built.insert(compiler.into()) {
        folder
            .sh(format!("trinsert --runtime {compiler}.o -- {compiler}"))
            .ok();
    }
    folder.path(format!("{compiler}.o"))
}

fn main() {
    let folder = repository().join("tests/cases").read_dir().unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|end| end == "c" || end == "cc")
    });
    paths.sort();
    let mut trials = Vec::new();
    for case in paths.iter().map(|path| Arc::new(Case::load(path))) {
        let levels = ["gcc", "clang"].map(|cc| ["-O0", "-O2", "-Os"].map(|level| (cc, level)));
        let variations = VARIATIONS.into_iter().filter(|&(compiler, _)| {
            SAMPLES.contains(&&*case.name)
                || compiler == "musl-gcc" && MUSL_SAMPLES.contains(&&*case.name)
        });
        for (compiler, flags) in levels.concat().into_iter().chain(variations) {
            if case.suits(compiler) {
                let case = case.clone();
                trials.push(Trial::test(
                    format!("{} {compiler} {flags}", case.name),
                    move || {
                        case.run(compiler, flags);
                        Ok(())
                    },
                ));
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
