//! Random C programs, each of which prints a checksum of all its state.
//!
//! `CSMITH_SEEDS=1..2001` runs more of them; a failure names its seed. With `CSMITH_PATCHED` set,
//! they are only patched, and not rebuilt.

use crate::counted;
use std::sync::Mutex;
use trtools_testkit::{Scratch, Workload, require};

const HEADERS: &str = "/usr/include/csmith";
const DEFAULT_SEEDS: &str = "1..17";

/// Each seed takes the next of these. Without inlining, few functions would be left.
const COMPILERS: [&str; 8] = [
    "gcc -O2 -fno-inline",
    "clang -O2 -fno-inline",
    "gcc -O0 -fno-pie -no-pie",
    "clang -Os -fno-inline -fno-pie -no-pie",
    "gcc -Os -fno-inline -g",
    "clang -O0",
    "gcc -O3 -fno-pie -no-pie",
    "gcc -O1 -fno-inline -fipa-ra",
];

/// gcc calls this at each basic block. Unlike a limit on time, it gives one verdict on any machine.
const BLOCK_LIMIT: &str = "#include <unistd.h>
    void __sanitizer_cov_trace_pc(void) { static long blocks; if (++blocks > 50000000) _exit(1); }";

/// Whether `random.c` ends within [`BLOCK_LIMIT`].
fn ends_soon(scratch: &Scratch) -> bool {
    scratch.write("limit.c", BLOCK_LIMIT);
    let build = format!(
        "gcc -O -c limit.c; gcc -w -fsanitize-coverage=trace-pc -I{HEADERS} random.c limit.o -o limited"
    );
    scratch.sh(build).ok();
    scratch.sh("./limited").status == 0
}

/// Returns whether the program was fit to use: some never end, or make too many calls.
fn check(seed: usize) -> bool {
    const MAX_CALLS: u64 = 1_000_000;
    let scratch = Scratch::new();
    scratch.sh(format!("csmith --seed {seed} >random.c")).ok();
    let workload = Workload {
        sources: vec![scratch.path("random.c")],
        flags: format!("-I{HEADERS}"),
        arguments: String::new(),
    };
    if !ends_soon(&scratch) {
        return false;
    }
    let is_rebuilt = std::env::var_os("CSMITH_PATCHED").is_none();
    let build = if is_rebuilt {
        counted::build
    } else {
        counted::build_untraced
    };
    build(&scratch, &workload, COMPILERS[seed % COMPILERS.len()], None);
    // A compiler's own bug may crash it, with no trace point in it.
    if scratch.sh("ulimit -c 0; ./counted").status != 0 {
        return false;
    }
    let counts = scratch.read("counts");
    let calls = counts
        .lines()
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    if calls.sum::<u64>() > MAX_CALLS {
        return false;
    }
    if !is_rebuilt {
        counted::compare_patched(&scratch, "", &scratch.sh("./plain").ok().stdout);
        return true;
    }
    let (output, trace) = counted::compare(&scratch, "", None);
    assert!(output.starts_with("checksum = ") && trace.calls()["main"] == 1);
    true
}

#[test]
fn random_programs_behave_the_same_traced() {
    require!("gcc", "clang", "csmith", &format!("{HEADERS}/csmith.h"));
    let range = std::env::var("CSMITH_SEEDS").unwrap_or(DEFAULT_SEEDS.to_owned());
    let (first, end) = range.split_once("..").expect("CSMITH_SEEDS=FIRST..END");
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let (waiting, results) = (Mutex::new(seeds.clone()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let result = std::panic::catch_unwind(|| check(seed)).ok();
                    results.lock().unwrap().push((seed, result));
                }
            });
        }
    });
    let results = results.into_inner().unwrap();
    let with = |wanted| results.iter().filter(move |(_, result)| *result == wanted);
    let failed: Vec<_> = with(None).map(|(seed, _)| seed).collect();
    let compared = with(Some(true)).count();
    println!(
        "{compared} of {} programs compared; the others ran too long",
        seeds.len()
    );
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(2 * compared >= seeds.len());
}
