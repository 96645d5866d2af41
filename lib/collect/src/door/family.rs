//! Which processes are known to descend from the traced ones, even after their parents have ended.
//!
//! The recording's address is no proof, since any process of the same user can read it from the
//! environment of one of ours. The random bytes that Linux gives each program are: `fork` copies
//! them, and only a debugger can read them.

use crate::outside::Memory;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use trtools_procfs as procfs;

#[derive(Default)]
pub(crate) struct Family {
    known: Mutex<Known>,
    /// Set under `tracex -p`. The process may share its random bytes with its parent and siblings.
    pub is_attached: AtomicBool,
    /// Whether a warning has named a process that is not traced.
    pub has_outcast: AtomicBool,
}

#[derive(Default)]
struct Known {
    /// When each process began, which tells it from a later one with its id.
    starts: FxHashMap<u32, u64>,
    /// The random bytes of the programs that they have run.
    secrets: FxHashSet<Vec<u8>>,
}

impl Family {
    /// Adds a process, and any that are forked from its present program.
    pub fn add(&self, pid: u32) {
        const MOST: usize = 1 << 16;
        let (secret, start) = (secret(pid), procfs::start_time(pid));
        let mut known = self.known();
        if known.secrets.len().max(known.starts.len()) >= MOST {
            let mut starts = std::mem::take(&mut *known).starts;
            starts.retain(|&pid, start| procfs::start_time(pid) == Some(*start));
            known.starts.extend(starts.into_iter().take(MOST / 2));
        }
        known.starts.extend(start.map(|start| (pid, start)));
        known.secrets.extend(secret);
    }

    /// The same for a process that is in `exec`. A daemon's first process may end within a millisecond.
    pub fn add_starting(&self, pid: u32) {
        const PATIENCE: Duration = Duration::from_millis(2);
        let began = Instant::now();
        while is_root() && image(pid).is_none() && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(20));
        }
        self.add(pid);
    }

    /// Whether a process has been added.
    pub fn has(&self, pid: u32) -> bool {
        let start = self.known().starts.get(&pid).copied();
        start.is_some() && start == procfs::start_time(pid)
    }

    /// Whether a process was forked from a program that one of the family ran.
    pub fn has_forked(&self, pid: u32) -> bool {
        !self.is_attached.load(SeqCst)
            && secret(pid).is_some_and(|secret| self.known().secrets.contains(&secret))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A number that changes at `exec`, since the first stack is put in a random place.
pub fn image(pid: u32) -> Option<u64> {
    procfs::auxiliary_value(pid, libc::AT_RANDOM)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Only root could read that of a process that has changed its user.
fn secret(pid: u32) -> Option<Vec<u8>> {
    let address = is_root().then(|| image(pid))??;
    let bytes = Memory(procfs::open_memory(pid).ok()?)
        .read(address, 16)
        .ok()?;
    // A program may have wiped them.
    (FxHashSet::from_iter(&bytes).len() > bytes.len() / 2).then_some(bytes)
}
