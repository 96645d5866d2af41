//! Foresees an `mlockall` that the recording would make fail.
//!
//! The runtime unmaps the recording around that call, but only in code that has trace points.

use crate::recording::Recording;
use rustc_hash::FxHashSet;
use std::path::PathBuf;
use trtools_procfs as procfs;

/// Looks at each program once.
#[derive(Default)]
pub struct LockCheck {
    programs: FxHashSet<PathBuf>,
}

impl LockCheck {
    /// What to warn of, for a process that is waiting for the answer to its first module.
    pub fn warning(&mut self, pid: u32, recording: Recording) -> Option<String> {
        const CAP_IPC_LOCK: u64 = 1 << 14;
        if !self.programs.insert(procfs::executable(pid)?) {
            return None;
        }
        let limit = procfs::lock_limit(pid)?;
        let size = u64::from(*procfs::status_numbers(pid, "VmSize").first()?) << 10;
        let is_exempt = procfs::status_bits(pid, "CapEff") & CAP_IPC_LOCK != 0
            && procfs::shares_namespace(pid, "user");
        if is_exempt || size <= limit || size.saturating_sub(recording.bytes()) > limit {
            return None;
        }
        let mut mappings = procfs::process_mappings(pid).ok()?.into_iter();
        let caller = mappings.find(|it| {
            let open = || procfs::open_mapped_file(pid, &it.range, &it.path, false);
            it.is_code()
                && open()
                    .is_ok_and(|file| trtools_binary::names::is_untraced_caller(file, "mlockall"))
        })?;
        Some(format!(
            "has {}, which has no trace points and may call mlockall; that would fail, since the recording \
             counts against `ulimit -l`; build it with trcc, give --buffer 256K, or raise that limit to {}",
            caller.path.display(),
            (size >> 10) + 1024,
        ))
    }
}
