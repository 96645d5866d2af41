//! `--syscalls=fast`, with strace as the oracle.

use crate::*;
use std::collections::BTreeMap;

/// How often a command and its children make each call, by strace and by us.
fn counts(scratch: &Scratch, command: &str) -> [BTreeMap<String, u64>; 2] {
    let plain = scratch.sh(format!("strace -f -o listed {command}"));
    let mut expected = BTreeMap::new();
    // The first is the tracer's own `execve`.
    for line in scratch.read("listed").lines().skip(1) {
        if let Some((name, _)) = line.split_whitespace().nth(1).unwrap().split_once('(') {
            *expected.entry(format!("sys:{name}")).or_insert(0) += 1;
        }
    }
    let said = scratch.sh(format!("tracex --syscalls=fast -- {command}"));
    assert_eq!(
        said.ends_with(plain.status, " events, 0 lost").stdout,
        plain.stdout
    );
    let mut found = read(scratch).calls();
    found.retain(|name, _| name.starts_with("sys:"));
    [found, expected]
}

#[test]
fn real_programs_make_the_calls_that_strace_sees() {
    require!("strace", "tar", "gzip");
    let scratch = built("mkdir sources; mv *.c sources");
    for command in [
        "ls -lR sources",
        "tar -czf /dev/null sources",
        "sh -c 'cat sources/*.c >all; sort all >sorted; wc sorted'",
    ] {
        let [mut found, mut expected] = counts(&scratch, command);
        // How often these are made depends on timing.
        for calls in [&mut found, &mut expected]
            .into_iter()
            .filter(|_| command.starts_with("tar"))
        {
            calls.retain(|name, _| !["sys:read", "sys:wait4"].contains(&&**name));
        }
        assert_eq!(found, expected, "{command}");
    }
}

#[test]
fn they_nest_under_their_callers_through_threads_signals_and_exec() {
    require!("gcc", "strace");
    let source = repository().join("tests/tracex/programs/calls.c");
    let scratch = built(&format!(
        "trcc -f ordfile gcc -O2 -pthread '{}' -o calls",
        source.display()
    ));
    let [found, expected] = counts(&scratch, "./calls");
    for name in [
        "sys:getpgid",
        "sys:getsid",
        "sys:rt_sigreturn",
        "sys:execve",
        "sys:clone3",
        "sys:exit",
    ] {
        assert_eq!(found.get(name), expected.get(name), "{name}");
    }
    let trace = read(&scratch);
    assert_eq!(paths(&trace, "worker")["worker>ask>sys:getpgid"], 1500);
    assert_eq!(trace.count("exit")["sys:getpgid"], found["sys:getpgid"]);
    let from_main = paths(&trace, "main");
    assert!(
        from_main
            .keys()
            .any(|it| it.starts_with("main>raiser>") && it.ends_with("handler>sys:getsid")),
        "{from_main:?}"
    );
}

#[test]
fn a_site_with_no_room_is_reported() {
    require!("gcc");
    let scratch = Scratch::new();
    let body = "mov $39, %eax; call 1f; 1: syscall; call 2f; 2: syscall; add $16, %rsp; xor %eax, %eax; ret";
    scratch.write(
        "tight.s",
        format!(".globl main; .type main, @function; main: {body}; .size main, .-main\n"),
    );
    let said = scratch.sh("gcc -z noexecstack tight.s; tracex --syscalls=fast -- ./a.out");
    said.ok_saying("system call sites in a.out have no room, and are not recorded: ");
}
