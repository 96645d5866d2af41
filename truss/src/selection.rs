//! `-t` and `--path`: which calls the reports get. That is settled when a call begins.

use crate::cli::Settings;
use crate::live;
use crate::paths::Paths;
use anyhow::Result;
use rustc_hash::FxHashSet;
use trtools_probe::syscalls::{self, Detail};
use trtools_probe::{Call, Event, Kind};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Shown,
    /// `-t` leaves the call out. It may still be made to fail.
    Unlisted,
    /// The call touches no file of `--path`, or it is the end of one that was not shown.
    Ignored,
}

pub struct Selection<'a> {
    settings: &'a Settings,
    paths: Option<Paths>,
    /// The threads that are in a call that is not shown.
    hidden: FxHashSet<u32>,
}

impl<'a> Selection<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let paths = (!settings.paths.is_empty()).then(|| Paths::new(&settings.paths));
        Ok(Self {
            settings,
            paths: paths.transpose()?,
            hidden: FxHashSet::default(),
        })
    }

    pub fn judge(&mut self, event: &Event) -> Verdict {
        match event.kind {
            Kind::SyscallEntry(call) => {
                let verdict = match self.touches_path(event, &call) {
                    true if self.settings.calls.has_call(&call) => return Verdict::Shown,
                    true => Verdict::Unlisted,
                    false => Verdict::Ignored,
                };
                self.hidden.insert(event.tid);
                return verdict;
            }
            Kind::SyscallExit { .. } if self.hidden.remove(&event.tid) => return Verdict::Ignored,
            Kind::Exec { former_tid } => {
                let is_hidden = self.hidden.remove(&former_tid);
                self.hidden.remove(&event.tid);
                self.hidden.extend(is_hidden.then_some(event.tid));
            }
            Kind::Started { .. } | Kind::Exited { .. } => drop(self.hidden.remove(&event.tid)),
            _ => {}
        }
        Verdict::Shown
    }

    fn touches_path(&self, event: &Event, call: &Call) -> bool {
        let Some(paths) = &self.paths else {
            return true;
        };
        decode(event, call).is_some_and(|call| {
            let polled = call.polled(event.memory());
            paths.are_touched_by(&call, &polled, |fd| live::target(event, fd))
        })
    }
}

/// Decodes as much of a call as tells which files it names.
pub fn decode(event: &Event, call: &Call) -> Option<syscalls::Call> {
    let detail = Detail {
        structures: false,
        data_bytes: 0,
    };
    Some(syscalls::Call::enter(
        syscalls::of(call)?,
        call.args,
        detail,
        event.memory(),
    ))
}
