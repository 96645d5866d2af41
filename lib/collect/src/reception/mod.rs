//! Answers what programs ask of the collector, whichever way it records.
//!
//! A module introduces itself in one of the [`booths`], or in a segment of its own; [`greeting`]
//! fills in its table. [`identities`] tells a thread the ids that `tracex` knows it by.

mod booths;
mod directory;
mod greeting;
mod identities;
mod locking;
mod troubles;

pub(crate) use greeting::copy_in;
pub use greeting::{NEEDS_RELINKING, Newcomer, cautions, warn_of_foreign_ids};
pub(crate) use troubles::{Troubles, describe};

use crate::memory::Heading;
use crate::recording::Recording;
use crate::syscalls::name_of_thread;
use booths::Booths;
use identities::Identities;
use locking::LockCheck;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use trtools_cli::warn;
use trtools_procfs as procfs;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::ThreadId;
use trtools_runtime::layout::desk::{
    MADE_UP, RECORD_BOOTH, RECORD_ERRAND, RECORD_NEW_USER, RECORD_PATCHED, RECORD_RENAME,
    RECORD_TROUBLE, RECORD_WHO,
};
use trtools_runtime::layout::{Event, RECORD_HELLO};

/// Whether a thread may still be running. Nothing can be learnt of one whose ids are made up.
pub(crate) fn may_be_running(id: ThreadId) -> bool {
    id.pid.max(id.tid) >= MADE_UP || crate::sys::thread_exists(id.pid, id.tid)
}

pub(crate) struct Reception {
    recording: Recording,
    booths: Booths,
    identities: Identities,
    troubles: Troubles,
    lock_check: LockCheck,
    /// The latest processes to introduce a module, and their names. They may be gone when they are named in a warning.
    recent: VecDeque<(u32, String)>,
    /// Names for threads that have yet to ask who they are, by process and own id.
    early_names: FxHashMap<(u32, u32), String>,
    has_warned_of_ids: bool,
}

impl Reception {
    pub fn new(recording: Recording) -> Self {
        Self {
            recording,
            booths: Booths::new(recording),
            identities: Identities::new(recording),
            troubles: Troubles::default(),
            lock_check: LockCheck::default(),
            recent: VecDeque::new(),
            early_names: FxHashMap::default(),
            has_warned_of_ids: false,
        }
    }

    /// Whether a record of this kind is for [`Self::introduce`].
    pub fn is_introduction(kind: u32) -> bool {
        matches!(kind, RECORD_HELLO | RECORD_BOOTH | RECORD_PATCHED)
    }

    /// Whether a record of this kind is for [`Self::attend`].
    pub fn is_request(kind: u32) -> bool {
        matches!(
            kind,
            RECORD_WHO | RECORD_RENAME | RECORD_TROUBLE | RECORD_ERRAND | RECORD_NEW_USER
        )
    }

    /// Answers a module that is introducing itself, and lets it go on. Returns what it told of its
    /// process, once it has told all and is to be traced. If it is not, this says why, unless that was asked for.
    pub fn introduce(
        &mut self,
        heading: &Heading,
        message: &Event,
        catalog: &mut SlotCatalog,
    ) -> Option<Newcomer> {
        const REMEMBERED: usize = 256;
        let id = heading.writer.id;
        if let Some(text) = self.lock_check.warning(id.pid, self.recording) {
            self.troubles
                .say(id.pid, procfs::name_if_running(id.pid).as_deref(), &text);
        }
        // It is waiting, so it can't have ended yet. Release 0.1.0 has no booth, and may give another's id.
        if heading.kind == RECORD_BOOTH {
            self.recording.family.add(id.pid);
        }
        let result = match heading.kind {
            RECORD_BOOTH => self.booths.answer(id, message.word.load(Relaxed), catalog),
            RECORD_PATCHED => Ok(Some(Newcomer {
                name: name_of_thread(heading, message),
                foreign_as: None,
                traits: message.word.load(Relaxed),
            })),
            _ => greeting::answer_in_segment(self.recording, id, message, catalog),
        };
        // A process that was killed while it waited has missed nothing.
        if let Err(error) = &result
            && procfs::name_if_running(id.pid).is_some()
        {
            warn(format_args!(
                "a module of process {} is not traced: {error:#}",
                id.pid
            ));
        }
        let newcomer = result.ok()??;
        if let Some(pid) = newcomer.foreign_as
            && !std::mem::replace(&mut self.has_warned_of_ids, true)
        {
            warn_of_foreign_ids(pid);
        }
        self.recent.truncate(REMEMBERED);
        self.recent.push_front((id.pid, newcomer.name.clone()));
        Some(newcomer)
    }

    /// Deals with any other request. Returns a thread that has a new name, if one has.
    pub fn attend(&mut self, heading: &Heading, message: &Event) -> Option<(ThreadId, String)> {
        const MOST_EARLY_NAMES: usize = 100_000;
        let (id, word) = (heading.writer.id, message.word.load(Relaxed));
        match heading.kind {
            RECORD_WHO => {
                let known = self
                    .identities
                    .answer(id, word, message.place.load(Relaxed))?;
                Some((known, self.early_names.remove(&(known.pid, id.tid))?))
            }
            RECORD_ERRAND => {
                self.recording.pass_on_errand(id.tid, word);
                None
            }
            RECORD_NEW_USER => {
                self.recording.family.add(id.pid);
                None
            }
            _ if self.recording.leaves_out(id.pid) => None,
            RECORD_RENAME if word == 0 => Some((id, name_of_thread(heading, message))),
            RECORD_RENAME => {
                let name = name_of_thread(heading, message);
                if let Some(tid) = self.identities.translate(id.pid, word) {
                    return Some((ThreadId { tid, ..id }, name));
                }
                if self.early_names.len() == MOST_EARLY_NAMES {
                    self.early_names.clear();
                }
                self.early_names.insert((id.pid, word), name);
                None
            }
            _ => {
                let recent = self.recent.iter().find(|(pid, _)| *pid == id.pid);
                let name = procfs::name_if_running(id.pid).or(recent.map(|(_, name)| name.clone()));
                self.troubles.report(id.pid, name.as_deref(), word);
                None
            }
        }
    }

    /// Frees what threads that have ended held on the desk.
    pub fn do_chores(&mut self) {
        self.identities.forget_ended();
    }
}
