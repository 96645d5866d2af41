//! All but the trace points is as without `trcc`.

use crate::{COMPILERS, SOURCES, assert_traced, project};
use trtools_testkit::{Scratch, require};

/// The status, both streams, the files made, and the text of those that are text.
fn observe(compiler: &str, script: &str) -> String {
    let scratch = project();
    scratch.write("warn.c", "int f(void) { int unused; }\n");
    scratch.write("bad.c", "int f(void) { return missing; }\n");
    scratch.write("bad_asm.c", "void f(void) { __asm__(\"nonsense\"); }\n");
    scratch.write("hand.S", "#define NAME f\n.globl NAME\nNAME: ret\n");
    scratch.write("flags", "-c 'main.c' \"-DX=a b\" @more");
    scratch.write("more", "-MMD\r\n-o my\\ main.o\r\n");
    let report = "echo status $?; find . -type f ! -name ordfile | sort; \
                  find . -name '*.d' -o -name '*.su' -o -name 'plain.*' | sort | xargs -rd '\\n' cat";
    let script = script.replace("CC", compiler);
    let seen = scratch
        .sh(format!("set +e; ({script}) 2>&1; {report}"))
        .ok()
        .stdout;
    seen.replace(scratch.root().to_str().unwrap(), "")
}

#[test]
fn messages_statuses_and_files_match_the_bare_compiler() {
    require!("gcc", "clang");
    for script in [
        "CC -Wall -c warn.c",
        "CC -Wall -Werror -c warn.c",
        "CC -c bad.c main.c",
        "CC main.c bad.c",
        "touch bad.o; CC -pipe -c bad.c 2>&1 | grep -c missing",
        "CC -c bad_asm.c 2>&1 | grep -c 'bad_asm.c:1'",
        "printf '#line 1 \"a.y\"\nvoid f(void) {}' >y.c; CC -g -c y.c",
        "CC -c absent.c",
        "CC -c --nonsense main.c",
        "CC -c main.c -o",
        "CC -c main.c a/util.c -o both.o",
        "CC -c main.c -o nowhere/main.o 2>/dev/null",
        "CC -c main.c -lm -L.",
        "CC -Werror -O2 -g -std=c11 -Ia -DX -c main.c",
        "CC main.c 2>&1 | grep -o 'undefined ref.*\\|[a-z0-9]*: error.*'",
        "CC",
        "CC --version; CC -dumpmachine; CC -print-file-name=libc.so; CC -Wl,--version 2>/dev/null",
        "CC -E main.c; CC -MM main.c; CC -fsyntax-only warn.c",
        "CC -O2 -S main.c -o plain.s; CC -S -o - a/util.c",
        "CC -MD -c main.c",
        "CC -MMD -MP -c main.c -o a/m.o",
        "CC -MMD -MT target -MF deps.d -c main.c",
        "CC -Wp,-MMD,deps.d -c main.c",
        "CC -MMD main.c a/util.c b/util.c -o prog",
        "CC -c hand.S; nm hand.o",
        "printf 'f: ret\\n' | CC -x assembler -c - -o f.o; nm f.o",
        "echo nonsense | CC -x assembler -c - -o f.o 2>&1 | grep -c ':1:'",
        "CC -c parts.h; CC -x c-header parts.h -o parts.pch",
        "CC @flags",
        "CC -g -gsplit-dwarf -fstack-usage -ftest-coverage -c main.c -o b/m.o",
        "CC -save-temps -c main.c",
        "CC -ftime-trace -c main.c -o a/m.o",
        "CC -c main.c -o /dev/null",
        "echo 'int x;' | CC -x c -c - -o data.o; nm data.o",
    ] {
        for compiler in COMPILERS {
            let through = observe(&format!("trcc -f ordfile {compiler}"), script);
            assert_eq!(through, observe(compiler, script), "{compiler}: {script}");
        }
    }
}

