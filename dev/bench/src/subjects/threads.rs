//! Two busy threads against one, on two CPUs that they share with `tracex`.

use crate::Settings;
use crate::programs::Program;
use crate::recording::recorded_calls;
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
        "floor/a.out",
        "tracex -o gcc/out -- gcc/traced/a.out",
    ];
    let names = [
        ["plain 1", "floor 1", "traced 1"],
        ["plain 2", "floor 2", "traced 2"],
    ];
    let mut commands = Vec::new();
    for (threads, names) in (1..).zip(names) {
        let command =
            |variant| format!("exec taskset -c {first},{second} {variant} {threads} {CALLS_EACH}");
        commands.extend(names.into_iter().zip(variants.map(command)));
    }
    let clear = |_: &str| drop(program.scratch.sh("rm -f gcc/out.cpu*").ok());
    let times = race(&program.scratch, settings, &commands, clear);
    let [(floor_one, one), (floor_two, two)] = names.map(|[plain, floor, traced]| {
        assert!(recorded_calls(&times[traced]) >= CALLS_EACH);
        let added = |name| (times[name].seconds - times[plain].seconds) / CALLS_EACH * 1e9;
        (added(floor), added(traced))
    });
    println!("added to a thread's call: {one:.1} ns with one thread, {two:.1} ns with two");
    // Two hardware threads of one core slow each other even with no tracer.
    println!(
        "two rdtsc reads alone:    {floor_one:.1} ns with one thread, {floor_two:.1} ns with two"
    );
    at_most("two threads against one", two / one, 1.5);
}
