//! `--fast` gives what the same command gives without it.

use crate::listener::Listener;
use crate::*;
use std::collections::BTreeMap;

/// Asserts that each thread has the same lines both ways, but for what `varying` matches.
#[track_caller]
fn assert_same_listing(scratch: &Scratch, options: &str, command: &str, varying: &str) {
    let varying = regex(&format!(
        r"0x[0-9A-Fa-f]{{6,}}|^(getrandom|set_tid_address).*| +{varying}"
    ));
    let [stopped, fast] = ["", "--fast"].map(|method| {
        let said = scratch.sh(format!("rm -rf empty; mkdir empty; cd empty; truss {method} -f -l {options} -o ../out {command} >/dev/null")).ok().stderr;
        assert_eq!(said, "");
        let (text, mut threads) = (scratch.read("out"), BTreeMap::<_, Vec<_>>::new());
        for (ids, rest) in text.lines().map(|line| line.split_once(':').unwrap()) {
            threads.entry(ids).or_default().push(varying.replace_all(rest.trim(), " ").into_owned());
        }
        let mut all = Vec::from_iter(threads.into_values());
        all.sort();
        all.concat()
    });
    assert_eq!(
        fast.iter().zip(&stopped).find(|(one, other)| one != other),
        None
    );
    assert!(fast.len() == stopped.len() && fast.len() > 30);
}

#[test]
fn real_programs_give_the_same_calls_arguments_and_results() {
    let scratch = Scratch::new();
    scratch.sh("mkdir -p tree/inner; seq 30000 >tree/long; echo short >tree/inner/file; ln -s long tree/link").ok();
    for (options, command) in [
        ("", "ls -l ../tree"),
        (
            "-v getdents64 -r all -w all",
            "tar -b 200 --mtime=@0 -C .. -cf - tree",
        ),
        ("-u libc:*printf*,*alloc,f*,open* -t !all", "ls ../tree"),
    ] {
        assert_same_listing(&scratch, options, command, "");
    }
}

#[test]
fn every_kind_of_argument_is_copied_in_time() {
    require!("gcc");
    let scratch = with_program("decoded");
    assert_same_listing(
        &scratch,
        "-v all -r all -w all",
        "../decoded",
        r"|\d{3,}|(st_.time|tv_n?u?sec)=\S+",
    );
}