#[test]
fn every_route_to_a_program_is_instrumented() {
    require!("gcc", "clang");
    for script in [
        "CC -O2 SOURCES",
        "CC -pipe -g -MD SOURCES",
        "CC -g -gsplit-dwarf -gz SOURCES",
        "echo SOURCES >list; CC @list",
        "CC a/util.c b/util.c -x c - <main.c",
        "cp main.c main.txt; CC -x c main.txt -x none a/util.c b/util.c",
        "CC -S main.c; CC main.s a/util.c b/util.c",
        "CC -g -S main.c; CC -pipe -g -c main.s; CC main.o a/util.c b/util.c",
        "CC -S main.c; CC a/util.c b/util.c -x assembler - <main.s",
        "CC -S -o - main.c | CC -pipe -c -x assembler /dev/stdin -o m.o; CC m.o a/util.c b/util.c",
        "mv main.c $'ma\\ni\\rn.c'; CC -g ma*.c a/util.c b/util.c",
        "CC -E a/util.c -o a.i; CC main.c a.i b/util.c",
        "CC -save-temps -c a/util.c -o a.o; CC main.c a.o b/util.c",
        "(cd a; CC -c util.c); (cd b; CC -c ../b/./util.c); CC main.c ?/util.o",
        "CC -c parts.h; CC SOURCES",
        "CC -S main.c; trinsert --grow main.s t.s; CC t.s a/util.c b/util.c",
    ] {
        for compiler in COMPILERS {
            let scratch = project();
            let script = script
                .replace("CC", &format!("trcc {compiler}"))
                .replace("SOURCES", SOURCES);
            let built = scratch
                .sh(format!("export TRACE_ORDFILE=$PWD/ordfile; {script}"))
                .ok();
            assert_eq!(built.stderr, "", "{script}");
            assert_traced(&scratch, "./a.out");
        }
    }
}

#[test]
fn compilers_under_other_names() {
    require!("gcc", "clang");
    let scratch = project();
    for real in ["gcc", "clang", "clang -fno-integrated-as"] {
        scratch.write("mycc", format!("#!/bin/sh\nexec {real} \"$@\"\n"));
        scratch
            .sh(format!("chmod +x mycc; trcc -f ordfile ./mycc {SOURCES}"))
            .ok();
        assert_traced(&scratch, "./a.out");
    }
    // The second has a decoy that can't run, which would pass for gcc.
    for command in [
        "trcc -f ordfile ccache cc",
        "mkdir no; touch no/gcc; ln -s gcc no/clang; PATH=$PWD/no:$PATH trcc -f ordfile clang",
    ] {
        scratch.sh(format!("rm a.out; {command} {SOURCES}")).ok();
        assert_traced(&scratch, "./a.out");
    }
}

#[test]
fn debug_information_names_only_the_source() {
    require!("gcc", "clang", "gdb");
    for compiler in COMPILERS {
        for flags in ["-g", "-gdwarf-4", "-g3 -gsplit-dwarf"] {
            let scratch = project();
            let build = format!("trcc -f ordfile {compiler} {flags} -c a/util.c -o a.o");
            scratch
                .sh(format!("{build}; cp a.o first.o; {build}; cmp a.o first.o"))
                .ok();
            scratch
                .sh(format!("trcc -f ordfile {compiler} a.o main.c b/util.c"))
                .ok();
            let gdb = "gdb -nx -batch -ex 'info line one' -ex 'info sources' a.out";
            let shown = scratch.sh(gdb).ok().stdout;
            assert!(
                shown.starts_with("Line 3 of \"a/util.c\""),
                "{compiler} {flags}: {shown}"
            );
            assert!(!shown.contains(".s") && !shown.contains("stdin"), "{shown}");
        }
    }
}

#[test]
fn link_time_optimisation_is_dropped_aloud() {
    require!("gcc", "clang", "ld.lld");
    for compiler in ["gcc", "clang -fuse-ld=lld"] {
        let scratch = project();
        let cc = format!("trcc -f ordfile {compiler} -O2 -flto");
        scratch
            .sh(format!("{cc} -c main.c"))
            .ok_saying("record with `tracex --patch a.out");
        scratch
            .sh(format!("{cc} main.o a/util.c b/util.c"))
            .ok_saying("without -flto");
        assert_traced(&scratch, "./a.out");
        let probe = scratch
            .sh(format!("cp a/util.c conftest.c; {cc} -w -c conftest.c"))
            .ok();
        assert_eq!(probe.stderr, "");
    }
}

