//! What `/proc` says about a thread, quickly enough to ask at every stop.

use crate::Event;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

/// Well below the usual limit on open files.
const MAX_OPEN: usize = 256;
/// The unit of times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// One of the files that every thread has, kept open for the busiest threads.
pub struct ThreadFiles {
    name: &'static str,
    open: FxHashMap<u32, File>,
    text: [u8; 1024],
}

impl ThreadFiles {
    /// For the file of this name, such as `stat`.
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            open: FxHashMap::default(),
            text: [0; 1024],
        }
    }

    /// The start of the file, for the event's thread.
    pub fn read(&mut self, event: &Event) -> Option<&[u8]> {
        self.read_thread(event.pid, event.tid)
    }

    /// The same, for any thread.
    pub fn read_thread(&mut self, pid: u32, tid: u32) -> Option<&[u8]> {
        if self.open.len() >= MAX_OPEN {
            self.open.clear();
        }
        let file = match self.open.entry(tid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(File::open(format!("/proc/{pid}/task/{tid}/{}", self.name)).ok()?)
            }
        };
        let length = file.read_at(&mut self.text, 0).ok()?;
        Some(&self.text[..length])
    }

    /// Call when the id ends, or passes to another thread.
    pub fn forget(&mut self, tid: u32) {
        self.open.remove(&tid);
    }
}

/// The content of a `stat` file.
pub struct Stat<'a> {
    /// The kernel's name for the thread.
    pub name: &'a [u8],
    /// From the third on.
    fields: &'a [u8],
}

impl<'a> Stat<'a> {
    /// Splits it into fields.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let open = text.iter().position(|&byte| byte == b'(')?;
        let close = text.iter().rposition(|&byte| byte == b')')?;
        Some(Self {
            name: text.get(open + 1..close)?,
            fields: text.get(close + 2..)?,
        })
    }

    /// The CPU that the thread last ran on.
    pub fn cpu(&self) -> Option<u32> {
        number(self.fields, 39 - 3).map(|cpu| cpu as u32)
    }
}

/// The word at `index`, as a number.
pub fn number(words: &[u8], index: usize) -> Option<u64> {
    let word = words.split(|&byte| byte == b' ').nth(index)?;
    str::from_utf8(word).ok()?.parse().ok()
}

/// Whether the thread waits for something other than a CPU or its tracer.
pub fn is_asleep(tid: u32) -> bool {
    crate::procfs::status_field(tid, "State").is_some_and(|it| it.starts_with(['S', 'D', 'I']))
}

/// The time that all threads of a process have spent outside the kernel.
pub fn user_time(pid: u32) -> Option<Duration> {
    let text = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    Some(CLOCK_TICK * number(Stat::parse(&text)?.fields, 14 - 3)? as u32)
}
