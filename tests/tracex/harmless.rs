//! The program is never harmed, and nothing is left behind.

use crate::attach::{attach, detach, start_attached};
use crate::*;
use std::collections::BTreeSet;
use trtools_testkit::{can_unshare, require};

const MCL_CURRENT_AND_FUTURE: u32 = 3;

#[test]
fn mlockall_succeeds_and_locks_what_it_would_alone() {
    require!("gcc");
    if !can_unshare("") {
        return;
    }
    let scratch = service();
    let run = |command: &str, lock: &str| {
        let orders = format!("work=1000 {lock}={MCL_CURRENT_AND_FUTURE} locked work=200000 fork");
        let run = scratch
            .sh(format!(
                "ulimit -l 8192; {PLAIN_USER} {command} ./service {orders}"
            ))
            .ok();
        let answers = Vec::from_iter(run.stdout.lines().map(|it| it.parse::<u64>().unwrap()));
        assert_eq!((answers[1], warnings(&run.stderr)), (0, vec![]));
        answers[2]
    };
    let alone = run("", "lock");
    for (options, lock) in [
        ("", "lock"),
        ("--ring 8M", "lock"),
        ("--buffer 64M", "lock"),
        ("", "syslock"),
        ("", "taillock"),
        ("-e work", "taillock"),
    ] {
        let traced = run(&format!("tracex {options} --"), lock);
        assert!(traced.abs_diff(alone) <= 32, "{traced} KB against {alone}");
        assert_eq!(calls(&scratch, "trace", "work"), 201_001);
    }
}

#[test]
fn mlockall_costs_other_threads_no_event() {
    require!("gcc");
    let scratch = service();
    let orders = "lock=2 nap=1 ".repeat(20);
    let run = scratch
        .sh(format!("tracex -- ./service spin=1 {orders} spin=0"))
        .ok();
    let spins = run.stdout.lines().last().unwrap().parse().unwrap();
    assert_eq!(
        (calls(&scratch, "trace", "spin"), warnings(&run.stderr)),
        (spins, vec![])
    );
}

#[test]
fn a_process_that_locks_its_memory_can_be_attached_to() {
    require!("gcc");
    if !can_unshare("") {
        return;
    }
    let scratch = service();
    let mut target = Running::start(
        &scratch,
        &format!("{PLAIN_USER} sh -c 'ulimit -l 8192; exec ./service'"),
    );
    assert_eq!(target.ask(&format!("lock={MCL_CURRENT_AND_FUTURE}")), "0");
    let (before, pid) = (target.ask("locked").parse::<u64>().unwrap(), target.pid());
    for _ in 0..2 {
        let command = format!("nsenter -U --preserve-credentials -t {pid} tracex -e work -p {pid}");
        let tracex = start_attached(&scratch, &command);
        target.ask("work=100000");
        assert_eq!(detach(tracex), (200_000, 0));
        assert!(target.ask("locked").parse::<u64>().unwrap() <= before + 32);
    }
    target.finish();
}

#[test]
fn mlockall_in_code_without_trace_points_is_foreseen() {
    require!("gcc");
    if !can_unshare("") {
        return;
    }
    let scratch = built(
        "echo 'int mlockall(int); int lock(void) { return mlockall(1); }' >lock.c; gcc -shared -fPIC lock.c -o liblock.so
         echo 'int lock(void); int main(void) { return lock() != 0; }' >main.c; $CC main.c ./liblock.so",
    );
    let said = scratch.sh(format!("ulimit -l 8192; {PLAIN_USER} tracex -- ./a.out"));
    let said = said
        .fails(
            1,
            "liblock.so, which has no trace points and may call mlockall",
        )
        .stderr;
    // With fewer CPUs than this, the smallest buffers fit.
    if std::thread::available_parallelism().unwrap().get() <= 2 {
        let run = scratch.sh(format!(
            "ulimit -l 8192; {PLAIN_USER} tracex --buffer 256K -- ./a.out"
        ));
        assert_eq!(warnings(&run.ok().stderr), [""; 0], "{said}");
    }
}

#[test]
fn the_smallest_buffers_lose_nothing() {
    require!("gcc");
    let scratch = service();
    let said = scratch
        .sh("tracex --buffer 256K -e work -- ./service work=1000000")
        .ok()
        .stderr;
    assert_eq!(summary(&said), (2_000_000, 0));
    scratch
        .sh("tracex --buffer 1K -- true")
        .fails(2, "from 256K to 1G");
}

