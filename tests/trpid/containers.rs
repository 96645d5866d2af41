//! `trpid` and `truss -u` on a program that has its own namespaces and its own files.

use crate::build;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use trtools_testkit::{Running, Scratch, can_unshare, require, wait_until};

const UNSHARE: &str = "unshare --map-root-user --mount --ipc --net";
/// Static functions, which only the debug files name.
const PROBES: &str = r#"BEGIN { printf("ready\n"); }
    pid$target:a.out:serve:entry, pid$target:libplugin:prepare:entry { printf("%d %s\n", pid, probefunc); }"#;

/// Puts the stripped program and its plugin in `image`, with their debug files and libraries.
/// One debug file is found by its link, and the other by its build id, through an absolute symlink.
const PACK: &str = r#"
    app=image$PWD/app; id=$(readelf -n plugin | awk '/Build ID/ { print $3 }')
    mkdir -p $app/.debug image/usr/lib/debug/.build-id/${id:0:2} image/old layers root
    objcopy --only-keep-debug prog $app/.debug/prog.debug
    objcopy --strip-all --add-gnu-debuglink=$app/.debug/prog.debug prog $app/prog
    objcopy --only-keep-debug plugin image/plugin.debug
    objcopy --strip-all plugin $app/libplugin.so
    ln -s /plugin.debug image/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug
    cp --parents $(ldd prog | grep -o '/[^ ]*') image"#;

/// Ways to make `image` the root, in a mount namespace.
const ROOTS: [&str; 3] = [
    "mount -t tmpfs none layers; mkdir layers/upper layers/work
     mount -t overlay -o lowerdir=image,upperdir=layers/upper,workdir=layers/work none root
     here=$PWD; pivot_root root root/old; cd $here; exec app/prog",
    "mount -t tmpfs none root; cp -a image/. root
     here=$PWD; pivot_root root root/old; cd $here; exec app/prog",
    "exec unshare --root=image --wd=$PWD app/prog",
];

/// A folder with the image, and with other files at the paths that the program's have in there.
fn with_image() -> Option<Scratch> {
    if !can_unshare("--mount --ipc --net --pid --fork") {
        return None;
    }
    let scratch = Scratch::new();
    scratch.sh("mkdir app").ok();
    let library = "gcc -shared -fPIC -Wl,--build-id";
    build(&scratch, "gcc -g", "contained.c");
    build(&scratch, &format!("{library} -g -o plugin"), "plugin.c");
    build(&scratch, "gcc -o app/prog", "calls.c");
    let other = format!("{library} -O0 -Dprepare=wrong -o app/libplugin.so");
    build(&scratch, &other, "plugin.c");
    scratch.sh(PACK).ok();
    Some(scratch)
}

/// What to put before a tool. Only with privilege can it open a mapping's file directly.
fn privileges() -> &'static [&'static str] {
    match geteuid().is_root() {
        true => &["", "setpriv --bounding-set=-all,+setfcap"],
        false => &[""],
    }
}

/// The program as the first process of a PID namespace, and its id outside.
fn start(scratch: &Scratch, root: &str) -> (Running, u32) {
    scratch.write("enter", format!("PATH=$PATH:/usr/sbin:/sbin; {root}"));
    let mut program = Running::start(scratch, &format!("{UNSHARE} --pid --fork sh -e enter"));
    assert_eq!(program.line(), "1", "{:?}", program.finish());
    let children = format!("/proc/{0}/task/{0}/children", program.pid());
    (program, scratch.read(children).trim().parse().unwrap())
}

fn attach(scratch: &Scratch, privilege: &str, pid: u32) -> Running {
    let command = format!("{privilege} trpid -qZ -p {pid} -n '{PROBES}'");
    let mut trpid = Running::start(scratch, &command);
    assert_eq!(trpid.line(), "ready", "{:?}", trpid.finish());
    trpid
}

/// Ends the program, and gives the rest of what `trpid` printed and said.
fn finish(program: Running, mut trpid: Running) -> (String, String) {
    assert_eq!(program.finish(), (0, String::new()));
    let printed = std::io::read_to_string(&mut trpid.output).unwrap();
    (printed.trim().into(), trpid.finish().1)
}

#[test]
fn trpid_finds_the_symbols_of_a_container_from_outside() {
    require!("gcc", "objcopy", "readelf", "unshare", "setpriv");
    let Some(scratch) = with_image() else { return };
    for root in ROOTS {
        for privilege in privileges() {
            let (mut program, pid) = start(&scratch, root);
            let trpid = attach(&scratch, privilege, pid);
            assert_eq!(program.ask(""), "5");
            let expected = (format!("{pid} serve\n{pid} prepare"), String::new());
            assert_eq!(finish(program, trpid), expected, "{privilege} {root}");
        }
    }
}

