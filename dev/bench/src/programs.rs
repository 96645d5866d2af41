//! Builds the programs that are measured.

use crate::timing::folder;
use std::path::PathBuf;
use std::time::Duration;
use trtools_testkit::{Run, Scratch, Workload, repository};

const LIBRARIES: &str = "-lm -pthread";
const XRAY: &str = "-fxray-instrument -fxray-instruction-threshold=1";

/// A workload, and the folder that its builds are in.
pub struct Program {
    pub scratch: Scratch,
    pub workload: Workload,
    /// A function that it calls rarely, and that soon returns.
    rare_function: &'static str,
}

impl Program {
    /// A loop around an empty function. Its arguments are threads and calls for each.
    pub fn empty() -> Self {
        let workload = Workload {
            sources: vec![repository().join("dev/bench/c/empty.c")],
            flags: String::new(),
            arguments: "1".to_owned(),
        };
        Self {
            rare_function: "begin",
            ..Self::new("empty", workload)
        }
    }

    pub fn lua() -> Self {
        Self {
            rare_function: "luaL_loadfilex",
            ..Self::new("lua", Workload::lua())
        }
    }

    pub fn sqlite() -> Self {
        Self {
            rare_function: "print_row",
            ..Self::new("sqlite", Workload::sqlite())
        }
    }

    pub fn new(name: &str, workload: Workload) -> Self {
        Self {
            scratch: folder(name),
            workload,
            rare_function: "",
        }
    }

    /// A command with its arguments, and with the rare function in place of `RARE`.
    pub fn command(&self, command: &str, arguments: &str) -> String {
        format!(
            "{} {arguments}",
            command.replace("RARE", self.rare_function)
        )
    }

    /// The workload's flags and files, for a shell command.
    pub fn inputs(&self) -> String {
        format!("-w {}{}", self.workload.flags, self.files())
    }

    fn files(&self) -> String {
        let quoted = |file: &PathBuf| format!(" '{}'", file.display());
        self.workload.sources.iter().map(quoted).collect()
    }

    /// Compiles into the folder `into`, unless that was done before from the
    /// same sources by the same compiler.
    pub fn compile(&self, into: &str, compiler: &str) {
        let command = format!("{compiler} -O2 {}", self.inputs());
        let state = format!("{compiler} --version; cksum {}", self.files());
        let stamp = command.clone() + &self.scratch.sh(state).ok().stdout;
        let stamp_file = format!("{into}/stamp");
        if !self.scratch.path(&stamp_file).exists() || self.scratch.read(&stamp_file) != stamp {
            eprintln!("compiling with {compiler}, once");
            let script = format!("rm -rf {into}; mkdir {into}; cd {into}; {command}");
            // Four builds of SQLite at once may take longer than a test's command is given.
            (self.scratch.command("sh").args(["-ec", &script]))
                .run_within(Duration::from_secs(3600))
                .ok();
            self.scratch.write(stamp_file, stamp);
        }
    }

    /// Links `CC/plain/a.out` and `CC/traced/a.out` from the same assembly.
    pub fn build_ours(&self, cc: &str) {
        self.compile(cc, &format!("{cc} -S"));
        let script = format!(
            "cd {cc}; mkdir -p plain traced; rm -f ordfile
             (cd plain; [ -e a.out ] || {{ {cc} -c ../*.s; {cc} *.o {LIBRARIES}; }})
             cd traced; trcc -f ../ordfile {cc} -c ../*.s; trcc {cc} *.o {LIBRARIES}"
        );
        self.scratch.sh(script).ok();
    }

    /// Links the objects in `folder` several times, with the code at a later address each time.
    /// Returns the programs' paths.
    pub fn link_shifted(&self, cc: &str, folder: &str, times: usize) -> Vec<String> {
        let wrapper = if folder.ends_with("traced") {
            "trcc"
        } else {
            ""
        };
        let link = |number| {
            // An odd multiple of 16 bytes moves the code through every alignment in a cache line.
            let shift = format!(".text; .skip {}", 16 * 37 * (number + 1));
            let script = format!(
                "cd {folder}; echo '{shift}' | as --noexecstack -o shift
                 {wrapper} {cc} shift *.o {LIBRARIES} -o shifted{number}"
            );
            self.scratch.sh(script).ok();
            format!("{folder}/shifted{number}")
        };
        (0..times).map(link).collect()
    }

    /// Makes our builds with both compilers, and the peers' builds, side by side.
    pub fn build_all(&self) {
        std::thread::scope(|scope| {
            scope.spawn(|| self.build_ours("gcc"));
            scope.spawn(|| self.build_ours("clang"));
            scope.spawn(|| self.build_for_uftrace());
            self.build_for_xray();
        });
    }

    /// Links `uftrace/a.out`.
    pub fn build_for_uftrace(&self) {
        self.compile("uftrace", "gcc -pg -c");
        self.scratch
            .sh(format!("cd uftrace; gcc *.o {LIBRARIES}"))
            .ok();
    }

    /// Links `xray/a.out`.
    fn build_for_xray(&self) {
        self.compile("xray", &format!("clang {XRAY} -c"));
        let starter = repository().join("dev/bench/c/xray_main.cc");
        let link = format!(
            "cd xray; clang++ -O2 -c '{}' -o starter
             clang++ {XRAY} -Wl,--wrap=main *.o starter {LIBRARIES}",
            starter.display()
        );
        self.scratch.sh(link).ok();
    }

    /// The size of a program's own machine code. It is taken from the object files
    /// beside the program, so that it leaves out the runtime.
    pub fn text_bytes(&self, program: &str) -> f64 {
        let script = format!(
            "size -A $(dirname {program})/*.o | awk '$1 ~ /^\\.text/ {{ n += $2 }} END {{ print n }}'"
        );
        self.scratch.sh(script).ok().stdout.trim().parse().unwrap()
    }
}
