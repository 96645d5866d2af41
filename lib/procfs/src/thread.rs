//! The files of one thread, `/proc/PID/task/TID`.

use crate::stat::read_stat;
use crate::{Stat, number};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

/// A thread. Once it is gone, every question gets `None`.
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    pid: u32,
    tid: u32,
}

impl Thread {
    /// Thread `tid` of process `pid`. The first thread has its process's id.
    pub fn new(pid: u32, tid: u32) -> Self {
        Self { pid, tid }
    }

    /// The kernel's name for it.
    pub fn name(self) -> Option<Vec<u8>> {
        let mut name = fs::read(self.path("comm")).ok()?;
        name.pop();
        Some(name)
    }

    /// Its process's arguments, each followed by a NUL unless the process has rewritten them.
    pub fn command_line(self) -> Option<Vec<u8>> {
        fs::read(self.path("cmdline")).ok()
    }

    /// The CPU that it last ran on.
    pub fn cpu(self) -> Option<u32> {
        read_stat(&self.path("stat"), |stat| stat.cpu())
    }

    /// Its time on a CPU, to the nanosecond, if the kernel keeps count of that.
    pub fn exact_cpu_time(self) -> Option<Duration> {
        let nanoseconds = number(&fs::read(self.path("schedstat")).ok()?, 0)?;
        (nanoseconds != 0).then(|| Duration::from_nanos(nanoseconds))
    }

    /// Its time on a CPU, to the kernel's tick.
    pub fn rough_cpu_time(self) -> Option<Duration> {
        let both = |stat: &Stat| Some(stat.user_time()? + stat.system_time()?);
        read_stat(&self.path("stat"), both)
    }

    /// Its working directory.
    pub fn working_directory(self) -> Option<PathBuf> {
        fs::read_link(self.path("cwd")).ok()
    }

    /// What a descriptor is open on: a path, or a name such as `pipe:[7]`.
    pub fn descriptor_target(self, fd: RawFd) -> Option<PathBuf> {
        fs::read_link(self.path(&format!("fd/{fd}"))).ok()
    }

    /// By how many nanoseconds its process's `CLOCK_MONOTONIC` is ahead of the machine's. After the
    /// process has made a time namespace, this is the offset that its children get.
    pub fn monotonic_offset(self) -> Option<i64> {
        let text = fs::read_to_string(format!("/proc/{}/timens_offsets", self.pid)).ok()?;
        let fields = text.lines().find_map(|it| it.strip_prefix("monotonic"))?;
        let mut numbers = fields.split_whitespace().map(|it| it.parse::<i64>().ok());
        (numbers.next()??.checked_mul(1_000_000_000)?).checked_add(numbers.next()??)
    }

    pub(crate) fn path(self, file: &str) -> String {
        format!("/proc/{}/task/{}/{file}", self.pid, self.tid)
    }
}

/// One of the files that every thread has, kept open so that a tracer can read it at every stop.
pub struct ThreadFiles {
    name: &'static str,
    open: FxHashMap<u32, File>,
    text: [u8; 1024],
}

impl ThreadFiles {
    /// Well below the usual limit on open files.
    const MAX_OPEN: usize = 256;

    /// For the file of this name, such as `stat`.
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            open: FxHashMap::default(),
            text: [0; 1024],
        }
    }

    /// The first kilobyte of this thread's file.
    pub fn read(&mut self, thread: Thread) -> Option<&[u8]> {
        if self.open.len() >= Self::MAX_OPEN {
            self.open.clear();
        }
        let file = match self.open.entry(thread.tid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(File::open(thread.path(self.name)).ok()?),
        };
        let length = file.read_at(&mut self.text, 0).ok()?;
        Some(&self.text[..length])
    }

    /// Closes a thread's file. Call it when the id ends, or passes to another thread.
    pub fn forget(&mut self, tid: u32) {
        self.open.remove(&tid);
    }
}
