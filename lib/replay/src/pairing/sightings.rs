//! What the kernel saw happen to a thread: context switches and page faults. They become calls
//! inside the thread's innermost one. The caller takes them in time order with all threads' events.

use super::observed::NO_IMAGE;
use super::thread::Replayer;
use super::{Replay, ThreadId};
use crate::catalog::values::FAULT_SHAPE;
use crate::catalog::{SlotCatalog, index_in};
use std::ops::Range;
use trtools_format::annotation::{Annotation, SCHED};
use trtools_format::trace::{Call, Ending};
use trtools_format::values::{Item, Items};

/// One of the kernel's records.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    /// In the trace's time.
    pub time: u64,
    /// The CPU.
    pub cpu: u32,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// What happened.
    pub what: Sighted,
}

/// What the kernel saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighted {
    /// The thread left its CPU to wait for something.
    Blocked,
    /// It had to leave its CPU, though it could have gone on.
    Preempted,
    /// It came to a CPU.
    Resumed,
    /// It had a page fault at this address.
    Fault(u64),
    /// It left its CPU because of the recorder. That is not shown, but its later events are still after it.
    Waited,
    /// This CPU's records are missing from now until this time.
    MissingUntil(u64),
    /// So many records were missing.
    Lost(u64),
}

/// The functions that sightings are calls of, with 0 for one that is not enabled.
#[derive(Clone, Copy, Default)]
pub struct SightedFunctions {
    blocked: u32,
    preempted: u32,
    fault: u32,
    /// The end of the latest interval in which records are missing.
    missing_until: u64,
}

impl SlotCatalog {
    /// Adds `sched:blocked` and `sched:preempted`.
    pub fn add_switches(&mut self) {
        self.sighted.blocked = index_in(self.add_observed("sched", "blocked"));
        self.sighted.preempted = index_in(self.add_observed("sched", "preempted"));
    }

    /// What a trace that begins at `time` says if it has all of its threads' time off the CPU.
    pub fn mark_of_switches(&self, time: u64) -> Option<Annotation> {
        let has_all = self.sighted.blocked != 0 && self.sighted.preempted != 0;
        has_all.then(|| Annotation::on_moment(&SCHED, time, "recorded"))
    }

    /// Adds `mem:fault`.
    pub fn add_faults(&mut self) {
        self.sighted.fault = index_in(self.add_observed("mem", "fault"));
    }
}

impl Replay {
    /// Takes a sighting, unless its thread has had no event, or its process has paused its recording.
    pub fn take_sighting(
        &mut self,
        Sighting {
            time,
            cpu,
            pid,
            tid,
            what,
        }: Sighting,
    ) {
        let functions = self.catalog.sighted;
        let function = match what {
            Sighted::Blocked => functions.blocked,
            Sighted::Preempted => functions.preempted,
            Sighted::Fault(_) => functions.fault,
            Sighted::Resumed | Sighted::Waited => 0,
            Sighted::MissingUntil(end) => return self.note_missing(time..end, cpu),
            Sighted::Lost(_) => return,
        };
        let image = NO_IMAGE;
        let id = self.own_id(ThreadId { image, pid, tid });
        let Some(&index) = self.roster.indexes.get(&id) else {
            return;
        };
        let process = self.roster.processes.get(&(id.image, pid));
        let Some(thread) = &self.roster.threads[index] else {
            return;
        };
        let is_paused = process.is_some_and(|it| it.paused_after == Some(thread.resumes));
        let function = if is_paused { 0 } else { function };
        if function == 0 && thread.off_cpu.is_none() {
            return;
        }
        self.put_on_cpu(index, cpu);
        if let Some(mut replayer) = self.replayer(index) {
            replayer.take_sighting(time, function, what);
        }
    }

    /// Adds an annotation on a moment to the file of any CPU that is in use. Returns whether there was one.
    pub fn remark(&mut self, annotation: &Annotation) -> bool {
        let index = self.roster.latest.iter().find_map(|&index| index);
        let replayer = index.and_then(|index| self.replayer(index));
        replayer.map(|mut it| it.remark(annotation)).is_some()
    }

    fn note_missing(&mut self, times: Range<u64>, cpu: u32) {
        let until = &mut self.catalog.sighted.missing_until;
        *until = times.end.max(*until);
        let reason = format!("the kernel's buffer for CPU {cpu} was full");
        self.remark(&Annotation::unseen(times, &reason));
    }
}

impl Replayer<'_> {
    fn take_sighting(&mut self, time: u64, function: u32, what: Sighted) {
        self.end_time_off_cpu(time);
        if function == 0 {
            return;
        }
        self.decide_jump(None);
        self.drop_turned_off(time);
        self.set_calls_aside(1);
        let time = self.prepare(time);
        self.builder.enter(time, function, &self.catalog.functions);
        let call = Call {
            number: self.thread.calls.start,
            depth: self.thread.stack.depth(),
        };
        self.thread.calls.start += 1;
        if let Sighted::Fault(address) = what {
            let mut items = Items::default();
            items.push(Item::Word(address));
            (self.builder).add_values(FAULT_SHAPE, &items, &self.catalog.values.shapes);
            self.write_end(time, Ending::Exit, function, call);
        } else {
            self.thread.off_cpu = Some((function, call, time));
        }
    }

    /// Ends the thread's open `sched:` call, if it has one, since it is running at `time`. If the
    /// kernel's record of its return may be missing, that is an upper bound, as [`Ending::Unwind`] says.
    #[inline]
    pub fn end_time_off_cpu(&mut self, time: u64) {
        if let Some((function, call, began)) = self.thread.off_cpu.take() {
            let is_sure = began >= self.catalog.sighted.missing_until;
            let how = if is_sure {
                Ending::Exit
            } else {
                Ending::Unwind
            };
            let time = self.prepare(time);
            (self.builder).end(time, how, function, call, &self.catalog.functions);
        }
    }
}
