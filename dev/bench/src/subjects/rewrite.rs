//! `trinsert` against the assembler, on SQLite's assembly.

use crate::Settings;
use crate::programs::Program;
use crate::timing::{at_most, race};
use trtools_testkit::Workload;

pub fn run(settings: &Settings) {
    let program = Program::new("sqlite", Workload::sqlite());
    program.compile("gcc", "gcc -S");
    let commands = [
        ("as", "exec as gcc/sqlite3.s -o rewrite.o"),
        (
            "trinsert",
            "exec trinsert -f rewrite.ord --grow gcc/sqlite3.s rewrite.s",
        ),
    ];
    let commands = commands.map(|(name, command)| (name, command.to_owned()));
    let clear = |_: &str| drop(program.scratch.sh("rm -f rewrite.*").ok());
    let times = race(&program.scratch, settings, &commands, clear);
    let (ours, assembler) = (times["trinsert"].seconds, times["as"].seconds);
    let megabytes = program
        .scratch
        .path("gcc/sqlite3.s")
        .metadata()
        .unwrap()
        .len() as f64
        / 1e6;
    println!("{megabytes:.1} MB of assembly: trinsert {ours:.3} s, as {assembler:.3} s");
    at_most("trinsert against as", ours / assembler, 0.2);
}
