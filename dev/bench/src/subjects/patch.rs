//! `tracex --patch` beside uftrace's patching, and `--syscalls=fast` beside strace.

use super::calls::LUA_SCALE;
use super::syscalls::dd;
use crate::Settings;
use crate::programs::Program;
use crate::recording::{floor_commands, floor_of, is_intel, recorded_calls};
use crate::timing::{at_least, at_most, folder, race, verdict};
use std::fmt::Write;
use trtools_testkit::{Running, Scratch};

const PYTHON: &str = "/usr/bin/python3";

pub fn run(settings: &Settings) {
    calls(settings);
    system_calls(settings);
    let scratch = folder("patch");
    python(&scratch, settings);
    growth(&scratch, settings);
}

fn calls(settings: &Settings) {
    let lua = Program::lua();
    lua.build_ours("gcc");
    let plain = format!("gcc/plain/a.out {} {LUA_SCALE}", lua.workload.arguments);
    let mut commands = vec![
        ("plain", format!("exec {plain}")),
        (
            "rebuilt",
            format!(
                "exec tracex -o gcc/out -- {}",
                plain.replace("plain", "traced")
            ),
        ),
        (
            "--patch",
            format!("exec tracex --patch a.out -o gcc/out -- {plain}"),
        ),
        (
            "--clock coarse",
            format!("exec tracex --patch a.out --clock coarse -o gcc/out -- {plain}"),
        ),
        (
            "uftrace -P .",
            format!("exec uftrace record --no-event -P . -d patched {plain}"),
        ),
    ];
    commands.truncate(if settings.no_peers { 4 } else { 5 });
    let all = [&commands[..], &floor_commands()].concat();
    let times = race(&lua.scratch, settings, &all, |name| {
        if name.starts_with("uftrace") {
            lua.scratch.sh("rm -rf patched patched.old").ok();
        }
    });
    let (floor, plain) = (floor_of(&times, |run| run.seconds), &times["plain"]);
    println!("Lua, with a floor of {floor:.1} ns");
    let cost = |(name, _): &(&str, String)| {
        let run = &times[name];
        assert_eq!(
            run.streams.stdout, plain.streams.stdout,
            "{name} changed the output"
        );
        let count =
            "uftrace report -d patched -f call | awk '{ n += $1 } END { print n }'; rm -r patched";
        let calls = match name.starts_with("uftrace") {
            true => lua.scratch.sh(count).ok().stdout.trim().parse().unwrap(),
            false => recorded_calls(run),
        };
        let [wall, cpu] =
            [run.seconds - plain.seconds, run.cpu.all - plain.cpu.all].map(|it| it / calls * 1e9);
        println!("  {name:<14}{calls:>10} calls{wall:>8.1} ns wall{cpu:>8.1} ns CPU");
        wall
    };
    let costs = Vec::from_iter(commands[1..].iter().map(cost));
    at_most(
        "  a patched call against the floor",
        costs[1] / floor,
        if is_intel() { 1.6 } else { 1.3 },
    );
    if let Some(uftrace) = costs.get(3) {
        at_least("  uftrace against --patch", uftrace / costs[1], 5.0);
    }
}

fn system_calls(settings: &Settings) {
    const MANY: u32 = 5_000_000;
    const FEW: u32 = 25_000;
    let mut commands = vec![
        ("plain", dd(MANY)),
        (
            "--syscalls=fast",
            format!("tracex --syscalls=fast -- {}", dd(MANY)),
        ),
        ("--syscalls", format!("tracex --syscalls -- {}", dd(FEW))),
        ("strace", format!("strace -o theirs {}", dd(FEW))),
    ];
    commands.truncate(if settings.no_peers { 3 } else { 4 });
    let times = race(
        &folder("patch"),
        settings,
        &[&commands[..], &floor_commands()].concat(),
        |_| {},
    );
    let each = |seconds: f64, bytes: u32| seconds / f64::from(2 * bytes) * 1e9;
    let plain = &times["plain"];
    println!(
        "dd bs=1, whose calls take {:.0} ns",
        each(plain.seconds, MANY)
    );
    for (name, _) in &commands[1..] {
        let bytes = if name.ends_with("fast") { MANY } else { FEW };
        let wall = each(times[name].seconds, bytes) - each(plain.seconds, MANY);
        let cpu = each(times[name].cpu.all, bytes) - each(plain.cpu.all, MANY);
        println!("  {name:<16}{wall:>8.0} ns wall{cpu:>8.0} ns CPU");
        if bytes == MANY {
            at_most(
                "    against the floor",
                wall / floor_of(&times, |run| run.seconds),
                4.0,
            );
        }
    }
}

fn python(scratch: &Scratch, settings: &Settings) {
    let commands = [
        ("plain", format!("{PYTHON} -V")),
        ("patched", format!("tracex --patch a.out -- {PYTHON} -V")),
    ];
    let times = race(scratch, settings, &commands, |_| {});
    let added = times["patched"].seconds - times["plain"].seconds;
    let said = times["patched"]
        .streams
        .stderr
        .lines()
        .next()
        .unwrap_or_default();
    println!(
        "{said}\n  and ran it with -V, in {added:.3} s more than untraced ({} 0.3 s)",
        verdict(added < 0.3)
    );

    // At each line of input, it prints the longest time since the last one in which it did not run.
    scratch.write(
        "pulse.py",
        "import select, sys, time
while True:
    longest, before = 0, time.perf_counter()
    while not select.select([sys.stdin], [], [], 0.0005)[0]:
        now = time.perf_counter()
        longest, before = max(longest, now - before), now
    if not sys.stdin.readline():
        break
    print(longest * 1000, flush=True)",
    );
    let stop = |_| {
        let mut target = Running::start(scratch, &format!("{PYTHON} pulse.py"));
        target.ask("");
        scratch
            .sh(format!(
                "tracex --patch a.out --ring 1M -p {} --for 0.1",
                target.pid()
            ))
            .ok();
        let longest: f64 = target.ask("").parse().unwrap();
        target.finish();
        longest
    };
    let stops = Vec::from_iter((0..settings.repeat).map(stop));
    let longest = stops.iter().copied().fold(0.0, f64::max);
    println!(
        "  -p stopped it for {stops:.1?} ms ({} 50 ms)",
        verdict(longest < 50.0)
    );
}

fn growth(scratch: &Scratch, settings: &Settings) {
    for count in [10_000, 100_000] {
        let mut source = String::from(".globl main; main: xor %eax, %eax; ret\n");
        for n in 0..count {
            let body = format!(
                "push %rbx; .cfi_def_cfa_offset 16; mov ${n}, %ebx; test %edi, %edi; jz 1f; call f{}; 1: mov %ebx, %eax; add $1, %eax; pop %rbx; .cfi_def_cfa_offset 8; ret",
                n / 2
            );
            writeln!(source, ".p2align 4; .type f{n}, @function; f{n}: .cfi_startproc; {body}; .cfi_endproc; .size f{n}, .-f{n}").unwrap();
        }
        scratch.write("many.s", source);
        scratch.sh("gcc -z noexecstack many.s -o many").ok();
        let command = "/usr/bin/time -f %M tracex --patch a.out -- ./many";
        let run = &race(scratch, settings, &[("many", command.into())], |_| {})["many"];
        let lines = Vec::from_iter(run.streams.stderr.lines());
        let peak = lines[lines.len() - 1].parse::<f64>().unwrap() / 1000.0;
        println!(
            "{}: {:.3} s, {:.3} s of CPU, {peak:.0} MB in the largest process",
            lines[0], run.seconds, run.cpu.all
        );
    }
}
