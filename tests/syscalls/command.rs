//! truss and tracer as commands: statuses, outputs, refusals and signals.

use crate::*;

/// Both tools, up to the command.
const TOOLS: [&str; 2] = ["truss -o log", "tracer fake localhost --"];

#[test]
fn the_commands_status_and_streams_are_its_own() {
    let scratch = Scratch::new();
    scratch.write("plain", "text");
    for tool in TOOLS {
        let script = "'read a; echo $a $1; echo to error >&2; exit 3' sh --help";
        let streams = scratch
            .sh(format!("echo in | {tool} sh -c {script}"))
            .fails(3, "");
        assert_eq!(
            [streams.stdout, streams.stderr],
            ["in --help\n", "to error\n"]
        );
        scratch.sh(format!("{tool} sh -c 'kill $$'")).fails(143, "");
        scratch
            .sh(format!("{tool} absent"))
            .fails(127, "absent: command not found");
        scratch
            .sh(format!("{tool} ./plain"))
            .fails(126, "Permission denied");
        scratch.sh(format!("{tool} plain")).fails(127, "is ./plain");
        let state =
            "sh -c 'ls /proc/self/fd; grep -E ^Sig[BI] /proc/self/status; env | grep -v ^_='";
        let [with, without] = [tool, ""].map(|tool| scratch.sh(format!("{tool} {state}")).ok());
        assert_eq!(with, without);
    }
}

#[test]
fn wrong_usage_is_explained() {
    let scratch = Scratch::new();
    for (line, message) in [
        ("truss", "give a command, or -p PID"),
        ("truss -t opnat true", "nearest: openat"),
        ("truss -t '' true", "the list is empty"),
        ("truss -s SIGNO true", "not a signal"),
        ("truss -r stdin true", "not a descriptor"),
        ("truss -p init", "not a process id"),
        ("tracer on localhost", "<CMD>"),
        ("tracer on localhost:99999 -- true", "a port is a number"),
        ("tracer on localhost -p 1 -- true", "cannot be used with"),
        ("tracer off", "-p"),
        ("tracer loud localhost -- true", "unrecognized"),
    ] {
        scratch.sh(line).fails(2, message);
    }
    for tool in ["truss", "tracer"] {
        assert_matches(
            &scratch.sh(format!("{tool} --help")).ok().stdout,
            "^Examples:",
        );
        assert_matches(
            &scratch.sh(format!("{tool} --version")).ok().stdout,
            r" \d+\.\d+",
        );
    }
}

#[test]
fn an_output_is_replaced_only_if_the_command_starts() {
    let scratch = Scratch::new();
    scratch.write("log", "old");
    let bad =
        "cd $(mktemp -dp .); trap 'rm -r $PWD' EXIT; printf '#!/bin/sh\\r\\n' >bad; chmod +x bad";
    let unstarted = format!(
        "{bad}; truss --trace t true; cat t.* >sum; truss -o ../log --trace t ./bad || cat t.* | cmp - sum"
    );
    scratch
        .sh(unstarted)
        .ok_saying("interpreter or loader is missing");
    scratch.sh("truss -o log absent").fails(127, "");
    scratch
        .sh("truss -o log -p 2147483647")
        .fails(1, "no such process");
    scratch
        .sh("truss -o nowhere/log touch ran")
        .fails(1, "cannot write nowhere/log");
    assert_eq!(
        (scratch.list(), scratch.read("log")),
        (vec!["log".into()], "old".into())
    );
}

#[test]
fn lines_keep_their_place_among_the_commands_output() {
    let scratch = Scratch::new();
    for output in ["2>&1", "-o /dev/stdout", "-o -"] {
        let script = format!(
            "truss -t write {output} sh -c 'echo a; echo b' | cat >piped; truss -t write >filed {output} sh -c 'echo a; echo b'"
        );
        scratch.sh(script).ok();
        for file in ["piped", "filed"] {
            assert_matches(&scratch.read(file), r"\Aa\nwrite\(1.*\nb\nwrite\(1.*\n\z");
        }
    }
}

