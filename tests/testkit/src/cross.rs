//! Debian's cross compilers for MIPS, and the emulators that run what they build.

use crate::Scratch;

/// An ABI and byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its short name, as the names of tests show it.
    pub name: &'static str,
    triple: &'static str,
    flags: &'static str,
    emulator: &'static str,
}

impl Target {
    /// o32, big-endian.
    pub const O32: Self = Self::new("o32", "mips-linux-gnu", "", "qemu-mips");
    /// o32, little-endian.
    pub const O32EL: Self = Self::new("o32el", "mipsel-linux-gnu", "", "qemu-mipsel");
    /// n32, big-endian.
    pub const N32: Self = Self::new(
        "n32",
        MIPS64,
        " -mabi=n32",
        "qemu-mipsn32 -cpu MIPS64R2-generic",
    );
    /// n64, big-endian.
    pub const N64: Self = Self::new("n64", MIPS64, "", "qemu-mips64 -cpu MIPS64R2-generic");
    /// The targets that have a C library.
    pub const HOSTED: [Self; 4] = [Self::O32, Self::O32EL, Self::N32, Self::N64];

    // These are for the boards, and never run under qemu-user.
    pub(crate) const O32_R6: Self = Self::new("o32-r6-linux", MIPS64R6, " -mabi=32", "");
    pub(crate) const N32_R6: Self = Self::new("n32-r6-linux", MIPS64R6, " -mabi=n32", "");
    pub(crate) const N64_R6: Self = Self::new("n64-r6-linux", MIPS64R6, "", "");
    pub(crate) const O32EL_R6: Self = Self::new("o32el-r6-linux", MIPS64R6EL, " -mabi=32", "");
    pub(crate) const N32EL_R6: Self = Self::new("n32el-r6-linux", MIPS64R6EL, " -mabi=n32", "");
    pub(crate) const N64EL_R6: Self = Self::new("n64el-r6-linux", MIPS64R6EL, "", "");

    /// The targets for which `make test` installs no C library.
    pub const BARE: [Self; 6] = [
        Self::new(
            "o32-soft",
            "mips-linux-gnu",
            " -msoft-float",
            "qemu-mips -cpu 24Kc",
        ),
        Self::new(
            "o32-r6",
            "mipsel-linux-gnu",
            " -march=mips32r6",
            "qemu-mipsel -cpu mips32r6-generic",
        ),
        Self::new("n32el", MIPS64, " -EL -mabi=n32", "qemu-mipsn32el"),
        Self::new("n64el", MIPS64, " -EL", "qemu-mips64el"),
        Self::new(
            "n64-r6",
            MIPS64,
            " -march=mips64r6",
            "qemu-mips64 -cpu I6400",
        ),
        Self::new(
            "n64-mips3",
            MIPS64,
            " -march=mips3",
            "qemu-mips64 -cpu R4000",
        ),
    ];

    const fn new(
        name: &'static str,
        triple: &'static str,
        flags: &'static str,
        emulator: &'static str,
    ) -> Self {
        Self {
            name,
            triple,
            flags,
            emulator,
        }
    }

    /// The command for `gcc`, `g++`, `clang` or `clang++`, with the target's flags.
    pub fn compiler(self, driver: &str) -> String {
        let Self { triple, flags, .. } = self;
        match driver.starts_with("clang") {
            true => format!("{driver} --target={triple}{flags}"),
            false => format!("{triple}-{driver}{flags}"),
        }
    }

    /// Whether its addresses have 64 bits.
    pub fn is_wide(self) -> bool {
        self.name.starts_with("n64")
    }

    /// The command for one of the binutils.
    pub fn tool(self, name: &str) -> String {
        format!("{}-{name}", self.triple)
    }

    /// The words that go before a program to run it.
    pub fn runner(self) -> String {
        format!("{} -L /usr/{}", self.emulator, self.triple)
    }

    /// How many guest instructions `program` runs, by the emulator's log of them.
    /// `before` is put in front of the emulator's command, for instance to run it under `tracex`.
    pub fn instructions(self, scratch: &Scratch, before: &str, program: &str) -> u64 {
        let runner = self.runner();
        let command =
            format!("{before} {runner} -singlestep -d exec,nochain -D >(grep -c ^Trace) {program}");
        scratch
            .sh(format!("({command}) | cat"))
            .ok()
            .stdout
            .trim()
            .parse()
            .unwrap()
    }

    /// The instructions that each further call of an empty function takes. `compiler`
    /// builds `dev/bench/c/empty.c`, and `before` is as for [`Self::instructions`].
    pub fn instructions_a_call(self, scratch: &Scratch, compiler: &str, before: &str) -> f64 {
        const CALLS: u64 = 400;
        let source = crate::repository().join("dev/bench/c/empty.c");
        scratch
            .sh(format!(
                "{compiler} -O2 -static -pthread '{}' -o empty",
                source.display()
            ))
            .ok();
        let [fewer, more] = [CALLS, 2 * CALLS]
            .map(|calls| self.instructions(scratch, before, &format!("./empty 1 {calls}")));
        // The result is rounded because start-up differs by a few instructions from run to run.
        ((more as f64 - fewer as f64) / CALLS as f64).round()
    }

    /// Whether the emulator, the target's gcc and `driver` are all installed.
    /// If one is missing, the test is skipped as by [`have`](crate::have).
    pub fn have(self, driver: &str) -> bool {
        let commands = [self.compiler("gcc"), self.compiler(driver), self.runner()];
        let mut programs = commands.iter().filter_map(|it| it.split(' ').next());
        programs.all(|program| program.is_empty() || crate::have(program))
    }
}

const MIPS64: &str = "mips64-linux-gnuabi64";
const MIPS64R6: &str = "mipsisa64r6-linux-gnuabi64";
const MIPS64R6EL: &str = "mipsisa64r6el-linux-gnuabi64";
