//! Values are right or `?`, by what programs know that they passed and by what gdb sees.

mod debug_files;
mod random;

use crate::*;
use trtools_testkit::{Target, require};

/// Whether a program is rebuilt with trace points, or patched.
#[derive(Clone, Copy, Debug)]
enum Way {
    Rebuilt,
    Patched,
}

impl Way {
    fn compiler(self, plain: &str) -> String {
        match self {
            Self::Rebuilt => format!("trcc -f ordfile {plain} -w"),
            Self::Patched => format!("{plain} -w"),
        }
    }

    fn options(self) -> &'static str {
        match self {
            Self::Rebuilt => "",
            Self::Patched => "--patch a.out",
        }
    }
}

/// The `usual` builds, or with `EVERY_BUILD` all those by the two `compilers`.
fn builds(compilers: [&str; 2], usual: &[(&str, Way)]) -> Vec<(String, Way)> {
    if std::env::var_os("EVERY_BUILD").is_none() {
        return Vec::from_iter(usual.iter().map(|&(build, way)| (build.to_owned(), way)));
    }
    let mut all = Vec::new();
    for compiler in compilers {
        for flags in [
            "-O0 -gdwarf-4",
            "-O0 -gdwarf-5",
            "-O2 -gdwarf-4",
            "-O2 -gdwarf-5",
        ] {
            all.extend(
                [Way::Rebuilt, Way::Patched].map(|way| (format!("{compiler} {flags}"), way)),
            );
        }
    }
    all
}

/// Records `command`, and returns each call that has values, with those of both its ends.
fn calls(
    scratch: &Scratch,
    options: &str,
    requests: &[String],
    command: &str,
) -> Vec<(String, String)> {
    let requests = String::from_iter(requests.iter().map(|it| format!(" -A '{it}'")));
    let tracex = format!("tracex -o out {options}{requests} -- {command}");
    scratch.sh(tracex).ok_saying(" events, 0 lost");
    let mut calls: Vec<(String, String)> = Vec::new();
    for line in lines_with_values(scratch, "out") {
        let (event, values) = line.split_once("  # ").unwrap();
        match event.strip_prefix("enter ") {
            Some(function) => calls.push((function.to_owned(), values.to_owned())),
            None => calls.last_mut().unwrap().1 += &format!(" {values}"),
        }
    }
    calls
}

/// The requests in a program's comments, and what the calls should show.
fn annotations(source: &str) -> (Vec<String>, Vec<String>) {
    let after = |mark| {
        Vec::from_iter(
            source
                .lines()
                .filter_map(|line| Some(line.strip_prefix(mark)?.to_owned())),
        )
    };
    (after("// -A "), after("// = "))
}

#[track_caller]
fn assert_shows(scratch: &Scratch, source: &str, options: &str, command: &str, build: &str) {
    let (requests, expected) = annotations(source);
    let shown = Vec::from_iter(
        calls(scratch, options, &requests, command)
            .into_iter()
            .map(|it| it.1),
    );
    assert_eq!(shown, expected, "{build} {options}");
}

#[test]
fn every_kind_of_c_value_is_shown() {
    require!("gcc", "clang");
    let usual = [
        ("gcc -O0 -gdwarf-4", Way::Rebuilt),
        ("gcc -O2 -gdwarf-5", Way::Patched),
        ("clang -O0 -gdwarf-4", Way::Patched),
        ("clang -O2 -gdwarf-5", Way::Rebuilt),
    ];
    for (build, way) in builds(["gcc", "clang"], &usual) {
        let scratch = built(&format!("{} kinds.c kinds_other.c", way.compiler(&build)));
        assert_shows(
            &scratch,
            &scratch.read("kinds.c"),
            way.options(),
            "./a.out",
            &build,
        );
        let foreign = calls(&scratch, way.options(), &["foreign".into()], "./a.out");
        assert!(
            ["a=11 b=12", "a=? b=?"].contains(&&*foreign[0].1),
            "{build}: {foreign:?}"
        );
    }
}

#[test]
fn every_kind_of_cxx_value_is_shown() {
    require!("g++", "clang++");
    let usual = [
        (
            "g++ -O2 -g -D_GLIBCXX_USE_CXX11_ABI=0 -fdebug-types-section",
            Way::Rebuilt,
        ),
        ("clang++ -O0 -g", Way::Patched),
    ];
    for (build, way) in builds(["g++", "clang++"], &usual) {
        let scratch = built(&format!("{} -std=c++17 kinds.cc", way.compiler(&build)));
        assert_shows(
            &scratch,
            &scratch.read("kinds.cc"),
            way.options(),
            "./a.out",
            &build,
        );
    }
}

#[test]
fn integers_paths_and_strings_are_shown_on_mips() {
    for (target, version) in Target::HOSTED.into_iter().zip([4, 5, 5, 4]) {
        if !target.have("gcc") {
            return;
        }
        let build = format!("{} -O2 -gdwarf-{version}", target.compiler("gcc"));
        let scratch = built(&format!(
            "{} kinds.c kinds_other.c",
            Way::Rebuilt.compiler(&build)
        ));
        let source = scratch.read("kinds.c").replace("ret.c=9", "ret.c=?");
        let portable = source.split("#ifdef __x86_64__").next().unwrap();
        assert_shows(
            &scratch,
            portable,
            "",
            &format!("{} ./a.out", target.runner()),
            &build,
        );
    }
}

