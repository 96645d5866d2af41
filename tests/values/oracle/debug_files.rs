//! Where debug information is found, and what happens when it is missing or damaged.

use super::*;
use trtools_values::{Module, Request};

const BUILD: &str = "gcc -O2 -w kinds.c kinds_other.c";
const SEPARATE: &str = "objcopy --only-keep-debug a.out a.debug";
const LINK: &str = "objcopy --strip-debug --add-gnu-debuglink=a.debug a.out";

#[test]
fn debug_information_is_found_in_other_files() {
    require!("gcc", "objcopy", "dwz");
    let compress = |how| format!("objcopy --compress-debug-sections={how} a.debug");
    let share = "cp a.debug twin; dwz -m shared -M shared a.debug twin";
    for script in [
        format!("{BUILD} -g; {SEPARATE}; {}; {LINK}", compress("zstd")),
        format!(
            "{BUILD} -g; {SEPARATE}; {share}; {}; {LINK}",
            compress("zlib")
        ),
        format!("{BUILD} -g -gsplit-dwarf"),
    ] {
        let scratch = built(&script);
        assert_shows(
            &scratch,
            &scratch.read("kinds.c"),
            "--patch a.out",
            "./a.out",
            &script,
        );
    }
}

/// The labels and the complaints for a request of `a.out`.
fn planned(scratch: &Scratch, root: &str, request: &str) -> (Vec<String>, String) {
    let request: Request = request.parse().unwrap();
    let module = Module::open(&scratch.path("a.out"), &scratch.path(root)).unwrap();
    let function = trtools_values::Target {
        symbol: request.pattern(),
        source: "",
        address: None,
    };
    let planned = module.recipe(&function, &[&request]);
    let labels = planned
        .recipe
        .entry
        .shape
        .fields
        .into_iter()
        .map(|it| it.label);
    (
        labels.collect(),
        [planned.mistakes, planned.remarks].concat().concat(),
    )
}

#[test]
fn a_build_id_is_sought_in_the_file_system_of_the_process() {
    require!("gcc", "objcopy");
    let folder = "container/usr/lib/debug/.build-id/12";
    let scratch = built(&format!(
        "{BUILD} -g -Wl,--build-id=0x1234abcd; {SEPARATE}; strip a.out
         mkdir -p {folder}; mv a.debug {folder}/34abcd.debug"
    ));
    assert_eq!(
        planned(&scratch, "container", "integers").0,
        ["a", "b", "c", "yes"]
    );
    assert!(
        planned(&scratch, "/", "integers")
            .1
            .contains("install its -dbgsym package")
    );
}

#[test]
fn missing_types_are_named_with_their_cure() {
    require!("gcc");
    for (flags, message) in [
        ("", "a.out has no debug information; build it with -g"),
        ("-g1", "build its file with -g"),
        ("-g -gsplit-dwarf; rm *.dwo", "kinds.dwo"),
    ] {
        let scratch = built(&format!("{BUILD} {flags}"));
        let said = planned(&scratch, "/", "names@text").1;
        assert!(said.contains(message) && said.contains("@arg0/s"), "{said}");
        let shown = calls(
            &scratch,
            "--patch a.out",
            &["names@arg2/s,ret/s".into()],
            "./a.out",
        );
        assert_eq!(shown[0].1, r#"arg2="a\"b" ret="b""#);
    }
}

#[test]
fn damaged_debug_information_causes_no_panic_or_hang() {
    require!("gcc", "readelf");
    let scratch = built(&format!("{BUILD} -g"));
    let bounds = scratch.sh(
        r"readelf -SW a.out | sed -n 's/.* \.debug_\(info\|abbrev\|loclists\) *PROGBITS *0* //p'",
    );
    let hexadecimal = |word: &str| usize::from_str_radix(word, 16).unwrap();
    let section = |line: &str| Vec::from_iter(line.split(' ').take(2).map(hexadecimal));
    let sections = Vec::from_iter(bounds.ok().stdout.lines().map(section));
    let intact = std::fs::read(scratch.path("a.out")).unwrap();
    let (requests, _) = annotations(&scratch.read("kinds.c"));
    let (mut rng, mut complaints) = (fastrand::Rng::with_seed(1), 0);
    let rounds = if std::env::var_os("EVERY_BUILD").is_some() {
        10_000
    } else {
        100
    };
    for _ in 0..rounds {
        let mut bytes = intact.clone();
        for _ in 0..rng.usize(1..8) {
            let section = rng.choice(&sections).unwrap();
            bytes[section[0] + rng.usize(..section[1])] = rng.u8(..);
        }
        scratch.write("a.out", bytes);
        let is_hit =
            |request: &&String| planned(&scratch, "/", request).1.contains("can't be read");
        complaints += requests.iter().filter(is_hit).count();
    }
    assert!(complaints > 0);
}
