//! Fibers, coroutines and signal handlers, which move a thread between stacks.

use crate::{built, read};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use trtools_testkit::{Scratch, Trace, require};

/// The functions of the programs with fibers, and how often each is called.
const CALLS: [(&str, u64); 4] = [("job", 20), ("step", 60), ("yield", 60), ("resume", 80)];
const EVERY_FUNCTION: &str = "-e main -e schedule -e resume -e job -e step -e yield";
const SUBSETS: [&str; 4] = [
    EVERY_FUNCTION,
    "-e job",
    "-e job -e step",
    "-e schedule -e job -e yield",
];

/// The paths of a trace's flame graph.
fn paths(scratch: &Scratch, command: &str) -> BTreeSet<String> {
    let folded = scratch.sh(format!("{command} --format folded -o -")).ok();
    assert_eq!(folded.stderr, "", "{command}");
    let path = |line: &str| line.rsplit_once(' ').unwrap().0.to_owned();
    folded.stdout.lines().map(path).collect()
}

/// Records a program with fibers, and checks that each call pairs and is inside its true caller.
fn check_fibers(scratch: &Scratch, options: &str, command: &str) {
    let case = format!("tracex {options} -- {command}");
    scratch.sh(&case).ends_with(0, " events, 0 lost");
    let trace = read(scratch, "trace");
    let is_on = |name: &str| options.contains(&format!("-e {name}"));
    let (begun, exits, tails) = (trace.calls(), trace.count("exit"), trace.count("tail"));
    for (name, calls) in CALLS.into_iter().filter(|(name, _)| is_on(name)) {
        let ended = exits.get(name).unwrap_or(&0) + tails.get(name).unwrap_or(&0);
        assert_eq!((begun[name], ended), (calls, calls), "{name} in {case}");
    }
    assert_eq!(trace.count("unwind"), BTreeMap::new(), "{case}");
    assert!(trace.events.iter().all(|it| it.call.is_some()), "{case}");
    let depths = |name| {
        BTreeSet::from_iter(
            (trace.events.iter().filter(|it| it.function == name)).map(|it| it.depth),
        )
    };
    assert_eq!(depths("job").len(), 1, "{case}");
    for path in paths(scratch, "trview trace") {
        let (outside, inside) = path.split_once("job").unwrap_or((&path, ""));
        let is_right = !outside.contains("step")
            && !outside.contains("yield")
            && ["", ";step", ";yield"].contains(&inside);
        assert!(is_right, "{path} in {case}");
    }
}

fn check_every_layout(build: &str) {
    let scratch = built(&format!("{build} -Wl,-z,now -o fibers"));
    let layouts = [
        "up 4096 main",
        "down 3072 main",
        "down 4096 small",
        "mapped 16384 small",
        "mapped 8388608 main",
        "carved 8192 main",
        "up 16384 two",
        "down 4096 two",
    ];
    for layout in layouts {
        for subset in SUBSETS {
            check_fibers(&scratch, subset, &format!("./fibers {layout}"));
        }
    }
}

#[test]
fn fibers_that_switch_by_swapcontext_pair() {
    check_every_layout("$CC -DUCONTEXT fibers.c");
}

#[test]
fn fibers_that_switch_by_a_tail_call_pair() {
    check_every_layout("$CC -DUCONTEXT -DTAIL_CALLS -fcf-protection fibers.c");
}

#[test]
fn fibers_that_switch_by_longjmp_pair() {
    check_every_layout("$CC -DLONGJMP -U_FORTIFY_SOURCE fibers.c");
}

#[test]
fn fibers_that_switch_in_an_asm_statement_pair() {
    check_every_layout("$CC -DINLINE fibers.c");
}

#[test]
fn fibers_that_switch_in_assembly_outside_any_function_pair() {
    check_every_layout("$CC -DFILE_SCOPE fibers.c");
}

#[test]
fn fibers_that_switch_in_a_file_of_assembly_pair() {
    check_every_layout("$CC -c switch.S && $CC fibers.c switch.o");
}

#[test]
fn fibers_that_switch_by_their_own_setjmp_and_longjmp_pair() {
    check_every_layout("$CC -DSAVE_AND_RESTORE fibers.c jump.S");
}

#[test]
fn a_longjmp_of_the_programs_own_is_no_switch() {
    let scratch = built("$CC jumper.c jump.S -o jumper");
    scratch
        .sh("tracex -e doomed -e afterwards -- ./jumper")
        .ok();
    let outline = "enter doomed\nunwind doomed\nenter afterwards\nexit afterwards\n";
    assert_eq!(read(&scratch, "trace").outline(), outline.repeat(2));
}

#[test]
fn fibers_from_clang_pair() {
    require!("clang");
    for way in [
        "switch.S",
        "-DFILE_SCOPE",
        "-DINLINE",
        "-DUCONTEXT -DTAIL_CALLS",
    ] {
        let build =
            format!("trcc -f ordfile clang -O2 -g -pthread -Wl,-z,now fibers.c {way} -o fibers");
        let scratch = built(&build);
        for subset in SUBSETS {
            check_fibers(&scratch, subset, "./fibers down 4096 two");
        }
    }
}

