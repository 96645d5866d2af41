//! The build tools with cross compilers.

use crate::*;

#[test]
fn the_classic_rule_builds_for_mips() {
    for (target, driver) in [
        (Target::O32, "gcc"),
        (Target::O32EL, "clang"),
        (Target::N64, "gcc"),
    ] {
        let Some(scratch) = workshop(target, driver) else {
            continue;
        };
        let (cc, nm) = (target.compiler(driver), target.tool("nm"));
        scratch.write("a.c", r#"int puts(const char *); __attribute__((noinline)) static int say(void) { return puts("a,b") < 0; } int main(void) { return say() * 2; }"#);
        let script = format!(
            "{cc} -O2 a.c -o plain; trord ordfile plain; {nm} -B plain | trord listed -
             {cc} -O2 -S a.c; sed -e 's/,/, /g' <a.s >a.s1; trinsert -f ordfile a.s1 a.s2
             {cc} -c -x assembler a.s2 -o a.o; trinsert --runtime trace.o -- {cc} -O2
             {cc} -u _trentry a.o trace.o -o prog
             trord recovered prog; echo say >funcfile
             tracex recovered funcfile out {} ./prog",
            target.runner()
        );
        assert_eq!(
            scratch
                .sh(script)
                .ok_saying("tracex: 2 events, 0 lost")
                .stdout,
            "a,b\n"
        );
        assert_eq!(
            read(&scratch, "ordfile out").outline(),
            "enter say\nexit say\n"
        );
        for file in ["ordfile", "listed", "recovered"] {
            let text = scratch.read(file);
            assert!(
                text.contains(" say") && !text.contains("STUBS") && !text.contains("Ltr"),
                "{text}"
            );
        }
    }
}

#[test]
fn libraries_are_traced_whether_linked_or_loaded() {
    for (target, flags) in [
        (Target::O32, "-fno-pie -no-pie -mplt"),
        (Target::N32, ""),
        (Target::N64, ""),
    ] {
        let Some(scratch) = workshop(target, "gcc") else {
            continue;
        };
        scratch.write(
            "linked.c",
            "int linked(int (*back)(int)) { return back(1); }",
        );
        scratch.write("loaded.c", "int loaded(int n) { return n + 1; }");
        scratch.write(
            "main.c",
            r#"#include <dlfcn.h>
               int linked(int (*)(int));
               int main(void) { return linked(dlsym(dlopen("./loaded.so", RTLD_LAZY), "loaded")) != 2; }"#,
        );
        let cc = format!("{} -O2 -g", target.compiler("gcc"));
        let script = format!(
            "for name in linked loaded; do trcc -f $name.ord {cc} -shared -fPIC $name.c -o $name.so; done
             trcc -f ordfile {cc} {flags} main.c ./linked.so -o prog"
        );
        assert_eq!(scratch.sh(script).ok().stderr, "");
        assert_eq!(
            record(&scratch, target).outline(),
            "enter main\n  enter linked\n    enter loaded\n    exit loaded\n  exit linked\nexit main\n"
        );
        let lines = scratch.sh("trascii --lines trace").ok().stdout;
        for place in ["main.c:3", "linked.c:1", "loaded.c:1"] {
            assert!(lines.contains(place), "{place}: {lines}");
        }
    }
}

/// The hooks save no others.
#[test]
fn the_runtime_uses_only_general_registers() {
    for (target, driver, flags) in [
        (Target::O32, "gcc", "-march=74kf -mdspr2"),
        (Target::O32EL, "clang", "-march=mips32r5 -mfp64 -mmsa"),
        (Target::N64, "gcc", "-march=mips64r5 -mmsa"),
    ] {
        let Some(scratch) = workshop(target, driver) else {
            continue;
        };
        let (cc, objdump) = (target.compiler(driver), target.tool("objdump"));
        let script = format!(
            "trinsert --runtime trace.c; {cc} -Wall -Wextra -Werror -fsyntax-only trace.c
             trinsert --runtime trace.o -- {cc} {flags}; {objdump} -d trace.o"
        );
        let code = scratch.sh(script).ok().stdout;
        assert!(code.contains("<_trrecord>:"));
        for register in ["$f", "$w", "$ac"] {
            assert!(!code.contains(register), "{cc} {flags} uses {register}");
        }
    }
}
