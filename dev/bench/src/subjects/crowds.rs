//! The part of `scale` that multiplies what a program has at once: threads, processes, suspended
//! coroutines, depth, mappings and modules. A cost that is the product of two would rise a hundredfold.

use super::scale::LINEAR;
use crate::timing::{at_most, folder};
use crate::{Settings, cpu_time, memory};
use std::io::Read;
use std::process::{Child, Stdio};
use trtools_testkit::{Scratch, repository};

const MODULES: (&str, usize) = ("modules", 50);
const MAPPINGS: (&str, usize) = ("mappings", 3_000);
const THREADS: (&str, usize) = ("threads", 500);
/// Each thing, and how many of it a large program usually has.
const USUAL: [(&str, usize); 6] = [
    THREADS,
    ("processes", 100),
    ("coroutines", 2_000),
    ("depth", 2_000),
    MAPPINGS,
    MODULES,
];
const READERS: [&str; 4] = [
    "hist trace",
    "trascii trace --slower 100ms",
    "trview trace -o - --format html",
    "trview trace -o - --format pftrace",
];

/// CPU seconds and peak megabytes, of a tool's own process.
type Cost = (f64, f64);

pub fn run(settings: &Settings) {
    let scratch = folder("scale");
    build(&scratch);
    println!("the usual size, ten times that, and the ratios of their time and of their memory");
    let mut growth = 0.0_f64;
    for things in USUAL.chunks(1).chain([&USUAL[..]]) {
        let commands = [1, 10].map(|times| {
            let program = format!("./crowd {}", arguments(things, times));
            let recorders = ["--ring 64M ", ""].map(|kind| format!("tracex {kind}-- {program}"));
            let commands = recorders.iter().map(String::as_str).chain(READERS);
            Vec::from_iter(commands.map(|command| measure(&scratch, settings, command)))
        });
        println!("{}", arguments(things, 1));
        for (row, name) in ["tracex --ring", "tracex"]
            .iter()
            .chain(&READERS)
            .enumerate()
        {
            growth = growth.max(report(name, commands.each_ref().map(|costs| costs[row])));
        }
    }
    for things in [&[MAPPINGS][..], &[MODULES], &[THREADS, MAPPINGS, MODULES]] {
        println!("{}", arguments(things, 1));
        let costs = [1, 10].map(|times| attach(&scratch, settings, &arguments(things, times)));
        growth = growth.max(report("tracex -p", costs));
    }
    at_most("the most that ten times as many cost", growth, LINEAR);
}

/// Makes `crowd`, and modules whose tables of names all differ.
fn build(scratch: &Scratch) {
    const NAME: &[u8] = b"module_00000";
    let module = "__attribute__((constructor)) static void module_00000(void) { __asm__(\"\"); }";
    scratch.write("module.c", module);
    let source = repository().join("dev/bench/c/crowd.c");
    let script = format!(
        "rm -rf ordfile modules; mkdir modules
         trcc -f ordfile gcc -O2 -pthread -Wl,-z,now '{}' -o crowd
         trcc -f ordfile gcc -O2 -shared -fPIC module.c -o module.so",
        source.display()
    );
    scratch.sh(script).ok();
    let mut library = std::fs::read(scratch.path("module.so")).unwrap();
    let places = Vec::from_iter((0..library.len()).filter(|&at| library[at..].starts_with(NAME)));
    for number in 0..10 * MODULES.1 {
        for &at in &places {
            library[at..][..NAME.len()].copy_from_slice(format!("module_{number:05}").as_bytes());
        }
        scratch.write(format!("modules/{number:05}.so"), &library);
    }
}

fn arguments(things: &[(&str, usize)], times: usize) -> String {
    let words = things
        .iter()
        .map(|(what, usual)| format!("{what} {}", usual * times));
    Vec::from_iter(words).join(" ")
}

/// The cost of attaching to a program that has all its things already.
fn attach(scratch: &Scratch, settings: &Settings, arguments: &str) -> Cost {
    let mut program = start(scratch, &format!("./crowd {arguments} wait"), Stdio::piped);
    program
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
    let cost = measure(
        scratch,
        settings,
        &format!("tracex -p {} --for 0.2s", program.id()),
    );
    assert!(program.wait().unwrap().success());
    cost
}

fn start(scratch: &Scratch, command: &str, stream: fn() -> Stdio) -> Child {
    let mut shell = scratch.command("sh");
    shell.args(["-c", &format!("exec {command}")]);
    shell.stdin(stream()).stdout(stream()).stderr(Stdio::null());
    shell.spawn().unwrap()
}

fn measure(scratch: &Scratch, settings: &Settings, command: &str) -> Cost {
    let once = |_| {
        let (status, time) = cpu_time::wait(start(scratch, command, Stdio::null));
        assert!(status.success(), "{command} failed");
        time.own
    };
    let seconds = (0..settings.repeat).map(once).fold(f64::MAX, f64::min);
    (
        seconds,
        memory::peak(scratch, &format!("exec {command}")) as f64 / 1e6,
    )
}

/// Prints a row, and returns the larger of its ratios.
fn report(name: &str, [usual, large]: [Cost; 2]) -> f64 {
    let (time, memory) = (large.0 / usual.0, large.1 / usual.1);
    print!("  {name:<36}");
    for (seconds, megabytes) in [usual, large] {
        print!("{seconds:>8.3} s{megabytes:>6.0} MB");
    }
    println!("{time:>8.1}x{memory:>6.1}x");
    time.max(memory)
}
