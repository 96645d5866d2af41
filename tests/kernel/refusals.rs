//! What goes wrong, and the cure that each message names.

use crate::guest::{checked, kernel};
use crate::recording::RARE;
use trtools_testkit::Scratch;

#[test]
fn each_refusal_names_its_cure_and_runs_nothing() {
    let Some(guest) = checked() else { return };
    for (check, cause, cure) in [
        ("second", "another tracex is recording", "wait for it"),
        ("user", "Permission denied", "run tracex as root"),
        ("user-with-mode", "not permitted", "run tracex as root"),
        ("no-node", "/dev/trtools is missing", "mount -t devtmpfs"),
        ("other.vmlinux", "its build id is", "boot it"),
        ("other.bzImage", "it is Linux ", "boot it"),
        ("other.map", "_trmask at another address", "boot it"),
        (
            "stale",
            "other.ordfile is stale",
            "trord --fresh other.ordfile vmlinux",
        ),
        ("greedy", "cannot get 1048576K of buffers", "lower --buffer"),
        ("untraceable", "enable no function", "__init"),
    ] {
        let messages = guest.messages(check, 1);
        assert!(
            messages.contains(cause) && messages.contains(cure),
            "{check}: {messages}"
        );
    }
    assert!(!guest.0.list().iter().any(|name| name.starts_with("never")));
}

#[test]
fn a_cpu_goes_off_and_on_line_only_between_recordings() {
    let Some(guest) = checked() else { return };
    for check in ["offline", "online"] {
        let messages = guest.messages(check, 1);
        assert!(messages.contains("resource busy"), "{check}: {messages}");
    }
    assert_eq!(guest.trace("came-back").calls()[RARE], 3);
}

#[test]
fn the_status_is_the_commands() {
    let Some(guest) = checked() else { return };
    guest.messages("status", 7);
    assert!(
        guest
            .messages("no-command", 127)
            .contains("cannot run no-such-command")
    );
}

#[test]
fn a_kernel_is_known_by_its_content_and_this_machines_has_no_device() {
    let Some(kernel) = kernel() else { return };
    if std::path::Path::new("/dev/trtools").exists() {
        return trtools_testkit::skip("this machine's own kernel can be traced");
    }
    let (scratch, linux) = (Scratch::new(), kernel.join("linux"));
    scratch.write("all", "ALL\n");
    for (from, to) in [
        ("ordfile", "ordfile"),
        ("vmlinux", "elf"),
        ("arch/x86/boot/bzImage", "boot"),
    ] {
        std::os::unix::fs::symlink(linux.join(from), scratch.path(to)).unwrap();
    }
    let symbols = std::fs::read_to_string(linux.join("System.map")).unwrap();
    scratch.write(
        "saved",
        format!("\u{feff}\r\n{}", symbols.replace('\n', "\r\n")),
    );
    for file in ["elf", "boot", "saved"] {
        (scratch.sh(format!("tracex ordfile all out {file} true")))
            .fails(1, "trinsert --kernel-runtime");
    }
    scratch
        .sh("tracex ordfile all out elf")
        .fails(2, "give a command after the kernel");
    scratch
        .sh("tracex ordfile all out vmlinux true")
        .fails(1, "cannot read vmlinux");
    scratch
        .sh("tracex --kernel all -- true")
        .fails(1, "all is not a kernel");
    scratch
        .sh("tracex --only-cmd -- true")
        .fails(2, "--only-cmd is for a kernel");
}
