//! Where functions are found.

use crate::{build, built, counts, traced};
use trtools_testkit::{Scratch, require};

#[test]
fn a_hello_world_shows_the_loader_libc_and_itself() {
    require!("gcc");
    let clauses = r#"pid$target:::entry { printf("%s:%s\n", probemod, probefunc); }"#;
    let text = traced(&built("gcc", "calls.c"), "", clauses);
    let place = |wanted: &str| {
        (text.lines().position(|line| line == wanted)).unwrap_or_else(|| panic!("no {wanted}"))
    };
    // The loader calls the first of these before it tells debuggers that libc is there.
    let order = [
        "libc.so.6:__libc_early_init",
        "prog:_start",
        "prog:main",
        "libc.so.6:puts",
        "libc.so.6:write",
    ];
    assert!(order.map(place).is_sorted(), "{text}");
    assert!(text.starts_with("ld-linux-x86-64.so.2:"), "{text}");
}

#[test]
fn a_library_is_armed_each_time_it_is_loaded() {
    require!("gcc");
    let scratch = built("gcc", "host.c");
    build(
        &scratch,
        "gcc -shared -fPIC -o libplugin.so.1.2",
        "plugin.c",
    );
    let counts = counts(&scratch, "-Z", "libplugin.so:");
    assert_eq!(counts["prepare"], (3, 3));
    assert_eq!(counts["chosen"], (6, 6));
    assert!(!counts.contains_key("implementation"), "a call fired twice");
    let unmatched = "trpid -n 'pid$target:libplugin::entry' -c ./prog";
    let refusal = scratch.sh(unmatched).fails(1, "loaded later, add -Z");
    assert_eq!(refusal.stdout, "");
}

#[test]
fn indirect_functions_and_aliases_fire_once_under_the_name_asked_for() {
    require!("gcc");
    let source = r#"#include <stdio.h>
        #include <string.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) { return strlen("four") != 4 || time(0) < 0 || write(1, "ok\n", 3) != 3; }"#;
    let clauses = r#"
        pid$target::main:entry { self->on = 1; }
        pid$target::strlen:return, pid$target::__write:return /self->on/ { printf("%s %d\n", probefunc, arg1); }
        pid$target::time:entry /self->on && probemod != "linux-vdso.so.1"/ { printf("time\n"); }"#;
    for flags in ["", "-Wl,-z,now", "-static"] {
        let scratch = Scratch::new();
        scratch.write("prog.c", source);
        scratch
            .sh(format!("gcc -fno-builtin {flags} prog.c -o prog"))
            .ok();
        assert_eq!(
            traced(&scratch, "", clauses),
            "strlen 4\ntime\n__write 3",
            "{flags}"
        );
    }
}

#[test]
fn static_functions_come_from_a_separate_debug_file() {
    require!("gcc", "objcopy");
    let scratch = built("gcc -g", "calls.c");
    let split = "mkdir debug; objcopy --only-keep-debug prog debug/prog.debug
        objcopy --strip-all --add-gnu-debuglink=debug/prog.debug prog";
    scratch.sh(split).ok();
    let stripped = "trpid -n 'pid$target:a.out:hidden:entry' -c ./prog";
    scratch.sh(stripped).fails(1, "inlined or stripped");
    assert_eq!(
        counts(&scratch, "--debug-dir debug", "a.out:hidden")["hidden"],
        (2, 2)
    );
}

#[test]
fn other_linkers_and_c_libraries_work() {
    require!("gcc", "ld.lld", "mold", "musl-gcc");
    for compiler in [
        "gcc -fuse-ld=lld",
        "gcc -fuse-ld=mold",
        "gcc -static-pie",
        "musl-gcc",
        "musl-gcc -static",
    ] {
        let counts = counts(&built(compiler, "own_traps.c"), "", ":");
        assert_eq!(
            (counts["work"], counts["puts"]),
            ((12, 12), (1, 1)),
            "{compiler}"
        );
    }
}

#[test]
fn a_function_that_shares_its_returns_fires_only_for_its_own_calls() {
    require!("gcc");
    let source = r#"#define _GNU_SOURCE
        #include <stdio.h>
        #include <string.h>
        int main(void) { char ok[3]; memcpy(mempcpy(ok, "o", 1), "k", 2); return puts(ok) < 0; }"#;
    let scratch = Scratch::new();
    scratch.write("prog.c", source);
    scratch.sh("gcc -fno-builtin prog.c -o prog").ok();
    let clauses = r#"
        pid$target::main:entry { self->on = 1; }
        pid$target::puts:entry { self->on = 0; }
        pid$target:libc:memcpy:return, pid$target:libc:mempcpy:return /self->on/ { printf("%s ", probefunc); }"#;
    assert_eq!(traced(&scratch, "", clauses), "mempcpy memcpy");
}
