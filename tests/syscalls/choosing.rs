//! Classes of calls, `--failed`, `--path` and `--inject`, against strace where it has them.

use crate::oracle::run_both;
use crate::*;
use std::collections::BTreeSet;

/// Asserts that the tools show the same calls, which end alike, and gives each thread's.
#[track_caller]
fn same_calls(scratch: &Scratch, options: [&str; 2], command: &str) -> Vec<String> {
    let [ours, theirs] = run_both(scratch, options, command).map(|threads| {
        let brief = |call: &oracle::Call| match call.result.starts_with('E') {
            true => format!("{}:{}", call.name, call.result),
            false => call.name.clone(),
        };
        let threads = threads
            .iter()
            .map(|(_, calls)| Vec::from_iter(calls.iter().map(brief)));
        Vec::from_iter(threads.map(|calls| calls.join(" ")))
    });
    assert_eq!(ours, theirs, "{options:?}");
    ours
}

#[test]
fn classes_have_the_calls_that_strace_gives_them() {
    require!("gcc", "strace");
    let scratch = with_program("harmless");
    let names = |command: String| {
        scratch.sh(format!("{command} -o log ./harmless once")).ok();
        let log = scratch.read("log");
        let found = regex(r"^(\w+)\(");
        BTreeSet::from_iter(found.captures_iter(&log).map(|it| it[1].to_owned()))
    };
    let known = names("strace".into());
    for class in ["file", "desc", "network", "process", "signal", "memory"] {
        let ours = &names(format!("truss -t %{class}")) & &known;
        let mut theirs = names(format!("strace -e trace=%{class}"));
        // strace shows the calls that it doesn't know in any case.
        theirs.retain(|name| !name.starts_with("syscall_"));
        assert!(ours.len() > 10, "{class}");
        assert_eq!(&ours ^ &theirs, BTreeSet::new(), "{class}");
    }
    let options = "-t %desc -t '!%file,mmap' -x %DESC -v %net";
    let log = scratch
        .sh(format!("truss {options} cat /dev/null"))
        .ok()
        .stderr;
    assert_matches(&log, r"^close\(0x3\)");
    assert_eq!(count(&log, "^(openat|mmap|brk)"), 0, "{log}");
}

#[test]
fn only_failed_calls_are_listed_and_counted() {
    require!("gcc", "strace", "setarch");
    let scratch = with_program("files");
    let listed = same_calls(&scratch, ["--failed", "-Z"], "./files").remove(0);
    assert!(listed.contains("access:EACCES mkdir:EEXIST"), "{listed}");
    let summary = objects(
        &scratch
            .sh("env -i PATH=\"$PATH\" truss --failed -c --json ./files")
            .ok()
            .stderr,
    )
    .remove(0);
    let mut total = 0;
    for row in summary["syscalls"].as_array().unwrap() {
        let failures = count(&listed, &format!(r"\b{}:", row["name"].as_str().unwrap()));
        assert!(
            row["calls"] == failures && row["errors"] == failures && failures > 0,
            "{row}"
        );
        total += failures;
    }
    assert_eq!(total, listed.split(' ').count());
}

#[test]
fn a_path_chooses_the_calls_that_name_the_file_or_have_its_descriptor() {
    require!("gcc", "strace", "setarch");
    let scratch = with_program("files");
    let options = ["--path data", "-P data -P \"$(pwd -P)/data\""];
    let expected = "openat fcntl write pread64 sendfile mmap poll pselect6 dup2 access:EACCES \
                    mkdir:EEXIST link close unlink";
    assert_eq!(same_calls(&scratch, options, "./files"), [expected]);
    scratch.sh("truss --path data --trace out ./files").ok();
    let recorded = Trace::parse(&scratch.sh("trascii out").ok().stdout).calls();
    assert_eq!((recorded.len(), recorded.values().sum()), (14, 14));
    let log = scratch
        .sh("truss --path door --path data -c ./files")
        .ok()
        .stderr;
    assert_matches(&log, r"^sys totals: +[.\d]+ +17 +2$");
}

#[test]
fn a_path_is_the_same_however_it_is_spelled() {
    let scratch = Scratch::new();
    scratch
        .sh("mkdir a b; echo >a/f; echo >b/f; ln -s a c; ln -s a/f l")
        .ok();
    let script = ": <a/f; : <./b/../a//f; : <c/f; : <$PWD/a/f; : <b/f; cd b; : <f; cd ../c; : <f";
    for path in ["a/f", "c/f", "b/../a/f", "l", "$PWD/a/f"] {
        let log = scratch
            .sh(format!("truss -t openat --path {path} sh -c '{script}'"))
            .ok()
            .stderr;
        assert_eq!(
            (count(&log, "^openat"), count(&log, "\"b/f")),
            (5, 0),
            "{path}\n{log}"
        );
    }
    let log = scratch
        .sh("truss --path a/f sh -c 'exec 3>a/f; rm a/f; exec 3>&-'")
        .ok()
        .stderr;
    assert_matches(&log, r"^close\(3\) += 0\n(.*\n)*\z");
}

