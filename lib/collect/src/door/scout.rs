//! Watches the traced family from outside, for what no runtime can do or tell.
//!
//! A door serves one network namespace, so each that a member enters gets its own. And a program
//! that has lost its environment does not know that there is a recording, so it is noticed here.

use super::family::image;
use super::{Attached, socket};
use crate::outside::{self, Memory, Search};
use crate::reception::Troubles;
use crate::recording::Recording;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::mem::offset_of;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use trtools_procfs as procfs;
use trtools_runtime::layout::{Module, VARIABLE};

const LOST_ENVIRONMENT: &str = "has trace points but is not traced, since it was started without \
    TRTOOLS_RECORDING in its environment; pass that on, or attach to it with `tracex -p`";
const SHUT_OUT: &str = "has trace points but is not traced, since it can reach neither the recording's memory \
    nor its socket; relink it with this release and allow it AF_UNIX sockets, or attach to it with `tracex -p`";

const OVERWRITTEN_ENVIRONMENT: &str = "has a library with trace points but is not traced, since it wrote over \
    its environment, as for a title, before it loaded that; load the library sooner, as with LD_PRELOAD, \
    or attach to it with `tracex -p`";
const NEW_PROGRAM: &str = "has trace points but is not traced, since `tracex -p` does not follow a child \
    into another program; attach to it too, or start its parent under tracex";

/// What tells a program from the one that its process ran before, even if addresses are not random.
type Program = (Option<u64>, Option<PathBuf>);

fn program_of(tid: u32) -> Program {
    (image(tid), procfs::executable(tid))
}

#[derive(Default)]
struct Member {
    pid: u32,
    network: Option<u64>,
    /// Since when it has had trace points and no recording.
    untraced_since: Option<Instant>,
    /// Its [`image`] when it was last added to the recording's family.
    added_as: Option<u64>,
    search: Search,
}

impl Member {
    /// Whether it has a module that has started, names no recording, and `was_to_join`.
    fn has_given_up(&mut self, tid: u32, was_to_join: impl Fn(&Memory, u64) -> bool) -> bool {
        let (Ok(file), Ok(mappings)) = (procfs::open_memory(tid), procfs::mappings(tid)) else {
            return false;
        };
        let memory = Memory(file);
        // A process that ends meanwhile reads as zeros, so the last test is that the module is still there.
        (self.search.new_modules(&memory, &mappings).iter()).any(|&(module, _)| {
            memory.cookie(module) == 0 && was_to_join(&memory, module) && memory.is_module(module)
        })
    }
}

pub struct Scout {
    recording: Recording,
    /// Under `tracex -p`, where no new program joins by itself: the process, and what it was running.
    target: Option<(Attached, Program)>,
    /// The processes that there were at the latest search, and whether each is of the family.
    seen: FxHashMap<u32, bool>,
    latest_id: Option<u32>,
    /// The family, in the order in which it is visited.
    members: VecDeque<Member>,
    /// Those that have joined or been warned of, and the [`image`] that each then had.
    heard: FxHashMap<u32, Option<u64>>,
    own_network: Option<u64>,
    /// By namespace; `None` where we may not make one.
    doors: FxHashMap<u64, Option<OwnedFd>>,
    /// Whether a file has trace points, by its inode and path.
    files: FxHashMap<(u64, PathBuf), bool>,
    troubles: Troubles,
    began: Instant,
    due: Instant,
}

impl Scout {
    /// Watches `target` and the processes that it starts, or else the descendants of this process.
    pub fn new(recording: Recording, target: Option<Attached>) -> Self {
        let (me, now) = (std::process::id(), Instant::now());
        let mut scout = Self {
            recording,
            target: target.map(|it| (it, program_of(procfs::living_thread(it.pid)))),
            seen: FxHashMap::from_iter([(target.map_or(me, |it| it.pid), true)]),
            latest_id: None,
            members: VecDeque::new(),
            heard: FxHashMap::default(),
            own_network: procfs::namespace(me, "net"),
            doors: FxHashMap::default(),
            files: FxHashMap::default(),
            troubles: Troubles::default(),
            began: now,
            due: now,
        };
        if let Some(Attached { pid, .. }) = target {
            recording.family.is_attached.store(true, SeqCst);
            recording.family.add(pid);
            // The target may knock as soon as this returns.
            scout.adopt(pid);
            // Its earlier children are not meant to be traced.
            for other in procfs::processes() {
                if procfs::descends_from(other, pid) {
                    scout.note_heard(other);
                }
            }
        }
        scout
    }

    pub fn doors(&self) -> impl Iterator<Item = &OwnedFd> {
        self.doors.values().flatten()
    }

