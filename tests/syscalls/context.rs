//! `--fds` and `--stack`, against strace's `-yy` and `-k`.

use crate::*;

/// Each call's name and named descriptors, without the numbers that differ from run to run.
fn descriptors(log: &str) -> Vec<String> {
    let named = regex(r"\b(\d+|AT_FDCWD)<([\w-]+:\[.*?\]|[^<>]*)>");
    // strace numbers a Unix socket's peer, where truss names it.
    let (peer, varying) = (
        regex(r#"->(\d+([,\]])|"door"(\]))"#),
        regex(r"([:\[])\d{4,}"),
    );
    let log = log.replace("\n    fds:", "").replace("\\07", "\\7");
    let lines = log.lines().filter(|line| named.is_match(line)).map(|line| {
        // strace repeats the descriptors that are ready after the result.
        let line = line
            .split(" ([{")
            .next()
            .unwrap()
            .split(" (out [")
            .next()
            .unwrap();
        let all = Vec::from_iter(named.find_iter(line).map(|it| it.as_str())).join(" ");
        let all = peer.replace_all(&all, "$2$3");
        format!(
            "{} {}",
            line.split('(').next().unwrap(),
            varying.replace_all(&all, "${1}N")
        )
    });
    lines.collect()
}

#[test]
fn descriptors_have_the_files_and_addresses_that_strace_finds() {
    require!("gcc", "strace");
    let scratch = with_program("files");
    scratch
        .sh("truss --fds -o ours ./files; strace -yy -o theirs ./files")
        .ok();
    let log = scratch.read("ours");
    let (ours, theirs) = (descriptors(&log), descriptors(&scratch.read("theirs")));
    for (ours, theirs) in ours.iter().zip(&theirs) {
        // Without the kernel's `sock_diag`, strace knows only a socket's protocol.
        let [ours, theirs] = [ours, theirs].map(|line| match line.split_once(":[") {
            Some((start, _)) if regex("TCP|UDP|UNIX").is_match(start) => start,
            _ => line,
        });
        assert_eq!(ours, theirs);
    }
    assert!(
        ours.len() == theirs.len() && ours.len() > 50,
        "{ours:#?}\n{theirs:#?}"
    );
    let bound = regex(r"^getsockname\(\d+<TCP:\[(.*)\]>, \{AF_INET (.*)\}")
        .captures(&log)
        .unwrap();
    let server = &bound[2];
    assert_eq!(&bound[1], server);
    let accepted = format!(r"^accept\(.* = \d+<TCP:\[{server}->(127.0.0.1:\d+)\]>$");
    let client = &regex(&accepted).captures(&log).unwrap()[1];
    assert_matches(&log, &format!(r"^fsync\(\d+<TCP:\[{client}->{server}\]>\)"));
    assert_matches(&log, r"^fsync\(\d+<UDP:\[127.0.0.1:\d+->127.0.0.1:\d+\]>\)");
    assert_matches(
        &log,
        r#"^fsync\(\d+<UNIX-STREAM:\[\d+,"door"\]>.*\nfsync\(.*\[\d+->"door"\]>"#,
    );

    let calls = objects(&scratch.sh("truss --json --fds -t dup2 ./files").ok().stderr);
    let data = scratch.root().canonicalize().unwrap().join("data");
    let (given, made) = (&calls[0]["fds"], &calls[0]["new_fds"]);
    assert_eq!(
        given[1],
        serde_json::json!({"fd": calls[0]["args"][1], "file": data})
    );
    assert_eq!(
        (&made[0]["fd"], &made[0]["file"]),
        (&given[1]["fd"], &given[0]["file"])
    );
}

#[test]
fn stacks_are_those_of_strace() {
    require!("gcc", "strace");
    let scratch = with_program("actor");
    if !scratch.sh("strace -V").ok().stdout.contains("stack-trace") {
        return trtools_testkit::skip("this strace has no -k");
    }
    let command = "./actor mark=1 fork=1 threads=1";
    let calls = "lseek";
    scratch
        .sh(format!(
            "strace -ff -k -e {calls} -e signal=none -o theirs {command}"
        ))
        .ok();
    let frame = regex(r"^ > .*/([^/]+)\(.*\) \[(0x\w+)\]$");
    let mut theirs = Vec::new();
    for file in scratch.list().iter().filter(|it| it.starts_with("theirs.")) {
        let log = scratch.read(file);
        for call in regex(r"^\w+\(.*\n( > .*\n)+").find_iter(&log) {
            let frames = frame.captures_iter(call.as_str());
            theirs.push(Vec::from_iter(
                frames.map(|it| format!("{} {}", &it[1], &it[2])),
            ));
        }
    }
    theirs.sort();
    assert_eq!(theirs.len(), 6);
    for options in ["", "-u a.out:act"] {
        let run = scratch.sh(format!(
            "truss -f --json --stack -t {calls} {options} {command}"
        ));
        let calls = objects(&run.ok().stderr)
            .into_iter()
            .filter(|it| it["type"] == "syscall");
        let brief = |it: &Json| {
            format!(
                "{} {:#x}",
                it["module"].as_str().unwrap(),
                it["file_address"].as_u64().unwrap()
            )
        };
        let mut ours = Vec::from_iter(
            calls.map(|call| Vec::from_iter(call["stack"].as_array().unwrap().iter().map(brief))),
        );
        ours.sort();
        assert_eq!(ours, theirs, "{options}");
    }
}

#[test]
fn a_stack_shows_under_a_call_an_exec_and_a_fault() {
    require!("gcc");
    let scratch = with_program("actor");
    let run =
        scratch.sh("ulimit -c 0; truss -o log --stack -t lseek,execve env ./actor mark=1 crash=8");
    run.ends_with(139, "");
    let log = scratch.read("log");
    let callers = r" +> actor`act\+0x\w+\n +> actor`main\+0x\w+\n";
    assert_matches(&log, r"\Aexecve.*\nexecve.*\n +> libc.so.6`execve\+0x\w+\n");
    assert_matches(
        &log,
        &format!(r"EBADF\n +> libc.so.6`l?lseek\+.*\n +> actor`mark\+.*\n{callers}"),
    );
    assert_matches(&log, &format!(r"SEGV_MAPERR.*\n{callers}"));
}
