//! What a recording adds to the program's own functions, and what `--why` drops where it can't be had.

use crate::checks::is_emulated;
use crate::settings::{Settings, Subject};
use crate::values::Needs;
use anyhow::{Context, Error, Result, bail, ensure};
use trtools_cli::{note, warn};
use trtools_collect::Recording;
use trtools_collect::perf::{Perf, Wanted};
use trtools_patcher::Choice;

/// The patching and the kernel's reports that a recording is to have.
pub struct Additions {
    pub patching: Choice,
    /// Whether only `--why` asks for patching.
    may_drop_patching: bool,
    perf: Wanted,
    /// The option that asks for the kernel's reports, unless that is only `--why`.
    perf_option: Option<&'static str>,
}

impl Additions {
    pub fn choose(settings: &Settings, needs: Needs) -> Result<Self> {
        let (mut patching, mut perf) = (settings.patching.clone(), settings.perf);
        let is_emulated =
            matches!(&settings.subject, Subject::Command { words, .. } if is_emulated(&words[0]));
        if is_emulated && perf.faults {
            bail!(
                "--faults would show the emulator's faults, so the command was not run; leave it out"
            );
        }
        let must_patch = needs.own_functions;
        if !patching.libcalls && !settings.why && !is_emulated {
            patching.rules.extend(needs.rules);
        }
        let may_drop_patching = patching.is_empty() && !must_patch && !settings.syscalls;
        let perf_option = match (perf.switches, perf.faults) {
            (true, _) => Some("--sched"),
            (_, true) => Some("--faults"),
            _ => None,
        };
        if settings.why && is_emulated {
            warn("--why: an emulated program gets only --sched");
        } else if settings.why {
            (patching.libcalls, patching.syscalls, perf.faults) = (true, true, true);
        }
        perf.switches |= settings.why;
        // Each stop by ptrace would look like a sleep.
        if perf.switches && settings.syscalls {
            ensure!(
                !is_emulated,
                "--syscalls stops an emulated program at each call, which --sched would show as sleeps; leave out either"
            );
            patching.syscalls = true;
        }
        if settings.why && must_patch && patching.rules.is_empty() {
            note(
                "the program has no trace points, so only the functions that you named are traced; --patch a.out adds the rest",
            );
        }
        if patching.has_functions() || must_patch && !is_emulated {
            let values = settings
                .values
                .list
                .iter()
                .map(|(request, _)| request.pattern());
            let watched = settings.slower.iter().map(|(pattern, _)| pattern.as_str());
            patching.also = values.chain(watched).map(String::from).collect();
            // A thread can have only one tracer, and the patcher must be it.
            patching.syscalls |= settings.syscalls;
        }
        Ok(Self {
            patching,
            may_drop_patching,
            perf,
            perf_option,
        })
    }

    pub fn has_perf(&self) -> bool {
        self.perf.switches || self.perf.faults
    }

    /// Whether futex calls are to say enough to tell which thread woke which.
    pub fn wants_wakers(&self) -> bool {
        self.perf.switches
    }

    /// Has the kernel report on a process, if that is wanted and allowed.
    pub fn watch(&self, pid: u32, recording: Recording) -> Result<Option<Perf>> {
        if !self.has_perf() {
            return Ok(None);
        }
        match (Perf::open(self.perf, pid, recording), self.perf_option) {
            (Ok(perf), _) => Ok(Some(perf)),
            (Err(error), Some(option)) => Err(error).context(format!("{option} is refused")),
            (Err(error), None) => {
                warn(format_args!(
                    "--why goes without --sched and --faults: {error:#}"
                ));
                Ok(None)
            }
        }
    }

    /// Passes on the error of a patcher that could not begin, unless the recording can do without it.
    pub fn excuse_patcher(&self, error: Error) -> Result<()> {
        if !self.may_drop_patching {
            return Err(error);
        }
        warn(format_args!(
            "--why goes without --libcalls and --syscalls: {error:#}"
        ));
        Ok(())
    }
}
