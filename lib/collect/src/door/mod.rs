//! The door: how a program gets the recording when it can't attach the segments, or tells why it is not traced.
//!
//! A thread listens, and passes each [`Visitor`] to the collector, which decides. The same thread has a
//! [`scout`] watch the command's descendants, to put a door into each new network namespace.

mod family;
mod porter;
mod scout;
mod socket;

pub(crate) use family::Family;
pub(crate) use socket::{fetch_files, listen};

use crate::reception::Troubles;
use crate::recording::Recording;
use anyhow::{Context, Result, ensure};
use porter::Porter;
use rustc_hash::FxHashSet;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::SeqCst;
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

/// A process that has been attached to.
#[derive(Clone, Copy)]
pub struct Attached {
    /// Its id.
    pub pid: u32,
    /// Whether a patcher follows it and its children into other programs.
    pub is_patched: bool,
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
    pub fn open(recording: Recording, target: Option<Attached>) -> Self {
        let (sender, visitors) = mpsc::channel();
        Self {
            recording,
            target: target.map(|it| it.pid),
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
    /// `drain` takes what they have written.
    pub fn answer(&mut self, traced: impl Fn() -> FxHashSet<u32>, mut drain: impl FnMut()) {
        while self.has_visitor()
            && let Some(visitor) = self.next.take()
        {
            let (pid, name) = (visitor.pid, visitor.name.as_deref());
            if visitor.plea != LET_ME_IN {
                self.hear_trouble(&visitor);
            } else if let Err(error) = self.let_in(&visitor, &traced, &mut drain) {
                self.recording.family.has_outcast.store(true, SeqCst);
                self.troubles
                    .say(pid, name, &format!("is not traced: {error:#}"));
            }
        }
    }

    /// Stops listening, and tells of the troubles that have come.
    pub fn close(mut self) {
        drop(self.porter.take());
        while let Some(visitor) = self.next.take().or_else(|| self.visitors.recv().ok()) {
            if visitor.plea != LET_ME_IN {
                self.hear_trouble(&visitor);
            }
        }
    }

    fn hear_trouble(&mut self, visitor: &Visitor) {
        if !self.recording.leaves_out(visitor.pid) {
            self.recording.family.has_outcast.store(true, SeqCst);
            self.troubles
                .report(visitor.pid, visitor.name.as_deref(), visitor.plea);
        }
    }

    fn let_in(
        &self,
        visitor: &Visitor,
        traced: impl Fn() -> FxHashSet<u32>,
        mut drain: impl FnMut(),
    ) -> Result<()> {
        let (family, root) = (
            self.recording.family,
            self.target.unwrap_or(std::process::id()),
        );
        let line = || std::iter::successors(Some(visitor.pid), |&pid| procfs::parent(pid));
        let mut is_known_once_drained = || {
            drain();
            let traced = traced();
            line().any(|pid| traced.contains(&pid) || family.has(pid))
        };
        // Any other process of that user may have read the cookie from the environment of one of ours.
        ensure!(
            [0, rustix::process::geteuid().as_raw()].contains(&visitor.uid)
                || line().any(|pid| pid == root || family.has(pid))
                || is_known_once_drained()
                || line()
                    .take_while(|&pid| pid != 1)
                    .any(|pid| family.has_forked(pid)),
            "it runs as another user, and tracex can't tell that it descends from a traced process; \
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