    pub fn note_heard(&mut self, pid: u32) {
        self.heard.insert(pid, image(pid));
    }

    /// Looks around if it is time to, and returns how long it is until the next look.
    pub fn look_if_due(&mut self) -> Duration {
        const SOONEST: Duration = Duration::from_millis(5);
        const USUAL: Duration = Duration::from_millis(100);
        /// A program waits half a second for a door.
        const LATEST: Duration = Duration::from_millis(350);
        /// The newest members are visited at each look, and the rest take turns.
        const VISITS: usize = 64;
        let now = Instant::now();
        if now >= self.due {
            self.find_new_members();
            for _ in 0..self.members.len().min(VISITS) {
                if let Some(member) = self.members.pop_front().and_then(|it| self.visit(it)) {
                    self.members.push_back(member);
                }
            }
            // A door would keep its namespace, and the devices in it, alive.
            if !self.doors.is_empty() {
                let used = FxHashSet::from_iter(self.members.iter().filter_map(|it| it.network));
                self.doors.retain(|network, _| used.contains(network));
            }
            // Commands mostly enter their namespaces as they start.
            let pause = (self.began.elapsed() / 4).clamp(SOONEST, USUAL);
            self.due = Instant::now() + pause.max(now.elapsed() * 20).min(LATEST);
        }
        self.due.saturating_duration_since(now)
    }

    fn find_new_members(&mut self) {
        let latest = procfs::latest_id();
        if std::mem::replace(&mut self.latest_id, latest) == latest {
            return;
        }
        let all = FxHashSet::from_iter(procfs::processes());
        self.seen.retain(|pid, _| all.contains(pid));
        self.heard.retain(|pid, _| all.contains(pid));
        for pid in all {
            self.is_member(pid);
        }
    }

    /// Decides that for a new process, and for any new ancestors first.
    fn is_member(&mut self, pid: u32) -> bool {
        let mut line = vec![pid];
        let mut is_member = loop {
            let last = line[line.len() - 1];
            if let Some(&is_member) = self.seen.get(&last) {
                line.pop();
                break is_member;
            }
            match procfs::parent(last).filter(|parent| !line.contains(parent)) {
                Some(parent) => line.push(parent),
                None => break false,
            }
        };
        for pid in line.into_iter().rev() {
            // A daemon's parent may have ended before it was seen.
            is_member = is_member || self.is_young(pid) && self.looks_related(pid);
            self.seen.insert(pid, is_member);
            if is_member {
                self.adopt(pid);
            }
        }
        is_member
    }

    /// Whether a process may have begun after this one. Ids go round.
    fn is_young(&self, pid: u32) -> bool {
        let (me, latest) = (std::process::id(), self.latest_id.unwrap_or(0));
        pid > me || latest < me && pid <= latest
    }

    /// This is no proof, so it lets nobody in.
    fn looks_related(&self, pid: u32) -> bool {
        match &self.target {
            Some((_, program)) => image(pid) == program.0 && program_of(pid) == *program,
            None => self.has_our_variable(pid),
        }
    }

    /// Whether it is sure that a member belongs, which it may not be later, as another user or program.
    fn is_proven(&self, pid: u32) -> bool {
        let (family, us) = (self.recording.family, rustix::process::geteuid().as_raw());
        let is_ours =
            |parent| family.has(parent) || self.target.is_none() && parent == std::process::id();
        // It could join now. Anybody can run a set-uid program with our variable, though.
        let may_join = || {
            let program = image(pid);
            program.is_some()
                && procfs::status_numbers(pid, "Uid") == [us; 4]
                && procfs::auxiliary_value(pid, libc::AT_SECURE).is_none()
                && self.has_our_variable(pid)
                // An `exec` in between could have changed the user, and then brought the variable.
                && image(pid) == program
        };
        family.has(pid)
            || procfs::parent(pid).is_some_and(is_ours)
            || family.has_forked(pid)
            || may_join()
    }

    fn has_our_variable(&self, pid: u32) -> bool {
        let entry = format!("{VARIABLE}={}", self.recording.address());
        procfs::environment(pid).is_some_and(|all| all.contains(&entry.into_bytes()))
    }

    fn adopt(&mut self, pid: u32) {
        let member = self.visit(Member {
            pid,
            ..Member::default()
        });
        member
            .into_iter()
            .for_each(|it| self.members.push_front(it));
    }

