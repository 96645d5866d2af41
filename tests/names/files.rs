//! The pattern `@FILE`.

use trtools_testkit::{Scratch, Streams, Trace, require};

/// A program whose functions call only those of their own file, and the header's.
pub fn sources() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("db/inline.h", "inline int shared() { return 0; }");
    let file =
        |name| format!("static int helper() {{ return 0; }}\nint {name}() {{ return helper(); }}");
    scratch.write("db/util.cc", file("db_get"));
    scratch.write("net/util.cc", file("net_get"));
    let main = "#include \"db/inline.h\"\nint db_get(), net_get();
        int main() { return db_get() + net_get() + shared(); }";
    scratch.write("main.cc", main);
    scratch
}

/// The functions in a trace's text, without parameters.
pub fn names(streams: &Streams) -> String {
    let calls = Trace::parse(&streams.stdout).calls();
    Vec::from_iter(calls.keys().map(|name| name.trim_end_matches("()"))).join(" ")
}

#[test]
fn readers_choose_by_the_file_that_dwarf_names() {
    require!("g++", "clang++");
    for build in [
        "trcc -f ord clang++ -g main.cc ./db/util.cc net/util.cc",
        "trcc -f ord g++ -g main.cc db/util.cc net/util.cc
         objcopy --only-keep-debug a.out a.debug; objcopy -S --add-gnu-debuglink=a.debug a.out",
    ] {
        let scratch = sources();
        scratch.sh(format!("{build}\ntracex -- ./a.out")).ok();
        let chosen = |pattern: &str| scratch.sh(format!("trascii trace --func '{pattern}'")).ok();
        let in_db = chosen("@db/*.cc");
        assert_eq!(in_db.stderr, "");
        assert_eq!(names(&in_db).replace("./", ""), "db/util.cc:helper db_get");
        assert_eq!(names(&chosen("@inline.h")), "shared");
        assert!(
            chosen("@b/util.cc")
                .stderr
                .contains("`@b/util.cc` matches no function")
        );
        (scratch.sh("trascii trace | hist --func @main.cc"))
            .ends_with(1, "read trace files, not their text");
    }
}

#[test]
fn code_without_debug_information_draws_a_warning() {
    require!("g++");
    let scratch = sources();
    let read = "tracex -- ./a.out; trascii trace --func '@db/*.cc'";
    let build = "trcc -f ord g++ main.cc db/util.cc net/util.cc";
    scratch
        .sh(format!("{build}; {read}"))
        .ok_saying("build it with -g");
    let build = "trcc -f ord g++ -c db/util.cc; trcc -f ord g++ -g main.cc util.o net/util.cc";
    scratch
        .sh(format!("{build}; {read}"))
        .ok_saying("may miss `db_get()`");
}

#[test]
fn recordings_choose_by_file_whether_rebuilt_or_patched() {
    require!("g++");
    let scratch = sources();
    let files = "main.cc db/util.cc net/util.cc";
    scratch.write("funcfile", "@db/*\n!@inline.h\n@nowhere.c\n");
    let build = format!(
        "trcc -f ord g++ -g {files}; g++ -g {files} -o plain; trcc -f ord g++ {files} -o bare"
    );
    scratch.sh(build).ok();
    for (options, expected, warning) in [
        ("-e '@db/*.cc' -- ./a.out", "db/util.cc:helper db_get", ""),
        ("-x '@util.cc' -- ./a.out", "main shared", ""),
        (
            "-e main --slower @inline.h=9s -- ./a.out",
            "main shared",
            "",
        ),
        (
            "ord funcfile trace ./a.out",
            "db/util.cc:helper db_get",
            "funcfile:3: `@nowhere.c` matches no",
        ),
        (
            "-e '@db/*.cc' -- ./bare",
            "db/util.cc:helper db_get",
            "build it with -g",
        ),
        ("--patch 'a.out:@*.h' -- ./plain", "shared", ""),
        ("--patch 'a.out:@main.cc' -- ./plain", "main", ""),
        (
            "--patch 'a.out:@db/*.cc' -- ./plain",
            "db_get helper",
            "can't tell them apart",
        ),
    ] {
        let streams = scratch
            .sh(format!("tracex {options}; trascii trace"))
            .ok_saying(warning);
        assert!(
            !warning.is_empty() || !streams.stderr.contains("warning"),
            "{}",
            streams.stderr
        );
        assert_eq!(names(&streams), expected, "{options}");
    }
    let values = scratch
        .sh("tracex -A @inline.h@ret -- ./plain; trascii trace")
        .ok();
    assert!(
        values.stdout.contains("shared()  # ret=0"),
        "{}",
        values.stdout
    );
    let changed =
        format!("tracex -- ./a.out; echo 'int more;' >> main.cc; trcc -f ord g++ -g {files}");
    (scratch.sh(format!("{changed}; trascii trace --func @main.cc"))).ok_saying("it has changed");
}

#[test]
fn a_gate_by_file_never_passes_where_files_are_unknown() {
    require!("g++");
    let (scratch, files) = (sources(), "main.cc db/util.cc net/util.cc");
    let gate = |input: &str, most: u32| {
        scratch.sh(format!("hist {input} --fail-if '@db/util.cc:calls>{most}'"))
    };
    let build = format!("trcc -f ord g++ -g {files}");
    let save = "tracex -- ./a.out; trascii trace > text; hist trace --json > saved";
    scratch.sh(format!("{build}; {save}")).ok();
    gate("trace", 0).fails(3, "db_get");
    gate("--compare saved trace", 1).ok();
    gate("text", 1).fails(1, "is unknown: no executable is named; read trace files");
    gate("--compare saved saved", 1).fails(1, "read trace files");
    scratch
        .sh(format!("echo 'int more;' >> main.cc; {build}"))
        .ok();
    gate("trace", 1).fails(1, "is unknown");
}
