//! Options, messages and statuses.

use crate::built;
use rustix::process::Signal;
use trtools_testkit::{Running, Scratch, require};

#[test]
fn the_status_is_the_scripts_or_else_the_commands() {
    let scratch = Scratch::new();
    scratch.write("plain", "exit 5");
    scratch.write("huge.d", "BEGIN { x = 1; }\n".repeat(1 << 22));
    scratch.write("orphan", "#!/no/such/shell\n");
    scratch.sh("cp plain script; chmod +x script orphan").ok();
    for (arguments, status, message) in [
        ("-n BEGIN -c \"sh -c 'exit 3'\"", 3, "has exited"),
        (
            "-n BEGIN -c \"sh -c 'kill -USR1 \\$\\$'\"",
            138,
            "has exited",
        ),
        ("-n BEGIN -c ./script", 5, "has exited"),
        (
            "-n 'END { exit(4); }' -c false",
            4,
            "description 'END ' matched 1 probe\n",
        ),
        ("-n BEGIN -c no-such-command", 127, "command not found"),
        ("-n BEGIN -c ./orphan", 127, "./orphan"),
        ("-n BEGIN -c ./plain", 126, "Permission denied"),
        ("-n BEGIN -c \"sh 'a\"", 2, "a quote is not closed"),
        ("-n BEGIN -c true -p 1", 2, "cannot be used with"),
        ("-n BEGIN -x nonsense", 2, "there is no option `nonsense`"),
        ("-c true", 2, "Usage"),
        ("-n BEGIN -p 2147483647", 1, "no such process"),
        ("-s huge.d", 1, "huge.d is over the limit of 64 MiB"),
        ("-s absent.d", 1, "cannot read absent.d"),
        ("-n 'pid$target:::entry'", 1, "-c"),
        ("-n 'syscall::opnat:entry' -c true", 1, "nearest: openat"),
        (
            "-n 'pid$target:libc:mallok:entry' -c true",
            1,
            "nearest: malloc",
        ),
        (
            "-n 'pid$target:libc:_IO_FILE_OPNE:entry' -c true",
            1,
            "nearest: _IO_file_open",
        ),
    ] {
        scratch
            .sh(format!("trpid {arguments}"))
            .fails(status, message);
    }
}

#[test]
fn a_script_runs_by_itself_with_macro_arguments_however_it_was_saved() {
    require!("gcc");
    let scratch = built("gcc", "calls.c");
    let trpid = env!("CARGO_BIN_EXE_trpid");
    let script = format!(
        "#!{trpid} -s\n#pragma D option quiet\n\
         pid$target:a.out:$1:entry /arg0 == $2/ {{ printf(\"%s\\n\", $$1); }}\n"
    );
    for text in [script.clone(), script.replace('\n', "\r\n")] {
        scratch.write("text", text);
        let output = scratch
            .sh("install text run.d; ./run.d -c ./prog -o out fib 8")
            .ok();
        assert_eq!((&*output.stdout, &*output.stderr), ("ok\n", ""));
    }
    // -o appends.
    assert_eq!(scratch.read("out"), "fib\n".repeat(4));
}

#[test]
fn listing_names_the_probes_and_runs_nothing() {
    require!("gcc");
    let list = "trpid -l -n 'pid$target:a.out:f?b:, syscall::read:entry' -c ./prog";
    let text = built("gcc", "calls.c").sh(list).ok().stdout;
    let rows = text.lines().map(|line| line.split_whitespace().skip(1));
    let rows = rows.map(|row| Vec::from_iter(row.filter(|it| !it.starts_with("pid"))).join(" "));
    let expected = [
        "PROVIDER MODULE FUNCTION NAME",
        "syscall read entry",
        "a.out fib entry",
        "a.out fib return",
    ];
    assert_eq!(Vec::from_iter(rows), expected);
}

#[test]
fn ticks_fire_in_order_while_the_target_sleeps_and_exit_ends_it() {
    let script = r#"tick-10ms { n++; } tick-55ms { printf("%d %d", $target, n); exit(0); }"#;
    let output = Scratch::new()
        .sh(format!("trpid -qn '{script}' -c 'sleep 600'"))
        .ok();
    let (pid, ticks) = output.stdout.split_once(' ').unwrap();
    assert_eq!(ticks.trim_end(), "5");
    let is_gone = !std::fs::exists(format!("/proc/{pid}")).unwrap();
    assert!(is_gone || output.stderr.contains("goes on"));
}

#[test]
fn an_interrupt_runs_end_and_prints_the_aggregations() {
    let script = r#"BEGIN { @["n"] = sum(7); printf("begun\n"); } END { printf("ended"); }"#;
    for target in ["", "-c cat"] {
        let scratch = Scratch::new();
        let mut trpid = Running::start(&scratch, &format!("trpid -qn '{script}' {target}"));
        assert_eq!(trpid.line(), "begun");
        trpid.signal(Signal::INT);
        let rest = std::io::read_to_string(&mut trpid.output).unwrap();
        assert_eq!(Vec::from_iter(rest.split_whitespace()), ["ended", "n", "7"]);
        assert_eq!(trpid.finish().0, 0);
    }
}

#[test]
fn the_group_and_session_are_ours_or_0_in_a_container() {
    require!("unshare", "setsid");
    let script = r#"trpid -qn 'BEGIN { printf("%d %d %d", $pid, $pgid, $sid); exit(0); }'"#;
    let ids = |how: &str| Scratch::new().sh(format!("{how} {script}")).ok().stdout;
    let own = ids("setsid -w");
    assert_eq!(own.trim(), [own.split(' ').next().unwrap(); 3].join(" "));
    if !rustix::process::geteuid().is_root() {
        return trtools_testkit::skip("making a namespace takes root");
    }
    assert_eq!(ids("unshare -pf --mount-proc"), "1 0 0\n");
}