/// What a random program's calls show, beside what they should.
fn compare(program: &random::Program, shown: &[(String, String)], build: &str) -> (usize, usize) {
    assert_eq!(shown.len(), program.calls.len(), "{build}");
    let (mut right, mut unknown) = (0, 0);
    for ((function, values), (name, expected)) in shown.iter().zip(&program.calls) {
        assert!(function.contains(name), "{build}: {function} is not {name}");
        assert_eq!(
            values.split(' ').count(),
            expected.len(),
            "{build}: {function} {values}"
        );
        for (label, value) in values.split(' ').map(|it| it.split_once('=').unwrap()) {
            match value {
                _ if expected[label] == "?" && value == "?" => {}
                "?" => unknown += 1,
                _ => {
                    assert_eq!(value, expected[label], "{build}: {label} of {function}");
                    right += 1;
                }
            }
        }
    }
    (right, unknown)
}

#[test]
fn random_signatures_are_right_or_unknown() {
    require!("gcc", "clang", "g++", "clang++", "ld.lld");
    let c = [
        ("gcc -O2 -g", Way::Rebuilt),
        ("gcc -O3 -g -flto", Way::Patched),
        ("clang -O2 -gdwarf-4", Way::Patched),
    ];
    let cxx = [
        ("g++ -O0 -g", Way::Patched),
        ("clang++ -O2 -g", Way::Rebuilt),
    ];
    let mut all = [
        builds(["gcc", "clang"], &c),
        builds(["g++", "clang++"], &cxx),
    ]
    .concat();
    let mut functions = 25;
    if std::env::var_os("EVERY_BUILD").is_some() {
        let lto = |compiler| (format!("{compiler} -O3 -g -flto"), Way::Patched);
        all.extend(["gcc", "g++", "clang -fuse-ld=lld", "clang++ -fuse-ld=lld"].map(lto));
        functions = 100;
    }
    for (seed, (build, way)) in (0..).zip(all) {
        let is_cxx = build.contains("++");
        let program = random::program(seed, functions, is_cxx);
        let scratch = Scratch::new();
        let (file, flags) = if is_cxx {
            ("random.cc", "-std=c++17")
        } else {
            ("random.c", "")
        };
        // A function that gcc merged with another would be shown under either name.
        let unmerged = if build.starts_with('g') {
            "-fno-ipa-icf"
        } else {
            ""
        };
        scratch.write(file, &program.source);
        scratch
            .sh(format!(
                "{} -Wno-psabi {unmerged} {flags} {file}",
                way.compiler(&build)
            ))
            .ok();
        let shown = calls(&scratch, way.options(), &program.requests, "./a.out");
        let (right, unknown) = compare(&program, &shown, &build);
        println!("{build} {way:?}: {right} right, {unknown} unknown");
        // Much of what an optimiser is tempted to remove really is gone.
        let least = if build.contains("-O0") { 0.8 } else { 0.3 };
        assert!(
            right as f64 > least * (right + unknown) as f64,
            "{build}: {right} to {unknown}"
        );
    }
}

/// What gdb prints, in our spelling: `(text) 0x4 "a"` is `"a"`, and `65 'A'` is `65`.
fn respelled(printed: &str) -> &str {
    let printed = printed.split_once(") ").map_or(printed, |(_, value)| value);
    match printed.find('"').filter(|_| printed.starts_with("0x")) {
        Some(quote) => &printed[quote..],
        None => printed.split(' ').next().unwrap(),
    }
}

#[test]
fn gdb_sees_the_same_arguments() {
    require!("gcc", "gdb");
    let program = random::program(100, 25, false);
    let scratch = Scratch::new();
    scratch.write("random.c", &program.source);
    scratch.sh("gcc -g -w -Wno-psabi random.c").ok();
    let shown = calls(
        &scratch,
        Way::Patched.options(),
        &program.requests,
        "./a.out",
    );
    let (mut script, mut ours) = (
        "set debuginfod enabled off\nrbreak random.c:^fn[0-9]*$\nrun\n".to_owned(),
        Vec::new(),
    );
    for (_, values) in &shown {
        for (label, value) in values.split(' ').map(|it| it.split_once('=').unwrap()) {
            if value != "?" && !label.starts_with("ret") {
                script += &format!("print {label}\n");
                ours.push(value);
            }
        }
        script += "continue\n";
    }
    scratch.write("script", script);
    let printed = scratch
        .sh("gdb -q -nx -batch -x script ./a.out")
        .ok()
        .stdout;
    let results = printed
        .lines()
        .filter_map(|line| line.strip_prefix('$')?.split_once(" = "));
    let theirs = Vec::from_iter(results.map(|(_, value)| respelled(value)));
    assert!(ours.len() > 200);
    assert_eq!(ours, theirs);
}

#[test]
fn mistakes_are_explained_before_anything_runs() {
    require!("gcc");
    let scratch = built("$CC -w kinds.c kinds_other.c");
    let many = Vec::from_iter((0..17).map(|index| format!("c[{index}].id"))).join(",");
    for (request, message) in [
        (
            "paths@c->agrv[0]",
            "`client` has no member `agrv`; nearest: argv",
        ),
        ("paths@c->hihg", "nearest: high"),
        ("names@txt", "no parameter `txt`; nearest: text"),
        ("paths@c.id", "`c` is a pointer; write c->id"),
        (
            "paths@c->flags->level",
            "is not a pointer; write c->flags.level",
        ),
        ("paths@c->grid[2][0]", "has 2 elements"),
        ("paths@c->argv[0]->ptr[0]", "points to void"),
        ("integers@arg4", "last parameter is arg3"),
        ("integers@a/s", "/s needs a pointer"),
        ("integers@a/f", "not a float"),
        ("bits@ret", "returns nothing"),
        (&format!("paths@{many}"), "at most 16 values"),
    ] {
        let said = scratch
            .sh(format!("! tracex -A '{request}' -- ./a.out"))
            .ok_saying(message);
        assert!(!said.stderr.contains(" events"), "{}", said.stderr);
    }
}
