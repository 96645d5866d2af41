//! What the collector's loop needs of either way of recording: lossless, or the flight recorder.

use crate::crew::Work;
use crate::drain::Drain;
use crate::perf::Perf;
use std::time::Duration;
use trtools_procfs as procfs;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::{Image, ThreadId};
use trtools_replay::store::Totals;

/// The shortest time between passes while events flow: a small part of the time that a lane takes to fill.
pub const NAP: Duration = Duration::from_micros(400);

/// How long the collector may rest after a pass.
#[derive(Clone, Copy)]
pub enum Rest {
    /// Not at all.
    None,
    /// For this long, unless a program is in a hurry.
    Nap(Duration),
    /// Until a program wakes it, or the next chores.
    Sleep,
}

impl Rest {
    /// The rest after a pass that found this share of a lane, or of the queue, waiting.
    pub fn after(backlog: f32) -> Self {
        match backlog {
            0.25.. => Self::None,
            0.002.. => Self::Nap(NAP),
            _ => Self::Sleep,
        }
    }
}

/// The length of the collector's naps. Waking costs tens of microseconds in a virtual machine,
/// so a nap is as long as lets a lane fill by a fifth. A program ends it when a lane is half full.
pub(crate) struct Pace(Duration);

impl Pace {
    pub fn new() -> Self {
        Self(NAP)
    }

    /// Like [`Rest::after`], for a pass that followed this pace's latest rest.
    pub fn rest_after(&mut self, backlog: f32) -> Rest {
        const AIM: f32 = 0.2;
        const LONGEST: Duration = Duration::from_millis(3);
        let factor = (AIM / backlog).clamp(0.5, 1.25);
        self.0 = self.0.mul_f32(factor).clamp(NAP, LONGEST);
        match Rest::after(backlog) {
            Rest::Nap(_) => Rest::Nap(self.0),
            rest => rest,
        }
    }
}

/// How often, and for how many nanoseconds in all, threads waited for one thing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How often.
    pub count: u64,
    /// How long.
    pub nanoseconds: u64,
    /// The longest single wait.
    pub longest: u64,
}

impl Tally {
    pub(crate) fn add(&mut self, nanoseconds: u64) {
        self.count += 1;
        self.nanoseconds = self.nanoseconds.saturating_add(nanoseconds);
        self.longest = self.longest.max(nanoseconds);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.nanoseconds = self.nanoseconds.saturating_add(other.nanoseconds);
        self.longest = self.longest.max(other.longest);
    }
}

/// The time that programs spent waiting for the collector.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waits {
    /// For room in a lane or in the queue.
    pub for_room: Tally,
    /// For the answer to a library that was loaded while calls were being traced.
    pub for_modules: Tally,
}

/// What becomes of a recording's events.
pub(crate) trait Recorder {
    fn catalog(&mut self) -> &mut SlotCatalog;

    /// Stands for a program that never introduced itself, because `tracex` attached to it.
    fn attached_image(&mut self) -> &mut Image;

    /// Has the kernel's reports recorded too.
    fn add_perf(&mut self, perf: Perf);

    /// Deals with all that the programs have written so far.
    fn pass(&mut self, drain: &mut Drain) -> Rest;

    /// Whether a program has asked for attention since the latest pass, other than through the queue.
    fn is_urgent(&self) -> bool {
        false
    }

    /// Notes that SIGUSR1 has come.
    fn ask_for_snapshot(&mut self) {}

    /// The threads that are not known to have ended.
    fn threads(&self) -> Vec<ThreadId>;

    /// Ends, in the next pass, the threads that are not alive. The test is also told
    /// whether a thread's ids are those of another PID namespace.
    fn find_ended(&mut self, is_alive: &dyn Fn(ThreadId, bool) -> bool);

    /// Does what is due a few times a second.
    fn do_chores(&mut self);

    /// What its workers have done so far.
    fn work(&self) -> Work {
        Work::default()
    }

    /// Writes the rest, and ends the files.
    fn finish(self: Box<Self>) -> (Totals, SlotCatalog, Waits);
}

/// The name of a thread other than the first, whose name is its process's.
pub(crate) fn own_name_of_thread(pid: u32, tid: u32) -> Option<String> {
    // The first thread may already be running another program, under that one's name.
    let name = procfs::Thread::new(pid, tid)
        .name()
        .filter(|_| pid != tid)?;
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into_owned())
}
