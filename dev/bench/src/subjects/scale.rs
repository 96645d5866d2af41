//! How each tool's time and memory grow with the size of the program.

use crate::Settings;
use crate::programs::Program;
use crate::timing::{at_most, folder};
use std::collections::HashSet;
use std::fmt::Write;
use trtools_testkit::{Scratch, Workload};

/// The programs' sizes: about as many functions as SQLite has, then ten and a hundred times that.
const FUNCTIONS: [usize; 3] = [2_500, 25_000, 250_000];
/// Time counts as linear if ten times the input takes at most this many times as long.
/// The margin above ten allows for cache misses.
pub const LINEAR: f64 = 15.0;

/// The commands, in order. Each reads files that the earlier ones wrote.
const COMMANDS: [(&str, &str); 8] = [
    ("trord", "trord --fresh ordfile plain.o"),
    ("trinsert", "trinsert -f ordfile plain.s traced.s"),
    ("tracex", "tracex -o trace -- ./traced"),
    (
        "tracex with files",
        "tracex ordfile funcfile trace ./traced",
    ),
    ("trascii", "trascii trace"),
    ("hist", "hist trace"),
    ("trview .html", "trview trace -o - --format html"),
    ("trview .pftrace", "trview trace -o - --format pftrace"),
];

/// CPU seconds and peak megabytes.
type Cost = (f64, f64);

pub fn run(settings: &Settings) {
    println!("CPU time and peak memory");
    let growth = real_assembly(settings).max(many_functions(settings));
    at_most("the most that ten times the input cost", growth, LINEAR);
    super::crowds::run(settings);
}

/// `trinsert` on SQLite's assembly, and on ten copies of it in one file.
fn real_assembly(settings: &Settings) -> f64 {
    let program = Program::new("sqlite", Workload::sqlite());
    program.compile("gcc", "gcc -S");
    let (original, scratch) = (program.scratch.read("gcc/sqlite3.s"), folder("scale"));
    let functions = original.matches("@function").count();
    let megabytes = original.len() as f64 / 1e6;
    println!("SQLite ({functions} functions, {megabytes:.1} MB of assembly), once and ten times");
    let costs = [1, 10].map(|copies| {
        let copies = (0..copies).map(|copy| renamed(&original, copy));
        scratch.write("plain.s", copies.collect::<String>());
        scratch.sh("rm -f ordfile").ok();
        let command = "trinsert -f ordfile --grow plain.s traced.s";
        measure(&scratch, settings, command)
    });
    report("trinsert", &costs)
}

/// Every tool, on a program that calls each of its functions once.
fn many_functions(settings: &Settings) -> f64 {
    let scratch = folder("scale");
    println!("{FUNCTIONS:?} functions");
    let by_size = FUNCTIONS.map(|functions| {
        scratch.write("plain.s", generated(functions));
        scratch.write("funcfile", "ALL\n!*::Part0000001<*\n");
        scratch
            .sh("rm -f ordfile; as plain.s -o plain.o; trcc -f ordfile gcc plain.s -o traced")
            .ok();
        let costs = COMMANDS.map(|(_, command)| measure(&scratch, settings, command));
        let rows = scratch.sh("hist trace --csv | wc -l").ok().stdout;
        // The heading and `main` add two rows, and the funcfile leaves out one function.
        assert_eq!(rows.trim(), (functions + 1).to_string());
        costs
    });
    scratch.sh("rm -f plain.* traced* trace.* ordfile").ok();
    let rows = COMMANDS.iter().enumerate();
    rows.map(|(row, (name, _))| report(name, &by_size.map(|costs| costs[row])))
        .fold(0.0, f64::max)
}

/// Prints a row, and returns by how much its last step multiplied the time.
fn report(name: &str, costs: &[Cost]) -> f64 {
    print!("  {name:<20}");
    for (seconds, megabytes) in costs {
        print!("{seconds:>10.3} s{megabytes:>7.0} MB");
    }
    println!();
    costs[costs.len() - 1].0 / costs[costs.len() - 2].0
}

fn measure(scratch: &Scratch, settings: &Settings, command: &str) -> Cost {
    // The shell measures CPU time to the millisecond, and GNU time measures the memory.
    let script = format!(
        "TIMEFORMAT='%U %S'
         {{ time command time -f %M -o peak {command} >/dev/null 2>&3; }} 3>&2 2>&1; cat peak"
    );
    let once = |_| {
        let figures = scratch.sh(&script).ok().stdout;
        let figures: Vec<f64> = (figures.split_whitespace())
            .map(|figure| figure.parse().unwrap())
            .collect();
        (figures[0] + figures[1], figures[2] * 1024.0 / 1e6)
    };
    let runs = (0..settings.repeat).map(once);
    runs.min_by(|one, other| one.0.total_cmp(&other.0)).unwrap()
}

/// `assembly`, with the copy's number in each of its labels.
fn renamed(assembly: &str, copy: usize) -> String {
    let labels: HashSet<&str> = (assembly.lines())
        .filter_map(|line| line.strip_suffix(':'))
        .collect();
    let ends_word = |letter: char| !letter.is_ascii_alphanumeric() && !"_.".contains(letter);
    let mut text = String::new();
    for piece in assembly.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        if labels.contains(word) {
            // The number goes before a suffix such as `.cold`, so that `f.cold` still belongs to `f`.
            let (stem, rest) = piece.split_at(word[1..].find('.').map_or(word.len(), |at| at + 1));
            write!(text, "{stem}_{copy}{rest}").unwrap();
        } else {
            text += piece;
        }
    }
    text
}

/// Assembly like gcc's for that many small methods of templates, with a `main` that calls them all.
fn generated(functions: usize) -> String {
    let define = |name: &str, body: &str| {
        format!(
            "\t.globl\t{name}\n\t.type\t{name}, @function\n{name}:\n\t.cfi_startproc\n\
             {body}\tret\n\t.cfi_endproc\n\t.size\t{name}, .-{name}\n"
        )
    };
    let (mut text, mut calls) = (String::from("\t.text\n"), String::new());
    for number in 0..functions {
        let name = format!(
            "_ZN7project6detail11Part{number:07}ISt6vectorIiSaIiEEE6updateERKSt3mapIiiSt4lessIiESaISt4pairIKiiEEE"
        );
        text += &define(&name, "\tleal\t1(%rdi), %eax\n");
        writeln!(calls, "\tcall\t{name}").unwrap();
    }
    let body = format!(
        "\tpushq\t%rax\n\t.cfi_def_cfa_offset 16\n{calls}\
         \tpopq\t%rax\n\t.cfi_def_cfa_offset 8\n\txorl\t%eax, %eax\n"
    );
    text + &define("main", &body)
        + "\t.ident\t\"GCC\"\n\t.section\t.note.GNU-stack,\"\",@progbits\n"
}
