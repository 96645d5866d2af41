//! `tracer on`, `fancy`, `fake` and `off`.

use crate::listener::Listener;
use crate::*;
use std::net::UdpSocket;

#[test]
fn the_log_has_the_calls_that_strace_sees() {
    require!("gcc", "strace");
    let scratch = with_program("actor");
    let command = "./actor mark=3 access=some/path";
    scratch.sh(format!("strace -n -o theirs {command}")).ok();
    let theirs = scratch.read("theirs");
    for (mode, in_theirs, line) in [
        (
            "on",
            r"^\[ *(\d+)\] \w+\(",
            r"^\d+ 8\(0xf+, 0x2, 0x0\)\n\d+ 21\(0x[0-9a-f]+, 0x0\)$",
        ),
        (
            "fancy",
            r"\] (\w+)\(",
            r#"^\d+ lseek\(0xf+, 0x2, 0x0\)\n\d+ access\("some/path", 0x0\)$"#,
        ),
    ] {
        let listener = Listener::start(&scratch, mode, "");
        scratch
            .sh(format!("tracer {mode} {} -- {command}", listener.address))
            .ok();
        let (log, notes) = listener.stop(mode, Signal::INT);
        let calls = |text, pattern| {
            Vec::from_iter(
                regex(pattern)
                    .captures_iter(text)
                    .map(|it| it[1].to_owned()),
            )
        };
        assert_eq!(calls(&log, r"^\d+ (\w+)\("), calls(&theirs, in_theirs));
        assert_matches(&log, line);
        assert_matches(
            &notes,
            &format!(
                r" ends .*\ntracer: {} calls, 0 datagrams lost\n\z",
                log.lines().count()
            ),
        );
    }
}

#[test]
fn a_listener_keeps_up_with_several_senders_their_threads_and_children() {
    require!("gcc");
    let scratch = with_program("actor");
    let listener = Listener::start(&scratch, "log", "--from");
    let tracer = format!("tracer on {} -- ./actor", listener.address);
    scratch
        .sh(format!(
            "{tracer} threads=2000 & {tracer} fork=2000 mark=2000; wait $!"
        ))
        .ok();
    let (log, notes) = listener.stop("log", Signal::TERM);
    let mut next = std::collections::BTreeMap::<_, u32>::new();
    for call in regex(r"^(\d+) 8\(0xf+, 0x(\w+), 0x0\)  # (\S+)$").captures_iter(&log) {
        let expected = next
            .entry((call[3].to_owned(), call[1].to_owned()))
            .or_default();
        assert_eq!(u32::from_str_radix(&call[2], 16), Ok(*expected));
        *expected += 1;
    }
    assert_eq!(Vec::from_iter(next.into_values()), [2000; 6]);
    assert_eq!(count(&notes, " ends "), 2);
    assert_matches(&notes, r" calls, 0 datagrams lost\n\z");
}

#[test]
fn datagrams_fit_a_link_and_are_numbered_up_to_a_closing_one() {
    require!("gcc");
    let scratch = with_program("actor");
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (address, long) = (socket.local_addr().unwrap(), "x".repeat(3000));
    for mode in ["fake", "fancy"] {
        scratch
            .sh(format!(
                "tracer {mode} {address} -- ./actor mark=200 rename={long}"
            ))
            .ok();
    }
    socket.set_nonblocking(true).unwrap();
    let (mut buffer, mut all) = ([0; 65_536], Vec::new());
    while let Ok(length) = socket.recv(&mut buffer) {
        all.push(buffer[..length].to_vec());
    }
    for (sequence, datagram) in all.iter().enumerate() {
        assert!(datagram.len() + 48 <= 1500);
        assert_eq!(
            datagram[..6],
            [
                b'T',
                b'R',
                b'C',
                b'R',
                1,
                u8::from(sequence + 1 == all.len())
            ]
        );
        assert_eq!(datagram[20..28], (sequence as u64).to_be_bytes());
    }
    assert!(all.iter().filter(|datagram| datagram.len() > 1350).count() >= 3);
    let has = |text: &[u8]| {
        all.concat()
            .windows(text.len())
            .any(|window| window == text)
    };
    assert!(has(b"\0\x05short") && has(&[b'x'; 1300]));

    drop(socket);
    let unheard = scratch.sh(format!("tracer on {address} -- ./actor mark=2000 exit=4"));
    assert_eq!(unheard.fails(4, "").stderr, "");
}

