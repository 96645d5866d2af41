//! Code that is hard to reach is traced, or a warning says why not.

use crate::attach::{attach, detach};
use crate::*;
use trtools_testkit::{can_unshare, require, skip};

const SYS_SHMAT: u32 = 30;
const SYS_SOCKET: u32 = 41;

/// Opens the folder to everybody, if there is another user to be.
fn can_change_user(scratch: &Scratch) -> bool {
    let is_root = rustix::process::geteuid().is_root();
    match is_root {
        true => drop(scratch.sh("chmod 777 .").ok()),
        false => skip("only root can act as another user"),
    }
    is_root
}

/// Asserts that there is one warning, which names the service and has `cause` in it.
#[track_caller]
fn assert_warns(said: &str, cause: &str) {
    let named = Vec::from_iter(
        warnings(said)
            .into_iter()
            .filter(|it| it.contains(" (service) ")),
    );
    assert!(matches!(named[..], [one] if one.contains(cause)), "{said}");
}

#[test]
fn a_daemon_that_drops_root_stays_traced() {
    require!("gcc");
    let scratch = service();
    if !can_change_user(&scratch) {
        return;
    }
    for start in ["", "daemon"] {
        let orders = "user=65534 load plugin=1 exec load plugin=1 work=3";
        let said = scratch
            .sh(format!("tracex --wait-all -- ./service {start} {orders}"))
            .ok()
            .stderr;
        assert_eq!(warnings(&said), [""; 0]);
        let calls = read(&scratch, "trace").calls();
        assert_eq!((calls["plugin"], calls["work"]), (2, 3));
    }
}

#[test]
fn a_daemon_stays_traced_though_it_has_had_no_event() {
    require!("gcc");
    let scratch = service();
    if !can_change_user(&scratch) {
        return;
    }
    scratch.sh("gcc -pthread service.c -o plain").ok();
    for command in [
        "./service daemon user=65534 exec load plugin=1",
        "./plain nap=300 daemon daemon user=65534 load plugin=1",
        "./plain nap=300 daemon user=65534 nap=500 exec load plugin=1",
    ] {
        let said = scratch
            .sh(format!("tracex --wait-all -e plugin -- {command}"))
            .ok()
            .stderr;
        assert!(!said.contains("not traced"), "{command}: {said}");
        assert_eq!(calls(&scratch, "trace", "plugin"), 1, "{command}");
    }
}

#[test]
fn another_user_who_knows_the_address_is_kept_out() {
    require!("gcc", "setpriv");
    let scratch = service();
    if !can_change_user(&scratch) {
        return;
    }
    let mut tracex = Running::start(
        &scratch,
        "tracex -- sh -c 'echo $TRTOOLS_RECORDING; exec ./service'",
    );
    let address = tracex.line();
    let nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    // The variable is set last: a process that has it while it is still root may join, and stays traced.
    scratch
        .sh(format!(
            "{nobody} env TRTOOLS_RECORDING={address} ./service work=5"
        ))
        .ok();
    // This one is there for long enough to be seen with the variable.
    scratch
        .sh(format!(
            "{nobody} env TRTOOLS_RECORDING={address} sh -c 'sleep 0.5; exec ./service work=5'"
        ))
        .ok();
    tracex.ask("work=1");
    assert_warns(&tracex.finish().1, "runs as another user");
    assert_eq!(calls(&scratch, "trace", "work"), 1);
}

#[test]
fn a_set_uid_program_says_why_it_is_left_out() {
    require!("gcc");
    let scratch = service();
    if can_change_user(&scratch) {
        let said = scratch
            .sh("chown 65534 service; chmod u+s service; tracex -- ./service work=1 nap=100");
        assert_warns(&said.ok().stderr, "set-uid");
    }
}

#[test]
fn a_plugin_needs_no_c_library() {
    require!("gcc");
    let scratch = built(
        "$CC service.c -o service; gcc -pthread service.c -o plain
         echo 'long plugin(long n) { return n; }' >bare.c; $CC -shared -fPIC -nostdlib bare.c -o libplugin.so",
    );
    for host in ["service", "plain"] {
        scratch
            .sh(format!(
                "tracex -- ./{host} load=1 plugin=1 load=0 plugin=1"
            ))
            .ok();
        assert_eq!(calls(&scratch, "trace", "plugin"), 2, "{host}");
    }
}

#[test]
fn a_program_that_has_lost_its_environment_is_noticed() {
    require!("gcc");
    let scratch = service();
    let mut tracex = Running::start(&scratch, "tracex -- env -i ./service 2>said");
    tracex.ask("work=1");
    wait_until("tracex warns", || scratch.read("said").contains("\n"));
    tracex.finish();
    assert_warns(&scratch.read("said"), "without TRTOOLS_RECORDING");
}

