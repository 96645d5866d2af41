//! The compilers, targets and flags that the cases are built with.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use trtools_testkit::{Board, Scratch, Target, have, newest_clang, repository};

/// The other compiler covers these levels for most cases.
const SPARE_LEVELS: [(&str, &str); 2] = [("clang", "-O0"), ("gcc", "-Os")];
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
    (
        "clang",
        "-O3 -g -fno-pie -no-pie -mbranches-within-32B-boundaries",
    ),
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

/// Likewise for MIPS, on [`MIPS_SAMPLES`].
const MIPS_VARIATIONS: [(Target, &str, &str); 14] = [
    (Target::O32, "gcc", "-O0 -g"),
    (
        Target::O32,
        "gcc",
        "-O2 -fno-pie -no-pie -static -fexceptions",
    ),
    (
        Target::O32,
        "gcc",
        "-O2 -fno-pie -no-pie -mplt -march=mips2 -mbranch-likely",
    ),
    (Target::O32EL, "gcc", "-Os -fPIC -mno-explicit-relocs"),
    (
        Target::O32EL,
        "gcc",
        "-O3 -g -fno-delayed-branch -mno-relax-pic-calls -mxgot",
    ),
    (Target::N32, "gcc", "-O2 -fno-pie -no-pie -mplt"),
    (Target::N64, "gcc", "-O2 -g -march=r4000 -mbranch-likely"),
    (
        Target::N64,
        "gcc",
        "-Os -fno-pie -static -ffunction-sections -Wl,--gc-sections",
    ),
    (Target::O32, "clang", "-O2 -g"),
    (Target::O32EL, "clang", "-O0 -fno-pie -no-pie"),
    (
        Target::O32EL,
        "clang",
        "-O2 -mllvm -mips-tail-calls -fno-integrated-as",
    ),
    (Target::N64, "clang", "-Os"),
    (Target::N64, "clang", "-O2 -g -fuse-ld=lld"),
    (
        Target::N64,
        "clang",
        "-O2 -fno-pie -static -mllvm -mips-tail-calls",
    ),
];
const MIPS_SAMPLES: [&str; 6] = [
    "ipa_ra.c",
    "jump_or_tail.c",
    "switch_red_zone.c",
    "tail_indirect.c",
    "tail_conditional.c",
    "throw_rethrow.cc",
];

/// One way to build a case.
#[derive(Clone, Copy)]
pub struct Build {
    /// `None` is this machine.
    target: Option<Target>,
    compiler: &'static str,
    /// What follows the compiler's name in its command, such as `-22`.
    version: &'static str,
    pub flags: &'static str,
}

/// The builds of the case with this name. With `EVERY_BUILD` set, every case gets every level
/// of optimisation from both compilers, every build for MIPS, and the default clang beside the newest.
pub fn of(case: &str) -> Vec<Build> {
    let every = std::env::var_os("EVERY_BUILD").is_some();
    let levels = ["gcc", "clang"].map(|cc| ["-O0", "-O2", "-Os"].map(|level| (cc, level)));
    let variations = VARIATIONS.into_iter().filter(|&(compiler, _)| {
        SAMPLES.contains(&case) || compiler == "musl-gcc" && MUSL_SAMPLES.contains(&case)
    });
    let is_sample = every || SAMPLES.contains(&case);
    let levels =
        (levels.concat().into_iter()).filter(|level| is_sample || !SPARE_LEVELS.contains(level));
    let native = levels
        .chain(variations)
        .map(|(cc, flags)| (None, cc, flags));

    let mut mips = Vec::from([Target::O32, Target::N64].map(|target| (target, "gcc", "-O2")));
    if every || MIPS_SAMPLES.contains(&case) {
        mips.extend([Target::O32EL, Target::N32].map(|target| (target, "gcc", "-O2")));
        // With these, exceptions are broken even without trace points.
        let breaks_cxx = |flags: &str| flags.contains("lld") || flags.contains("explicit-relocs");
        let suits = |&(.., flags): &(_, _, &str)| !(case.ends_with(".cc") && breaks_cxx(flags));
        mips.extend(MIPS_VARIATIONS.into_iter().filter(suits));
        // A static C library would itself call that case's replacements.
        mips.retain(|(.., flags)| !(case == "own_library.c" && flags.contains("-static")));
        for target in Target::BARE {
            mips.extend([(target, "gcc", "-O2"), (target, "clang", "-O2")]);
        }
    }
    let mips = mips
        .into_iter()
        .map(|(target, cc, flags)| (Some(target), cc, flags));
    let mut builds = Vec::new();
    for (target, compiler, flags) in native.chain(mips) {
        // Debian 12's assembler for MIPS can't take what the newest clang writes for exceptions.
        let needs_old_clang = target.is_some() && flags.contains("-fno-integrated-as");
        let newest = if compiler == "clang" && !needs_old_clang {
            newest_clang()
        } else {
            ""
        };
        let default = (every && !newest.is_empty()).then_some("");
        builds.extend([newest].into_iter().chain(default).map(|version| Build {
            target,
            compiler,
            version,
            flags,
        }));
    }
    builds
}

