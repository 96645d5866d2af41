//! The scripts of `examples/dbus` on a real bus, with `dbus-monitor` as the oracle.

mod monitor;

use monitor::Message;
use rustix::process::Signal;
use std::io::Write;
use std::os::unix::net::UnixStream;
use trtools_testkit::{Running, Scratch, have, repository, wait_until};

const BUS: &str = "org.freedesktop.DBus";
const DAEMON: &str = "dbus-daemon --config-file=bus.conf --print-address";

/// Which libdbus a process runs on, as the setting that chooses it.
const UNSTRIPPED: &str = "LD_LIBRARY_PATH=unstripped";
const STRIPPED: &str = "LD_LIBRARY_PATH=";

#[derive(Clone, Copy)]
enum Start {
    Command,
    Attach,
}

/// A folder for a private bus, with `./client` and `examples`.
struct Setting(Scratch);

impl Setting {
    fn new() -> Option<Self> {
        let tools = ["gcc", "pkg-config", "dbus-daemon", "dbus-monitor"];
        let scratch = tools.into_iter().all(have).then(Scratch::new)?;
        let (root, source) = (scratch.root().display(), repository().display());
        let configuration = format!(
            "<busconfig><listen>unix:path={root}/socket</listen><policy context='default'>\
             <allow send_destination='*' eavesdrop='true'/><allow eavesdrop='true'/>\
             </policy></busconfig>"
        );
        scratch.write("bus.conf", configuration);
        let build = format!("'{source}/tests/trpid/dbus/build.sh'");
        (scratch.sh(format!("{build}; ln -s '{source}/examples/dbus' examples"))).ok();
        Some(Self(scratch))
    }

    fn start(&self, library: &str, command: &str) -> Running {
        let address = format!("unix:path={}/socket", self.0.root().display());
        let command = format!("env DBUS_SESSION_BUS_ADDRESS={address} {library} {command}");
        Running::start(&self.0, &command)
    }

    /// Starts a command that prints a line once it is ready.
    fn ready(&self, library: &str, command: &str) -> Running {
        let mut running = self.start(library, command);
        if running.line().is_empty() {
            panic!("{command}: {:?}", running.finish());
        }
        running
    }