#[test]
fn a_running_process_is_switched_between_modes_and_hosts() {
    require!("gcc");
    let scratch = with_program("actor");
    let mut target = actor(&scratch);
    let pid = target.pid();
    let [one, other] = ["one", "other"].map(|file| Listener::start(&scratch, file, ""));
    let mut step = |arguments: String, word: &str| {
        // Through a pipe, which the installed tracer must not keep open.
        assert_eq!(
            scratch
                .sh(format!("tracer {arguments} -p {pid} 2>&1 | cat"))
                .ok()
                .stdout,
            ""
        );
        assert_eq!(target.ask(&format!("access={word}")), "0");
        status(pid, "TracerPid")
    };
    let tracer = step(format!("on {}", one.address), "plain");
    // The process is idle, and its log far from full.
    wait_for_text(&scratch, "one", &format!(r"^{pid} 21\(0x"));
    assert_eq!(step(format!("fancy {}", one.address), "first"), tracer);
    assert_eq!(step(format!("fake {}", one.address), "unsent"), tracer);
    assert_eq!(step(format!("fancy {}", other.address), "second"), tracer);
    assert_eq!(step("off".into(), "unseen"), "0");
    wait_until("the tracer ends", || {
        matches!(&status(&tracer, "State")[..], "" | "Z")
    });
    scratch
        .sh(format!("tracer off -p {pid}"))
        .fails(1, "has no tracer installed");
    step(format!("fancy {}", other.address), "third");
    assert_eq!(target.finish().0, 0);
    wait_for_text(&scratch, "other.notes", "stream 2 .* ends");
    for (listener, file, words) in [(one, "one", "first"), (other, "other", "second third")] {
        let (log, notes) = listener.stop(file, Signal::INT);
        let seen = regex(r#"access\("(\w+)""#);
        let seen = Vec::from_iter(seen.captures_iter(&log).map(|found| found[1].to_owned()));
        assert_eq!(seen.join(" "), words);
        assert_eq!(
            (count(&notes, "warning"), count(&notes, " 0 datagrams lost")),
            (0, 1),
            "{notes}"
        );
    }
}

#[test]
fn a_command_goes_on_after_off_and_after_its_tracer_is_killed() {
    require!("gcc");
    let scratch = with_program("actor");
    let listener = Listener::start(&scratch, "log", "");
    let command = format!("tracer fancy {} -- ./actor", listener.address);
    let mut tracer = Running::start(&scratch, &command);
    let pid = tracer.ask("pid");
    scratch.sh(format!("tracer off -p {pid}")).ok();
    assert_eq!(status(&pid, "TracerPid"), "0");
    tracer.say("exit=5");
    assert_eq!(tracer.finish().0, 5);

    let mut tracer = Running::start(&scratch, &command);
    tracer.ask("access=before");
    wait_for_text(&scratch, "log", "before");
    tracer.signal(Signal::KILL);
    assert_eq!(tracer.ask("mark=9"), "0");
    tracer.finish();
    let notes = listener.stop("log", Signal::INT).1;
    assert_matches(
        &notes,
        r"stream 1 .* ends(?s:.*)stream 2 .* has no closing datagram",
    );
}

#[test]
fn the_log_ends_with_the_command() {
    let scratch = Scratch::new();
    let command = "sh -c 'exec 3<&0; (read line <&3; echo $line) & exit 6'";
    let script = format!("tracer fake localhost -- {command} 2>&1; echo $?");
    scratch.write("script", script);
    let mut running = Running::start(&scratch, "sh script");
    assert_matches(&running.line(), r"go on unlogged: \d+$");
    assert_eq!([running.line(), running.ask("alive")], ["6", "alive"]);
    assert_eq!(running.finish().0, 0);
}

#[test]
fn only_the_user_who_installed_a_tracer_controls_it() {
    require!("gcc", "setpriv");
    let scratch = with_program("actor");
    if !can_be_nobody(&scratch) {
        return;
    }
    // Neither the process's owner nor root is let in.
    for (installer, stranger) in [("", AS_NOBODY), (AS_NOBODY, "")] {
        let mut target = Running::start(&scratch, &format!("{AS_NOBODY} ./actor"));
        target.ask("public");
        let pid = target.pid();
        scratch
            .sh(format!("{installer} ./tracer fake localhost -p {pid}"))
            .ok();
        for order in ["off", "fake localhost"] {
            let refused = scratch.sh(format!("{stranger} ./tracer {order} -p {pid}"));
            refused.fails(1, "installed by another user");
        }
        assert_ne!(status(pid, "TracerPid"), "0");
        scratch
            .sh(format!("{installer} ./tracer off -p {pid}"))
            .ok();
        assert_eq!(target.finish().0, 0);
    }
}

#[test]
fn a_process_with_its_own_network_and_ids_is_logged_by_the_id_it_has_outside() {
    require!("gcc", "unshare");
    let namespaces = "--mount --ipc --net --pid --fork";
    if !trtools_testkit::can_unshare(namespaces) {
        return;
    }
    let scratch = with_program("actor");
    let command = format!("unshare --map-root-user {namespaces} ./actor");
    let listener = Listener::start(&scratch, "log", "");
    let address = &listener.address;
    (scratch.sh(format!(
        "tracer fancy {address} -- {command} access=entered"
    )))
    .ok();

    let mut target = Running::start(&scratch, &command);
    target.ask("public");
    let children = scratch.read(format!("/proc/{0}/task/{0}/children", target.pid()));
    let pid = children.trim();
    scratch.sh(format!("tracer fancy {address} -p {pid}")).ok();
    target.ask("access=attached");
    scratch.sh(format!("tracer off -p {pid}")).ok();
    assert_eq!(target.finish(), (0, String::new()));

    let (log, _) = listener.stop("log", Signal::INT);
    assert_matches(&log, r#"^\d\d+ access\("entered""#);
    assert_matches(&log, &format!(r#"^{pid} access\("attached""#));
}