#[test]
fn the_hold_of_a_killed_attach_lapses() {
    require!("gcc", "strace");
    let scratch = service();
    let mut target = Running::start(&scratch, "./service");
    target.ask("pid");
    // The first write takes the hold.
    let killer = "strace -o /dev/null -e inject=pwrite64:signal=KILL:when=2";
    assert_ne!(
        scratch
            .sh(format!("{killer} tracex -p {}", target.pid()))
            .status,
        0
    );
    let mut watcher = Running::start(
        &scratch,
        &format!("strace -o calls -p {} 2>&1", target.pid()),
    );
    assert!(watcher.line().contains("attached"));
    for order in ["load", "unload", "nap=1", "load", "unload"] {
        target.ask(order);
    }
    target.finish();
    watcher.finish();
    let calls = scratch.read("calls");
    let (first, later) = calls.split_once("clock_nanosleep").unwrap();
    assert!(
        first.contains("clock_gettime") && !later.contains("FUTEX_WAIT"),
        "{calls}"
    );
}

#[test]
fn no_kill_leaves_shared_memory() {
    require!("gcc", "strace");
    if !can_unshare("--ipc") {
        return;
    }
    let scratch = service();
    scratch.write(
        "script",
        "kill_at() { call=$1 when=$2; shift 2; strace -o /dev/null -e inject=$call:signal=KILL:when=$when \"$@\"; }
         if [ $# = 1 ]; then
             for call in shmat shmctl futex; do kill_at $call 1 ./service work=1; kill_at $call 2 ./service work=1; done
             exit 0
         fi
         tracex -- sh script programs
         for call in shmat shmctl clone wait4; do for when in 1 2 3; do kill_at $call $when tracex -- ./service nap=1; done; done
         sleep 0.2; ipcs -m | grep -c ^0x",
    );
    let printed = scratch
        .sh("unshare --map-root-user --ipc sh script || true")
        .ok();
    assert!(printed.stderr.contains("Killed"), "{}", printed.stderr);
    assert_eq!(printed.stdout.lines().last(), Some("0"));
}

#[test]
fn strict_seccomp_is_refused_or_ends_the_recording() {
    require!("gcc");
    let scratch = service();
    let mut target = Running::start(&scratch, "./service");
    target.ask("pid");
    assert_eq!(target.ask("strict"), "0");
    scratch
        .sh(format!("tracex -p {}", target.pid()))
        .fails(1, "strict seccomp");
    target.say("quit");
    assert_eq!(target.finish().0, 0);

    for strict in ["strict", "sysstrict"] {
        let run = scratch
            .sh(format!("tracex -- ./service work=2 {strict} work=3 quit"))
            .ok_saying("strict seccomp");
        assert_eq!(
            (&*run.stdout, calls(&scratch, "trace", "work")),
            ("2\n0\n3\n", 2)
        );
    }

    let mut target = Running::start(&scratch, "./service");
    target.ask("pid");
    let tracex = attach(&scratch, &target, "-e work");
    for order in ["work=2", "strict", "work=3"] {
        target.ask(order);
    }
    assert_eq!(detach(tracex), (4, 0));
    assert_eq!(target.ask("work=1"), "1");
    target.say("quit");
    assert_eq!(target.finish().0, 0);
}

/// The system calls in the manual's table.
fn documented_calls() -> BTreeSet<String> {
    let page = std::fs::read_to_string(repository().join("docs/containers.md")).unwrap();
    let section = page.split("## System calls").nth(1).unwrap();
    let cells = section.lines().filter_map(|line| line.split('|').nth(1));
    let quoted = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    quoted.map(String::from).collect()
}

#[test]
fn the_manual_lists_each_system_call_in_the_runtimes_source() {
    let script = "trinsert --runtime trace.c; grep -o '\\bSYS_[a-z_0-9]*' trace.c | cut -c5-";
    let used = Scratch::new().sh(script).ok().stdout;
    assert_eq!(documented_calls(), used.lines().map(String::from).collect());
}

#[test]
fn the_runtime_makes_no_system_call_that_the_manual_lacks() {
    require!("gcc", "strace");
    if !can_unshare("--pid --fork --ipc --net") {
        return;
    }
    let scratch = service();
    let made_by = |command: &str| -> BTreeSet<String> {
        let orders = "work=300000 names load plugin=1 unload fork lock=2 work=1";
        scratch
            .sh(format!("{command} strace -f -o calls ./service {orders}"))
            .ok();
        let names = scratch
            .sh("sed -n 's/^[0-9]* *\\([a-z_0-9]*\\)(.*/\\1/p' calls")
            .ok()
            .stdout;
        names.lines().map(String::from).collect()
    };
    let allowed = &made_by("") | &documented_calls();
    for (wrapper, sign) in [
        ("", "shmat"),
        ("env GLIBC_TUNABLES=glibc.pthread.rseq=0", "gettid"),
        (
            "unshare --map-root-user --pid --fork --ipc --net",
            "recvmsg",
        ),
    ] {
        let made = made_by(&format!("tracex -- {wrapper}"));
        assert!(made.contains(sign), "{made:?}");
        assert_eq!(&made - &allowed, [].into());
    }
}