    /// Starts such a command under a script, whose output goes to `trace`. The
    /// first of the result takes the command's input, and the last is `trpid`.
    fn traced(&self, library: &str, command: &str, script: &str, how: Start) -> Vec<Running> {
        self.0.write("trace", "");
        let trpid =
            format!(r#"trpid -o trace -s examples/{script} -n 'BEGIN {{ printf("armed\n") }}'"#);
        let running = match how {
            Start::Command => vec![self.ready(library, &format!("{trpid} -c '{command}'"))],
            Start::Attach => {
                let target = self.ready(library, command);
                let trpid = self.start(STRIPPED, &format!("{trpid} -p {}", target.pid()));
                vec![target, trpid]
            }
        };
        self.wait_for("trace", "armed\n");
        running
    }

    fn wait_for(&self, file: &str, text: &str) {
        wait_until(text, || self.0.read(file).contains(text));
    }

    fn trace(&self) -> Vec<String> {
        let text = self.0.read("trace");
        text.lines().skip(1).map(str::to_owned).collect()
    }

    fn start_monitor(&self) -> Running {
        self.0.write("monitor", "");
        let monitor = self.start(STRIPPED, "dbus-monitor --session >> monitor");
        self.wait_for("monitor", "member=NameLost");
        monitor
    }

    /// Connects with big-endian messages, whose fields are in an unusual order,
    /// and returns all that the monitor saw up to the last of them.
    fn conclude(&self) -> (Vec<Message>, UnixStream) {
        let mut socket = UnixStream::connect(self.0.path("socket")).unwrap();
        let hello = [
            (3, "sHello"),
            (6, "sorg.freedesktop.DBus"),
            (2, "sorg.freedesktop.DBus"),
            (1, "o/org/freedesktop/DBus"),
        ];
        let done = [
            (8, "gu"),
            (42, "t"),
            (3, "sDone"),
            (43, "y"),
            (2, "sa.b"),
            (1, "o/end"),
        ];
        let greeting = b"\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n".to_vec();
        let messages = [
            greeting,
            big_endian(1, &hello, &[]),
            big_endian(4, &done, &[0, 0, 0, 9]),
        ];
        socket.write_all(&messages.concat()).unwrap();
        self.wait_for("monitor", "member=Done\n   uint32 9\n");
        let mut messages = monitor::parse(&self.0.read("monitor"));
        // The first two are the monitor's own.
        messages.drain(..2);
        messages.retain(|message| !is_about_leaving(&message.delivered()));
        (messages, socket)
    }
}

/// When the bus notices that a client has gone is a matter of timing.
fn is_about_leaving(line: &str) -> bool {
    line.contains("member=NameLost") || line.contains("member=NameOwnerChanged")
}

/// Each field is a code, and its type's letter followed by its text.
fn big_endian(kind: u8, fields: &[(u8, &str)], body: &[u8]) -> Vec<u8> {
    let word = |number: usize| (number as u32).to_be_bytes();
    let align = |bytes: &mut Vec<u8>| bytes.resize(bytes.len().next_multiple_of(8), 0);
    let mut array = Vec::new();
    for (code, field) in fields {
        let (letter, text) = field.as_bytes().split_first().unwrap();
        align(&mut array);
        array.extend([*code, 1, *letter, 0]);
        array.extend(match letter {
            b'y' => vec![7],
            b't' => [[0; 4], [1; 4], [1; 4]].concat(),
            b'g' => [&[text.len() as u8], text, &[0]].concat(),
            _ => [&word(text.len()), text, &[0]].concat(),
        });
    }
    let mut bytes = [
        [b'B', kind, 0, 1],
        word(body.len()),
        word(kind.into()),
        word(array.len()),
    ]
    .concat();
    bytes.extend(array);
    align(&mut bytes);
    [&bytes, body].concat()
}

fn stop(running: Running) {
    running.signal(Signal::TERM);
    running.finish();
}

fn marked(trace: &[String], mark: &str) -> Vec<String> {
    let lines = trace.iter().filter_map(|line| line.strip_prefix(mark));
    lines.map(str::to_owned).collect()
}

/// The script's lines on the client, and the messages that it sent and received.
fn trace_client(
    setting: &Setting,
    library: &str,
    script: &str,
    how: Start,
) -> (Vec<String>, [Vec<Message>; 2]) {
    let daemon = setting.ready(STRIPPED, DAEMON);
    let monitor = setting.start_monitor();
    for running in setting.traced(library, "./client", script, how) {
        assert_eq!(running.finish(), (0, String::new()));
    }
    let (mut messages, _) = setting.conclude();
    [monitor, daemon].into_iter().for_each(stop);
    let client = messages[0].field("sender").to_owned();
    let sent = Vec::from_iter(messages.extract_if(.., |it| it.field("sender") == client));
    messages.retain(|it| it.field("destination") == client);
    assert_eq!((sent.len(), messages.len()), (5, 4));
    (setting.trace(), [sent, messages])
}

fn check_client(library: &str, script: &str) {
    let Some(setting) = Setting::new() else {
        return;
    };
    for how in [Start::Command, Start::Attach] {
        let (trace, [sent, received]) = trace_client(&setting, library, script, how);
        assert_eq!(
            marked(&trace, "(sent) "),
            Vec::from_iter(sent.iter().map(Message::written))
        );
        assert_eq!(
            marked(&trace, "(recv) "),
            Vec::from_iter(received.iter().map(Message::delivered))
        );
        assert_eq!(trace.len(), sent.len() + received.len());
    }
}

fn check_daemon(library: &str, script: &str) {
    let Some(setting) = Setting::new() else {
        return;
    };
    for how in [Start::Command, Start::Attach] {
        let mut running = setting.traced(library, DAEMON, script, how);
        let monitor = setting.start_monitor();
        assert_eq!(setting.ready(STRIPPED, "./client").finish().0, 0);
        let (messages, _socket) = setting.conclude();

        // The monitor gets a copy of everything.
        let addressed = messages
            .iter()
            .filter(|it| it.field("destination").starts_with(':'));
        let mut sent = Vec::from_iter(messages.iter().chain(addressed).map(Message::delivered));
        let from_clients = messages.iter().filter(|it| it.field("sender") != BUS);
        let received = Vec::from_iter(from_clients.map(Message::written));
        let since_client = || {
            let mut trace = setting.trace();
            let hellos = (0..trace.len()).filter(|&at| trace[at].contains("member=Hello"));
            trace.drain(..hellos.take(2).last().unwrap_or(0));
            trace.retain(|line| !is_about_leaving(line));
            trace
        };
        wait_until("all lines", || {
            since_client().len() >= sent.len() + received.len()
        });

        let trpid = running.pop().unwrap();
        trpid.signal(Signal::TERM);
        let (status, stderr) = trpid.finish();
        assert!(status == 0 && !stderr.contains("trpid:"), "{stderr}");
        let mut found = marked(&since_client(), "(sent) ");
        found.sort();
        sent.sort();
        assert_eq!(found, sent);
        assert_eq!(marked(&since_client(), "(recv) "), received);
        for daemon in running {
            assert_eq!(setting.ready(STRIPPED, "./client").finish().0, 0);
            stop(daemon);
        }
        monitor.finish();
    }
}

#[test]
fn a_client_is_traced_both_ways() {
    check_client(UNSTRIPPED, "libdbus-rw.d");
}

#[test]
fn a_client_is_traced_on_the_stripped_library() {
    check_client(STRIPPED, "libdbus-stripped-rw.d");
}

#[test]
fn the_daemon_is_traced_both_ways() {
    check_daemon(UNSTRIPPED, "dbus-rw.d");
}

#[test]
fn the_daemon_is_traced_on_the_stripped_library() {
    check_daemon(STRIPPED, "libdbus-stripped-rw.d");
}

#[test]
fn each_direction_has_its_script() {
    let Some(setting) = Setting::new() else {
        return;
    };
    let (trace, [sent, _]) = trace_client(&setting, UNSTRIPPED, "libdbus-write.d", Start::Command);
    assert_eq!(trace, Vec::from_iter(sent.iter().map(Message::written)));
    assert_eq!(
        trace[1],
        "signal : path=/Player; interface=org.example.Player; member=StatusChange; error=; \
         dest=; sender=; sig=(iiii); serial=0; fd=0;"
    );
    let (trace, [_, received]) =
        trace_client(&setting, UNSTRIPPED, "libdbus-read.d", Start::Attach);
    assert_eq!(
        trace,
        Vec::from_iter(received.iter().map(Message::delivered))
    );
}

#[test]
fn statistics_count_by_type() {
    let Some(setting) = Setting::new() else {
        return;
    };
    let (trace, [sent, received]) =
        trace_client(&setting, UNSTRIPPED, "dbus-stats.d", Start::Command);
    let row = |label: &str| -> Vec<usize> {
        let line = marked(&trace, label).pop().unwrap();
        line.split_whitespace()
            .map(|it| it.parse().unwrap())
            .collect()
    };
    for kind in ["method call", "method return", "error", "signal"] {
        let count = |messages: &[Message]| messages.iter().filter(|it| it.kind() == kind).count();
        assert_eq!(
            [row(kind)[0], row(kind)[2]],
            [count(&received), count(&sent)],
            "{kind}"
        );
    }
    assert_eq!(
        [row("total")[0], row("total")[2]],
        [received.len(), sent.len()]
    );
    // StatusChange has 104 bytes of header and 16 of body, and Lyrics 88 and a string.
    assert_eq!(row("signal")[3], 104 + 16 + 88 + 4 + (1 << 20));
}

#[test]
fn the_scripts_have_one_decoder() {
    let folder = repository().join("examples/dbus");
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    let model = read("libdbus-rw.d");
    let paragraphs = |name| Vec::from_iter(read(name).split("\n\n").map(str::to_owned));
    for name in [
        "libdbus-read.d",
        "libdbus-write.d",
        "libdbus-stripped-rw.d",
        "dbus-stats.d",
    ] {
        let mut decoder = paragraphs(name);
        decoder.retain(|text| text.contains("this->wire[") || text.contains("inline string"));
        assert!(
            !decoder.is_empty() && decoder.iter().all(|text| model.contains(text)),
            "{name}"
        );
    }
}