#[test]
fn threads_children_and_signals_are_counted_exactly() {
    require!("gcc");
    let scratch = with_program("actor");
    let orders = "threads=20000 fork=300 catch=10 raise=10 mark=5";
    let command =
        format!("truss --fast -f -c --json -o out --trace trace sh -c './actor {orders} | cat'");
    assert_matches(
        &scratch.sh(command).ok().stderr,
        r"\Atruss: \d+ events, 0 lost\n\z",
    );
    let summary = &objects(&scratch.read("out"))[0];
    let row = |name: &str| {
        summary["syscalls"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()
    };
    assert_eq!(
        (&row("lseek")["calls"], &row("lseek")["errors"]),
        (&80305.into(), &80305.into())
    );
    assert_eq!(row("execve")["calls"], 3);
    assert_eq!(
        scratch
            .sh("trascii trace | grep -c 'exit .*lseek'")
            .ok()
            .stdout,
        "80305\n"
    );
}

#[test]
fn an_attached_process_shows_a_restarted_call_and_goes_on() {
    require!("gcc");
    let scratch = with_program("actor");
    let mut actor = actor(&scratch);
    actor.ask("catch=10");
    let truss = Running::start(&scratch, &format!("truss --fast -o out -p {}", actor.pid()));
    wait_for_text(&scratch, "out", r"^read\(0, .*\(sleeping\.\.\.\)");
    actor.ask("mark=2");
    let asleep = format!("/proc/{}/syscall", actor.pid());
    wait_until("the actor reads", || {
        std::fs::read_to_string(&asleep)
            .unwrap()
            .starts_with("0 0x0 ")
            && status(actor.pid(), "State") == "S"
    });
    actor.signal(Signal::USR1);
    wait_for_text(&scratch, "out", r"^rt_sigreturn\(");
    assert_eq!(actor.ask("access=there"), "1");
    truss.signal(Signal::INT);
    assert_eq!(truss.finish(), (0, String::new()));
    let expected = r#"^lseek\(-1, 0, .*\nlseek\(-1, 1, .*\nwrite\(1, .*\n(read.*sleeping.*\n)?read\(0, .*ERESTARTSYS\n +Received signal #10, SIGUSR1, in read.*\n(.*\n)?rt_sigreturn.*\n(read.*sleeping.*\n)?read\(0, " a c c e s s.*\n(read.*\n)?access\("there", "#;
    assert_matches(&scratch.read("out"), expected);
    assert_eq!((actor.ask("mark=1"), actor.finish().0), ("1".into(), 1));
}

#[test]
fn a_process_that_cannot_capture_is_named_and_still_listed() {
    let scratch = Scratch::new();
    let said = scratch
        .sh("ulimit -v 4000000; truss --fast -t write -o out echo hello")
        .ok()
        .stderr;
    assert_matches(
        &said,
        "stops at every system call, .* limit on its address space",
    );
    assert_matches(
        &scratch.read("out"),
        r#"\Awrite\(1, " h e l l o\\n", 6\) += 6\n\z"#,
    );
}

#[test]
fn tracer_logs_the_same_calls() {
    require!("gcc");
    let scratch = with_program("actor");
    for mode in ["on", "fancy"] {
        let [stopped, fast] = ["", "--fast"].map(|option| {
            let log = format!("{mode}{option}");
            let listener = Listener::start(&scratch, &log, "");
            let command = format!(
                "tracer {option} {mode} {} -- ./actor mark=3000 access=some/path",
                listener.address
            );
            assert_eq!(scratch.sh(command).ok().stderr, "");
            let log = listener.stop(&log, Signal::INT).0;
            regex(r"^\d+ |0x[0-9a-f]{6,}")
                .replace_all(&log, "")
                .into_owned()
        });
        assert_eq!(fast, stopped);
        assert_eq!(fast.contains("access(\"some/path\""), mode == "fancy");
    }
}

#[test]
fn a_sleeper_outlives_a_killed_truss_and_the_next_one() {
    require!("gcc");
    let scratch = with_program("actor");
    let mut actor = actor(&scratch);
    for (output, signal) in [("first", Signal::KILL), ("second", Signal::INT)] {
        let command = format!("truss --fast -o {output} -p {}", actor.pid());
        let truss = Running::start(&scratch, &command);
        wait_for_text(&scratch, output, r"^read\(0, .*\(sleeping\.\.\.\)");
        truss.signal(signal);
        truss.finish();
    }
    assert_eq!((actor.ask("mark=1"), actor.finish().0), ("0".into(), 0));
}

#[test]
fn a_process_that_hides_its_memory_gets_stops_in_time() {
    require!("gcc", "setpriv");
    let scratch = Scratch::new();
    scratch.write(
        "hides.c",
        "#include <dlfcn.h>\n#include <sys/prctl.h>\n#include <sys/wait.h>\n#include <unistd.h>
         int main(void) {
             int status;
             prctl(PR_SET_DUMPABLE, 0);
             if (!fork()) _exit(dlopen(\"libm.so.6\", RTLD_NOW) ? 7 : 1);
             wait(&status);
             return WEXITSTATUS(status);
         }",
    );
    // Root may read any process, unless it gives that up.
    let command = "gcc hides.c -o hides
        [ $(id -u) != 0 ] || drop='setpriv --bounding-set=-sys_ptrace,-setuid,-setgid'
        $drop truss --fast -t wait4 -o out ./hides";
    scratch.sh(command).fails(7, "can hide its memory");
    assert_matches(&scratch.read("out"), r"^wait4\(");
}
