//! A real Linux on QEMU's Malta board, with no network. `tests/mips_linux` has its kernels and its first process.

use crate::scratch::tools_folder;
use crate::{Outcome, Run, Scratch, Target, Trace, have, repository};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

const SOURCES: &str = "/usr/src/linux-source-6.1.tar.xz";
/// Linux gets the first half of the memory, and the results go in the second.
const HALF_OF_MEMORY: u64 = 256 << 20;
/// Where the board has its memory.
const MEMORY_AT: u64 = 0x8000_0000;

/// How the guest's time passes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// It is the host's, and the board has all its CPUs.
    Real,
    /// There is one CPU, and each instruction takes [`Board::NANOSECONDS_AN_INSTRUCTION`].
    Counted,
}

/// A kernel, and the QEMU that runs it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Machine {
    kernel: &'static str,
    emulator: &'static str,
    processor: &'static str,
    cpus: u32,
    arguments: &'static str,
}

const BIG_R6: Machine = Machine {
    kernel: "big-r6",
    emulator: "qemu-system-mips64",
    processor: "I6400",
    cpus: 2,
    // The two cycle counters differ on a busy host, so they would make a poor clock.
    arguments: "clocksource=GIC",
};
const LITTLE_R6: Machine = Machine {
    kernel: "little-r6",
    emulator: "qemu-system-mips64el",
    ..BIG_R6
};
const LITTLE_R2: Machine = Machine {
    kernel: "little-r2",
    emulator: "qemu-system-mipsel",
    // QEMU's older processors lack the thread pointer's register. This one differs from release 2 in its NaNs.
    processor: "P5600",
    cpus: 1,
    arguments: "ieee754=relaxed",
};

/// An ABI and byte order, and a machine for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Board {
    /// What its programs are built for.
    pub target: Target,
    machine: Machine,
}

impl Board {
    /// The length of an instruction at [`Pace::Counted`].
    pub const NANOSECONDS_AN_INSTRUCTION: u32 = 128;

    /// The one that `make test` boots.
    pub const USUAL: Self = Self::new(Target::O32_R6, BIG_R6);
    /// Those that only `make test-mips-linux` boots.
    pub const OTHERS: [Self; 6] = [
        Self::new(Target::N32_R6, BIG_R6),
        Self::new(Target::N64_R6, BIG_R6),
        Self::new(Target::O32EL_R6, LITTLE_R6),
        Self::new(Target::N32EL_R6, LITTLE_R6),
        Self::new(Target::N64EL_R6, LITTLE_R6),
        Self::new(Target::O32EL, LITTLE_R2),
    ];

    const fn new(target: Target, machine: Machine) -> Self {
        Self { target, machine }
    }

    /// How many CPUs it has at [`Pace::Real`].
    pub fn cpus(self) -> u32 {
        self.machine.cpus
    }

    /// Whether all that it needs is installed. If not, the test is skipped as by [`have`].
    pub fn have(self) -> bool {
        let gcc = self.target.tool("gcc");
        let for_kernel = [SOURCES, "mips64-linux-gnuabi64-gcc", "flex", "bison", "bc"];
        let tools = [self.machine.emulator, &gcc, "busybox"];
        tools.into_iter().chain(for_kernel).all(have)
    }

    /// Boots it with the folder `work` as `/work`, to which it adds `trcollect`. Each job is a name and
    /// a command's words, and runs in `/results`. That folder is then copied to `results`.
    pub fn run(self, scratch: &Scratch, pace: Pace, jobs: &[(impl AsRef<str>, impl AsRef<str>)]) {
        let line = |(name, command): (&str, &str)| format!("{name} {command}\n");
        let lines = jobs.iter().map(|it| line((it.0.as_ref(), it.1.as_ref())));
        scratch.write("work/jobs", lines.collect::<String>());
        self.pack(scratch);
        let Machine {
            emulator,
            processor,
            cpus,
            arguments,
            ..
        } = self.machine;
        let shift = Self::NANOSECONDS_AN_INSTRUCTION.ilog2();
        let (pace, idling) = match pace {
            Pace::Real => (format!("-smp {cpus}"), ""),
            // QEMU 7.2 hangs if it skips the time in which a MIPS processor sleeps.
            Pace::Counted => (
                format!("-rtc clock=vm -icount shift={shift},sleep=off"),
                "nowait",
            ),
        };
        let (kernel, memory) = (self.kernel(), 2 * HALF_OF_MEMORY);
        let console = scratch.sh(format!(
            "rm -f memory
             {emulator} -M malta,memory-backend=all -m {memory}B -cpu {processor} {pace} \
               -object memory-backend-file,id=all,size={memory},mem-path=memory,share=on \
               -nodefaults -nic none -display none -serial stdio -no-reboot -kernel '{}' -initrd initrd \
               -append 'console=ttyS0 quiet panic=-1 mem={HALF_OF_MEMORY} {arguments} {idling} LD_LIBRARY_PATH=/lib'",
            kernel.display()
        ));
        let console = console.ok().stdout;
        assert!(unpack(scratch).is_some(), "no results:\n{console}");
    }

