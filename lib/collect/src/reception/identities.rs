//! Tells threads the ids that `tracex` knows them by.
//!
//! `/proc` gives the ids that each task has in its own namespace. Several processes may have the same,
//! so the one that asks also says where in its memory it keeps its birth number.

use super::directory::Directory;
use crate::recording::Recording;
use crate::sys;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::SeqCst;
use trtools_procfs::{self as procfs, OwnIds};
use trtools_replay::pairing::ThreadId;
use trtools_runtime::layout::desk::{Identity, MADE_UP, NATIVE};

/// A process that has asked.
struct Process {
    birth: u32,
    own_pid: u32,
    is_native: bool,
    threads: Directory,
    /// By own id, its threads that have been answered: our id, and their entry.
    answered: FxHashMap<u32, (u32, &'static Identity)>,
}

pub struct Identities {
    recording: Recording,
    can_look: bool,
    all_processes: Directory,
    /// By our id.
    processes: FxHashMap<u32, Process>,
    /// Our id, by birth number and own id. A `vfork` child has its parent's birth number.
    pids: FxHashMap<(u32, u32), u32>,
}

impl Identities {
    pub fn new(recording: Recording) -> Self {
        Self {
            recording,
            can_look: procfs::shows_our_ids(),
            all_processes: Directory::default(),
            processes: FxHashMap::default(),
            pids: FxHashMap::default(),
        }
    }

    /// Fills in the entry with this `index` for the thread whose own ids are `own`, and returns ours.
    /// Its birth number is at `place`, unless that is 0.
    pub fn answer(&mut self, own: ThreadId, index: u32, place: u64) -> Option<ThreadId> {
        let desk = self.recording.desk;
        desk.is_unattended.store(0, SeqCst);
        let entry = desk.identities.get(index as usize)?;
        if entry.own_tid.load(SeqCst) != own.tid || entry.tid.load(SeqCst) != 0 {
            return None;
        }
        let found = self.identify(own, entry, place);
        let (pid, tid) = found.unwrap_or((0, MADE_UP));
        entry.pid.store(pid, SeqCst);
        // The thread may have given up just now.
        let is_heard = entry.tid.compare_exchange(0, tid, SeqCst, SeqCst).is_ok();
        sys::futex_wake(&entry.tid);
        let pid = pid & !NATIVE;
        if place == 0 {
            self.recording.pin(found.map_or(own.pid, |_| pid));
        }
        (is_heard && found.is_some()).then_some(ThreadId { pid, tid, ..own })
    }

    /// Our id for the thread that process `pid` knows as `own_tid`, if that thread has one yet.
    pub fn translate(&self, pid: u32, own_tid: u32) -> Option<u32> {
        match self.processes.get(&pid) {
            Some(process) if !process.is_native => Some(process.answered.get(&own_tid)?.0),
            _ => Some(own_tid),
        }
    }

    /// Frees the entries of threads that have ended.
    pub fn forget_ended(&mut self) {
        self.recording.desk.is_unattended.store(0, SeqCst);
        self.processes.retain(|&pid, process| {
            process.answered.retain(|_, &mut (tid, entry)| {
                let is_running = sys::thread_exists(pid, tid);
                if !is_running {
                    free(entry);
                }
                is_running
            });
            let is_running = !process.answered.is_empty() || sys::thread_exists(pid, pid);
            if !is_running {
                self.pids.remove(&(process.birth, process.own_pid));
            }
            is_running
        });
    }

    /// Returns the words of the answer.
    fn identify(
        &mut self,
        own: ThreadId,
        entry: &'static Identity,
        place: u64,
    ) -> Option<(u32, u32)> {
        let birth = entry.birth.load(SeqCst);
        let known = self.pids.get(&(birth, own.pid)).copied();
        let pid = match known.filter(|&pid| sys::thread_exists(pid, pid)) {
            Some(pid) => pid,
            None => {
                let (pid, is_native) = self.find_process(own.pid, birth, place)?;
                self.add_process(pid, is_native, birth, own.pid);
                pid
            }
        };
        let process = self.processes.get_mut(&pid)?;
        let tid = match own.tid {
            tid if process.is_native => tid,
            tid if tid == own.pid => pid,
            tid => (process.threads).search(
                tid,
                || procfs::threads(pid),
                |_, ids| ids.process == pid,
            )?,
        };
        process.answered.insert(own.tid, (tid, entry));
        Some((pid | if process.is_native { NATIVE } else { 0 }, tid))
    }

    fn add_process(&mut self, pid: u32, is_native: bool, birth: u32, own_pid: u32) {
        let process = Process {
            birth,
            own_pid,
            is_native,
            threads: Directory::default(),
            answered: FxHashMap::default(),
        };
        // After `exec`, the process has a new birth number.
        if let Some(old) = self.processes.insert(pid, process) {
            self.pids.remove(&(old.birth, old.own_pid));
            old.answered
                .into_values()
                .for_each(|(_, entry)| free(entry));
        }
        self.pids.insert((birth, own_pid), pid);
    }

    /// Returns our id for it, and whether it is in our PID namespace.
    fn find_process(&mut self, own_pid: u32, birth: u32, place: u64) -> Option<(u32, bool)> {
        if !self.can_look {
            let is_plausible =
                own_pid != std::process::id() && sys::thread_exists(own_pid, own_pid);
            return is_plausible.then_some((own_pid, true));
        }
        let (mut is_native, mut unproven) = (false, BTreeSet::new());
        let accept = |pid, ids: OwnIds| {
            is_native = ids.is_native;
            if ids.process != pid {
                return false;
            }
            if let Some(found) = read_birth(pid, place) {
                return found == birth;
            }
            let clues = Clues::of(pid, self.recording, !self.processes.contains_key(&pid));
            unproven.extend(clues.map(|clues| (clues, pid, is_native)));
            // The rest of the search takes long, and a process that has joined asks at once.
            is_native && clues.is_some_and(|it| it.is_ours && it.is_new)
        };
        if let Some(pid) = self
            .all_processes
            .search(own_pid, procfs::processes, accept)
        {
            return Some((pid, is_native));
        }
        let (best, pid, is_native) = unproven.pop_last()?;
        (unproven.last().is_none_or(|&(next, ..)| next < best)).then_some((pid, is_native))
    }
}

/// What speaks for a process whose birth number can't be read, the weightiest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Clues {
    /// It maps the recording, or descends from this process.
    is_ours: bool,
    /// It has not asked before.
    is_new: bool,
}

impl Clues {
    /// `None` if it can't be the one.
    fn of(pid: u32, recording: Recording, is_new: bool) -> Option<Self> {
        let is_ours = match procfs::process_mappings(pid) {
            Ok(mappings) => {
                (mappings.iter().any(|it| recording.is_mapped_at(it))).then_some(true)?
            }
            // It has made itself undumpable, or is another user's.
            Err(_) => procfs::descends_from(pid, std::process::id()),
        };
        Some(Self { is_ours, is_new })
    }
}

/// `None` if the process's memory is closed to us, or the place is not known.
fn read_birth(pid: u32, place: u64) -> Option<u32> {
    let memory = (place != 0).then(|| procfs::open_memory(procfs::living_thread(pid)))?;
    let mut birth = [0; 4];
    // No birth number is 0.
    let _ = memory.ok()?.read_exact_at(&mut birth, place);
    Some(u32::from_ne_bytes(birth))
}

fn free(entry: &Identity) {
    for word in [&entry.tid, &entry.pid, &entry.own_tid, &entry.birth] {
        word.store(0, SeqCst);
    }
}
