//! Static probes, offsets, `profile-N`, `fds[]` and `--follow`.

use crate::{built, traced};
use rustix::process::Signal;
use trtools_testkit::{Running, Scratch, require};

const SDT_HEADER: &str = "/usr/include/x86_64-linux-gnu/sys/sdt.h";

#[test]
fn a_static_probe_has_its_arguments_wherever_the_compiler_put_them() {
    require!("gcc", "clang", SDT_HEADER);
    let clauses = r#"
        shop$target:::sale-made {
            printf("%s %s %s %d %d %d %d\n", probefunc, probename, copyinstr(arg0), arg1, arg2, arg3, arg4);
        }
        shop$target:a.out::sale__made { printf("%d\n", probeprov == strjoin("shop", lltostr(pid))); }
        sh*:::places { printf("%d %d %d %d %d\n", arg0, arg1, arg2, args[3], args[11]); }
        shop$target:::odd { printf("%d\n", arg1); }"#;
    for compiler in ["gcc", "gcc -O0", "gcc -fno-pie -no-pie", "clang"] {
        assert_eq!(
            traced(&built(compiler, "statics.c"), "", clauses),
            "sell sale-made pear -2 65535 -100000 0\n1\n-6 40 30 -7 3\n-3",
            "{compiler}"
        );
    }
}

#[test]
fn a_semaphore_is_put_back_and_what_is_amiss_is_said() {
    require!("gcc", SDT_HEADER);
    let scratch = built("gcc", "statics.c");
    let mut shop = Running::start(&scratch, "./prog fig");
    assert_eq!(shop.ask("count"), "0");
    let clauses =
        r#"BEGIN { printf("ready\n"); } shop$1:::sale-made { printf("%s\n", copyinstr(arg0)); }"#;
    let mut trpid = Running::start(&scratch, &format!("trpid -qn '{clauses}' {}", shop.pid()));
    assert_eq!(trpid.line(), "ready");
    assert_eq!((&*shop.ask("count"), &*trpid.line()), ("1", "fig"));
    trpid.signal(Signal::INT);
    assert_eq!(trpid.finish(), (0, String::new()));
    assert_eq!(shop.ask("count"), "0");
    assert_eq!(shop.finish(), (0, String::new()));

    let run = |clauses: &str| scratch.sh(format!("trpid -c ./prog -n '{clauses}'"));
    run("shop$target:::odd { trace(arg0); }").ok_saying("`8@absent(%rip)` can't be read");
    run("shop$target:::sale").fails(1, "shop has odd, places, sale-made");
    run("store$target:::").fails(1, "the static providers are shop");
    let listed = scratch.sh("trpid -l -c ./prog").ok().stdout;
    assert!(listed.contains(" sell sale-made\n"), "{listed}");
}

#[test]
fn python_reports_its_calls_as_its_own_profiler_counts_them() {
    require!("/usr/bin/python3");
    let scratch = Scratch::new();
    scratch.write(
        "fib.py",
        "import sys\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\ncalls = []\n\
         sys.setprofile(lambda frame, event, _: calls.append(event))\nfib(10)\nsys.setprofile(None)\n\
         print(calls.count('call'))\n",
    );
    let clauses = r#"python$target:::function-return /copyinstr(arg1) == "fib"/ {
            @[basename(copyinstr(arg0)), arg2] = count();
        } END { printa("%s:%d %@d\n", @); }"#;
    let command = format!("trpid -qn '{clauses}' -c '/usr/bin/python3 -S fib.py'");
    assert_eq!(scratch.sh(command).ok().stdout, "177\nfib.py:2 177\n");
}

#[test]
fn a_profile_finds_the_threads_that_run_and_changes_nothing() {
    require!("gcc");
    let scratch = built("gcc", "busy.c");
    let clauses = r#"
        profile-2000 /arg0 == 0 && arg1 == uregs[R_PC] && pid == $target/ { @[ufunc(arg1)] = count(); fast++; }
        profile-500 { slow++; }
        pid$target::warm:entry { self->is_warm = 1; }
        profile-2000 /self->is_warm/ { @stacks[ustack()] = count(); }
        END { printa("%A %@d\n", @); printa("%k", @stacks); printf("%d", fast / 4 - slow); }"#;
    let profile = traced(&scratch, "", clauses);
    for wanted in ["prog`hot ", "prog`warm ", "prog`worker+"] {
        assert!(profile.contains(wanted), "{profile}");
    }
    assert!(!profile.contains("pause"), "{profile}");
    assert!(
        matches!(profile.lines().last(), Some("0" | "-1")),
        "{profile}"
    );
}

