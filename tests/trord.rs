//! `trord` on real programs, against what `nm` and `readelf` say.

use std::collections::BTreeSet;
use trtools_testkit::{Scratch, require};

/// Two statics named `helper`, and a weak, a hidden and an indirect function.
fn project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "static int helper(void) { return 1; }
         int data = 1;
         int other(void), secret(void);
         __attribute__((weak)) int feeble(void) { return helper(); }
         int main(void) { return feeble() + other() + secret() - 6; }",
    );
    scratch.write(
        "b.c",
        r#"static int helper(void) { return 2; }
           static void *resolve(void) { return helper; }
           int other(void) __attribute__((ifunc("resolve")));
           __attribute__((visibility("hidden"))) int secret(void) { return 3; }"#,
    );
    scratch
}

const FUNCTIONS: [&str; 7] = [
    "feeble",
    "helper a.c",
    "helper b.c",
    "main",
    "other",
    "resolve b.c",
    "secret",
];

/// The lines without their ordinals, which must count up from 1.
fn functions(ordfile: &str) -> BTreeSet<String> {
    let lines = ordfile.lines().filter(|line| !line.starts_with('#'));
    let function = |(line, ordinal): (&str, u32)| {
        line.strip_prefix(&format!("{ordinal} "))
            .expect(line)
            .to_owned()
    };
    lines.zip(1..).map(function).collect()
}

fn numbered(scratch: &Scratch, script: &str) -> BTreeSet<String> {
    functions(&scratch.sh(script).ok().stdout)
}

#[test]
fn executables_and_libraries_from_every_linker() {
    require!("gcc", "ld.lld", "mold");
    let scratch = project();
    for linker in ["bfd", "lld", "mold"] {
        for kind in ["-pie", "-no-pie", "-shared"] {
            scratch
                .sh(format!("gcc -fPIC -fuse-ld={linker} {kind} a.c b.c"))
                .ok();
            let found = numbered(&scratch, "trord -");
            for function in FUNCTIONS {
                // In an executable, mold lists a global as a local of its file.
                let demoted = |line: &String| line.split(' ').next() == Some(function);
                let listed =
                    found.contains(function) || linker == "mold" && found.iter().any(demoted);
                assert!(listed, "{linker} {kind}: {function}: {found:?}");
            }
            assert!(
                !found
                    .iter()
                    .any(|name| name.contains("data") || name.contains("plt"))
            );
        }
    }
}

#[test]
fn objects_and_archives() {
    require!("gcc");
    let scratch = project();
    scratch
        .sh("gcc -c a.c b.c; mkdir lib; ar rc lib/fat.a ?.o; ar rcT lib/thin.a ?.o")
        .ok();
    for input in [
        "a.o b.o",
        "lib/fat.a",
        "lib/thin.a",
        "- <lib/fat.a",
        "<(cat lib/fat.a)",
    ] {
        assert!(
            numbered(&scratch, &format!("trord - {input}"))
                .iter()
                .eq(FUNCTIONS),
            "{input}"
        );
    }
    scratch
        .sh("rm b.o; trord ordfile lib/thin.a")
        .fails(1, "b.o");
}

#[test]
fn other_architectures() {
    require!("clang");
    let scratch = project();
    for target in [
        "mips", "mips64el", "aarch64", "armv7", "i386", "riscv64", "s390x",
    ] {
        let script = format!("clang --target={target}-linux-gnu -c a.c; trord - a.o");
        assert!(
            numbered(&scratch, &script)
                .iter()
                .eq(["feeble", "helper a.c", "main"]),
            "{target}"
        );
    }
}

#[test]
fn every_layout_of_nm() {
    require!("gcc");
    let scratch = project();
    scratch.sh("gcc -g -c a.c b.c; ar rc lib.a ?.o").ok();
    let names = ["feeble", "helper", "main", "other", "resolve", "secret"];
    for nm in [
        "-B",
        "-n",
        "-S",
        "-A",
        "-l",
        "-P",
        "-PA",
        "-a",
        "| sed 's/$/\\r/'",
    ] {
        let streams = scratch.sh(format!("nm lib.a {nm} | trord - -")).ok();
        assert!(
            functions(&streams.stdout).iter().eq(names),
            "{nm}: {}",
            streams.stdout
        );
        assert!(streams.stderr.contains("share an ordinal: helper;"), "{nm}");
    }
    scratch.write(
        "System.map",
        "ffffffff81000000 T _text\nffffffffc0000000 t probe\t[e1000]\n",
    );
    assert!(
        numbered(&scratch, "trord - System.map")
            .iter()
            .eq(["_text", "probe"])
    );
}

