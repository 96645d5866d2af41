//! C++ and Rust names, against `c++filt`.

use std::collections::BTreeSet;
use trtools_format::demangle::{demangle, short_name};
use trtools_testkit::{Scratch, newest_clang, repository, require};

const IN_APP: &str = "Box::Box,Box::operator int,Box::operator<,abbreviated,clause,constant,fold,\
    nothrow,object,render,returns_pointer,sfinae,takes,trailing,twice";

/// Only clang 18 and later put concepts into symbols.
#[test]
fn modern_functions_are_shown_and_chosen_by_their_names() {
    require!("g++", "clang++");
    let source = repository().join("tests/names/modern.cc");
    for compiler in ["g++", &format!("clang++{}", newest_clang())] {
        let (scratch, source) = (Scratch::new(), source.display());
        (scratch.sh(format!("trcc -f ord {compiler} -std=c++20 '{source}'"))).ok();
        let called = |options: &str| {
            let command = format!("tracex {options} -- ./a.out; trascii trace");
            let calls = trtools_testkit::Trace::parse(&scratch.sh(command).ok().stdout).calls();
            assert!(calls.keys().all(|name| !name.contains("_Z")), "{calls:?}");
            BTreeSet::from_iter(calls.keys().map(|name| short_name(name)))
        };
        let in_app = BTreeSet::from_iter(IN_APP.split(',').map(|name| format!("app::{name}")));
        assert_eq!(called("-e 'app::*'"), in_app, "{compiler}");
        let by_name = String::from_iter(in_app.iter().map(|name| format!("-e '{name}' ")));
        assert_eq!(called(&by_name), in_app, "{compiler}");
        // `render` returns a `std::string`.
        let own = called("-x 'std::*'");
        assert!(own.is_superset(&in_app), "{own:?}");
        assert!(!own.iter().any(|name| name.starts_with("std::")), "{own:?}");
        assert!(called("-e 'std::*'").contains("std::swap"));
    }
}

#[test]
fn every_symbol_of_libstdcxx_and_of_our_own_tools_is_read() {
    require!("g++", "c++filt");
    let scratch = Scratch::new();
    let list = "{ nm -Dj $(g++ -print-file-name=libstdc++.so); nm -j $(command -v hist); } |
        sed 's/@.*//' | grep '^_[ZR]' | sort -u | tee symbols | c++filt --no-verbose";
    let theirs = scratch.sh(list).ok().stdout;
    let (mut same, mut functions) = (0, 0);
    for (symbol, theirs) in scratch.read("symbols").lines().zip(theirs.lines()) {
        let ours = demangle(symbol);
        assert!(theirs == symbol || !ours.contains(symbol), "{ours}");
        if theirs.contains('(') && !theirs.contains(" to ") && !theirs.contains(" for ") {
            functions += 1;
            same += usize::from(short_name(&ours).starts_with(&short_name(theirs)));
        }
    }
    // The rest are such as `std::string::string`, which is `basic_string` there.
    assert!(
        functions > 4000 && same * 100 > functions * 97,
        "{same} of {functions}"
    );
}

#[test]
fn a_damaged_symbol_does_no_harm() {
    let symbols = [
        "_ZNKSt6ranges5views5_TakeclITkNS_14viewable_rangeENS_8ref_viewISt6vectorIiSaIiEEEElQsr8__detailE15__can_take_viewIT_T0_EEEDaOS8_",
        "_ZN3app4foldIJiiEEEDTfrmlfp_EDpT_",
        "_ZSt7forwardIRMSsKDoFbvEEOT_RNSt16remove_referenceIS3_E4typeE",
        "_ZN3geoW6shapesW4core2idINS_S1_3BoxEEET_S4_",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut letters = Vec::from_iter(random.choice(symbols).unwrap().chars());
        for _ in 0..random.usize(1..4) {
            let donor = random.choice(symbols).unwrap().chars().chain(['é']);
            let at = random.usize(2..letters.len());
            letters[at] = random.choice(Vec::from_iter(donor)).unwrap();
        }
        assert!(!short_name(&demangle(&String::from_iter(letters))).is_empty());
    }
}

#[test]
fn trpid_demangles_stacks_on_request() {
    require!("g++");
    let scratch = Scratch::new();
    scratch.write(
        "a.cc",
        "namespace app { void run(int) {} } int main() { app::run(1); }",
    );
    scratch.sh("g++ a.cc").ok();
    for (option, name) in [("", "_ZN3app3runEi"), ("--demangle", "app::run(int)")] {
        let script = "pid$target:a.out:app??run:entry { ustack(1); }";
        let stack = scratch.sh(format!("trpid -q {option} -n '{script}' -c ./a.out"));
        assert_eq!(stack.ok().stdout.trim(), format!("a.out`{name}"));
    }
}

#[test]
fn a_frame_without_a_symbol_is_an_address_in_its_file() {
    require!("gcc", "addr2line");
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "int getppid(void);\nvoid ask(void) { getppid(); }\nint main() { ask(); }",
    );
    let script = "pid$target:libc:getppid:entry { ustack(3); }";
    let command = format!(
        "gcc -g a.c; strip a.out -o bare
         trpid -qn '{script}' -c ./bare | sed -n 's/^ *bare+//p' | addr2line -fse a.out"
    );
    assert_eq!(scratch.sh(command).ok().stdout, "ask\na.c:2\nmain\na.c:3\n");
}