#[test]
fn a_sampled_process_is_not_left_stopped() {
    require!("gcc");
    let scratch = built("gcc", "busy.c");
    let mut busy = Running::start(&scratch, "./prog ready");
    assert_eq!(busy.line(), "ready");
    let pid = busy.pid();
    for _ in 0..10 {
        (scratch.sh(format!(
            "trpid -qp {pid} -n 'profile-5000 /++n == 9/ {{ exit(0); }}'"
        )))
        .ok();
    }
    // A stopped process would keep this signal pending.
    busy.signal(Signal::TERM);
    assert_eq!(busy.finish().0, -15);
}

#[test]
fn followed_children_fire_the_targets_probes() {
    require!("gcc");
    let scratch = built("gcc", "children.c");
    scratch.write("followed", "");
    let clauses = r#"pid$target:prog:work:entry { @[pid == $target, "work"] = count(); }
        syscall::execve:entry { @[pid == $target, "execve"] = count(); }
        END { printa("%d %s %@d\n", @); }"#;
    assert_eq!(
        traced(&scratch, "--follow -x aggsortkey", clauses),
        "0 execve 2\n0 work 5\n1 execve 1\n1 work 7"
    );
    // The program is the shell's child, and does not begin until the shell has ended.
    let script = "(while kill -0 $$ 2>/dev/null; do :; done; exec ./prog again) & exit 3";
    scratch.write("run.sh", script);
    let run = |function: &str| {
        let clauses = format!(r#"pid$target:a.out:{function}:return {{ printf("%d\n", arg1); }}"#);
        scratch.sh(format!(
            "trpid --follow -o out -qn '{clauses}' -c 'sh run.sh'"
        ))
    };
    scratch.sh("rm out").ok();
    run("work").ends_with(3, "");
    assert_eq!(scratch.read("out"), "42\n");
    run("wrok").ends_with(1, "does not match any probes");
}

#[test]
fn a_descriptors_file_system_is_the_one_that_findmnt_gives() {
    require!("findmnt", "/usr/bin/python3");
    let scratch = Scratch::new();
    scratch.write(
        "files.py",
        "import os, socket\nfile = os.open('files.py', os.O_RDWR | os.O_APPEND)\nos.read(file, 7)\n\
         pair = socket.socketpair()\n\
         for fd in file, os.open('/proc/version', 0), os.pipe()[0], pair[0].fileno(), 99:\n\
         \ttry: os.fchdir(fd)\n\texcept OSError: pass\n",
    );
    let clauses = r#"syscall::fchdir:entry {
        printf("%s %s %d %d\n", fds[arg0].fi_fs, fds[arg0].fi_mount, fds[arg0].fi_offset,
            fds[arg0].fi_oflags & (O_ACCMODE | O_APPEND));
    }"#;
    let here = scratch
        .sh("findmnt -nro FSTYPE,TARGET -T . | tail -1")
        .ok()
        .stdout;
    let command = format!("trpid -qn '{clauses}' -c '/usr/bin/python3 -S files.py'");
    let others = "proc /proc 0 0\npipefs <none> 0 0\nsockfs <none> 0 2\n<none> <none> 0 0\n";
    assert_eq!(
        scratch.sh(command).ok().stdout,
        format!("{} 7 1026\n{others}", here.trim_end())
    );
}

#[test]
fn every_instruction_that_objdump_shows_takes_a_probe_and_no_other_byte_does() {
    require!("gcc", "objdump");
    let scratch = built("gcc -O0 -no-pie", "children.c");
    let listing =
        "objdump --no-show-raw-insn --disassemble=await prog | grep -oP '^ +\\K\\w+(?=:)'";
    let listing = scratch.sh(listing).ok().stdout;
    let addresses = Vec::from_iter(
        listing
            .lines()
            .map(|it| u64::from_str_radix(it, 16).unwrap()),
    );
    let (entry, last) = (addresses[0], addresses[addresses.len() - 1]);
    let all = Vec::from_iter((0..=last - entry).map(|it| format!("pid$target::await:{it:x}")));
    let list = scratch
        .sh(format!("trpid -Zl -c ./prog -n '{}'", all.join(",")))
        .ok()
        .stdout;
    let offsets = list
        .lines()
        .skip(1)
        .map(|it| it.rsplit(' ').next().unwrap());
    let listed = offsets.map(|it| entry + u64::from_str_radix(it, 16).unwrap());
    assert_eq!(Vec::from_iter(listed), addresses);

    let (second, all) = (addresses[1], all.join(","));
    let clauses = format!(
        r#"{all} {{ @all = count(); }}
        pid$target:a.out:-:{second:x} /uregs[R_PC] == {second} && arg0 > 0/ {{ calls++; }}
        END {{ trunc(@all); printf("%d", calls); }}"#
    );
    assert_eq!(traced(&scratch, "-Z", &clauses), "5");
    let depth = "pid$target::await:0 { n = ustackdepth; } END { trace(n); }";
    assert_eq!(traced(&scratch, "-x maxframes=2", depth), "2");
    let inside = "trpid -c ./prog -n 'pid$target::await:2'";
    scratch.sh(inside).fails(1, "instruction that begins there");
}