#[test]
fn injected_errors_are_those_of_strace() {
    require!("gcc", "strace", "setarch");
    let scratch = with_program("actor");
    for (options, command, expected) in [
        (
            [
                "-t lseek --inject lseek:EIO:2",
                "-e lseek -e inject=lseek:error=EIO:when=2",
            ],
            "./actor mark=3 threads=2",
            "lseek:EBADF lseek:EIO",
        ),
        (
            [
                "-t lseek --no-seccomp --inject lseek:28",
                "-e lseek -e inject=lseek:error=28",
            ],
            "./actor fork=2",
            "lseek:ENOSPC lseek:ENOSPC",
        ),
        (
            [
                "--path actor --inject %file:eperm",
                "-P $(pwd -P)/actor -e inject=%file:error=EPERM",
            ],
            "sh -c 'read line <$0 || true' $(pwd -P)/actor",
            "openat:EPERM",
        ),
    ] {
        let threads = same_calls(&scratch, options, command);
        assert!(
            threads.iter().all(|calls| calls.starts_with(expected)),
            "{threads:?}"
        );
    }
}

#[test]
fn an_injected_call_is_not_made_and_the_program_gets_its_error() {
    require!("gcc");
    let scratch = with_program("actor");
    for options in [
        "",
        "-f",
        "-t close",
        "-f -t close",
        "-f -t !close",
        "-c",
        "--stack",
    ] {
        let command = format!("LC_ALL=C truss -o log {options} --inject mkdir:EROFS:2 mkdir a b c");
        scratch.sh(command).fails(1, "'b': Read-only file system");
        scratch.sh("rmdir a c && test ! -e b").ok();
        let is_listed = !options.contains(" close") && options != "-c";
        let marked = count(
            &scratch.read("log"),
            r#"mkdir\("b".* Err#30 EROFS \(injected\)$"#,
        );
        assert_eq!(marked, usize::from(is_listed), "{options}");
    }
    let mut actor = actor(&scratch);
    let options = "--json --failed --fds --stack --inject access:EIO:1 --inject access:EPERM:3";
    let truss = Running::start(
        &scratch,
        &format!("truss {options} -o out -p {}", actor.pid()),
    );
    wait_until("the attach", || {
        status(actor.pid(), "TracerPid") != "0" && scratch.path("out").exists()
    });
    for _ in 0..4 {
        actor.ask("access=.");
    }
    assert_eq!((actor.finish().0, truss.finish().0), (0, 0));
    let mut calls = objects(&scratch.read("out"));
    calls.retain(|it| it["name"] == "access" && it["injected"] == true);
    assert_eq!(
        Vec::from_iter(calls.iter().map(|it| &it["error"])),
        ["EIO", "EPERM"]
    );
    assert_eq!(calls[0]["stack"][1]["function"], "act");
}

#[test]
fn an_injected_error_outlasts_the_programs_own_filter() {
    require!("gcc");
    let scratch = with_program("harmless");
    for options in ["", "-f"] {
        let command = format!("truss {options} -t sync,getpid --inject sync:EIO ./harmless once");
        let log = scratch.sh(command).ok().stderr;
        assert_matches(
            &log,
            r"\A.*getpid\(\) +Err#33 EDOM\n.*sync\(\) +Err#5 EIO \(injected\)\n\z",
        );
    }
}

#[test]
fn choices_that_can_find_nothing_are_explained() {
    let scratch = Scratch::new();
    for (options, status, message) in [
        (
            "-t open,stat",
            0,
            "call openat for open, newfstatat or statx for stat; name those in -t",
        ),
        (
            "--inject open:EIO",
            0,
            "openat for open; name those in --inject",
        ),
        (
            "--inject sync:EIO",
            0,
            "--inject sync:EIO made no call fail",
        ),
        (
            "-t %files",
            2,
            "not a class of calls; they are %file, %desc",
        ),
        ("-t network", 2, "write %network"),
        ("--inject read", 2, "write openat:ENOENT"),
        ("--inject read:EWHAT", 2, "`EWHAT` is not an error"),
        ("--inject read:512", 2, "`512` is not an error"),
        ("--inject read:EIO:0", 2, "the first call is 1"),
        ("--inject exit_group:EIO", 2, "no known call that can fail"),
        ("--stack -c", 2, "leave out -c"),
        ("--fds --trace out", 2, "add -o FILE"),
        ("--failed --trace out", 2, "leave out one of them"),
    ] {
        scratch
            .sh(format!("truss {options} true"))
            .ends_with(status, message);
    }
    for list in ["open,openat", "%file", "!openat"] {
        assert_eq!(
            scratch
                .sh(format!("truss -o log -t {list} true"))
                .ok()
                .stderr,
            ""
        );
    }
}