#[test]
fn a_command_is_followed_into_a_container() {
    require!("gcc", "objcopy", "readelf", "unshare", "setpriv");
    let Some(scratch) = with_image() else { return };
    for root in ROOTS {
        scratch.write("enter", format!("PATH=$PATH:/usr/sbin:/sbin; {root}"));
        for privilege in privileges() {
            let trpid = format!("trpid -qZ -o out -n '{PROBES}' -c '{UNSHARE} sh -e enter'");
            let run = scratch.sh(format!("rm -f out; echo | {privilege} {trpid}"));
            let printed = run.ok().stdout;
            let pid = printed.strip_suffix("\n5\n").unwrap();
            let expected = format!("ready\n{pid} serve\n{pid} prepare");
            assert_eq!(scratch.read("out").trim(), expected, "{privilege} {root}");

            let truss = "truss -f --json -t getpid -u a.out:serve -u libplugin::prepare -o out";
            let command = format!("{truss} {UNSHARE} --pid --fork sh -e enter");
            let run = scratch.sh(format!("echo | {privilege} {command}")).ok();
            assert_eq!((&*run.stdout, &*run.stderr), ("1\n5\n", ""));
            let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
            let text = scratch.read("out");
            let lines = Vec::from_iter(text.lines().map(parse));
            let own = lines.iter().rfind(|it| it["name"] == "getpid").unwrap();
            assert!(own["result"] == 1 && own["pid"] != 1, "{own}");
            let calls = (lines.iter()).filter(|it| it["type"] == "call" && it["pid"] == own["pid"]);
            let names = Vec::from_iter(calls.map(|it| &it["name"]));
            assert_eq!(names, ["serve", "prepare"], "{privilege} {root}");
        }
    }
}

#[test]
fn a_library_is_never_taken_for_another_file_at_its_path() {
    require!("gcc", "objcopy", "readelf", "unshare", "setpriv");
    let Some(scratch) = with_image() else { return };
    let privilege = privileges().last().unwrap();
    let chosen = r#"pid$target:libplugin::entry { printf("%s\n", probefunc); }"#;
    let list = |pid| scratch.sh(format!("{privilege} trpid -ln '{chosen}' -p {pid}"));

    // It was loaded from the host, and then the program moved to a root that has another.
    let (mut program, pid) = start(&scratch, "exec ./prog");
    assert_eq!(program.ask(""), "5");
    let image = scratch.path("image");
    assert_eq!(program.ask(image.to_str().unwrap()), "moved");
    let listed = list(pid).ok().stdout;
    assert!(listed.contains("wrong") && !listed.contains("prepare"));
    program.finish();

    // It was loaded in the container, and then replaced there.
    let (mut program, pid) = start(&scratch, ROOTS[1]);
    assert_eq!(program.ask(""), "5");
    let replace = format!("cp --remove-destination app/libplugin.so /proc/{pid}/root$PWD/app");
    scratch.sh(replace).ok();
    list(pid).fails(1, "no longer at that path");
    assert_eq!(program.ask(""), "5");
}

#[test]
fn a_signal_that_the_first_process_does_not_handle_interrupts_nothing() {
    require!("gcc", "objcopy", "readelf", "unshare");
    let Some(scratch) = with_image() else { return };
    let (mut program, pid) = start(&scratch, ROOTS[1]);
    let trpid = attach(&scratch, "", pid);
    wait_until("it waits for input", || {
        let status = scratch.read(format!("/proc/{pid}/status"));
        status.contains("(sleeping)")
    });
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::TERM).unwrap();
    wait_until("the signal has come", || {
        let status = scratch.read(format!("/proc/{pid}/status"));
        status.contains("ShdPnd:\t0000000000000000")
    });
    assert_eq!(program.ask(""), "5");
    assert_eq!(finish(program, trpid).1, "");
}

#[test]
fn the_first_process_can_crash_while_it_is_traced() {
    require!("gcc", "objcopy", "readelf", "unshare");
    let Some(scratch) = with_image() else { return };
    scratch.write("enter", ROOTS[2]);
    // It ignores its own SIGABRT, so `abort` ends in a fault.
    let crash = |tool: &str| {
        let command = format!("{tool} {UNSHARE} --pid --fork sh -e enter");
        scratch.sh(format!("ulimit -c 0; echo ! | {command}; exit"))
    };
    let status = crash("").status;
    assert!(status > 128);
    for options in ["", "-t write", "-u a.out:serve"] {
        crash(&format!("truss -f -o out {options}")).fails(status, "");
        assert_eq!(
            scratch
                .read("out")
                .matches("siginfo: SIGSEGV SI_KERNEL")
                .count(),
            1
        );
    }

    let (mut program, pid) = start(&scratch, &format!("ulimit -c 0; {}", ROOTS[2]));
    let trpid = attach(&scratch, "", pid);
    program.say("!");
    assert_eq!(program.finish().0, 128 - status);
    assert_eq!(trpid.finish(), (0, String::new()));
}
