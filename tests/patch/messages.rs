//! What can't be patched, and the hints that lead to `--patch`.

use crate::*;

/// The command that a message gives between backquotes.
fn hinted(stderr: &str) -> String {
    let (_, rest) = stderr.split_once("`tracex ").expect(stderr);
    rest.split('`').next().unwrap().into()
}

#[test]
fn the_hinted_commands_work_as_they_are() {
    require!("gcc");
    let scratch = built(
        "gcc -O2 small.c -o 'my small'; trcc -f ordfile gcc -O2 small.c -o rebuilt; echo ALL >all; printf 'nap\\nusleep' >some",
    );
    for (command, function) in [
        ("-- './my small'", "branch"),
        ("-e usleep -e leaf -- './my small' -e", "usleep"),
        ("ordfile all trace './my small'", "branch"),
        ("-e nap -e usleep -- ./rebuilt", "usleep"),
        ("ordfile some trace ./rebuilt", "usleep"),
    ] {
        let said = scratch.sh(format!("tracex {command}")).ok().stderr;
        scratch.sh(format!("tracex {}", hinted(&said))).ok();
        assert!(read(&scratch).calls().contains_key(function), "{said}");
    }
}

#[test]
fn rules_that_choose_nothing_are_named() {
    require!("gcc");
    let scratch = built("gcc -O2 small.c -o small");
    for (rule, message) in [
        ("libssl", "no such module was loaded; there were a.out, "),
        ("a.out:brnch", "nearest: branch"),
        ("a.out:usleep", "give --patch 'ALL:usleep'"),
    ] {
        scratch
            .sh(format!("tracex -P {rule} -- ./small"))
            .ok_saying(message);
    }
    scratch
        .sh("tracex -P :main -- ./small")
        .fails(2, "begin with a module");
    scratch
        .sh("tracex -P 'a.out:/(/' -- ./small")
        .fails(2, "--patch");
    scratch
        .sh("tracex -P a.out -- ./missing")
        .fails(127, "cannot run");
}

#[test]
fn what_cannot_be_patched_runs_as_it_is() {
    require!("gcc", "objcopy");
    let scratch = built(
        r#"gcc -O2 small.c -o small
         printf '#!/bin/sh\necho 14 .' >script; chmod +x script
         printf '\377 Go buildinf:\10\2' >info; objcopy --add-section .go.buildinfo=info small go
         cp small damaged; printf '\377\377\377\377' | dd of=damaged bs=1 seek=42 conv=notrunc status=none
         echo '.globl _start; _start: mov $1, %eax; mov $14, %ebx; int $0x80' | as --32 -o old.o; ld -m elf_i386 old.o -o old"#,
    );
    for (program, message) in [
        ("script", "is a script"),
        ("go", "Go"),
        ("damaged", "damaged"),
    ] {
        let said = scratch
            .sh(format!("tracex -P ALL -- ./{program}"))
            .ok_saying(message);
        assert_eq!(said.stdout, "14 .\n");
        assert!(
            said.stderr.contains("unpatched") && said.stderr.contains(" 0 events"),
            "{}",
            said.stderr
        );
    }
    // A kernel may lack 32-bit programs.
    if scratch.sh("./old").status == 14 {
        scratch
            .sh("tracex -P ALL -- ./old")
            .fails(14, "not an x86_64 program");
    }
}

#[test]
fn functions_that_are_left_out_are_counted_and_listed() {
    require!("gcc");
    let scratch = Scratch::new();
    scratch.write(
        "odd.c",
        r#"void hop(void);
         __asm__(".text; .type hop, @function; hop: .cfi_startproc; pop %rax; .cfi_def_cfa_offset 0; jmp *%rax; .cfi_endproc; .size hop, .-hop");
         int main(void) { hop(); return 0; }"#,
    );
    let said = scratch.sh("gcc odd.c; tracex -v -P a.out:hop -P a.out:main -- ./a.out");
    let said = said.ok_saying("patched 1 of 2 functions in a.out");
    assert!(
        said.stderr.contains("left out hop in a.out: "),
        "{}",
        said.stderr
    );
}

#[test]
fn valgrind_runs_unpatched() {
    require!("valgrind");
    let said = Scratch::new().sh("tracex -P ALL -- valgrind -q --tool=none /bin/echo fine");
    assert_eq!(said.ok_saying("valgrind translates").stdout, "fine\n");
}

#[test]
fn a_process_that_closes_its_memory_draws_a_warning() {
    require!("gcc");
    if !trtools_testkit::can_unshare("--map-user=1000") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "shy.c",
        "#include <dlfcn.h>
         #include <sys/prctl.h>
         int main(void) { return prctl(PR_SET_DUMPABLE, 0) || !dlopen(\"libm.so.6\", RTLD_NOW); }",
    );
    let said =
        scratch.sh("gcc shy.c; unshare --map-user=1000 --map-group=1000 tracex -P ALL -- ./a.out");
    said.ok_saying("is not patched any further");
}
