//! `trinsert` as a command. `tests/cases.rs` runs what it writes.

use trtools_testkit::{Scratch, repository, require};

const SOURCE: &str = "static __attribute__((noipa)) int small(int n) { return n; }
int big(int n) { int sum = 0; while (n--) sum += small(n) * n; return sum; }
int main(void) { return big(0); }\n";

fn compiled() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a.c", SOURCE);
    scratch
        .sh("gcc -O2 -g -S a.c; gcc a.s; trord ordfile a.out")
        .ok();
    scratch
}

fn traced_functions(scratch: &Scratch, assembly: &str) -> usize {
    scratch.read(assembly).matches("call\t_trentry").count()
}

#[test]
fn every_line_of_the_input_comes_out_unchanged_and_in_order() {
    require!("gcc");
    let scratch = compiled();
    let output = scratch.sh("trinsert -f ordfile - - <a.s").ok();
    assert_eq!(output.stderr, "");
    let mut lines = output.stdout.lines();
    for line in scratch.read("a.s").lines() {
        assert!(lines.any(|out| out == line), "{line}");
    }
}

#[test]
fn assembly_ordfiles_and_listings_are_read_however_they_were_saved() {
    require!("gcc");
    let scratch = compiled();
    scratch
        .sh("nm -B a.out >listing; sed -i /small/d ordfile")
        .ok();
    let originals = ["a.s", "ordfile", "listing"].map(|name| (name, scratch.read(name)));
    let script = "trord - listing; trinsert -f ordfile --grow a.s -; trinsert -f ordfile a.s -";
    let expected = scratch.sh(script).ok();
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for (mark, line_end) in [("", "\r"), ("\u{feff}", "\r\n")] {
        for encode in encodings {
            for (name, text) in &originals {
                scratch.write(
                    name,
                    encode(&(mark.to_owned() + &text.replace('\n', line_end))),
                );
            }
            let mut found = scratch.sh(script).ok();
            found.stdout = found.stdout.replace("\r\n", "\n");
            assert!(found == expected, "{:?}", encode(line_end));
        }
    }
}

#[test]
fn a_string_may_hold_a_raw_nul() {
    require!("gcc");
    let scratch = compiled();
    let script = r#"gcc -O2 -S a.c; printf '.data\n.ascii "a\0b"\n' >>a.s"#;
    scratch.sh(script).ok();
    scratch.sh("trinsert -f ordfile a.s b.s").ok();
    assert!(scratch.read("b.s").contains("a\0b"));
}

#[test]
fn functions_are_left_out_as_asked_and_reported() {
    require!("gcc");
    let scratch = compiled();
    for (options, count, message) in [
        ("-f ordfile", 3, ""),
        (
            "-f ordfile -v --exclude 'b*'",
            2,
            "left out big: it matches --exclude",
        ),
        (
            "-f ordfile -v --min-size 4",
            1,
            "left out small: it is under --min-size",
        ),
        (
            "-f short",
            2,
            "because short lacks them: big; run trord again or add --grow",
        ),
        ("-f short --grow", 3, ""),
        ("-f short", 3, ""),
    ] {
        let command =
            format!("[ -e short ] || grep -v big ordfile >short; trinsert {options} a.s b.s");
        let stderr = scratch.sh(command).ok_saying(message).stderr;
        assert_eq!(
            (traced_functions(&scratch, "b.s"), stderr.is_empty()),
            (count, message.is_empty())
        );
    }
    scratch
        .sh("trinsert -f ordfile b.s c.s; cmp b.s c.s")
        .ok_saying("instrumented already");
}

#[test]
fn code_that_would_break_is_left_alone_with_a_warning() {
    require!("gcc");
    for (flag, reason) in [
        ("-mfunction-return=thunk-inline", "its own middle"),
        ("-fsplit-stack", "own stack"),
    ] {
        let scratch = compiled();
        let command =
            format!("gcc {flag} -S a.c; trinsert -f ordfile a.s b.s; gcc {flag} b.s; ./a.out");
        scratch.sh(command).ok_saying(reason);
    }
}

#[test]
fn a_file_with_only_a_prefixed_return_is_known_as_x86_64() {
    let clang = format!("clang{}", trtools_testkit::newest_clang());
    require!(&clang);
    let scratch = Scratch::new();
    scratch.write("a.c", "void empty(void) {}");
    let flags = "-O2 -mfunction-return=thunk-extern -mindirect-branch-cs-prefix";
    let command = format!("trcc -f ordfile {clang} {flags} -c a.c; nm a.o");
    assert!(scratch.sh(command).ok().stdout.contains("_trentry"));
}

