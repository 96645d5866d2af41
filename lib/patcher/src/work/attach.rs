//! Patches a process that is running.

use super::sync::Occasion;
use super::{Work, modules, threads};
use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use trtools_collect::outside::{Memory, check_free};
use trtools_procfs as procfs;

impl Work {
    pub fn attach(&self, pid: u32) -> Result<()> {
        let _ = self.is_attached.set(());
        let tid = procfs::living_thread(pid);
        ensure!(is_64_bit(tid), "it is not an x86_64 program");
        modules::check_runs_natively(tid)?;
        let memory = Memory(procfs::open_memory(tid)?);
        // A patcher that was killed has left these.
        let is_stale = |owner| owner != 0 && owner != self.setup.cookie;
        for module in self.patched(tid, &memory, &|_| true)? {
            check_free(&memory, module.region.module(), pid)?;
        }
        if !self.patched(tid, &memory, &is_stale)?.is_empty() {
            self.restore_all(&FxHashSet::from_iter(modules::image_of(tid)), &is_stale);
        }
        let sync = |patience| {
            let tid = procfs::living_thread(pid);
            self.sync(Occasion::Attach(tid, patience)).map_err(|error| {
                match procfs::has_memory(procfs::living_thread(pid)) {
                    true if procfs::has_ended(tid) => {
                        std::io::Error::from(ErrorKind::Interrupted).into()
                    }
                    _ => error,
                }
            })
        };
        threads::persist(pid, sync)?;
        // Until just now, the loader told nobody of new libraries.
        threads::persist(pid, sync).map(drop)
    }
}

fn is_64_bit(tid: u32) -> bool {
    let mut start = [0; 5];
    let program = std::fs::File::open(format!("/proc/{tid}/exe"));
    program
        .and_then(|file| file.read_exact_at(&mut start, 0))
        .is_err()
        || start[4] == 2
}
