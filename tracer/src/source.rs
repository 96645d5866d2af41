//! Where calls come from: the threads' stops, or with `--fast` probes inside the process.

use crate::datagram::MAX_TEXT_BYTES;
use anyhow::Result;
use std::time::Instant;
use trtools_probe::probes::{Capturing, NoFunctions, Probes, Report};
use trtools_probe::{Launch, Needs, Options, Syscalls, Tracer, Wake, syscalls};

/// A seccomp filter would save one stop for each call, but `tracer off` could never remove it.
const OPTIONS: Options = Options {
    follow: true,
    syscalls: Syscalls::All,
    exits: false,
    seccomp: false,
};

pub enum Source {
    Stops(Box<Tracer>),
    Inside(Box<Probes>),
}

impl Source {
    /// Starts the command, or else attaches to the processes.
    pub fn start(command: Option<&Launch>, pids: &[u32], is_fast: bool) -> Result<Self> {
        if !is_fast {
            let tracer = command.map_or_else(
                || Tracer::attach(pids, OPTIONS),
                |it| Tracer::spawn(it, OPTIONS),
            );
            return Ok(Self::Stops(tracer?.into()));
        }
        let mut probes = Probes::start(command, pids, OPTIONS, &[])?;
        // Text is copied in every mode, since the mode can be switched.
        let texts = |number| syscalls::by_number(number).map(|it| it.texts(MAX_TEXT_BYTES));
        let needs = |number| Some([texts(number).unwrap_or_default(), Needs::default()]);
        probes.capture(Capturing {
            syscalls: Some(&needs),
            landings: false,
        });
        Ok(Self::Inside(probes.into()))
    }

    pub fn tracer(&mut self) -> &mut Tracer {
        match self {
            Self::Stops(tracer) => tracer,
            Self::Inside(probes) => probes.tracer(),
        }
    }

    /// What happens next, and when.
    #[inline(always)]
    pub fn next(&mut self) -> Result<(Wake, Instant)> {
        let probes = match self {
            Self::Stops(tracer) => return Ok((tracer.next()?, Instant::now())),
            Self::Inside(probes) => probes,
        };
        loop {
            match probes.next(&mut NoFunctions)? {
                Report::Wake(wake) => {
                    return Ok((
                        wake,
                        probes.moment().map_or_else(Instant::now, |it| it.instant()),
                    ));
                }
                Report::Warning(message) => trtools_cli::warn(message),
                Report::Hit(_) | Report::Ready { .. } => {}
            }
        }
    }

    /// Lets the thread of the last event go on.
    pub fn resume(&mut self) {
        match self {
            Self::Stops(tracer) => tracer.resume(),
            Self::Inside(probes) => probes.resume(),
        }
    }

    /// Lets the processes run on. [`Self::next`] then gives what they had captured, and says that it has finished.
    pub fn detach(&mut self) {
        match self {
            Self::Stops(tracer) => tracer.detach(),
            Self::Inside(probes) => probes.detach(),
        }
    }
}
