//! Attaches to running processes.

use super::{Task, Tracer};
use crate::sys::{process, ptrace};
use crate::{Error, Options, procfs};
use std::io;

impl Tracer {
    /// Attaches to every thread of these processes, or to none.
    pub fn attach(pids: &[u32], options: Options) -> Result<Self, Error> {
        let mut tracer = Self::new(options)?;
        for &pid in pids {
            tracer.add(pid)?;
        }
        Ok(tracer)
    }

    /// Attaches to one more process.
    pub fn add(&mut self, pid: u32) -> Result<(), Error> {
        self.seize_process(procfs::process_of(pid).unwrap_or(pid))
            .map_err(|cause| Error::refused(pid, cause))
    }

    fn seize_process(&mut self, pid: u32) -> io::Result<()> {
        // A thread not yet seized may start another, so look until none is new.
        loop {
            let known = self.tasks.len();
            for tid in procfs::threads(pid) {
                self.seize_thread(pid, tid)?;
            }
            if self.tasks.len() == known {
                break;
            }
        }
        match (self.has_process(pid), procfs::threads(pid).is_empty()) {
            (true, _) => Ok(()),
            (false, true) => Err(io::Error::from_raw_os_error(libc::ESRCH)),
            (false, false) => Err(io::Error::from_raw_os_error(libc::EPERM)),
        }
    }

    fn seize_thread(&mut self, pid: u32, tid: u32) -> io::Result<()> {
        if self.tasks.contains_key(&tid) {
            return Ok(());
        }
        if let Err(cause) = ptrace::seize(tid, self.ptrace_options()) {
            // A thread that a seized thread created is traced already, and its creator will
            // report it.
            let is_ours = procfs::tracer_of(tid) == Some(process::own_tid());
            return match is_ours || procfs::has_ended(tid) {
                true => Ok(()),
                false => Err(cause),
            };
        }
        ptrace::interrupt(tid);
        let task = Task {
            pid,
            unannounced: Some(None),
            ..Task::default()
        };
        self.tasks.insert(tid, task);
        Ok(())
    }
}
