//! What newer compilers, linkers and C libraries changed. `make test-unstable` runs these with the newest.

use crate::COMPILERS;
use std::collections::BTreeSet;
use trtools_format::names::{HIDES_CHILDREN, Table};
use trtools_testkit::{Scratch, Trace, can_unshare, newest_clang, require, skip};

/// The newest clang, unless it doesn't know `flag`.
fn clang_with(flag: &str) -> Option<String> {
    let clang = format!("clang{} {flag}", newest_clang());
    let probe = Scratch::new().sh(format!("{clang} -E -x c /dev/null"));
    if probe.status != 0 {
        skip(&format!("no clang knows {flag}"));
    }
    (probe.status == 0).then_some(clang)
}

#[test]
fn lld_keeps_the_table_of_names_where_no_function_is_traced() {
    require!("gcc", "clang", "ld.lld");
    let scratch = Scratch::new();
    scratch.write("data.c", "const int table[] = {1, 2, 3};");
    scratch.write("a.c", "int clone(); void *get(void) { return clone; }");
    for compiler in COMPILERS {
        let link = format!("{compiler} -shared -fPIC -fuse-ld=lld -Wl,--gc-sections");
        for (file, traits) in [("data.c", 0), ("a.c", HIDES_CHILDREN)] {
            let build = format!("trcc -f ord --exclude get {link} {file}");
            let extract = "objcopy -O binary -j trtools_names a.out names";
            scratch.sh(format!("{build}; {extract}")).ok();
            let names = std::fs::read(scratch.path("names")).unwrap();
            assert_eq!(Table::parse(&names).unwrap().traits, traits, "{compiler}");
        }
    }
}

#[test]
fn the_hashes_of_kcfi_are_left_alone() {
    let Some(clang) = clang_with("-fsanitize=kcfi") else {
        return;
    };
    let scratch = Scratch::new();
    let source = "int f(void) { return 0; } int (*p)(void) = f; int main(void) { return p(); }";
    scratch.write("a.c", source);
    let build = format!("trcc -f grown {clang} a.c; {clang} -c a.c; trord listed a.o; nm a.o");
    assert!(scratch.sh(build).ok().stdout.contains("__cfi_f"));
    for ordfile in ["grown", "listed"] {
        let text = scratch.read(ordfile);
        assert_eq!(Vec::from_iter(text.lines().skip(1)), ["1 f", "2 main"]);
    }
    let calls = Vec::from_iter(scratch.record("./a.out").1);
    assert_eq!(calls, [("f".into(), 1), ("main".into(), 1)]);
}

/// No processor here need have APX, so this reads the assembly.
#[test]
fn the_runtime_leaves_the_registers_of_apx_alone() {
    let Some(clang) = clang_with("-mapxf") else {
        return;
    };
    let scratch = Scratch::new();
    let has_gcc = scratch.sh("gcc -mapxf -E -x c /dev/null").status == 0;
    for compiler in [&*clang].into_iter().chain(has_gcc.then_some("gcc -mapxf")) {
        let build = format!("trinsert --runtime trace.s -- {compiler}");
        scratch.sh(build).ok();
        let assembly = scratch.read("trace.s");
        let used = (15..32).filter(|number| assembly.contains(&format!("%r{number}")));
        assert_eq!(Vec::from_iter(used), [15], "{compiler}");
    }
}

#[test]
fn options_for_llvm_reach_its_assembler() {
    require!("clang", "objdump");
    let scratch = Scratch::new();
    let tests = (0..40).map(|n| format!("if (v == {n}) v = {n};"));
    let body = String::from_iter(tests);
    scratch.write("a.c", format!("volatile int v; void f(void) {{ {body} }}"));
    // How many branches cross or end on a boundary of 32 bytes.
    let on_boundaries = |flags: &str| {
        let build = format!("trcc -f ord clang -O1 {flags} -c a.c; objdump -dw a.o");
        let listing = scratch.sh(build).ok().stdout;
        let branches = listing.lines().filter_map(|line| {
            let [address, bytes, text] = *Vec::from_iter(line.split('\t')) else {
                return None;
            };
            let start = usize::from_str_radix(address.trim_matches([' ', ':']), 16).unwrap();
            (text.starts_with('j')).then(|| (start, start + bytes.split_whitespace().count()))
        });
        branches.filter(|(from, to)| from / 32 != to / 32).count()
    };
    assert_ne!(on_boundaries(""), 0);
    let flags = "-mbranches-within-32B-boundaries -mllvm -inline-threshold=1";
    assert_eq!(on_boundaries(flags), 0);
}

