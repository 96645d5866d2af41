//! A build of Lua through `trcc` against the plain one.

use crate::Settings;
use crate::programs::Program;
use crate::timing::{at_most, race};
use trtools_testkit::Workload;

pub fn run(settings: &Settings) {
    let Program {
        scratch, workload, ..
    } = Program::new("build", Workload::lua());
    for flags in ["-O2", "-O0 -g"] {
        let build = |cc: &str| {
            let compile = |source: &std::path::PathBuf| {
                format!(
                    "{cc} {flags} {} -c '{}'\n",
                    workload.flags,
                    source.display()
                )
            };
            workload.sources.iter().map(compile).collect::<String>() + cc + " *.o -lm"
        };
        let commands = [
            ("plain", build("gcc")),
            ("trcc", build("trcc -f ordfile gcc")),
        ];
        let clear = |_: &str| drop(scratch.sh("rm -f *.o a.out ordfile").ok());
        let times = race(&scratch, settings, &commands, clear);
        let (plain, ours) = (times["plain"].seconds, times["trcc"].seconds);
        println!("gcc {flags}, a file at a time: plain {plain:.2} s, through trcc {ours:.2} s");
        at_most("trcc against gcc", ours / plain, 1.15);
    }
}
