//! `tracer listen`.

mod inbox;
mod recording;
mod streams;

use crate::datagram::{self, Fault};
use crate::route::Endpoint;
use anyhow::{Context, Result};
use inbox::Parcel;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::net::{IpAddr, UdpSocket};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};
use streams::{Stream, Streams};
use trtools_cli::{note, warn};
use trtools_replay::calls::CallWriter;
use trtools_replay::store::Destination;

/// At most this much is missing from trace files if the listener is killed.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const CANNOT_WRITE: &str = "cannot write the output";

pub struct Settings {
    pub place: Endpoint,
    pub trace: Option<PathBuf>,
    pub from: bool,
}

struct Listener {
    streams: Streams,
    out: BufWriter<StdoutLock<'static>>,
    recording: Option<CallWriter>,
    names_every_sender: bool,
    /// Thread ids alone tell apart the senders of one host.
    first_host: Option<IpAddr>,
    calls: u64,
    garbage: u64,
    has_met_other_version: bool,
}

pub fn run(settings: &Settings) -> Result<ExitCode> {
    let destination = settings.trace.as_deref().map(Destination::claim);
    let destination = destination.transpose()?;
    let place = &settings.place;
    let socket = UdpSocket::bind(place.resolve()?).with_context(|| {
        format!("cannot listen on {place}; choose a free port, and an address of this host")
    })?;
    let address = socket.local_addr()?;
    let inbox = inbox::open(socket)?;
    let mut listener = Listener {
        streams: Streams::default(),
        out: BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        recording: destination
            .inspect(Destination::clear)
            .map(CallWriter::new)
            .transpose()?,
        names_every_sender: settings.from,
        first_host: None,
        calls: 0,
        garbage: 0,
        has_met_other_version: false,
    };
    note(format_args!("listening on {address}"));
    let mut last_flush = Instant::now();
    loop {
        let next = inbox.try_recv().map(Ok).or_else(|_| {
            let flushed = listener.out.flush();
            flushed.map(|()| inbox.recv_timeout(FLUSH_INTERVAL))
        });
        match next.context(CANNOT_WRITE)? {
            Ok(parcel) => listener.take(&parcel).context(CANNOT_WRITE)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(listener.finish()),
        }
        if let Some(recording) = &mut listener.recording
            && last_flush.elapsed() >= FLUSH_INTERVAL
        {
            recording.flush();
            last_flush = Instant::now();
        }
    }
}

impl Listener {
    fn take(&mut self, (sender, bytes): &Parcel) -> io::Result<()> {
        let (header, calls) = match datagram::decode(bytes) {
            Ok(decoded) => decoded,
            Err(fault) => {
                self.garbage += 1;
                if let Fault::Version(version) = fault
                    && !std::mem::replace(&mut self.has_met_other_version, true)
                {
                    let own = datagram::VERSION;
                    warn(format_args!(
                        "{sender} sends version {version}, and this listener reads {own}; use the same release on both"
                    ));
                }
                return Ok(());
            }
        };
        self.streams.trim().iter().for_each(warn_if_open);
        let Some(mut arrival) = self.streams.admit(*sender, &header) else {
            return Ok(());
        };
        let number = arrival.stream.number;
        if arrival.is_first {
            self.out.flush()?;
            note(format_args!("stream {number} from {sender} begins"));
        }
        self.calls += calls.len() as u64;
        let is_named = *self.first_host.get_or_insert(sender.ip()) != sender.ip();
        match &mut self.recording {
            Some(writer) => recording::record(writer, &mut arrival, &calls),
            None if is_named || self.names_every_sender => {
                (calls.iter()).try_for_each(|call| writeln!(self.out, "{call}  # {sender}"))?;
            }
            None => (calls.iter()).try_for_each(|call| writeln!(self.out, "{call}"))?,
        }
        if header.closing {
            self.out.flush()?;
            let Stream { calls, lost, .. } = arrival.stream;
            note(format_args!(
                "stream {number} from {sender} ends (calls: {calls}, datagrams missing: {lost})"
            ));
        }
        Ok(())
    }

    fn finish(self) -> ExitCode {
        let written = self.recording.map(|writer| writer.finish().events);
        let (streams, lost) = self.streams.finish();
        streams.iter().for_each(warn_if_open);
        if self.garbage > 0 {
            warn(format_args!(
                "ignored {} datagrams that were damaged, or not a tracer's",
                self.garbage
            ));
        }
        note(format_args!("{} calls, {lost} datagrams lost", self.calls));
        match written {
            Some(events) if events < 2 * self.calls => ExitCode::FAILURE,
            _ => ExitCode::SUCCESS,
        }
    }
}

fn warn_if_open(stream: &Stream) {
    if !stream.is_closed {
        warn(format_args!(
            "stream {} from {} has no closing datagram: its tracer still runs, was killed, or its end was lost",
            stream.number, stream.sender
        ));
    }
}