    fn kernel(self) -> PathBuf {
        let folder = tools_folder().with_file_name("mips-kernels");
        let mut script = std::process::Command::new(repository().join("tests/mips_linux/kernel"));
        script.arg(self.machine.kernel).arg(&folder);
        script.run_within(Duration::from_secs(3600)).ok();
        folder.join(self.machine.kernel)
    }

    fn pack(self, scratch: &Scratch) {
        let (gcc, readelf) = (self.target.compiler("gcc"), self.target.tool("readelf"));
        let init = repository().join("tests/mips_linux/init.c");
        let script = format!(
            "rm -rf root results; mkdir -p root/{{lib,proc,sys,dev,results}}
             [ -f work/trcollect ] || trinsert --collector work/trcollect -- {gcc} -Wall -Wextra -Werror
             {gcc} -DRESULTS_AT={}LL -DRESULTS_BYTES={HALF_OF_MEMORY} '{}' -o root/init
             cp -al work root/
             loader=$({readelf} -l root/init | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p')
             install -D \"/usr/$({gcc} -dumpmachine)$loader\" \"root$loader\"
             for name in libc.so.6 libm.so.6 libgcc_s.so.1 libstdc++.so.6; do
                 library=$({gcc} -print-file-name=$name)
                 [ ! -f \"$library\" ] || cp \"$library\" root/lib/
             done
             cd root; find . | busybox cpio -o -H newc >../initrd",
            MEMORY_AT + HALF_OF_MEMORY,
            init.display()
        );
        scratch.sh(script).ok();
    }

    /// How the job with this name ended.
    pub fn outcome(scratch: &Scratch, job: &str) -> Outcome {
        let read = |ending| scratch.read(format!("results/{job}.{ending}"));
        Outcome {
            command: job.into(),
            status: read("status").parse().unwrap(),
            stdout: read("out"),
            stderr: read("err"),
        }
    }

    /// The trace that a job wrote to `JOB.raw`.
    pub fn trace(scratch: &Scratch, job: &str) -> Trace {
        let printed = scratch.sh(format!("trascii --mangled results/{job}.raw"));
        Trace::parse(&printed.ok().stdout)
    }
}

/// How many events `trcollect -v` says came by the fast path, as records in lanes, and through the queue.
#[track_caller]
pub fn routes(stderr: &str) -> [u64; 3] {
    let line = stderr.lines().find(|it| it.contains("on the fast path"));
    let numbers = line.expect(stderr).split(' ').flat_map(str::parse);
    Vec::from_iter(numbers).try_into().unwrap()
}

/// Takes the files out of the guest's memory, where `init.c` left them.
fn unpack(scratch: &Scratch) -> Option<()> {
    let mut memory = BufReader::new(std::fs::File::open(scratch.path("memory")).unwrap());
    memory.seek(SeekFrom::Start(HALF_OF_MEMORY)).unwrap();
    loop {
        let mut line = String::new();
        memory.by_ref().take(512).read_line(&mut line).ok()?;
        if line == "end\n" {
            return Some(());
        }
        let (name, size) = line.trim_end().split_once(' ')?;
        let mut bytes = vec![0; size.parse().ok()?];
        memory.read_exact(&mut bytes).ok()?;
        scratch.write(format!("results/{name}"), bytes);
    }
}
