//! The tracer itself: takes each call at its entry, and logs it.

use crate::control::{Request, Server};
use crate::datagram::{self, Argument, MAX_TEXT_BYTES};
use crate::ring::Ring;
use crate::route::{Mode, Order, Route};
use crate::source::Source;
use anyhow::Result;
use std::ffi::OsString;
use std::io::Write;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;
use trtools_probe::syscalls::{self, Bytes};
use trtools_probe::{Call, Event, Kind, Launch, Tracer, Wake};

/// What the threads of a session share.
struct Shared {
    ring: Ring,
    is_fancy: AtomicBool,
}

impl Shared {
    fn new(order: &Order) -> Result<Self> {
        let route = destination(order.mode, order.host.resolve()?).map(Route::open);
        Ok(Self {
            ring: Ring::new(route.transpose()?, order.fast),
            is_fancy: AtomicBool::new(order.mode == Mode::Fancy),
        })
    }

    fn switch(&self, mode: Mode, host: SocketAddr) -> Result<()> {
        let to = destination(mode, host);
        if to != self.ring.destination() {
            self.ring.switch(to.map(Route::open).transpose()?);
        }
        self.is_fancy.store(mode == Mode::Fancy, SeqCst);
        Ok(())
    }
}

fn destination(mode: Mode, host: SocketAddr) -> Option<SocketAddr> {
    (mode != Mode::Fake).then_some(host)
}

/// Runs a command in the foreground.
pub fn run_command(order: &Order, words: &[OsString]) -> Result<ExitCode> {
    let (shared, server) = (Shared::new(order)?, Server::open()?);
    let mut source = Source::start(Some(&Launch::new(words)), &[], order.fast)?;
    source.tracer().stand_in();
    trtools_probe::release_inherited_files(&[libc::STDERR_FILENO]);
    run(source, shared, server)
}

/// Attaches, says so with a line on standard output, and goes into the background.
pub fn serve(order: &Order, pid: u32) -> Result<ExitCode> {
    let (shared, server) = (Shared::new(order)?, Server::open()?);
    // Start a new session, so that the terminal's signals don't reach the tracer.
    let _ = rustix::process::setsid();
    let mut source = Source::start(None, &[pid], order.fast)?;
    source.tracer().stand_in();
    writeln!(std::io::stdout())?;
    trtools_probe::release_inherited_files(&[]);
    run(source, shared, server)
}

fn run(mut source: Source, shared: Shared, server: Server) -> Result<ExitCode> {
    let shared = Arc::new(shared);
    let sender = thread::Builder::new().name("sender".into()).spawn({
        let shared = shared.clone();
        move || shared.ring.send_all()
    })?;
    // `tracer off` waits for its connection to close, so keep it open until all is done.
    let (keep, waiting_for_end) = mpsc::channel();
    thread::Builder::new().name("control".into()).spawn({
        let (shared, waker) = (shared.clone(), source.tracer().waker());
        move || {
            let connection =
                server.serve_until_off(|Request { mode, host }| shared.switch(mode, host));
            drop(keep.send(connection));
            waker.wake();
        }
    })?;
    let began = Instant::now();
    let outcome = log_calls(&mut source, &shared, began);
    source.detach();
    let outcome = outcome.and_then(|()| log_calls(&mut source, &shared, began));
    shared.ring.end();
    let unsent = sender.join().expect("the sender doesn't panic");
    drop(waiting_for_end);
    if let Some(error) = unsent.last_error {
        trtools_cli::warn(format_args!(
            "{} datagrams could not be sent: {error}",
            unsent.count
        ));
    }
    outcome.map(|()| source.tracer().finish())
}

fn log_calls(source: &mut Source, shared: &Shared, began: Instant) -> Result<()> {
    let mut bytes = Vec::new();
    loop {
        let (Wake::Event(event), now) = source.next()? else {
            return Ok(());
        };
        let call = match event.kind {
            Kind::SyscallEntry(call) => call,
            Kind::Exited { .. } if source.tracer().command_status().is_some() => {
                name_survivors(source.tracer());
                return Ok(());
            }
            _ => continue,
        };
        let is_fancy = shared.is_fancy.load(SeqCst);
        let texts = is_fancy.then(|| read_texts(&event, &call));
        source.resume();
        let known = syscalls::of(&call);
        let mut logged = datagram::Call {
            time: (now - began).as_nanos() as u64,
            pid: event.pid,
            tid: event.tid,
            abi: call.abi,
            number: call.number as u32,
            name: known.filter(|_| is_fancy).map_or("", |known| known.name),
            arguments: [None; 6],
        };
        for (index, register) in syscalls::registers(&call).enumerate() {
            logged.arguments[index] =
                Some(match texts.as_ref().and_then(|it| it[index].as_ref()) {
                    Some(text) => Argument::Text(&text.bytes, text.cut),
                    None => Argument::Register(register),
                });
        }
        bytes.clear();
        logged.encode(&mut bytes);
        shared.ring.log(&bytes, now);
    }
}

fn name_survivors(tracer: &Tracer) {
    let pids = tracer.process_list();
    if !pids.is_empty() {
        trtools_cli::note(format_args!(
            "the command has ended; these processes go on unlogged: {pids}"
        ));
    }
}

/// The call's string arguments. Where they don't fit together, the longest are cut.
fn read_texts(event: &Event, call: &Call) -> [Option<Bytes>; 6] {
    let mut texts: [_; 6] = std::array::from_fn(|index| {
        syscalls::of(call)?
            .takes_text(index, &call.args)
            .then_some(())?;
        Bytes::read_text(event.memory(), call.args[index], MAX_TEXT_BYTES)
    });
    let mut shortest_first = Vec::from_iter(texts.iter_mut().flatten());
    shortest_first.sort_by_key(|text| text.bytes.len());
    let (count, mut room) = (shortest_first.len(), MAX_TEXT_BYTES);
    for (done, text) in shortest_first.into_iter().enumerate() {
        let share = room / (count - done);
        text.cut |= text.bytes.len() > share;
        text.bytes.truncate(share);
        room -= text.bytes.len();
    }
    texts
}