    /// Returns the member unless it has ended.
    fn visit(&mut self, mut member: Member) -> Option<Member> {
        let (pid, tid) = (member.pid, procfs::living_thread(member.pid));
        member.network = procfs::namespace(tid, "net");
        let Some(network) = member.network else {
            return procfs::name_if_running(pid).map(|_| member);
        };
        if member.network != self.own_network {
            let open = || {
                socket::listen(
                    self.recording.door()?,
                    Some(&procfs::open_namespace(tid, "net").ok()?),
                )
                .ok()
            };
            self.doors.entry(network).or_insert_with(open);
        }
        let image = image(pid);
        if member.added_as != image && self.is_proven(pid) {
            self.recording.family.add(pid);
            member.added_as = image;
        }
        if self.heard.get(&pid) != Some(&image) && !self.recording.leaves_out(pid) {
            let complaint = match &self.target {
                None => self.check_joined(&mut member, tid),
                Some((target, _)) if target.is_patched || target.pid == pid => None,
                Some(_) => self.check_child(&mut member, tid),
            };
            if let Some(text) = complaint.filter(|_| self.recording.is_open()) {
                self.recording.family.has_outcast.store(true, SeqCst);
                self.troubles
                    .say(pid, procfs::name_if_running(pid).as_deref(), text);
                self.note_heard(pid);
            }
        }
        Some(member)
    }

    /// What to warn of, if the child of a process that was attached to has trace points and will never join.
    fn check_child(&mut self, member: &mut Member, tid: u32) -> Option<&'static str> {
        let program = program_of(tid);
        program.0.and(self.untraced_file(tid))?;
        if self.target.as_ref().is_some_and(|(_, it)| *it != program) {
            return Some(NEW_PROGRAM);
        }
        // Until its first event, it has no reason to join. An earlier recording had another door.
        let door = self.recording.door();
        let is_ours = |memory: &Memory, module| {
            memory.read_word(module, offset_of!(Module, door)).ok() == door
        };
        member
            .has_given_up(tid, is_ours)
            .then(|| outside::why_shut_out(member.pid))
    }

    /// What to warn of, if a member has trace points, and has not joined although it has had the time.
    fn check_joined(&mut self, member: &mut Member, tid: u32) -> Option<&'static str> {
        const TIME_TO_JOIN: Duration = Duration::from_secs(1);
        let (pid, program) = (member.pid, procfs::executable(tid));
        let environment = procfs::environment(tid)?;
        let prefix = format!("{VARIABLE}=");
        let has_variable = environment
            .iter()
            .any(|it| it.starts_with(prefix.as_bytes()));
        let is_within_reach = || {
            let uid = rustix::process::geteuid().as_raw();
            procfs::shares_namespace(tid, "ipc")
                && procfs::status_numbers(pid, "Uid").get(1) == Some(&uid)
        };
        // With another recording's variable, it is that one's to watch.
        let is_suspect = !has_variable || !is_within_reach() && self.has_our_variable(tid);
        let Some(file) = is_suspect.then(|| self.untraced_file(tid)).flatten() else {
            member.untraced_since = None;
            return None;
        };
        let waited = member
            .untraced_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        let is_program = program == Some(file) && program == procfs::executable(tid);
        // A library may be just about to join, if the program has only moved its environment.
        let is_sure = waited >= TIME_TO_JOIN
            || !has_variable && (is_program || member.has_given_up(tid, |_, _| true));
        // The last is what follows the final null.
        let is_overwritten = (environment.iter().rev().skip(1)).any(|it| !it.contains(&b'='))
            || environment.last().is_some_and(|it| !it.is_empty());
        is_sure.then(|| match has_variable {
            true => outside::lack_of_descriptors(pid).unwrap_or(SHUT_OUT),
            false if is_overwritten && !is_program => OVERWRITTEN_ENVIRONMENT,
            false => LOST_ENVIRONMENT,
        })
    }

    /// A file with trace points that a thread maps, unless it maps the recording too.
    fn untraced_file(&mut self, tid: u32) -> Option<PathBuf> {
        let mappings = procfs::mappings(tid).unwrap_or_default();
        if mappings.iter().any(|it| self.recording.is_mapped_at(it)) {
            // It may have written a title over its environment.
            self.note_heard(tid);
            return None;
        }
        let mut code = mappings
            .into_iter()
            .filter(|it| it.is_code() && it.path.is_absolute());
        let found = code.find(|mapping| {
            let has_table = || {
                let file = procfs::open_mapped_file(tid, &mapping.range, &mapping.path, false);
                file.is_ok_and(trtools_binary::names::is_in)
            };
            let key = (mapping.inode, mapping.path.clone());
            *self.files.entry(key).or_insert_with(has_table)
        });
        found.map(|mapping| mapping.path)
    }
}
