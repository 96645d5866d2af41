//! Two busy threads against one, on two CPUs that they share with `tracex`.

use crate::Settings;
use crate::programs::Program;
use crate::recording::{LOSSLESS, RING, recorded_calls};
use crate::timing::{allowed_cpus, at_most, race};

const CALLS_EACH: f64 = 20e6;

pub fn run(settings: &Settings) {
    let program = Program::empty();
    program.build_ours("gcc");
    let [first, second, ..] = allowed_cpus()[..] else {
        return println!("not measured: it needs two CPUs");
    };
    program.compile("floor", "gcc -pthread -DFLOOR");
    let variants = [
        "gcc/plain/a.out",
        // Two hardware threads of one core slow each other even with no tracer.
        "floor/a.out",
        LOSSLESS,
        RING,
    ];
    let command = |variant: &str, threads: u32| {
        let run = program.command(variant, &format!("{threads} {CALLS_EACH}"));
        format!("exec taskset -c {first},{second} {run}")
    };
    let commands = variants.map(|variant| [1, 2].map(|threads| command(variant, threads)));
    let named = Vec::from_iter(
        commands
            .iter()
            .flatten()
            .map(|it| (it.as_str(), it.clone())),
    );
    let clear = |_: &str| drop(program.scratch.sh("rm -f gcc/*.cpu*").ok());
    let times = race(&program.scratch, settings, &named, clear);
    let [plain, floor, lossless, ring] =
        (commands.each_ref()).map(|pair| pair.each_ref().map(|it| &times[it.as_str()]));
    assert!(recorded_calls(lossless[1]) >= 2.0 * CALLS_EACH);

    println!(
        "ns added to a thread's call{:>12}{:>13}{:>7}",
        "one thread", "two threads", "ratio"
    );
    let [_, lossless, ring] = [
        ("two rdtsc reads", floor),
        ("lossless", lossless),
        ("--ring", ring),
    ]
    .map(|(label, runs)| {
        let [one, two] = [0, 1].map(|at| (runs[at].seconds - plain[at].seconds) / CALLS_EACH * 1e9);
        println!("  {label:<25}{one:>12.1}{two:>13.1}{:>7.2}", two / one);
        two / one
    });
    at_most("two threads against one, lossless", lossless, 1.5);
    at_most("two threads against one, --ring", ring, 1.1);
}
