//! Unmodified projects, configured and built by the usual tools.

use crate::{COMPILERS, assert_traced, project};
use trtools_testkit::{Scratch, require};

const PAIRS: [(&str, &str); 2] = [("gcc", "g++"), ("clang", "clang++")];

fn compilers((c, cpp): (&str, &str)) -> String {
    format!("export CC=\"trcc -f $PWD/ordfile {c}\" CXX=\"trcc -f $PWD/ordfile {cpp}\"")
}

/// The project, and a C++ library and program that throw between them.
fn mixed_project() -> Scratch {
    let scratch = project();
    scratch.write(
        "thrower.cc",
        "namespace lib { void fail(int n) { throw n; } }\n",
    );
    scratch.write(
        "catcher.cc",
        "namespace lib { void fail(int); }
         int main() { try { lib::fail(7); } catch (int n) { return n - 7; } return 1; }\n",
    );
    scratch
}

#[track_caller]
fn assert_both_traced(scratch: &Scratch, folder: &str) {
    assert_traced(scratch, &format!("{folder}/prog"));
    assert_eq!(
        scratch.record(&format!("{folder}/catcher")).1["lib::fail(int)"],
        1
    );
}

#[test]
fn parallel_make_numbers_every_function_once() {
    require!("gcc", "clang", "make");
    const FILES: usize = 24;
    for compiler in COMPILERS {
        let scratch = Scratch::new();
        for n in 0..FILES {
            let next = n + 1;
            let body = format!("int f{next}(void); static int own(void) {{ return f{next}(); }}");
            scratch.write(
                format!("f{n}.c"),
                format!("{body} int f{n}(void) {{ return own(); }}"),
            );
        }
        let last = format!("int f{FILES}(void) {{ return 0; }}");
        scratch.write(
            "prog.c",
            format!("{last} int f0(void); int main(void) {{ return f0(); }}"),
        );
        scratch.write("Makefile", "prog: $(patsubst %.c,%.o,$(wildcard *.c))\n");
        scratch
            .sh(format!("make -j CC=\"trcc -f $PWD/ordfile {compiler}\""))
            .ok();
        assert_eq!(scratch.read("ordfile").lines().count(), 1 + 2 * FILES + 2);
        scratch
            .sh("echo ALL >funcfile; tracex ordfile funcfile out ./prog")
            .ok();
        let (_, calls) = scratch.record("./prog");
        assert_eq!(calls.into_values().collect::<Vec<_>>(), [1; 2 * FILES + 2]);
    }
}

#[test]
fn autoconf_automake_and_libtool() {
    require!(
        "gcc",
        "g++",
        "clang",
        "clang++",
        "autoreconf",
        "automake",
        "libtoolize"
    );
    let scratch = mixed_project();
    scratch.write(
        "configure.ac",
        "AC_INIT([demo], [1])
         AM_INIT_AUTOMAKE([foreign subdir-objects])
         AC_PROG_CC
         AC_PROG_CXX
         LT_INIT([disable-static])
         AC_CHECK_HEADERS([unistd.h no_such.h])
         AC_CHECK_FUNCS([fork no_such])
         AC_CHECK_SIZEOF([long])
         AC_C_BIGENDIAN
         AC_CONFIG_FILES([Makefile])
         AC_OUTPUT\n"
            .replace("  ", "")
            .replace("\n ", "\n"),
    );
    scratch.write(
        "Makefile.am",
        "lib_LTLIBRARIES = libone.la libthrower.la\nlibone_la_SOURCES = a/util.c\n\
         libthrower_la_SOURCES = thrower.cc\nbin_PROGRAMS = prog catcher\n\
         prog_SOURCES = main.c b/util.c\nprog_LDADD = libone.la\n\
         catcher_SOURCES = catcher.cc\ncatcher_LDADD = libthrower.la\n",
    );
    scratch.sh("autoreconf -i").ok();
    for pair @ (c, cpp) in PAIRS {
        let configure = |folder: &str, setting: &str| {
            let script = format!("{setting}; mkdir {folder}; cd {folder}; ../configure");
            let prefix = format!("trcc -f {}/ordfile ", scratch.root().display());
            scratch.sh(script).ok().stdout.replace(&prefix, "")
        };
        let plain = configure(&format!("plain-{c}"), &format!("export CC={c} CXX={cpp}"));
        assert_eq!(configure(c, &compilers(pair)), plain);
        assert!(!scratch.read(format!("{c}/libtool")).contains("runtime-"));
        scratch.sh(format!("make -j4 -C {c}")).ok();
        assert_both_traced(&scratch, c);
    }
}

#[test]
fn cmake() {
    require!("gcc", "g++", "clang", "clang++", "cmake", "ninja");
    let scratch = mixed_project();
    scratch.write(
        "CMakeLists.txt",
        r#"cmake_minimum_required(VERSION 3.16)
           project(demo C CXX)
           file(WRITE ${CMAKE_BINARY_DIR}/found "${CMAKE_C_COMPILER_ID} ${CMAKE_LIBRARY_ARCHITECTURE}
               ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES}")
           add_library(one STATIC a/util.c)
           add_library(thrower SHARED thrower.cc)
           target_precompile_headers(thrower PRIVATE <cstddef>)
           add_executable(prog main.c b/util.c)
           add_executable(catcher catcher.cc)
           target_link_libraries(prog one)
           target_link_libraries(catcher thrower)"#,
    );
    for (pair @ (c, cpp), generator) in PAIRS.into_iter().zip(["Unix Makefiles", "Ninja"]) {
        let cmake = format!("cmake -G '{generator}' -DCMAKE_BUILD_TYPE=RelWithDebInfo");
        scratch
            .sh(format!("CC={c} CXX={cpp} {cmake} -B plain-{c}"))
            .ok();
        scratch
            .sh(format!(
                "{}; {cmake} -B {c}; cmake --build {c} -j4",
                compilers(pair)
            ))
            .ok();
        assert_eq!(
            scratch.read(format!("{c}/found")),
            scratch.read(format!("plain-{c}/found"))
        );
        assert_both_traced(&scratch, c);
    }
}

#[test]
fn meson() {
    require!("gcc", "g++", "clang", "clang++", "meson", "ninja");
    let scratch = mixed_project();
    scratch.write(
        "meson.build",
        "project('demo', 'c', 'cpp')
         cc = meson.get_compiler('c')
         assert(cc.has_function('fork') and not cc.has_function('no_such'))
         assert(cc.has_argument('-Wshadow') and not cc.has_argument('-Wno-such'))
         assert(cc.has_link_argument('-Wl,-z,now') and cc.sizeof('int') == 4)
         executable('prog', 'main.c', 'b/util.c', link_with: static_library('one', 'a/util.c'))
         executable('catcher', 'catcher.cc', link_with: shared_library('thrower', 'thrower.cc'))",
    );
    for pair @ (c, _) in PAIRS {
        scratch
            .sh(format!(
                "{}; meson setup {c}; ninja -C {c}; ninja -C {c} -n",
                compilers(pair)
            ))
            .ok();
        assert_both_traced(&scratch, c);
    }
}
