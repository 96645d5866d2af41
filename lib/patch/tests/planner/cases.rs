//! Small programs with the shapes of code that patching could break.

use crate::independent::{self, Image};
use crate::patched_copy::{AFTER_SYSCALL, BEFORE_SYSCALL, JUMP, NOTICE};
use crate::patched_copy::{Event, PatchedCopy, count_calls, run};
use crate::{build, named, sh};
use trtools_patch::{Plan, Refusal, TailTarget, plan};
use trtools_testkit::{Scratch, have};

const CASES: [&str; 2] = ["driver.c", "cases.s"];

const REFUSED: [(&str, Refusal); 10] = [
    ("table_to_entry", Refusal::NoRoomAtEntry),
    ("no_room_at_entry", Refusal::NoRoomAtEntry),
    ("no_room_at_exit", Refusal::NoRoomAtExit),
    ("passes_flags", Refusal::SharedCode),
    ("takes_flags", Refusal::SharedCode),
    ("holds_data", Refusal::HoldsData),
    ("adds_to_a_label", Refusal::UnknownTargets),
    (
        "jumps_into_an_instruction",
        Refusal::OverlappingInstructions,
    ),
    ("pops_return_address", Refusal::OddStack),
    ("thunk", Refusal::Thunk),
];

/// Every other function of `cases.s` is entered 4 times.
const CALLS: [(&str, usize); 4] = [
    ("add_seven", 30),
    ("self_tail_call", 10),
    ("is_run_into", 8),
    ("has_shared_tail", 8),
];

/// Patches all of `original`, and checks that it prints the same.
fn run_patched(scratch: &Scratch, elf: &[u8], plan: &Plan, arguments: &str) -> Vec<Event> {
    let mut copy = PatchedCopy::new(scratch, elf, plan);
    copy.enable(|_| true);
    copy.write(scratch, "patched", |_, all| all);
    let (output, events) = run(scratch, &format!("./patched {arguments}"));
    assert_eq!(output, run(scratch, &format!("./original {arguments}")).0);
    events
}

fn strip(scratch: &Scratch) -> Vec<u8> {
    sh(scratch, "strip original -o stripped");
    std::fs::read(scratch.path("stripped")).unwrap()
}

#[test]
fn each_case_is_counted_exactly_or_refused_with_its_reason() {
    let source = include_str!("programs/cases.s");
    let names = source
        .lines()
        .filter_map(|it| it.strip_prefix("CASE ").or(it.strip_prefix("BEGIN ")));
    for compiler in ["gcc -O2 -pie -fPIE", "gcc -O2 -no-pie"] {
        let (scratch, elf) = build(compiler, &CASES);
        let with_symbols = plan(&elf, None).unwrap();
        for elf in [strip(&scratch), elf] {
            let plan = plan(&elf, None).unwrap();
            let counts = count_calls(&plan, &run_patched(&scratch, &elf, &plan, ""));
            for name in names.clone() {
                let address = named(&with_symbols, name).address;
                let function = plan.functions.iter().find(|it| it.address == address);
                let refusal = REFUSED.iter().find(|it| it.0 == name).map(|it| it.1);
                assert_eq!(function.expect(name).refusal, refusal, "{compiler}: {name}");
                let calls = CALLS.iter().find(|it| it.0 == name).map_or(4, |it| it.1);
                let calls = refusal.is_none().then_some(&calls);
                assert_eq!(counts.get(&address), calls, "{compiler}: {name}");
            }
        }
    }
}

#[test]
fn any_part_of_the_edits_leaves_the_program_correct() {
    let (scratch, elf) = build("gcc -O2", &CASES);
    let plan = plan(&elf, None).unwrap();
    independent::check(
        &Image::load(&elf, &plan),
        &plan,
        &independent::entries(&plan),
        200,
    );
    let expected = run(&scratch, "./original").0;
    let mut copy = PatchedCopy::new(&scratch, &elf, &plan);
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        copy.enable(|_| random.bool());
        copy.write(&scratch, "patched", |_, all| random.usize(..=all));
        assert_eq!(run(&scratch, "./patched").0, expected, "seed {seed}");
    }
}

#[test]
fn a_function_needs_only_its_own_sites() {
    let (scratch, elf) = build("gcc -O2", &CASES);
    let plan = plan(&elf, None).unwrap();
    let mut copy = PatchedCopy::new(&scratch, &elf, &plan);
    for (name, calls) in CALLS
        .into_iter()
        .chain([("island_in_host", 4), ("has_cold_part", 4)])
    {
        let function = named(&plan, name);
        copy.enable(|it| plan.functions[it] == *function);
        copy.write(&scratch, "patched", |site, all| {
            all * usize::from(function.sites.contains(&site))
        });
        let events = run(&scratch, "./patched").1;
        assert_eq!(
            count_calls(&plan, &events),
            [(function.address, calls)].into()
        );
        assert_eq!(
            events.iter().filter(|it| it.hook <= JUMP).count(),
            2 * calls
        );
    }
}

