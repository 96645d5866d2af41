//! The code that `trinsert` writes, and what it refuses.

use crate::*;
use std::collections::BTreeMap;
use std::fmt::Write;

fn build(scratch: &Scratch, target: Target, driver: &str, arguments: &str) -> String {
    let compiler = target.compiler(driver);
    let command = format!("trcc -f ordfile {compiler} {arguments} -o prog");
    scratch.sh(command).ok().stderr
}

#[test]
fn a_disabled_site_costs_at_most_eight_instructions() {
    for (target, driver, flags, expected) in [
        (Target::O32, "gcc", "-fPIC", 8.0),
        (Target::O32EL, "gcc", "-fno-pie -mplt", 5.0),
        (Target::N32, "gcc", "-fPIC", 8.0),
        (Target::N64, "clang", "-fPIC", 8.0),
    ] {
        let Some(scratch) = workshop(target, driver) else {
            continue;
        };
        let compiler = format!("{} {flags}", target.compiler(driver));
        let [plain, traced] = [compiler.clone(), format!("trcc -f ordfile {compiler}")]
            .map(|compiler| target.instructions_a_call(&scratch, &compiler, ""));
        assert_eq!((traced - plain) / 2.0, expected, "{compiler}");
    }
}

/// A function with `exits` returns that all differ, inside a loop that spans them.
fn huge_function(exits: u32) -> String {
    let mut c = String::from(
        "volatile int seen, rounds;
         __attribute__((noinline)) int huge(int n) {
             if (n < 0) goto last;
         again:\n",
    );
    for exit in 0..exits {
        writeln!(
            c,
            "seen = n; seen = n; seen = n; if (seen == {exit}) return {};",
            3 * exit
        )
        .unwrap();
    }
    let last = exits - 1;
    c + &format!(
        "last: n = n < 0 ? {last} : n - {exits}; rounds++; goto again; }}
         int main(void) {{
             for (int n = 0; n < 2 * {exits}; n += 7)
                 if (huge(n) != n % {exits} * 3) return 1;
             return huge(-1) != 3 * {last};
         }}"
    )
}

#[test]
fn branches_still_reach_in_a_function_that_outgrows_them() {
    const REACH: u64 = 128 << 10;
    // The second is so long already that gcc writes long branches of its own.
    for (target, flags, exits, was_within_reach) in [
        (Target::N64, "-O2 -mbranch-likely", 2500, true),
        (Target::O32, "-O2 -fPIC", 4000, false),
    ] {
        let driver = "gcc";
        let Some(scratch) = workshop(target, driver) else {
            continue;
        };
        scratch.write("huge.c", huge_function(exits));
        let compiler = target.compiler(driver);
        scratch
            .sh(format!(
                "{compiler} {flags} -S huge.c; {compiler} -c huge.s"
            ))
            .ok();
        build(&scratch, target, driver, "huge.s");
        let size = |file: &str| -> u64 {
            let command = format!("nm -P -t d {file} | awk '$1 == \"huge\" {{ print $4 }}'");
            scratch.sh(command).ok().stdout.trim().parse().unwrap()
        };
        let sizes = [size("huge.o"), size("prog")];
        assert!(
            (sizes[0] < REACH) == was_within_reach && sizes[1] > 2 * REACH,
            "{sizes:?}"
        );
        scratch.sh(format!("{} ./prog", target.runner())).ok();
        let trace = record(&scratch, target);
        let calls = u64::from((2 * exits).div_ceil(7) + 1);
        assert_eq!(
            (trace.calls()["huge"], trace.count("exit")["huge"]),
            (calls, calls)
        );
    }
}

#[test]
fn a_jump_through_t9_is_told_from_a_goto_by_its_target() {
    for target in [Target::O32, Target::N64] {
        let Some(scratch) = workshop(target, "gcc") else {
            continue;
        };
        build(&scratch, target, "gcc", "-O2 -S by_t9.c");
        assert!(scratch.read("prog").contains("\tjr\t$25\n"));
        build(&scratch, target, "gcc", "-O2 by_t9.c");
        assert_eq!(
            record(&scratch, target).outline(),
            "enter main\n  enter run\n    enter finish\n    exit finish\n  exit run\nexit main\n"
        );
    }
}

#[test]
fn distances_that_the_text_does_not_show_are_kept() {
    for target in [Target::O32, Target::N64] {
        let Some(scratch) = workshop(target, "gcc") else {
            continue;
        };
        build(&scratch, target, "gcc", "-O2 -msynci own_distances.c");
        scratch.sh(format!("{} ./prog", target.runner())).ok();
        let trace = record(&scratch, target);
        let expected = [("far_apart", 2), ("flush", 1), ("hold", 1), ("main", 1)];
        let expected = BTreeMap::from(expected.map(|(name, count)| (name.to_owned(), count)));
        assert_eq!(
            (&trace.calls(), &trace.count("exit")),
            (&expected, &expected)
        );
    }
}

#[test]
fn clangs_returns_from_big_frames_are_exits_and_its_odd_names_assemble() {
    let target = Target::O32;
    let Some(scratch) = workshop(target, "clang") else {
        return;
    };
    scratch.write(
        "a.c",
        "volatile int v;
         __attribute__((noinline)) int größe(int n) {
             volatile char big[65536];
             big[n] = n;
             switch (n) {
             case 0: v = 3; break;
             case 1: v += größe(0); break;
             case 2: v *= 9; break;
             case 3: v -= 4; break;
             case 4: v ^= 77; break;
             }
             return big[n];
         }
         int main(void) { return größe(v + 1) != 1; }",
    );
    build(&scratch, target, "clang", "-O2 a.c");
    assert_eq!(record(&scratch, target).count("exit")["größe"], 2);
}

#[test]
fn the_unwinder_finds_its_way_from_any_instruction() {
    for (target, driver) in [
        (Target::O32, "gcc"),
        (Target::N64, "gcc"),
        (Target::O32EL, "clang"),
    ] {
        let Some(scratch) = workshop(target, driver) else {
            continue;
        };
        build(
            &scratch,
            target,
            driver,
            "-O2 -fasynchronous-unwind-tables unwind_anywhere.c",
        );
        let code = scratch
            .sh(format!(
                "{} --disassemble=leaf prog",
                target.tool("objdump")
            ))
            .ok()
            .stdout;
        assert_eq!(code.contains("ra,-8(sp)"), driver == "gcc", "{code}");
        let run = format!("{} -singlestep ./prog", target.runner());
        scratch
            .sh(format!("{run}; tracex -x 'untraced_*' -- {run}"))
            .ok_saying(" 0 lost");
    }
}

#[test]
fn compressed_functions_are_left_alone_with_a_warning() {
    let target = Target::O32;
    let Some(scratch) = workshop(target, "clang") else {
        return;
    };
    let gcc = target.compiler("gcc");
    scratch.sh(format!("{gcc} -msoft-float -c start.c")).ok();
    // The emulator has no processor with both microMIPS and floating point.
    let bare = "-DNUMBER=int -msoft-float -static -nostdlib start.o";
    for (attribute, flag, cpu, rest) in [
        ("mips16", "-mips16", "24Kf", "-DNUMBER=double"),
        ("micromips", "-mmicromips", "M14Kc", bare),
    ] {
        let flags = format!("-O2 -minterlink-compressed -DCOMPRESSED={attribute} {rest} mixed.c");
        let run = format!("{} -cpu {cpu} ./prog", target.runner());
        let warning = build(&scratch, target, "gcc", &flags);
        assert!(
            warning.contains("left out compressed: ") && warning.contains(flag),
            "{warning}"
        );
        assert_eq!(warning.lines().count(), 1);
        assert_eq!(
            scratch.record(&run).1,
            [("inner".into(), 1), ("main".into(), 1)].into()
        );

        // A whole file draws one line, and the runtime still works.
        let warning = build(&scratch, target, "gcc", &format!("{flag} {flags}"));
        assert!(
            warning.contains("left out inner, compressed, main: "),
            "{warning}"
        );
        scratch
            .sh(format!("tracex -- {run}"))
            .ok_saying(" 0 events");
    }
    let warning = build(&scratch, target, "clang", "-mmicromips -c tail_nested.c");
    assert!(warning.contains("compile without -mmicromips"), "{warning}");
}

#[test]
fn what_it_does_not_understand_is_reported_and_unchanged() {
    let Some(scratch) = workshop(Target::O32, "gcc") else {
        return;
    };
    let gcc = Target::O32.compiler("gcc");
    scratch.write("f.c", "int f(int n) { return n + 1; }");
    scratch.write("handler.c", "__attribute__((interrupt)) void f(void) {}");
    let edited = |edit: &str| format!("{gcc} -O2 -S f.c -o - | sed '{edit}' >in.s");
    for (command, reason) in [
        (
            format!("{gcc} -march=mips1 -mfp32 -S f.c -o in.s"),
            "-march=mips2",
        ),
        (
            format!("{gcc} -mabi=eabi -mno-abicalls -fno-pie -mfp32 -S f.c -o in.s"),
            "-mabi=32",
        ),
        (
            format!("{gcc} -msoft-float -mno-abicalls -fno-pie -S handler.c -o in.s"),
            "no ordinary function",
        ),
        (edited("s/jr\t.31/jraddiusp 8/"), "no ordinary function"),
        (
            edited("s/jr\t.31/bnez $4,elsewhere/"),
            "branches out of itself",
        ),
        (edited("s/addiu.*/.word 0/"), "delay slot"),
        (edited("s/addiu.*/addiu $31,$31,4/"), "delay slot"),
    ] {
        let rewrite = format!("{command}; trinsert -f ordfile --grow in.s out.s; cmp in.s out.s");
        let warning = scratch.sh(rewrite).ok_saying(reason).stderr;
        let line = scratch
            .read("in.s")
            .lines()
            .position(|line| line == "f:")
            .unwrap()
            + 1;
        assert!(
            warning.contains(&format!("in.s:{line}: left out f: ")),
            "{warning}"
        );
    }
}
