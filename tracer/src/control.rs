//! Installs, switches and removes the tracer of a running process.
//!
//! Each tracer listens on an abstract Unix socket, `trtools-tracer/PID/RANDOM`,
//! for one line: `off`, or a mode and an address. It answers with a line that is
//! empty or an error. Each side asks the kernel who the other is. The random part
//! keeps anyone from taking the name first.

use crate::route::{Mode, Order};
use crate::sys;
use anyhow::{Context, Result, bail};
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixListener, UnixStream};
use std::process::{self, Command, ExitCode, Stdio};
use std::time::Duration;
use trtools_probe::procfs;

const MAX_LINE_BYTES: u64 = 1024;
const PATIENCE: Duration = Duration::from_secs(30);

/// What a tracer is to do from now on.
pub struct Request {
    pub mode: Mode,
    pub host: SocketAddr,
}

impl Request {
    fn parse(line: &str) -> Option<Self> {
        let (mode, host) = line.split_once(' ')?;
        Some(Self {
            mode: Mode::of_word(mode)?,
            host: host.parse().ok()?,
        })
    }
}

fn name_prefix(tracer: u32) -> String {
    format!("trtools-tracer/{tracer}/")
}

/// A whole line, without its end.
fn read_line(stream: impl Read) -> Option<String> {
    let mut line = String::new();
    BufReader::new(stream.take(MAX_LINE_BYTES))
        .read_line(&mut line)
        .ok()?;
    line.strip_suffix('\n').map(Into::into)
}

/// The tracer's end of the control socket.
pub struct Server(UnixListener);

impl Server {
    pub fn open() -> Result<Self> {
        let random = RandomState::new().hash_one(process::id());
        let name = format!("{}{random:016x}", name_prefix(process::id()));
        let listener =
            net::SocketAddr::from_abstract_name(name).and_then(|it| UnixListener::bind_addr(&it));
        Ok(Self(listener.context("cannot open the control socket")?))
    }

    /// Carries out requests, and gives the connection that asked for `off`.
    pub fn serve_until_off(self, switch: impl Fn(Request) -> Result<()>) -> UnixStream {
        loop {
            let Ok((mut stream, _)) = self.0.accept() else {
                // `accept` failed for lack of descriptors or memory, so wait and try again.
                std::thread::sleep(Duration::from_millis(100));
                continue;
            };
            let outcome = Self::read_request(&stream).and_then(|request| match request {
                Some(request) => switch(request).map(|()| false),
                None => Ok(true),
            });
            let answer = outcome
                .as_ref()
                .err()
                .map_or(String::new(), |error| format!("{error:#}"));
            // Ignore the error: a client that has gone needs no answer.
            let _ = writeln!(stream, "{answer}");
            if let Ok(true) = outcome {
                return stream;
            }
        }
    }

    /// Reads one request; `None` stands for `off`.
    fn read_request(stream: &UnixStream) -> Result<Option<Request>> {
        let user = rustix::process::geteuid().as_raw();
        if sys::peer(stream)?.uid != user {
            bail!("it was installed by another user (uid {user}); run as that user");
        }
        stream.set_read_timeout(Some(PATIENCE))?;
        match read_line(stream)
            .context("the request was cut short")?
            .as_str()
        {
            "off" => Ok(None),
            line => Ok(Some(
                Request::parse(line).context("it is of another version; turn it off first")?,
            )),
        }
    }
}

/// A connection to the tracer of process `pid`, if it has one of ours.
fn connect(pid: u32) -> Option<UnixStream> {
    // Look at every thread, since a first thread that has exited shows no tracer.
    let tracer = (procfs::threads(pid).into_iter()).find_map(procfs::tracer_of)?;
    let prefix = name_prefix(tracer);
    (procfs::abstract_sockets().into_iter())
        .filter(|name| name.starts_with(&prefix))
        .find_map(|name| {
            let stream =
                UnixStream::connect_addr(&net::SocketAddr::from_abstract_name(name).ok()?).ok()?;
            (sys::peer(&stream).ok()?.pid as u32 == tracer).then_some(stream)
        })
}

fn ask(mut stream: &UnixStream, pid: u32, request: &str) -> Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    // A tracer that refuses doesn't read, and its answer says more than this error would.
    let _ = stream.write_all(format!("{request}\n").as_bytes());
    let answer = read_line(stream).unwrap_or("it does not answer; is it stopped?".into());
    if !answer.is_empty() {
        let answer = trtools_format::events::one_line(&answer);
        bail!("cannot control the tracer of process {pid}: {answer}");
    }
    Ok(())
}

/// Switches the process's tracer, or starts one.
pub fn install(order: &Order, pid: u32) -> Result<ExitCode> {
    let (mode, host) = (order.mode.word(), order.host.resolve()?.to_string());
    if let Some(stream) = connect(pid) {
        ask(&stream, pid, &format!("{mode} {host}"))?;
        if order.fast {
            trtools_cli::note(
                "the tracer is switched, but only a new one takes --fast; to be sure of it, turn this one off first",
            );
        }
        return Ok(ExitCode::SUCCESS);
    }
    let mut tracer = Command::new(std::env::current_exe()?)
        .args([mode, &host, "--serve", "-p", &pid.to_string()])
        .args(order.fast.then_some("--fast"))
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the tracer")?;
    if tracer.stdout.take().and_then(read_line).is_some() {
        return Ok(ExitCode::SUCCESS);
    }
    // The tracer failed to start, and has printed its own error.
    tracer.wait()?;
    Ok(ExitCode::FAILURE)
}

/// Returns once the process is free, and its log has gone out.
pub fn remove(pid: u32) -> Result<ExitCode> {
    let Some(mut stream) = connect(pid) else {
        match procfs::threads(pid).is_empty() {
            true => bail!("there is no process {pid}"),
            false => bail!("process {pid} has no tracer installed"),
        }
    };
    ask(&stream, pid, "off")?;
    let end = stream.read_to_end(&mut Vec::new());
    end.with_context(|| {
        format!("process {pid} can't be stopped yet; its tracer leaves when it can")
    })?;
    Ok(ExitCode::SUCCESS)
}