#[test]
fn lines_that_are_held_back_keep_their_place_too() {
    let scratch = Scratch::new();
    // Descriptor 1 leads elsewhere and back, and the last word is an untraced child's.
    let command = "sh -c 'echo no >other; echo a; echo no >/dev/null; echo b; /bin/echo c; :'";
    scratch
        .sh(format!(
            "truss {command} >filed 2>&1; truss {command} 2>&1 | cat >piped"
        ))
        .ok();
    for file in ["piped", "filed"] {
        let marks = regex(r#"^[abc]$|^write\(1, " \w|^exit_group"#);
        let text = scratch.read(file);
        let order = String::from_iter(
            marks
                .find_iter(&text)
                .map(|it| it.as_str().replace("rite(1, \" ", "")),
        );
        assert_eq!(order, "wnawawnbwbcexit_group", "{text}");
    }
}

#[test]
fn a_failing_output_never_harms_the_command() {
    require!("gcc");
    let scratch = with_program("actor");
    let command = "sh -c './actor mark=5000; echo whole; exit 7'";
    for options in ["-f", "-f -t lseek"] {
        let full = scratch.sh(format!("truss {options} -o /dev/full {command}"));
        assert_eq!(full.fails(1, "cannot write /dev/full").stdout, "whole\n");
        let limited = scratch.sh(format!("ulimit -f 1; truss {options} -o log {command}"));
        assert_eq!(limited.fails(1, "cannot write log").stdout, "whole\n");
        let piped = format!("truss {options} {command} 2>&1 >out | head -1");
        scratch.sh(piped).fails(7, "");
        assert_eq!(scratch.read("out"), "whole\n");
    }

    // The command makes the pipe non-blocking, and nothing reads it until it is full.
    let mut slow = Running::start(&scratch, "truss -t lseek ./actor nonblock mark=3000 2>&1");
    let call = format!("/proc/{}/syscall", slow.pid());
    wait_until("truss is in clock_nanosleep, between two tries", || {
        scratch.read(&call).starts_with("230 ")
    });
    let lines = std::iter::repeat_with(|| slow.line()).take_while(|line| !line.is_empty());
    assert_eq!(lines.count(), 3000);
    assert_eq!(slow.finish().0, 0);
}

#[test]
fn a_signal_reaches_the_command_once() {
    require!("gcc");
    let scratch = with_program("actor");
    for tool in TOOLS {
        let mut running = Running::start(&scratch, &format!("{tool} ./actor"));
        // SIGTERM is taken as a server's signal thread does, with no handler.
        for order in ["hold=15", "catch=2", "catch=1"] {
            running.ask(order);
        }
        let mut sent = 0;
        for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
            for send in [Running::signal, Running::signal_group] {
                send(&running, signal);
                sent += 1;
                while running.ask("take").parse::<i32>().unwrap() < sent {}
                running.ask("mark=50");
                assert_eq!(running.ask("take"), sent.to_string(), "{tool}");
            }
        }
        assert_eq!(running.finish().0, sent, "{tool}");
    }
}

#[test]
fn a_refused_attach_says_why() {
    require!("gcc", "setpriv");
    let scratch = with_program("actor");
    let target = actor(&scratch);
    let pid = target.pid();
    if can_be_nobody(&scratch) {
        for tool in ["truss", "tracer fake localhost", "tracex"] {
            let refused = scratch.sh(format!("{AS_NOBODY} ./{tool} -p {pid}"));
            refused.fails(1, "another user (uid 0); run as that user, or with sudo");
        }
        let own = scratch.sh(format!("{AS_NOBODY} ./truss -f -t lseek ./actor fork=3"));
        assert_eq!(count(&own.ok().stderr, "lseek"), 3);
    }
    let first = Running::start(&scratch, &format!("truss -o log -p {pid}"));
    wait_until("attached", || status(pid, "TracerPid") != "0");
    let reason = format!("truss (process {}) is tracing it already", first.pid());
    scratch.sh(format!("truss -p {pid}")).fails(1, &reason);
    scratch
        .sh(format!("tracer fake localhost -p {pid}"))
        .fails(1, &reason);
    scratch
        .sh(format!("tracer off -p {pid}"))
        .fails(1, "has no tracer installed");
    assert_eq!([target.finish().0, first.finish().0], [0, 0]);
}

#[test]
fn ctrl_z_returns_to_the_shell_while_tracing_and_after() {
    require!("gcc", "script");
    let scratch = with_program("actor");
    let mut shell = Running::start(&scratch, "script -qec 'bash --norc -i' /dev/null");
    for (output, is_traced) in [("log", true), ("/dev/full", false)] {
        let orders = "sh -c 'echo $$ >pid; exec ./actor'";
        shell.say(&format!("truss -o {output} {orders}"));
        wait_for_text(&scratch, "pid", r"\d\n");
        let pid = scratch.read("pid").trim().to_owned();
        let state = || {
            (
                status(&pid, "Name"),
                status(&pid, "State"),
                status(&pid, "TracerPid") != "0",
            )
        };
        wait_until("it reads", || {
            state() == ("actor".into(), "S".into(), is_traced)
        });
        let truss = status(&pid, "PPid");
        let is_caught =
            || u64::from_str_radix(&status(&truss, "SigCgt"), 16).unwrap() >> 19 & 1 == 1;
        wait_until("truss is ready", || is_caught() == is_traced);
        shell.say("\x1a");
        // The shell may have told of the first job's stop twice.
        let is_notice = |line: String| line.contains("Stopped") && line.contains(output);
        while !is_notice(shell.line()) {
            assert_ne!(status(&pid, "State"), "", "the shell has ended");
        }
        shell.say("rm pid; kill %%; fg; wait");
        wait_until("it ends", || {
            matches!(&status(&truss, "State")[..], "" | "Z")
        });
    }
    shell.say("exit 0");
    assert_eq!(shell.finish().0, 0);
}
