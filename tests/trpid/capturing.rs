//! Probes that capture inside the process give what breakpoints give.

use crate::attach::{attach, code, ends_well, server};
use crate::built;
use rustix::process::Signal;
use trtools_testkit::{Scratch, Streams, require};

/// Runs `./prog PART` under these clauses. What they print comes before its `ok`.
#[track_caller]
fn run(scratch: &Scratch, options: &str, part: &str, clauses: &str) -> Streams {
    scratch.write("script.d", clauses);
    let command = format!(
        "rm -f out; trpid -qv {options} -o out -s script.d -c './prog {part}' >own; cat out"
    );
    let output = scratch.sh(command).ok();
    assert_eq!(scratch.read("own"), "ok\n", "{}", output.stderr);
    output
}

#[test]
fn verbose_says_which_probes_stop_and_why() {
    require!("gcc");
    let scratch = built("gcc", "captured.c");
    for (actions, method) in [
        (
            "@[execname, probefunc, tid, arg7] = quantize(timestamp);",
            "captures inside the process",
        ),
        (
            "this->c = *(char *)copyin(arg0 + 1, arg1); n = uregs[R_RBX] + errno;",
            "captures inside the process",
        ),
        (
            "@[ustack()] = count();",
            "stops its thread: the clause at script.d:1:1 reads the stack",
        ),
        (
            "self->p = arg0; trace(copyinstr(self->p));",
            "is not an argument or a constant",
        ),
        ("trace(fds[arg0].fi_name);", "reads fds[]"),
        ("trace(cwd);", "may change"),
        ("trace(vtimestamp);", "reads vtimestamp"),
        ("exit(0);", "calls exit()"),
    ] {
        let said = run(
            &scratch,
            "",
            "",
            &format!("pid$target:a.out:work:entry {{ {actions} }}"),
        )
        .stderr;
        assert!(
            said.contains(":a.out:work:entry ") && said.ends_with(&format!("{method}\n")),
            "{actions}: {said}"
        );
    }
    let count = "pid$target:a.out:work: { @ = count(); }";
    assert_eq!(
        run(&scratch, "--fast", "is_never_stopped", count)
            .stdout
            .trim(),
        "2000"
    );
    assert!(
        run(&scratch, "--stop", "", count)
            .stderr
            .ends_with("--stop was given\n")
    );
}

#[test]
fn memory_is_copied_as_it_was_and_bad_pointers_harm_nothing() {
    require!("gcc");
    let scratch = built("gcc", "captured.c");
    let clauses = r#"
        pid$target:a.out:text:entry { printf("%s\n", copyinstr(arg0)); }
        pid$target:a.out:block:entry { printf("%d %d\n", arg1, ((char *)copyin(arg0, arg1))[arg1 - 1]); }
        ERROR { printf("bad at %d\n", arg5 % 4096); }"#;
    let expected = "over 0 pages\nover 1 pages\nover 2 pages\nlast\nbad at 0\nbad at 0\nbad at 0\n\
        1 1\n10 3\n100 2\n1000 6\n10000 4\n100000 5\n";
    for (option, captures) in [("--fast", 2), ("--stop", 0)] {
        let output = run(&scratch, option, "copies", clauses);
        assert_eq!(
            (&*output.stdout, output.stderr.matches(" captures ").count()),
            (expected, captures)
        );
    }
}

#[test]
fn threads_breakpoints_and_ticks_keep_their_order_in_time() {
    require!("gcc");
    let scratch = built("gcc", "captured.c");
    let clauses = r#"long next, latest, wrong;
        pid$target:a.out:stopper:entry { this->time = vtimestamp; }
        pid$target:a.out:work:entry, pid$target:a.out:stopper:entry { wrong += arg0 != next++; }
        pid$target:a.out:work:, pid$target:a.out:stopper:, tick-1ms, END { wrong += timestamp < latest; latest = timestamp; }
        END { printf("%d %d", next, wrong); }"#;
    let output = run(&scratch, "--fast", "order", clauses);
    assert_eq!(output.stdout.trim(), "3000 0");
    assert!(
        output.stderr.contains("work:entry captures")
            && output.stderr.contains("stopper:entry stops")
    );

    // Each call passes the time just before it. A microsecond is allowed for the counter's conversion.
    let clauses = r#"long latest;
        pid$target:a.out:work:entry { @ = sum(latest - 1000 <= arg0 && arg0 <= timestamp + 1000); latest = timestamp; }"#;
    assert_eq!(
        run(&scratch, "--fast", "clocks", clauses).stdout.trim(),
        "30"
    );
}

