//! The kernel's build, through `trinsert --kernel-runtime` and `trcc`.

use crate::guest::{kernel, more_options};
use std::collections::BTreeSet;
use trtools_testkit::{Scratch, require};

const KBUILD: &str = "-O2 -D__KERNEL__ -DKBUILD_MODNAME='\"a\"' -mcmodel=kernel -fno-PIE -c";

fn names(ordfile: &str) -> BTreeSet<&str> {
    let lines = ordfile.lines().filter(|line| !line.starts_with('#'));
    lines
        .filter_map(|line| line.split_whitespace().nth(1))
        .collect()
}

#[test]
fn neither_objtool_nor_the_linker_has_anything_to_say() {
    let Some(kernel) = kernel() else { return };
    let scratch = Scratch::at(kernel);
    let settings = scratch.read("linux/.config").replace("MITIGATION_", "");
    let unwinder = match more_options() {
        Some(file) if file.ends_with("frame-pointer.config") => "STACK_VALIDATION",
        _ => "UNWINDER_ORC",
    };
    for option in ["PREEMPT", unwinder, "RETPOLINE", "RETHUNK", "OBJTOOL"] {
        assert!(
            settings.contains(&format!("\nCONFIG_{option}=y\n")),
            "{option}"
        );
    }
    assert_eq!(scratch.read("build.log"), "");
}

#[test]
fn all_but_boot_and_entry_code_is_numbered_and_trord_recovers_it() {
    let Some(kernel) = kernel() else { return };
    let (scratch, linux) = (Scratch::new(), kernel.join("linux"));
    let built = std::fs::read_to_string(linux.join("ordfile")).unwrap();
    let traced = names(&built);
    assert!(traced.len() > 8000);
    for name in [
        "ksys_read",
        "__schedule",
        "__switch_to",
        "_raw_spin_lock",
        "try_to_wake_up",
    ] {
        assert!(traced.contains(name), "{name}");
    }
    for name in [
        "start_kernel",
        "exc_nmi",
        "do_syscall_64",
        "extract_kernel",
        "__vdso_time",
        "trtools_record",
    ] {
        assert!(!traced.contains(name), "{name}");
    }
    let number = |file| {
        let outcome = scratch.sh(format!("trord - {}", linux.join(file).display()));
        outcome.ok().stdout
    };
    let (from_elf, from_map) = (number("vmlinux"), number("System.map"));
    let line = built.lines().find(|line| line.ends_with(" ksys_read"));
    assert!(from_elf.lines().any(|recovered| Some(recovered) == line));
    assert!(names(&from_map).contains("ksys_read"));
}

#[test]
fn objtool_follows_the_sites_in_other_configurations() {
    require!("clang");
    let Some(kernel) = kernel() else { return };
    let objtool = kernel.join("linux/tools/objtool/objtool");
    let scratch = Scratch::new();
    scratch.write("a.c", include_str!("shapes.c"));
    // The name that objtool expects differs between releases.
    let header = kernel.join("linux/tools/objtool/include/objtool/special.h");
    let find = format!("grep 'define C_JUMP_TABLE' '{}' >table.h", header.display());
    scratch.sh(find).ok();
    for (compiler, checks) in [
        ("gcc -mharden-sls=all", "--orc --sls"),
        ("gcc -g -fno-omit-frame-pointer -pg -mfentry", "--stackval"),
        ("clang -Os -mretpoline-external-thunk", "--orc --retpoline"),
        (
            "clang -g -fno-omit-frame-pointer -pg -mfentry",
            "--stackval",
        ),
    ] {
        let (name, flags) = compiler.split_once(' ').unwrap();
        let output = scratch.sh(format!(
            "trcc -f ordfile {name} {KBUILD} -mno-red-zone -fno-asynchronous-unwind-tables {flags} a.c
             {} {checks} a.o
             objdump -dr --no-show-raw-insn a.o",
            objtool.display()
        ));
        let output = output.ok();
        assert_eq!(output.stderr, "", "{compiler}");
        let hooks = ["_trentry", "_trjump"].map(|hook| output.stdout.matches(hook).count());
        let has_interpreter = name == "clang" || flags.contains("-g ");
        assert_eq!(hooks, [5 + usize::from(has_interpreter), 2], "{compiler}");
        // ftrace patches the first instruction.
        let first = output
            .stdout
            .split("<leaf>:\n")
            .nth(1)
            .unwrap()
            .lines()
            .next();
        assert_eq!(first.unwrap().contains("call"), flags.contains("-mfentry"));
    }
}

#[test]
fn trcc_rewrites_only_what_goes_into_vmlinux_or_a_module() {
    require!("gcc", "clang");
    let scratch = Scratch::new();
    scratch.write("a.c", "int f(int (*g)(void)) { return g(); }");
    scratch.write("b.S", include_str!("../tracex/programs/switch.S"));
    for compiler in ["gcc", "clang"] {
        let has_mark = |flags: &str| {
            let command = format!("trcc -f ordfile {compiler} {flags} -c b.S && nm b.o");
            scratch.sh(command).ok().stdout.contains("_trexit")
        };
        assert!(has_mark("") && !has_mark("-D__KERNEL__ -D__ASSEMBLY__"));
        let calls_hooks = |flags: &str| {
            let command = format!("trcc -f ordfile {compiler} {KBUILD} {flags} a.c && nm a.o");
            scratch.sh(command).ok().stdout.contains("_trjump")
        };
        assert!(calls_hooks("") && calls_hooks("-DMODULE"));
        let kexec = r#"-DKBUILD_BASENAME='"machine_kexec_64"'"#;
        for flags in ["-DTRTOOLS_UNTRACED", kexec, "-mcmodel=small -fPIC"] {
            assert!(!calls_hooks(flags), "{compiler} {flags}");
        }
    }
    let linked = "trcc -f ordfile --kernel gcc -nostdlib -e f a.c";
    scratch
        .sh(linked)
        .fails(1, "undefined reference to `_trentry'");
    scratch.write("include/config/auto.conf", "CONFIG_SMP=y\n");
    (scratch.sh(format!("trcc -f ordfile gcc {KBUILD} a.c"))).fails(1, "set CONFIG_TRTOOLS=y");
}

#[test]
fn the_runtime_goes_into_a_tree_once_or_not_at_all() {
    let scratch = Scratch::new();
    let install = || scratch.sh("trinsert --kernel-runtime linux");
    install().fails(1, "linux is not a tree of Linux sources");
    for file in [
        "Kbuild",
        "drivers/Kconfig",
        "drivers/Makefile",
        "kernel/module/main.c",
        "arch/x86/kernel/vmlinux.lds.S",
    ] {
        scratch.write(format!("linux/{file}"), "# no newline");
    }
    let state = || {
        scratch
            .sh("find linux -type f -printf '%p %i %T@\\n' | sort")
            .ok()
            .stdout
    };
    let before = state();
    install().fails(1, "vmlinux.lds.S has changed since Linux 6.1");
    assert_eq!(state(), before);

    scratch.write("linux/arch/x86/kernel/vmlinux.lds.S", "\tBUG_TABLE\n");
    install().fails(1, "add these lines to load_module");
    let comment = "\t/* Module is ready to execute: parsing args may do that. */\n";
    scratch.write("linux/kernel/module/main.c", comment);
    install().ok();
    let makefile = scratch.read("linux/drivers/Makefile");
    assert_eq!(
        makefile,
        "# no newline\nobj-$(CONFIG_TRTOOLS) += trtools/\n"
    );
    let before = state();
    install().ok();
    assert_eq!(state(), before);
}