#[test]
fn fibers_pair_in_every_kind_of_recording() {
    let scratch = built("$CC -DUCONTEXT -Wl,-z,now fibers.c -o fibers");
    let kinds = [
        "--ring 8M",
        "--ring 8M --slower job=1000s",
        "--clock coarse",
        "--workers 1",
        "--workers 4",
    ];
    for kind in kinds {
        for subset in [EVERY_FUNCTION, "-e job -e step"] {
            check_fibers(
                &scratch,
                &format!("{kind} {subset}"),
                "./fibers down 4096 two",
            );
        }
    }
    let without_rseq = "env GLIBC_TUNABLES=glibc.pthread.rseq=0 ./fibers down 4096 two";
    check_fibers(&scratch, EVERY_FUNCTION, without_rseq);
}

#[test]
fn the_system_call_in_swapcontext_is_not_taken_for_the_end_of_the_switch() {
    let scratch = built("$CC -DUCONTEXT -Wl,-z,now fibers.c -o fibers");
    scratch
        .sh("tracex --syscalls -e job -- ./fibers down 4096 main")
        .ends_with(0, " 0 lost");
    assert_eq!(read(&scratch, "trace").count("exit")["job"], 20);
    let mut paths = paths(&scratch, "trview trace");
    paths.retain(|path| path.contains("job"));
    assert_eq!(
        paths,
        ["job", "job;sys:rt_sigprocmask"].map(String::from).into()
    );
}

#[test]
fn fibers_whose_switch_has_no_marks_pair_if_their_stacks_are_apart() {
    let scratch = built("gcc -c switch.S && $CC fibers.c switch.o -o fibers");
    for layout in ["up 16384 main", "down 16384 main", "mapped 65536 main"] {
        for subset in SUBSETS {
            check_fibers(&scratch, subset, &format!("./fibers {layout}"));
        }
    }
}

#[test]
fn the_trace_says_so_when_a_switch_was_taken_for_a_longjmp() {
    let scratch = built("gcc -c switch.S && $CC -Wl,-z,now fibers.c switch.o -o fibers");
    scratch
        .sh("tracex -e job -- ./fibers up 3072 main")
        .ends_with(0, " 0 lost");
    let warning = "some calls shown as `unwind` were only suspended";
    let text = scratch.sh("trascii trace").ok_saying(warning).stdout;
    assert!(text.contains("\n# doubt "), "{text}");
    scratch
        .sh("trascii trace 2>/dev/null | hist")
        .ok_saying(warning);
}

#[test]
fn boost_fibers_pair() {
    require!("g++");
    let build =
        "trcc -f ordfile g++ -O2 -pthread -Wl,-z,now boost_fibers.cc -lboost_context -o fibers";
    let scratch = built(build);
    for layout in [
        "4096 main",
        "4096 small",
        "131072 main",
        "131072 small",
        "4194304 main",
    ] {
        for subset in SUBSETS {
            check_fibers(&scratch, subset, &format!("./fibers {layout}"));
        }
    }
    scratch
        .sh("tracex -e doomed -e afterwards -- ./fibers 8192 main")
        .ok();
    let outline = "enter doomed\nunwind doomed\nenter afterwards\nexit afterwards\n";
    assert_eq!(read(&scratch, "trace").outline(), outline);
}

#[test]
fn text_and_filters_keep_each_fibers_calls_together() {
    let scratch = built("$CC -DUCONTEXT fibers.c -o fibers");
    scratch
        .sh("tracex -e job -e step -- ./fibers up 16384 main")
        .ok();
    let whole = scratch.sh("hist --json trace").ok().stdout;
    assert_eq!(scratch.sh("trascii trace | hist --json").ok().stdout, whole);
    // Each job is resumed by a call of step, which only the annotations place.
    let worst = scratch
        .sh("hist --json --func job --worst 20 trace")
        .ok()
        .stdout;
    let worst: Value = serde_json::from_str(&worst).unwrap();
    let steps = |call: &Value| call["tree"][1]["calls"].as_u64();
    let steps = Vec::from_iter(worst["worst"].as_array().unwrap().iter().map(steps));
    assert_eq!(steps, [Some(3); 20]);
    let under = Trace::parse(&scratch.sh("trascii --func job --depth 2 trace").ok().stdout);
    assert_eq!(under.calls()["step"], 60);
    let outermost = scratch.sh("trascii --depth 1 trace").ok().stdout;
    assert_eq!(outermost.matches("# switch").count(), 2 * 20);
}

#[test]
fn switches_add_nothing_to_a_trace_while_the_fibers_have_no_traced_calls() {
    let scratch = built("$CC -DUCONTEXT fibers.c -o fibers");
    scratch
        .sh("tracex -e resume -- ./fibers up 16384 main")
        .ends_with(0, " 160 events, 0 lost");
    assert!(!scratch.sh("trascii trace").ok().stdout.contains("# switch"));
}

