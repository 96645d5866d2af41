//! Where events come from: a tracer, with breakpoints if `-u` asks for them, and with
//! the modules' symbols for `--stack`.

use crate::cli::{Settings, Subject};
use crate::functions::{Functions, Step};
use anyhow::Result;
use std::process::ExitCode;
use trtools_probe::probes::{Moment, Probes};
use trtools_probe::{Launch, Options, Tracer};

pub enum Source {
    Plain(Box<Tracer>),
    WithFunctions(Box<Functions>),
}

impl Source {
    pub fn start(settings: &Settings, options: Options) -> Result<Self> {
        let (command, pids) = match &settings.subject {
            Subject::Command(words) => (Some(Launch::new(words)), Vec::new()),
            Subject::Processes(all) => (None, all.iter().map(|process| process.pid).collect()),
        };
        let is_plain = !settings.shows_stacks && !settings.fast;
        Ok(match (&settings.functions[..], command) {
            ([], Some(command)) if is_plain => {
                Self::Plain(Tracer::spawn(&command, options)?.into())
            }
            ([], None) if is_plain => Self::Plain(Tracer::attach(&pids, options)?.into()),
            (rules, command) => {
                let mut probes = Probes::start(command.as_ref(), &pids, options, &[])?;
                if settings.fast {
                    crate::fast::start(&mut probes, settings);
                }
                Self::WithFunctions(Functions::new(probes, rules, pids.len()).into())
            }
        })
    }

    pub fn tracer(&mut self) -> &mut Tracer {
        match self {
            Self::Plain(tracer) => tracer,
            Self::WithFunctions(functions) => functions.probes.tracer(),
        }
    }

    pub fn probes(&mut self) -> Option<&mut Probes> {
        match self {
            Self::Plain(_) => None,
            Self::WithFunctions(functions) => Some(&mut functions.probes),
        }
    }

    pub fn next(&mut self) -> Result<Step> {
        match self {
            Self::Plain(tracer) => Ok(Step::Wake(tracer.next()?)),
            Self::WithFunctions(functions) => functions.next(),
        }
    }

    /// When the last step's event happened, if that may have been a while ago.
    pub fn moment(&self) -> Option<Moment> {
        match self {
            Self::Plain(_) => None,
            Self::WithFunctions(functions) => functions.probes.moment(),
        }
    }

    /// Lets the processes run on. [`Self::next`] then gives what they had captured, and says that it has finished.
    pub fn detach(&mut self) {
        match self {
            Self::Plain(tracer) => tracer.detach(),
            Self::WithFunctions(functions) => functions.probes.detach(),
        }
    }

    /// Detaches, waits for the command, and gives the status to exit with.
    pub fn finish(mut self) -> ExitCode {
        if let Self::WithFunctions(functions) = &mut self {
            functions.leave();
        }
        self.tracer().finish()
    }
}
