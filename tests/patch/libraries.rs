//! Libraries that load and unload, `--libcalls`, and rebuilt code beside patched code.

use crate::*;

const LIBRARY: &str = "-O2 -shared -fPIC -fno-optimize-sibling-calls library.c -o libvisit.so";

#[test]
fn a_library_is_patched_before_its_constructor_each_time_that_it_loads() {
    require!("gcc", "musl-gcc");
    let scratch = built(&format!("gcc {LIBRARY}; gcc -O2 host.c -o host"));
    let (said, trace) = record(&scratch, "-P a.out -P libvisit -- ./host");
    assert_eq!(said.stdout, "0\n", "its mappings grew");
    assert_eq!(said.stderr.matches(" functions in libvisit.so").count(), 1);
    let paths = paths(&trace, "main");
    for (path, count) in [
        ("main>begin>prepare", 40),
        ("main>visit>callback", 20),
        ("main>end", 20),
    ] {
        assert_eq!(paths[path], count, "{path}");
    }

    // musl never unloads a library.
    scratch
        .sh(format!("musl-gcc {LIBRARY}; musl-gcc -O2 host.c -o host"))
        .ok();
    scratch
        .sh("tracex -P libvisit -- ./host")
        .ok_saying(" events, 0 lost");
    let calls = read(&scratch).calls();
    assert_eq!((calls["prepare"], calls["visit"]), (2, 20));
}

#[test]
fn rebuilt_and_patched_code_make_one_tree_and_none_is_traced_twice() {
    require!("gcc");
    for (library, host) in [
        ("trcc -f ordfile gcc", "gcc"),
        ("gcc", "trcc -f ordfile gcc"),
    ] {
        let scratch = built(&format!("{library} {LIBRARY}; {host} -O2 host.c -o host"));
        let trace = record(&scratch, "-P a.out -P libvisit -- ./host").1;
        assert_eq!(paths(&trace, "main")["main>visit>callback"], 20);
        assert_eq!(trace.calls()["callback"], 20);
    }
}

#[test]
fn a_tail_call_into_a_library_counts_in_its_caller() {
    require!("gcc");
    let scratch = built("trcc -f ordfile gcc -O2 -fno-builtin small.c -o small");
    let trace = record(&scratch, "--libcalls -- ./small").1;
    let paths = Vec::from_iter(paths(&trace, "main").into_keys());
    for wanted in ["nap>usleep", "printf", "strlen", "mem"] {
        let is_it = |path: &String| {
            path.strip_prefix("main>")
                .is_some_and(|it| it.contains(wanted))
        };
        assert!(paths.iter().any(is_it), "{wanted}: {paths:?}");
    }
    assert!(
        !paths.iter().any(|path| path.contains("nanosleep")),
        "{paths:?}"
    );
    let nap = Vec::from_iter(trace.events.iter().filter(|it| it.function == "nap"));
    assert!(nap[1].time - nap[0].time >= 20_000.0, "{nap:?}");
}

#[test]
fn libcalls_alone_shows_what_a_plain_program_imports() {
    require!("gcc");
    let scratch = built("gcc -O2 small.c -o small");
    let calls = record(&scratch, "--libcalls -x printf -- ./small")
        .1
        .calls();
    assert_eq!(
        (calls.get("usleep"), calls.get("printf"), calls.get("main")),
        (Some(&1), None, None)
    );
}

#[test]
fn a_library_function_lasts_through_its_own_tail_calls() {
    require!("gcc");
    let scratch = Scratch::new();
    scratch.write(
        "runs.c",
        "#include <stdlib.h>\nint main(void) { return system(\"sleep 0.03\"); }",
    );
    scratch.sh("gcc runs.c").ok();
    let trace = record(&scratch, "--libcalls --no-children -- ./a.out").1;
    let call = Vec::from_iter(trace.events.iter().filter(|it| it.function == "system"));
    assert!(call[1].time - call[0].time >= 30_000.0, "{call:?}");
}