#[test]
fn hooks_get_their_operands() {
    let (scratch, elf) = build("gcc -O2 -no-pie", &CASES);
    let plan = plan(&elf, None).unwrap();
    let events = run_patched(&scratch, &elf, &plan, "");
    let values = |hook| {
        Vec::from_iter(
            events
                .iter()
                .filter(|it| it.hook == hook)
                .map(|it| it.first_value),
        )
    };
    assert_eq!(values(BEFORE_SYSCALL), [110, 110, 110, 39, 39, 39, 39]);
    assert_eq!(values(AFTER_SYSCALL), values(BEFORE_SYSCALL));
    assert_eq!(values(NOTICE), [0; 4]);
    assert_eq!(values(JUMP), [named(&plan, "add_seven").address; 9]);
}

#[test]
fn functions_are_described() {
    let (_scratch, elf) = build("gcc -O2", &CASES);
    let plan = plan(&elf, None).unwrap();
    let targets =
        |name| Vec::from_iter(named(&plan, name).tail_calls.iter().map(|it| it.0.clone()));
    let add_seven = plan
        .functions
        .iter()
        .position(|it| it.names == ["add_seven"]);
    assert_eq!(
        targets("conditional_tail_call"),
        [TailTarget::Function(add_seven.unwrap())]
    );
    assert_eq!(
        targets("import_tail_call"),
        [TailTarget::Import("abs".into())]
    );
    assert_eq!(targets("has_cold_part"), []);
    assert!(plan.imports.contains(&"printf".into()) && !plan.has_trace_points);
    let mut names = plan.functions.iter().flat_map(|it| &it.names);
    assert!(!names.any(|name| name == "_start" || name.ends_with(".cold")));

    let (one, other) = (
        named(&plan, "has_tiny_cold_part"),
        named(&plan, "leaf_with_cold_part"),
    );
    assert!(one.sites.iter().all(|site| !other.sites.contains(site)));

    let marked = named(&plan, "marked_for_indirect_calls");
    let edits = plan.edits(marked.entry_site.unwrap(), &Default::default());
    assert!(
        edits
            .iter()
            .all(|it| !(marked.address..marked.address + 4).contains(&it.address))
    );
}

#[test]
fn compiled_code_behaves_as_it_did() {
    let compilers = [
        "g++ -O0",
        "g++ -O2 -fcf-protection -Wl,-z,pack-relative-relocs",
        "g++ -Os -fno-pie -no-pie",
        "g++ -O2 -fno-plt -fno-asynchronous-unwind-tables",
        "g++ -O2 -mindirect-branch=thunk -mfunction-return=thunk -fcf-protection=none",
        "g++ -O2 -static",
        "clang++ -O0 -fno-pie -no-pie",
        "clang++ -Os",
    ];
    for compiler in compilers
        .iter()
        .filter(|it| it.starts_with("g++") || have("clang++"))
    {
        let (scratch, elf) = build(compiler, &["compiled.cc"]);
        let with_symbols = plan(&elf, None).unwrap();
        for elf in [strip(&scratch), elf] {
            let plan = plan(&elf, None).unwrap();
            run_patched(&scratch, &elf, &plan, "throwing");
            let counts = count_calls(&plan, &run(&scratch, "./patched").1);
            for name in ["choose", "interpret", "reserve"] {
                let function = named(&with_symbols, name);
                assert_eq!(
                    counts.get(&function.address),
                    Some(&7),
                    "{compiler}: {function:?}"
                );
            }
        }
        let frame_bytes = named(&with_symbols, "reserve").frame_bytes;
        assert!(
            (1000..1100).contains(&frame_bytes),
            "{compiler}: {frame_bytes}"
        );
    }
}

#[test]
fn names_come_from_ifuncs_and_debug_files() {
    let (scratch, _) = build("g++ -O2 -shared -fPIC", &["compiled.cc"]);
    let elf = strip(&scratch);
    let stripped = plan(&elf, None).unwrap();
    assert_eq!(
        stripped
            .functions
            .iter()
            .filter(|it| it.names == ["picked"])
            .count(),
        2
    );
    named(&stripped, "picked.resolver");

    sh(&scratch, "objcopy --only-keep-debug original debug");
    let debug_file = std::fs::read(scratch.path("debug")).unwrap();
    let with_symbols = plan(&elf, Some(&debug_file)).unwrap();
    let fast = named(&with_symbols, "_ZL4fasti");
    assert_eq!((&*fast.names[1], &*fast.source), ("picked", "compiled.cc"));
}

#[test]
fn trace_points_and_their_runtime_are_left_alone() {
    let (scratch, elf) = build("gcc", &["traced.s"]);
    let with_symbols = plan(&elf, None).unwrap();
    let stripped = plan(&strip(&scratch), None).unwrap();
    assert!(stripped.has_trace_points);
    for (name, refusal) in [
        ("main", Some(Refusal::HasTracePoints)),
        ("_trentry", Some(Refusal::Runtime)),
        ("write_event", Some(Refusal::Runtime)),
        ("destructor", Some(Refusal::Runtime)),
        ("_trim", None),
    ] {
        let address = named(&with_symbols, name).address;
        for plan in [&with_symbols, &stripped] {
            let function = plan.functions.iter().find(|it| it.address == address);
            assert_eq!(function.unwrap().refusal, refusal, "{name}");
            assert_eq!(plan.syscalls, []);
        }
    }
}