#[test]
fn bad_input_is_refused_and_the_output_kept() {
    require!("gcc", "clang");
    let scratch = compiled();
    scratch.write("broken", "1 main\nbig\n");
    let mut cases = vec![
        ("trinsert -f missing a.s b.s".to_owned(), "missing"),
        ("trinsert -f broken a.s b.s".into(), "broken:2"),
        ("trinsert -f ordfile missing.s b.s".into(), "missing.s"),
        ("trinsert -f ordfile a.out b.s".into(), "binary"),
        (
            "trinsert -f ordfile a.c b.s".into(),
            "a.c:1: unknown architecture",
        ),
        (
            "trinsert -f ordfile a.s nowhere/b.s".into(),
            "cannot write nowhere/b.s",
        ),
        (
            "gcc -S -masm=intel a.c -o - | trinsert -f ordfile - b.s".into(),
            "-masm=intel",
        ),
        (
            "trinsert --runtime b.s -- no-such-cc".into(),
            "cannot run no-such-cc",
        ),
        (
            "trinsert --runtime b.s -- clang --target=aarch64-linux-gnu".into(),
            "no runtime for this target",
        ),
    ];
    for target in [
        "aarch64",
        "arm",
        "i386",
        "powerpc64",
        "riscv64",
        "s390x",
        "sparc64",
    ] {
        let compile = format!("clang -w --target={target}-linux-gnu -O1 -S a.c -o other.s");
        cases.push((
            format!("{compile}; trinsert -f ordfile other.s b.s"),
            "unknown architecture",
        ));
    }
    scratch.write("b.s", "before");
    for (command, message) in cases {
        scratch.sh(&command).fails(1, message);
        assert_eq!(scratch.read("b.s"), "before", "{command}");
    }
    scratch.sh("trinsert a.s b.s").fails(2, "-f ORDFILE");
}

#[test]
fn the_runtime_is_clean_c_that_needs_no_library_and_no_vector_register() {
    require!("gcc", "clang");
    let scratch = compiled();
    let reading = regex::Regex::new(r"movq +%xmm[0-7],%rcx").unwrap();
    for compiler in ["gcc", "clang"] {
        let strict = format!("{compiler} -Wall -Wextra -Werror");
        scratch
            .sh(format!(
                "trinsert --runtime trace.c; trinsert --header trtools.h
                 {strict} -O2 -ffreestanding -DTRTOOLS_EXECUTABLE -c trace.c
                 echo 'int main(void) {{ trtools_pause(); return 0; }}' >user.c
                 {strict} -std=c89 -pedantic -include trtools.h user.c -o user; ./user
                 {strict} -x c++ -include trtools.h user.c -o user; ./user"
            ))
            .ok();
        // None of the program's own flags may reach it.
        let flags = "-O3 -march=skylake -std=c89 -pedantic -Werror -fsanitize=address -pg -flto -Dword=x -MMD";
        scratch
            .sh(format!("trinsert --runtime trace.o -- {compiler} {flags}"))
            .ok();
        let needs = scratch
            .sh("nm -u trace.o | awk '$1 == \"U\" { print $2 }'")
            .ok()
            .stdout;
        assert!(
            needs
                .lines()
                .all(|name| name.ends_with("trtools_names") || name == "_GLOBAL_OFFSET_TABLE_"),
            "{needs}"
        );
        let code = scratch.sh("objdump -d trace.o").ok().stdout;
        // A hook reads floating-point arguments, which changes no vector register.
        let code = reading.replace_all(&code, "");
        assert!(
            !["%xmm", "%ymm", "%zmm", "%mm", "%st", "vzero"]
                .iter()
                .any(|text| code.contains(text))
        );
    }
}

#[test]
fn the_runtime_may_be_assembly_and_may_be_linked_twice() {
    require!("gcc");
    let scratch = compiled();
    let script =
        "trinsert -f ordfile a.s b.s; trinsert --runtime trace.s -- g++ -O0; gcc -c b.s trace.s
        ld -r b.o trace.o -o both.o; gcc both.o trace.o; tracex -- ./a.out";
    scratch.sh(script).ok_saying(" 4 events, 0 lost");
}

#[test]
fn unused_functions_still_go_with_gc_sections() {
    require!("g++", "clang++", "ld.lld", "mold");
    let scratch = Scratch::new();
    scratch.write(
        "a.cc",
        "void absent(); __attribute__((noinline)) inline void shared() { absent(); }
         void unused() { shared(); shared(); } int main() {}",
    );
    for (compiler, linker) in [("g++", "bfd"), ("g++", "mold"), ("clang++", "lld")] {
        let link = format!(
            "trcc -f ordfile {compiler} -ffunction-sections a.cc -fuse-ld={linker} -Wl,--gc-sections"
        );
        scratch
            .sh(format!("{link}; tracex -- ./a.out"))
            .ok_saying(" 2 events");
    }
}

#[test]
fn mangled_input_never_panics() {
    require!("gcc");
    let scratch = Scratch::new();
    let case = repository().join("tests/cases/jump_or_tail.c");
    let original = scratch
        .sh(format!("gcc -O2 -S '{}' -o -", case.display()))
        .ok()
        .stdout;
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..300 {
        let mut lines: Vec<&str> = original.lines().collect();
        for _ in 0..random.usize(1..12) {
            let (at, from) = (random.usize(..lines.len()), random.usize(..lines.len()));
            lines[at] = match random.u8(..4) {
                0 => lines[from],
                1 => &lines[at][..random.usize(..=lines[at].len())],
                2 => [
                    "#APP",
                    "#NO_APP",
                    "\"",
                    "'",
                    "/*",
                    "rep",
                    "jne f",
                    ".popsection",
                ][from % 8],
                _ => "",
            };
        }
        scratch.write(format!("{number}.s"), lines.join("\n"));
    }
    let all = "for file in *.s; do trinsert -f ordfile --grow $file out || [ $? = 1 ] || { cat $file; exit 9; }; done";
    scratch.sh(all).ok();
}

#[test]
fn patterns_name_cxx_functions_as_their_source_does() {
    require!("g++");
    let scratch = Scratch::new();
    scratch.write(
        "a.cc",
        "#include <string>\nstd::string tag() { return {}; } int main() { tag(); }",
    );
    scratch
        .sh("trcc -f ordfile g++ a.cc; tracex -e 'tag()' -- ./a.out")
        .ok_saying(" 2 events");
}