/// Three threads call `work`. With `JOIN_STATE`, the kernel is told of a word that is 2 in every
/// thread, as glibc 2.43 does. The storage puts the newer glibc's rseq area far from the thread pointer.
const THREADS: &str = "#include <pthread.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    __thread int state[STORAGE] = {2};
    static void early(void) { if (JOIN_STATE) syscall(SYS_set_tid_address, state); }
    __attribute__((used, section(\".preinit_array\"))) static void (*first)(void) = early;
    void *work(void *unused) { return unused; }
    int main(void) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, work, 0);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
        return JOIN_STATE && getpid() != 2;
    }";

#[track_caller]
fn assert_three_fast_threads(scratch: &Scratch, command: &str) {
    let said = scratch.sh(command).ok_saying(" events, 0 lost").stderr;
    assert!(!said.contains("slower"), "{command}: {said}");
    let trace = Trace::parse(&scratch.sh("trascii trace").ok().stdout);
    let workers = trace.events.iter().filter(|it| it.function == "work");
    let tids = BTreeSet::from_iter(workers.map(|it| it.tid));
    assert_eq!(tids.len(), 3, "{command}");
}

#[test]
fn threads_are_told_apart_where_the_process_id_equals_a_word_nearby() {
    require!("gcc");
    let scratch = Scratch::new();
    // In a chroot no user namespace can be made, but root needs none.
    let is_root = scratch.sh("unshare --pid true").status == 0;
    if !is_root && !can_unshare("--pid") {
        return;
    }
    let as_root = if is_root { "" } else { "--map-root-user" };
    scratch.write("a.c", THREADS);
    let build = "trcc -f ord gcc -DJOIN_STATE=1 -DSTORAGE=1 -pthread a.c";
    scratch.sh(build).ok();
    let command = format!("tracex -- unshare {as_root} --pid --fork sh -c './a.out; exit'");
    assert_three_fast_threads(&scratch, &command);
    // Without random addresses, the upper half of the pointer before glibc's thread id is 32767.
    scratch.sh(build.replace("STATE=1", "STATE=0")).ok();
    let start = "echo 32766 >/proc/sys/kernel/ns_last_pid; setarch -R ./a.out";
    assert_three_fast_threads(&scratch, &command.replace("./a.out", start));
}

#[test]
fn the_rseq_area_is_found_without_its_symbols() {
    require!("gcc", "mold");
    let scratch = Scratch::new();
    scratch.write("a.c", THREADS);
    let gcc = "gcc -DJOIN_STATE=0 -DSTORAGE=20000 -pthread -fuse-ld=mold a.c";
    let build = format!("trcc -f ord {gcc} -o rebuilt; {gcc} -o plain");
    scratch.sh(build).ok();
    assert_three_fast_threads(&scratch, "tracex -- ./rebuilt");
    assert_three_fast_threads(&scratch, "tracex --patch a.out -- ./plain");
}

/// Since 3.28, CMake gives each C++20 command to `clang-scan-deps`, which must find clang first in it.
#[test]
fn cmake_builds_cxx20_with_trcc_as_its_launcher() {
    require!("clang++", "cmake", "ninja");
    let scratch = Scratch::new();
    scratch.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21...3.28)
         project(demo CXX)
         set(CMAKE_CXX_STANDARD 20)
         add_executable(prog main.cc)
         if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.28)
             target_sources(prog PRIVATE FILE_SET CXX_MODULES FILES part.cppm)
             target_compile_definitions(prog PRIVATE MODULES)
         endif()\n",
    );
    let part = "int twice(int n) { return 2 * n; }";
    scratch.write("part.cppm", format!("export module part;\nexport {part}\n"));
    scratch.write(
        "main.cc",
        format!(
            "#include <trtools.h>\n#ifdef MODULES\nimport part;\n#else\n{part}\n#endif
             int main() {{ twice(1); trtools_pause(); return twice(0); }}\n"
        ),
    );
    let recipe = "export TRACE_ORDFILE=$PWD/ordfile CXX=clang++
        export CMAKE_C_COMPILER_LAUNCHER=trcc CMAKE_C_LINKER_LAUNCHER=trcc
        export CMAKE_CXX_COMPILER_LAUNCHER=trcc CMAKE_CXX_LINKER_LAUNCHER=trcc
        mkdir -p build/include && trinsert --header build/include/trtools.h
        cmake -B build -G Ninja -DCMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES=$PWD/build/include
        cmake --build build";
    scratch.sh(recipe).ok();
    let (_, calls) = scratch.record("build/prog");
    let of_twice = calls.iter().filter(|(name, _)| name.contains("twice"));
    assert_eq!(Vec::from_iter(of_twice.map(|it| *it.1)), [1], "{calls:?}");
}