#[test]
fn a_signal_finds_no_thread_in_our_code_and_costs_no_firing() {
    require!("gcc");
    let scratch = built("gcc", "captured.c");
    let clauses = r#"long calls, returns, seeks, ends, handled;
        pid$target:a.out:work:entry /arg0 == calls/ { calls++; }
        pid$target:a.out:work:return { returns++; }
        pid$target:a.out:stopper:entry { handled++; }
        syscall::lseek:entry /arg1 == seeks/ { seeks++; }
        syscall::lseek:return { ends += errno == EBADF; }
        pid$target:a.out:text:entry { printf("%d %d %d %d %d", calls - arg1, returns - arg1, seeks - arg1, ends - arg1, handled); }"#;
    let output = run(&scratch, "--fast", "rain", clauses);
    assert_eq!(
        (
            output.stdout.trim(),
            output.stderr.matches(" captures ").count()
        ),
        ("0 0 0 0 300", 6)
    );
}

#[test]
fn breakpoints_take_over_before_a_filter_or_a_lock_on_memory() {
    require!("gcc");
    let scratch = built("gcc", "captured.c");
    let clauses = r#"pid$target:a.out:text:entry { printf("%s\n", copyinstr(arg0)); }"#;
    for (part, why) in [
        ("filter", "has a seccomp filter\n"),
        ("locks", "locks its memory\n"),
    ] {
        let output = run(&scratch, "--fast", part, clauses);
        assert_eq!(output.stdout.trim(), "before\nafter");
        assert!(
            output.stderr.contains(" captures ") && output.stderr.ends_with(why),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn children_of_every_kind_are_told_from_their_parent() {
    require!("gcc");
    let scratch = built("gcc", "captured.c");
    let clauses = r#"pid$target:a.out:work:entry { @[pid] = count(); } END { printa("%@d ", @); }"#;
    for (options, counts) in [("--fast", "1210"), ("--fast --follow", "1 100 500 1210")] {
        assert_eq!(
            run(&scratch, options, "children", clauses).stdout.trim(),
            counts
        );
    }
}

#[test]
fn every_function_of_a_real_program_fires_as_at_breakpoints() {
    let scratch = Scratch::new();
    scratch.sh("seq 40 | tac >numbers").ok();
    let clauses = r#"pid$target::: { @[probemod, probefunc, probename, probename == "return" ? arg0 : 0] = count(); }"#;
    let [inside, stopped] = ["-v", "--stop"].map(|option| {
        // Where memory lies decides the path through the C library's functions for strings.
        scratch
            .sh(format!(
                "setarch -R trpid -q {option} -n '{clauses}' -c 'sort -n numbers' | sort"
            ))
            .ok()
    });
    assert!(
        inside.stderr.matches(" captures ").count() > 20 * inside.stderr.matches(" stops ").count()
    );
    assert_eq!(inside.stdout, stopped.stdout);
    assert!(inside.stdout.lines().count() > 200);
}

#[test]
fn a_program_outlives_a_killed_trpid_and_the_next_one_cleans_up() {
    require!("gcc");
    let (scratch, mut server) = server(2);
    let (pid, before) = (server.pid(), code(server.pid()));
    let clauses = r#"pid$target:a.out:spin:, pid$target::strlen:entry, syscall::write: { @ = count(); }
        pid$target:a.out:serve:return /arg1 == 7/ { printf("served\n"); }"#;
    for (option, signal) in [
        ("--fast", Signal::KILL),
        ("--fast", Signal::KILL),
        ("--stop", Signal::INT),
    ] {
        let mut trpid = attach(&scratch, &format!("{option} -p {pid}"), clauses);
        assert!(server.ask("please").starts_with("7 "));
        assert_eq!(trpid.line(), "served");
        trpid.signal(signal);
        std::io::copy(&mut trpid.output, &mut std::io::sink()).unwrap();
        trpid.finish();
        assert!(server.ask("trap").starts_with("5 "));
    }
    let after = code(pid);
    assert!(before.iter().all(|mapping| after.contains(mapping)));
    ends_well(server);
}