impl Build {
    /// The one build that a board runs.
    pub fn on(board: Board) -> Self {
        Self {
            target: Some(board.target),
            compiler: "gcc",
            version: "",
            flags: "-O2",
        }
    }

    /// Whether a word of a case's `only:` line holds.
    pub fn is(self, word: &str) -> bool {
        let is_bare = self
            .target
            .is_some_and(|target| Target::BARE.contains(&target));
        match word {
            "x86_64" => self.target.is_none(),
            "mips" => self.target.is_some(),
            "gcc" | "clang" => self.compiler.ends_with(word),
            "newest" => self.compiler != "clang" || self.version == newest_clang(),
            "musl" => self.compiler == "musl-gcc",
            "bare" => is_bare,
            "glibc" => !is_bare && !self.is("musl"),
            "fpu" => self
                .target
                .is_none_or(|target| !target.name.ends_with("soft")),
            _ => panic!("only: {word}"),
        }
    }

    /// Whether it is patched too. Without `EVERY_BUILD`, `-O0` and `-Os` have one compiler each.
    pub fn is_patched(self) -> bool {
        let is_spare = SPARE_LEVELS.contains(&(self.compiler, self.flags));
        self.is("x86_64") && (!is_spare || std::env::var_os("EVERY_BUILD").is_some())
    }

    /// Whether `--patch` may leave out one of its functions for this reason.
    pub fn may_leave_out(self, reason: &str) -> bool {
        let has = |flag| self.flags.contains(flag);
        // In these, a function of one byte may have no padding after it.
        let is_cramped = has("-Os") || has("-Oz") || has("-O1") || self.is("musl");
        has("-fbasic-block-sections")
            || is_cramped && reason.contains("no room")
            || has("-mcmodel=large") && reason.contains("computed jump")
    }

    /// The compiler's command, if it is installed.
    pub fn driver(self, for_cxx: bool) -> Option<String> {
        let driver = match (self.compiler, for_cxx) {
            ("gcc", true) => "g++",
            ("clang", true) => "clang++",
            (compiler, _) => compiler,
        };
        let driver = format!("{driver}{}", self.version);
        match self.target {
            Some(target) => target.have(&driver).then(|| target.compiler(&driver)),
            None => have(&driver).then_some(driver),
        }
    }

    pub fn runner(self) -> String {
        self.target.map(Target::runner).unwrap_or_default()
    }

    pub fn assembler_flags(self) -> String {
        let chooses = |flag: &&str| {
            ["-fno-integrated-as", "-fno-pie", "-fPIC", "-mxgot"].contains(flag)
                || flag.starts_with("-march")
                || flag.starts_with("-mbranches")
        };
        self.flags
            .split(' ')
            .filter(chooses)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// What else to link: the runtime, which is built once for each compiler and target.
    pub fn support(self) -> String {
        static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let folder = Scratch::at(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("runtimes"));
        let name = format!(
            "{}{}-{}",
            self.compiler,
            self.version,
            self.target.map_or("native", |target| target.name)
        );
        let (driver, start) = (
            self.driver(false).unwrap(),
            repository().join("tests/cases/bare/start.c"),
        );
        let mut built = BUILT
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        if !built.contains(&name) {
            folder
                .sh(format!("trinsert --runtime {name}.o -- {driver}"))
                .ok();
            if self.is("bare") {
                folder
                    .sh(format!(
                        "{driver} -O -c '{}' -o {name}-start.o",
                        start.display()
                    ))
                    .ok();
            }
            built.insert(name.clone());
        }
        let path = folder.path(name).display().to_string();
        match self.is("bare") {
            true => format!("'{path}.o' '{path}-start.o' -nostdlib -static -Wl,--fatal-warnings"),
            false => format!("'{path}.o'"),
        }
    }
}

impl std::fmt::Display for Build {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Some(target) = self.target {
            write!(formatter, "mips-{} ", target.name)?;
        }
        write!(
            formatter,
            "{}{} {}",
            self.compiler, self.version, self.flags
        )
    }
}
