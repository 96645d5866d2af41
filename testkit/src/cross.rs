//! Debian's cross compilers for MIPS, and the emulators that run what they build.

/// An ABI and byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// A short name.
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
    /// Those that have a C library.
    pub const HOSTED: [Self; 4] = [Self::O32, Self::O32EL, Self::N32, Self::N64];

    /// Those that `make test` installs no C library for.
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

    /// The command for one of the binutils.
    pub fn tool(self, name: &str) -> String {
        format!("{}-{name}", self.triple)
    }

    /// The words that go before a program to run it.
    pub fn runner(self) -> String {
        format!("{} -L /usr/{}", self.emulator, self.triple)
    }

    /// As [`have`](crate::have), for the emulator and this driver.
    pub fn have(self, driver: &str) -> bool {
        let commands = [self.compiler("gcc"), self.compiler(driver), self.runner()];
        (commands.iter()).all(|command| crate::have(command.split(' ').next().unwrap()))
    }
}

const MIPS64: &str = "mips64-linux-gnuabi64";