#[test]
fn an_option_that_needs_link_time_optimisation_is_refused() {
    require!("clang");
    (project().sh("trcc -f ordfile clang -flto -fwhole-program-vtables -c main.c"))
        .fails(1, "trcc leaves out -flto, and another option needs it");
}

#[test]
fn bitcode_that_was_built_elsewhere_still_links() {
    require!("clang", "ld.lld");
    let scratch = project();
    scratch.write("extra.c", "int extra(void) { return 0; }\n");
    scratch
        .sh("clang -O2 -flto -c extra.c; ar rc libextra.a extra.o")
        .ok();
    for inputs in ["extra.o", "-L. -lextra", "-flto=thin -fuse-ld=lld extra.o"] {
        let link = format!("trcc -f ordfile clang -O2 -flto -u extra {SOURCES} {inputs}");
        scratch
            .sh(link + "; nm a.out | grep ' extra$'")
            .ok_saying("without -flto");
        assert_traced(&scratch, "./a.out");
    }
}

#[test]
fn options_leave_functions_out() {
    require!("gcc", "clang");
    for compiler in COMPILERS {
        let scratch = project();
        let options = "-v -f 'ord, file' --exclude '/^t.{1,2}$/' --exclude a/util.c:step";
        scratch
            .sh(format!("trcc {options} {compiler} {SOURCES}"))
            .ok_saying("left out two");
        let (_, calls) = scratch.record("./a.out");
        assert_eq!(
            calls,
            [("main".into(), 1), ("one".into(), 1), ("step".into(), 2)].into()
        );
    }
}

#[test]
fn the_header_is_on_the_include_path() {
    require!("gcc", "clang");
    let scratch = Scratch::new();
    scratch.write("theirs/own.h", "int main(void) { return 0; }\n");
    scratch.write("a.c", "#include <trtools.h>\n#include <own.h>\n");
    for compiler in COMPILERS {
        let cc = format!("C_INCLUDE_PATH=theirs trcc -f ordfile {compiler} -Wall -Werror");
        scratch.sh(format!("{cc} a.c; ./a.out; {cc} -M a.c")).ok();
    }
}

#[test]
fn failures_are_plain_and_leave_no_object() {
    require!("gcc", "clang");
    let scratch = project();
    scratch.write("broken", "1 main\nnonsense\n");
    for compiler in COMPILERS {
        for (options, flags, status, complaint) in [
            ("", "", 2, "no ordfile is named"),
            ("-f broken", "", 1, "broken:2: "),
            ("-f broken", "-pipe", 1, "broken:2: "),
            ("-f main.c", "", 1, "main.c:"),
            ("-f nowhere/ordfile", "", 1, "cannot write the ordfile"),
            ("-f ordfile --exclude '/(/'", "", 1, "bad pattern"),
            ("-f ordfile", "-m32", 1, "a/util.c"),
        ] {
            let command = format!("trcc {options} {compiler} {flags} -c a/util.c");
            scratch.sh(&command).fails(status, complaint);
            assert!(!scratch.path("util.o").exists(), "{command}");
        }
    }
    scratch
        .sh("trcc -f ordfile no-such-cc -c main.c")
        .fails(127, "no-such-cc");
    scratch
        .sh("trcc -f ordfile no-such-cc --version")
        .fails(127, "no-such-cc");
    scratch
        .sh("trcc -f ordfile ./main.c -c main.c")
        .fails(126, "main.c");
    scratch
        .sh("trcc -f ordfile true -c main.c")
        .fails(1, "neither gcc nor clang");
    scratch
        .sh("echo @loop >loop; trcc -f ordfile gcc @loop")
        .fails(1, "includes itself");
}

#[test]
fn intel_syntax_is_instrumented_or_refused() {
    require!("gcc", "clang");
    for compiler in COMPILERS {
        let scratch = project();
        let built = scratch.sh(format!("trcc -f ordfile {compiler} -masm=intel {SOURCES}"));
        if built.status == 0 {
            assert_traced(&scratch, "./a.out");
        } else {
            built.fails(1, "-masm=intel");
        }
    }
}
