//! The runtime reaches every kind of link.

use crate::{COMPILERS, SOURCES, assert_traced, project};
use trtools_testkit::require;

#[test]
fn every_compiler_with_every_linker() {
    require!("gcc", "g++", "clang", "clang++", "ld.lld", "mold");
    let scratch = project();
    for compiler in ["gcc", "clang", "g++", "clang++ -x c++"] {
        for linker in ["bfd", "lld", "mold"] {
            let flags = "-O2 -ffunction-sections -Wl,--gc-sections";
            let build = format!("trcc -f ordfile {compiler} {flags} -fuse-ld={linker} {SOURCES}");
            assert_eq!(scratch.sh(&build).ok().stderr, "", "{build}");
            assert_traced(&scratch, "./a.out");
        }
    }
}

#[test]
fn static_shared_partial_and_archived() {
    require!("gcc", "clang", "musl-gcc");
    for script in [
        "CC -static SOURCES",
        "CC -no-pie -fno-pie SOURCES; strip a.out",
        "CC -fPIC -shared -Wl,-z,defs ?/util.c -o libu.so; CC main.c -L. -lu -Wl,-rpath,$PWD",
        "CC -nostdlib -r ?/util.c -o u.o; nm u.o | grep -q 'U _trentry'; CC main.c u.o",
        "CC -c main.c; CC -c a/util.c -o a.o; CC -c b/util.c; ar rc liball.a *.o; CC -L. -lall",
        "trinsert --runtime trace.o -- gcc; CC SOURCES trace.o",
    ] {
        for compiler in ["gcc", "clang", "musl-gcc"] {
            let scratch = project();
            let cc = format!("trcc -f ordfile {compiler}");
            let script = script.replace("CC", &cc).replace("SOURCES", SOURCES);
            assert_eq!(scratch.sh(&script).ok().stderr, "", "{script}");
            assert_traced(&scratch, "./a.out");
        }
    }
}

#[test]
fn a_program_without_trace_points_draws_a_warning() {
    require!("gcc", "clang");
    for compiler in COMPILERS {
        let scratch = project();
        scratch
            .sh(format!("{compiler} -nostdlib -r {SOURCES} -o all.o"))
            .ok();
        let link = format!("trcc -f ordfile {compiler} all.o -o prog; ./prog");
        assert_eq!(
            scratch
                .sh(link)
                .ok_saying("prog has no trace points")
                .stdout,
            "14,\n"
        );
    }
}

#[test]
fn the_runtime_is_compiled_once_and_kept_out_of_public_folders() {
    require!("gcc");
    let scratch = project();
    let link = format!("trcc -f ordfile gcc {SOURCES}");
    let kept = || {
        scratch
            .sh("find . -name 'runtime-*' -printf '%h %i\\n' | sort")
            .ok()
            .stdout
    };
    scratch.sh(format!("XDG_CACHE_HOME=$PWD/own {link}")).ok();
    let first = kept();
    assert!(
        first.starts_with("./own/trtools ") && first.lines().count() == 1,
        "{first}"
    );
    scratch
        .sh(format!("XDG_CACHE_HOME=$PWD/own {link} -O2"))
        .ok();
    assert_eq!(kept(), first);

    scratch
        .sh(format!(
            "rm -r own; mkdir -m 1777 public; XDG_CACHE_HOME=$PWD/public {link}"
        ))
        .ok();
    assert!(kept().starts_with("./.trcc ") && kept().lines().count() == 1);

    let homeless = "unset HOME XDG_CACHE_HOME; export TMPDIR=$PWD/public";
    scratch
        .sh(format!(
            "rm -r .trcc a.out; {homeless}; trcc -f public/ord gcc {SOURCES}"
        ))
        .ok();
    assert_eq!(scratch.sh("ls -A public").ok().stdout, "ord\n");
    assert_traced(&scratch, "./a.out");
}
