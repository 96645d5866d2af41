//! `tracer listen`, on datagrams that are made here from the manual's tables.

use crate::*;
use std::net::UdpSocket;

/// A listener on a free port of the loopback address.
pub struct Listener<'a> {
    scratch: &'a Scratch,
    running: Running,
    pub address: String,
}

impl<'a> Listener<'a> {
    /// Its output goes to `file`.
    pub fn start(scratch: &'a Scratch, file: &str, options: &str) -> Self {
        let command = format!("tracer listen 0 {options} >{file} 2>{file}.notes");
        let running = Running::start(scratch, &command);
        let notes = format!("{file}.notes");
        wait_for_text(scratch, &notes, r"^tracer: listening on 127.0.0.1:\d+\n");
        let address = scratch
            .read(notes)
            .split_whitespace()
            .last()
            .unwrap()
            .into();
        Self {
            scratch,
            running,
            address,
        }
    }

    /// Gives its output and its messages.
    pub fn stop(self, file: &str, signal: Signal) -> (String, String) {
        self.running.signal(signal);
        assert_eq!(self.running.finish().0, 0);
        (
            self.scratch.read(file),
            self.scratch.read(format!("{file}.notes")),
        )
    }
}

/// A datagram with one call, `close(sequence)`, by thread `stream`.
fn datagram(stream: u32, sequence: u64, closing: bool) -> Vec<u8> {
    let before = [&b"TRCR\x01"[..], &[closing.into(), 0, 1]].concat();
    let after = [
        &u64::from(stream).to_be_bytes()[..],
        &sequence.to_be_bytes(),
        &sequence.to_be_bytes(),
        &sequence.wrapping_mul(1000).to_be_bytes(),
        &stream.to_be_bytes(),
        &stream.to_be_bytes(),
        &3_u32.to_be_bytes(),
        b"\0\x01\0\0\x05close",
        &sequence.to_be_bytes(),
    ]
    .concat();
    let checksum = crc32fast::hash(&[&before[..], &after].concat());
    [&before[..], &checksum.to_be_bytes(), &after].concat()
}

fn send(from: &str, listener: &Listener, datagrams: impl IntoIterator<Item = Vec<u8>>) {
    let socket = UdpSocket::bind((from, 0)).unwrap();
    for datagram in datagrams {
        socket.send_to(&datagram, &listener.address).unwrap();
    }
}

#[test]
fn losses_are_counted_for_each_stream_whatever_the_order() {
    let scratch = Scratch::new();
    let listener = Listener::start(&scratch, "log", "");
    let one = [0, 3, 1, 1, 6].map(|sequence| datagram(1, sequence, sequence == 6));
    let other = [1, 2, 3, 4, 5].map(|sequence| datagram(2, sequence, false));
    send(
        "127.0.0.1",
        &listener,
        one.into_iter().zip(other).flat_map(<[_; 2]>::from),
    );
    send("127.0.0.2", &listener, [datagram(1, 0, true)]);
    let (log, notes) = listener.stop("log", Signal::TERM);
    let of_first = Vec::from_iter(log.lines().filter(|line| line.starts_with("1 ")));
    assert_eq!(
        of_first[..4],
        [0, 3, 1, 6].map(|sequence| format!("1 close({sequence:#x})"))
    );
    assert_matches(of_first[4], r"^1 close\(0x0\)  # 127.0.0.2:\d+$");
    assert_eq!(count(&notes, "has no closing datagram"), 1);
    assert_matches(
        &notes,
        r"stream 2 from \S+ has no closing.*\ntracer: 10 calls, 4 datagrams lost\n\z",
    );
}

/// Version 0.1.0 sent the datagrams in `datagram-1/`. Never regenerate them.
#[test]
fn datagrams_of_version_1_still_read_the_same() {
    let scratch = Scratch::new();
    let listener = Listener::start(&scratch, "log", "");
    let folder = repository().join("tests/syscalls/datagram-1");
    let stored = ["first", "last"].map(|name| std::fs::read(folder.join(name)).unwrap());
    send("127.0.0.1", &listener, stored);
    let (log, notes) = listener.stop("log", Signal::INT);
    let expected = [
        r#"execve("./m", 0x563949887cc0, 0x563949884d60)"#,
        r#"mkdir("/no/such/a\n\377", 0x1ff)"#,
        "close(0x63)",
        &format!(r#"access("/no/such/{}".., 0x0)"#, "x".repeat(1302)),
        "exit_group(0x0)",
    ];
    assert_eq!(log, expected.map(|call| format!("2601 {call}\n")).concat());
    assert_matches(&notes, r"\ntracer: 5 calls, 0 datagrams lost\n\z");
}

#[test]
fn garbage_is_counted_and_changes_nothing() {
    let scratch = Scratch::new();
    let listener = Listener::start(&scratch, "log", "");
    let (good, mut random) = (datagram(1, 0, true), fastrand::Rng::with_seed(1));
    let mut garbage = vec![vec![], vec![0; 60_000], [&good[..], &[0]].concat()];
    garbage.extend(
        (1..good.len())
            .step_by(3)
            .map(|length| good[..length].to_vec()),
    );
    garbage.extend((0..good.len()).step_by(2).map(|at| {
        let mut damaged = good.clone();
        damaged[at] ^= 1 << random.u8(..8);
        damaged
    }));
    let expected = format!(
        r"ignored {} datagrams .*\ntracer: 1 calls, 0 datagrams lost\n\z",
        garbage.len()
    );
    send("127.0.0.1", &listener, garbage.into_iter().chain([good]));
    let (log, notes) = listener.stop("log", Signal::INT);
    assert_eq!(log, "1 close(0x0)\n");
    assert_matches(&notes, &expected);
    assert_matches(&notes, r"sends version \d+, and this listener reads 1");
}

#[test]
fn a_trace_marks_losses_and_survives_absurd_numbers() {
    let scratch = Scratch::new();
    let listener = Listener::start(&scratch, "log", "--trace out");
    send(
        "127.0.0.1",
        &listener,
        [datagram(1, 0, false), datagram(2, 0, true)],
    );
    // What comes after the first flush is older than that.
    wait_until("a flush", || scratch.path("out.cpu1").exists());
    send(
        "127.0.0.1",
        &listener,
        [3, 1, u64::MAX - 1, u64::MAX].map(|sequence| datagram(3, sequence, true)),
    );
    assert_eq!(listener.stop("log", Signal::INT).0, "");
    let printed = scratch.sh("trascii out").ok();
    let trace = Trace::parse(&printed.stdout);
    assert_eq!(
        (trace.calls()["close"], trace.count("lost")["6"]),
        (5, 1),
        "{printed:?}"
    );
    assert_eq!(
        count(&printed.stderr, "damaged|incomplete"),
        0,
        "{printed:?}"
    );
}

#[test]
fn a_port_in_use_is_refused_and_a_closed_pipe_is_quiet() {
    let scratch = Scratch::new();
    let listener = Listener::start(&scratch, "log", "");
    let again = scratch.sh(format!("tracer listen {}", listener.address));
    again.fails(1, "choose a free port");
    listener.stop("log", Signal::INT);

    let script = "bash -o pipefail -c 'tracer listen 0 2>notes | (exec <&-; echo closed)'";
    let mut piped = Running::start(&scratch, script);
    assert_eq!(piped.line(), "closed");
    wait_for_text(&scratch, "notes", r":\d+\n");
    let address = scratch
        .read("notes")
        .split_whitespace()
        .last()
        .unwrap()
        .to_owned();
    scratch.sh(format!("tracer on {address} -- true")).ok();
    assert_eq!(piped.finish().0, 0);
}
