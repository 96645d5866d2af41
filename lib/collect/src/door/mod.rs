//! The door: how a program gets the recording when it can't attach the segments, or tells why it is not traced.
//!
//! A thread listens, and passes each [`Visitor`] to the collector, which decides. The same thread has a
//! [`scout`] watch the command's descendants, to put a door into each new network namespace.

mod porter;
mod scout;
mod socket;

pub(crate) use socket::{fetch_files, listen};

use crate::reception::Troubles;
use crate::recording::Recording;
use anyhow::{Context, Result, ensure};
use porter::Porter;
use rustc_hash::FxHashSet;
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Receiver};
use trtools_procfs as procfs;
use trtools_runtime::layout::desk::LET_ME_IN;

/// A process that has knocked, and knows the recording's cookie.
pub(crate) struct Visitor {
    socket: OwnedFd,
    pid: u32,
    uid: u32,
    name: Option<String>,
    plea: u32,
}

/// The collector's side of the door.
pub(crate) struct Door {
    recording: Recording,
    /// The process that was attached to, if any.
    target: Option<u32>,
    visitors: Receiver<Visitor>,
    /// One that has been taken from `visitors`, to see whether there is any.
    next: Option<Visitor>,
    porter: Option<Porter>,
    troubles: Troubles,
}

impl Door {
    /// Opens it for the process `target`, or else for the descendants of this one.
    pub fn open(recording: Recording, target: Option<u32>) -> Self {
        let (sender, visitors) = mpsc::channel();
        Self {
            recording,
            target,
            visitors,
            next: None,
            porter: Porter::start(recording, target, sender),
            troubles: Troubles::default(),
        }
    }

    /// Whether anybody is waiting.
    pub fn has_visitor(&mut self) -> bool {
        self.next = self.next.take().or_else(|| self.visitors.try_recv().ok());
        self.next.is_some()
    }

    /// Answers those who are waiting. `traced` gives the processes that have had events, and
    /// `drain` is called if the recording has to move.
    pub fn answer(&mut self, traced: impl Fn() -> FxHashSet<u32>, mut drain: impl FnMut()) {
        while self.has_visitor()
            && let Some(visitor) = self.next.take()
        {
            let (pid, name) = (visitor.pid, visitor.name.as_deref());
            if visitor.plea != LET_ME_IN {
                if !self.recording.leaves_out(pid) {
                    self.troubles.report(pid, name, visitor.plea);
                }
            } else if let Err(error) = self.let_in(&visitor, &traced, &mut drain) {
                self.troubles
                    .say(pid, name, &format!("is not traced: {error:#}"));
            }
        }
    }

    /// Stops listening, and tells of the troubles that have come.
    pub fn close(mut self) {
        drop(self.porter.take());
        for visitor in self.next.take().into_iter().chain(&self.visitors) {
            if visitor.plea != LET_ME_IN && !self.recording.leaves_out(visitor.pid) {
                self.troubles
                    .report(visitor.pid, visitor.name.as_deref(), visitor.plea);
            }
        }
    }

    fn let_in(
        &self,
        visitor: &Visitor,
        traced: impl Fn() -> FxHashSet<u32>,
        drain: impl FnMut(),
    ) -> Result<()> {
        let descends_from = |ancestors: FxHashSet<u32>| {
            std::iter::successors(Some(visitor.pid), |&pid| procfs::parent(pid))
                .any(|pid| ancestors.contains(&pid))
        };
        // Any other process of that user may have read the cookie from the environment of one of ours.
        ensure!(
            [0, rustix::process::geteuid().as_raw()].contains(&visitor.uid)
                || descends_from(FxHashSet::from_iter([self
                    .target
                    .unwrap_or(std::process::id())]))
                || descends_from(traced()),
            "it runs as another user, and no longer descends from a traced process; \
             keep it in the foreground, or attach to it with `tracex -p`"
        );
        let is_follower = visitor.name.as_deref() == Some(crate::syscalls::FOLLOWER);
        if self.recording.leaves_out(visitor.pid) && !is_follower {
            return Ok(());
        }
        self.recording.move_to_files(drain).map_err(|error| {
            anyhow::anyhow!(
                "the recording can't move to files for it ({error}); run tracex as root"
            )
        })?;
        let files = self
            .recording
            .lend_files()
            .context("raise tracex's `ulimit -n`")?;
        // One that has been killed has missed nothing.
        let _ = socket::send_files(&visitor.socket, &files);
        Ok(())
    }
}