#[test]
fn a_static_program_has_every_function_that_nm_shows() {
    require!("gcc");
    let scratch = project();
    let listing = "gcc -static a.c b.c; nm a.out | awk '$2 ~ /^[tTi]$/ { print $3 }' | sort -u";
    let expected = scratch.sh(listing).ok().stdout;
    let found = numbered(&scratch, "trord -");
    let found: BTreeSet<_> = found
        .iter()
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert!(expected.lines().count() > 500);
    assert_eq!(expected.lines().find(|name| !found.contains(name)), None);
}

#[test]
fn ordinals_last_until_fresh() {
    require!("gcc");
    let scratch = project();
    scratch.write("ordfile", "# mine\n40 gone\n7 main\n");
    scratch
        .sh("gcc -c a.c; trord ordfile a.o; trord ordfile a.o")
        .ok();
    assert_eq!(
        scratch.read("ordfile"),
        "# mine\n40 gone\n7 main\n41 helper a.c\n42 feeble\n"
    );
    let fresh = numbered(&scratch, "trord --fresh ordfile a.o; cat ordfile");
    assert!(fresh.iter().eq(["feeble", "helper a.c", "main"]));
    scratch
        .sh("echo 1 twice >>ordfile; trord ordfile a.o")
        .fails(1, "ordfile:5: ordinal 1");
    assert_eq!(
        numbered(&scratch, "trord --fresh ordfile a.o; cat ordfile"),
        fresh
    );
}

#[test]
fn an_instrumented_program_gives_back_its_ordinals() {
    require!("gcc");
    let scratch = project();
    scratch.write("ordfile", "900 main\n");
    scratch
        .sh("mkdir x; mv b.c x/a.c; trcc -f ordfile gcc a.c x/a.c; strip -o bare a.out")
        .ok();
    let built = scratch.read("ordfile");
    assert!(
        built.contains(" helper a.c\n") && built.contains(" helper x/a.c\n"),
        "{built}"
    );
    assert_eq!(scratch.sh("trord - bare | grep -v '^#'").ok().stdout, built);
    let whole = scratch.sh("trord - a.out | grep -v '^#'").ok();
    assert!(whole.stdout.starts_with(&built) && whole.stdout.contains(" _start\n"));
    assert_eq!(whole.stdout.matches(" helper ").count(), 2);
    assert_eq!(whole.stderr, "");
    scratch.write("stale", "900 other\n");
    scratch.sh("trord stale bare").fails(1, "stale is stale");
    assert_eq!(scratch.read("stale"), "900 other\n");
}

#[test]
fn bad_input_leaves_everything_as_it_was() {
    require!("gcc", "g++");
    let scratch = project();
    scratch.write("only.h", "#define X 1\n");
    scratch
        .sh("gcc a.c b.c; strip -o bare a.out; head -c 3000 a.out >cut; g++ -c -xc++ a.c")
        .ok();
    let state = || scratch.sh("ls -A; cksum *").ok();
    let before = state();
    for (command, complaint) in [
        ("trord ordfile bare", "bare: it is stripped"),
        ("trord ordfile cut", "cut: this ELF file is damaged"),
        ("trord ordfile a.out absent", "cannot read absent"),
        ("trord ordfile a.c", "a.c:1: "),
        ("trord ordfile /dev/null", "defines no functions"),
        (
            "ulimit -d 50000; trord ordfile /dev/zero",
            "neither ELF nor text",
        ),
        ("nm -C a.o | trord ordfile -", "without -C"),
        (
            "trord nowhere/ordfile",
            "cannot write the ordfile nowhere/ordfile",
        ),
        ("trord a.out", "will not write over a.out"),
        ("trord --fresh a.c", "will not write over a.c"),
        ("trord only.h", "will not write over only.h"),
    ] {
        scratch.sh(command).fails(1, complaint);
        assert_eq!(state(), before, "{command}");
    }
}