#[test]
fn a_deep_coroutine_keeps_its_callers_across_switches() {
    let scratch = built("$CC generator.c -o generator");
    scratch
        .sh("tracex -- ./generator 20000")
        .ends_with(0, " 0 lost");
    let table: Value = serde_json::from_str(&scratch.sh("hist --json trace").ok().stdout).unwrap();
    let field = |name: &str, key: &str| {
        let mut rows = table["functions"].as_array().unwrap().iter();
        rows.find(|row| row["name"] == name).unwrap()[key]
            .as_f64()
            .unwrap()
    };
    assert_eq!(
        (field("lex", "calls"), field("lex", "unwind")),
        (20000.0, 0.0)
    );
    assert_eq!(table["unpaired"], 0);
    // Recursion counts once, so the total is the outermost call's time.
    assert_eq!(field("lex", "total_us"), field("lex", "max_us"));
    let under = Trace::parse(&scratch.sh("trascii --func lex trace").ok().stdout).calls();
    assert_eq!((under["leaf"], under.get("token")), (20000, None));
}

#[test]
fn a_handler_that_leaves_by_siglongjmp_ends_with_the_calls_that_it_interrupted() {
    let scratch = built(
        "$CC escape.c -o plain && $CC -DFIBER escape.c -o fiber
         $CC -DLOCAL=32768 escape.c -o local && $CC -DFIBER -DLOCAL=32768 escape.c -o both",
    );
    let subsets = [
        ("guarded risky on_signal bail", "bail on_signal risky"),
        ("guarded on_signal", "on_signal"),
        ("on_signal bail", "bail on_signal"),
        ("risky bail", "bail risky"),
        ("main bail", "bail"),
    ];
    for command in [
        "./plain main",
        "./plain thread",
        "./fiber main",
        "./local main",
        "./local thread",
        "./both main",
    ] {
        for (functions, unwound) in subsets {
            let options = functions.replace(' ', " -e ");
            scratch
                .sh(format!("tracex -e afterwards -e {options} -- {command}"))
                .ok();
            let events = read(&scratch, "trace").events;
            let ends = Vec::from_iter(events.iter().filter(|it| {
                it.kind == "unwind" || it.function == "afterwards" && it.kind == "exit"
            }));
            for round in ends.chunks(ends.len() / 3) {
                let names = Vec::from_iter(round.iter().map(|it| &*it.function)).join(" ");
                assert_eq!(
                    names,
                    format!("{unwound} afterwards"),
                    "{functions} in {command}"
                );
            }
        }
    }
}

#[test]
fn such_a_handler_ends_with_the_interrupted_call_even_if_its_landing_has_no_mark() {
    let hidden = "-D__sigsetjmp=hidden_setjmp -static -Wl,--defsym=hidden_setjmp=__sigsetjmp";
    let scratch = built(&format!("$CC {hidden} escape.c -o escape"));
    scratch
        .sh("tracex -e guarded -e risky -e on_signal -- ./escape main")
        .ok();
    let round = "enter guarded\n  enter risky\n    enter on_signal\n    unwind on_signal\n  unwind risky\nexit guarded\n";
    assert_eq!(read(&scratch, "trace").outline(), round.repeat(3));
}

#[test]
fn such_a_handler_is_no_slow_call_to_the_flight_recorder() {
    let scratch = built("$CC escape.c -o escape");
    let recorded = scratch
        .sh("tracex --ring 8M --slower on_signal=1s -- ./escape main 1500")
        .ok();
    assert!(
        !recorded.stderr.contains("on_signal"),
        "{}",
        recorded.stderr
    );
    assert_eq!(read(&scratch, "trace").count("unwind")["on_signal"], 3);
}

#[test]
fn large_frames_still_nest_in_a_program_with_fibers() {
    let source = "#include <stdlib.h>
        #include <ucontext.h>
        ucontext_t home, fiber;
        __attribute__((noinline)) void wide(int levels) {
            volatile char bytes[10000 + levels];
            bytes[0] = 0;
            if (levels) wide(levels - 1);
            bytes[0]++;
        }
        void body(void) { wide(5); __asm__(\"\"); }
        int main(void) {
            wide(5);
            getcontext(&fiber);
            fiber.uc_stack = (stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20};
            fiber.uc_link = &home;
            makecontext(&fiber, body, 0);
            swapcontext(&home, &fiber);
            wide(5);
        }";
    let scratch = Scratch::new();
    scratch.write("wide.c", source);
    scratch
        .sh("trcc -f ordfile gcc -O1 wide.c && tracex -- ./a.out")
        .ok();
    let mut expected = BTreeSet::new();
    for caller in ["main", "main;body"] {
        expected.extend((0..=6).map(|levels| caller.to_owned() + &";wide".repeat(levels)));
    }
    assert_eq!(paths(&scratch, "trview trace"), expected);
}