#[test]
fn a_library_that_is_loaded_after_a_title_is_traced_or_noticed() {
    require!("gcc");
    let scratch = service();
    scratch.sh("gcc -pthread service.c -o service").ok();
    let said = scratch
        .sh("tracex -- ./service title=1 load plugin=1")
        .ok()
        .stderr;
    assert_eq!(
        (calls(&scratch, "trace", "plugin"), warnings(&said)),
        (1, vec![])
    );
    // That is too brief for a warning that goes by the time alone.
    let said = scratch
        .sh("tracex -- ./service title=0 load nap=900")
        .ok()
        .stderr;
    assert_warns(&said, "wrote over its environment");
    assert_eq!(warnings(&said).len(), 1, "{said}");
}

#[test]
fn a_child_that_an_attach_cannot_reach_is_noticed() {
    require!("gcc");
    if !can_unshare("--ipc --net") {
        return;
    }
    let scratch = service();
    for (orders, cause) in [
        ("exec", "into another program"),
        ("files=3 isolate work=1", "`ulimit -n`"),
    ] {
        let mut target = Running::start(&scratch, "unshare --map-root-user ./service");
        target.ask("pid");
        let mut tracex = attach(&scratch, &target, "-e work");
        target.ask("child");
        orders.split(' ').for_each(|order| target.say(order));
        assert_warns(&tracex.line(), cause);
        detach(tracex);
        target.finish();
    }
}

#[test]
fn a_process_that_isolates_itself_before_its_first_event_stays_attached() {
    require!("gcc");
    if !can_unshare("--ipc --net") {
        return;
    }
    let scratch = service();
    for orders in ["isolate", "child isolate", "isolate child"] {
        let mut target = Running::start(&scratch, "unshare --map-root-user ./service");
        target.ask("pid");
        let tracex = attach(&scratch, &target, "-e work");
        for order in orders.split(' ') {
            assert_eq!(target.ask(order), "0");
        }
        target.ask("work=3");
        assert_eq!(detach(tracex), (6, 0), "{orders}");
        target.finish();
    }
}

#[test]
fn a_container_with_no_free_descriptor_is_told_the_right_limit() {
    require!("gcc");
    if !can_unshare("--ipc") {
        return;
    }
    let scratch = service();
    let mut target = Running::start(&scratch, "unshare --map-root-user --ipc ./service");
    assert_eq!(target.ask("files=3"), "0");
    let mut tracex = attach(&scratch, &target, "-e work");
    target.ask("work=1");
    tracex.signal(Signal::INT);
    assert!(tracex.line().contains("`ulimit -n`"));
    assert_eq!((tracex.finish().0, target.finish().0), (0, 0));
}

#[test]
fn a_program_that_can_reach_nothing_is_noticed() {
    require!("gcc");
    if !can_unshare("--ipc") {
        return;
    }
    let scratch = service();
    let mut tracex = Running::start(
        &scratch,
        "tracex -- unshare --map-root-user --ipc ./service 2>said",
    );
    tracex.ask(&format!("forbid={SYS_SOCKET}"));
    tracex.ask("work=1");
    tracex.say("exec");
    wait_until("tracex warns", || scratch.read("said").contains("\n"));
    tracex.finish();
    assert_warns(&scratch.read("said"), "allow it AF_UNIX sockets");
}

#[test]
fn a_small_address_space_gets_what_fits_or_a_warning() {
    require!("gcc");
    let scratch = service();
    let limited = |kilobytes: u64| {
        let command = format!("ulimit -v {kilobytes}; exec ./service work=100 nap=100");
        let said = scratch
            .sh(format!("tracex --buffer 1G -- sh -c '{command}'"))
            .ok()
            .stderr;
        (said, calls(&scratch, "trace", "work"))
    };
    let (said, calls) = limited(1 << 20);
    assert_warns(&said, "could not map the buffers");
    assert_eq!(calls, 100);
    let command = "ulimit -v 5000; exec ./service work=1 nap=100";
    let said = scratch
        .sh(format!("tracex -- sh -c '{command}'"))
        .ok()
        .stderr;
    assert_warns(&said, "does not fit");
    assert_eq!(warnings(&said).len(), 1, "{said}");
}

#[test]
fn the_slower_path_is_explained() {
    require!("gcc");
    let scratch = service();
    let command =
        "GLIBC_TUNABLES=glibc.pthread.rseq=0 tracex -- sh -c './service work=2; ./service work=3'";
    assert_warns(&scratch.sh(command).ok().stderr, "no restartable sequences");
    assert_eq!(calls(&scratch, "trace", "work"), 5);
}

#[test]
fn an_attach_that_the_process_cannot_follow_is_not_silent() {
    require!("gcc");
    let scratch = service();
    let mut target = Running::start(&scratch, "./service");
    for call in [SYS_SOCKET, SYS_SHMAT] {
        assert_eq!(target.ask(&format!("forbid={call}")), "0");
    }
    let mut tracex = Running::start(&scratch, &format!("tracex -p {} 2>&1", target.pid()));
    assert!(tracex.line().contains("under a seccomp filter"));
    assert!(tracex.line().contains("recording process"));
    target.ask("work=1");
    tracex.signal(Signal::INT);
    assert!(tracex.line().contains("could not map the recording"));
    assert_eq!((tracex.finish().0, target.finish().0), (0, 0));
}
