//! A thread's events, copied out of the shared memory but not decoded.

use crate::clock::Clock;
use crate::memory::{CopiedRun, Heading, copy_event};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::pairing::position_in_group;
use trtools_replay::scale::{Epoch, Scale};
use trtools_runtime::layout::values::is_value_slot;
use trtools_runtime::layout::{
    Event, KIND_BITS, RECORD_EVENT, RECORD_SYSCALL_ENTRY, RECORD_SYSCALL_EXIT, STACK_BITS,
};

/// A process's id and a thread's. It has no image, since the follower of system calls knows none.
pub type ThreadKey = (u32, u32);

pub fn thread_of(heading: &Heading) -> ThreadKey {
    (heading.writer.id.pid, heading.writer.id.tid)
}

/// The address of the return address of an event's function.
pub fn stack_pointer(event: &Event) -> u64 {
    event.place.load(Relaxed) & ((1 << STACK_BITS) - 1)
}

/// Whether a record has a call's entry or exit, and not just a message.
pub fn has_event(heading: &Heading) -> bool {
    matches!(
        heading.kind,
        RECORD_EVENT | RECORD_SYSCALL_ENTRY | RECORD_SYSCALL_EXIT
    )
}

/// `ENTER`, `EXIT`, `TAIL` or `JUMP`.
pub fn kind_in(word: u32) -> u32 {
    word & ((1 << KIND_BITS) - 1)
}

/// Tells a run from the others of its time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RunId {
    /// Its record's number.
    pub order: u32,
    /// Several runs from the runtime of release 0.1.0 may have one number, so the collector counts those.
    /// It also numbers the parts into which breaks divide a run.
    pub part: u64,
}

impl RunId {
    /// The run that the present runtime began with this record.
    pub fn whole(order: u32) -> Self {
        Self {
            order,
            part: u64::MAX,
        }
    }
}

/// A record and the events that follow it, of which there is at least one.
#[derive(Clone)]
pub struct Run {
    pub heading: Heading,
    pub id: RunId,
    /// The thread's run before this one, if that is known.
    pub previous: Option<RunId>,
    /// Whether the thread could still add to it when it was copied.
    pub may_grow: bool,
    epoch: Epoch,
    all_events: Arc<[Event]>,
    range: Range<usize>,
}

impl Run {
    pub fn new(
        CopiedRun {
            mut heading,
            events,
            may_grow,
            ..
        }: CopiedRun,
        clock: &Clock,
    ) -> Self {
        let scale = clock.scale_of(&heading);
        heading.scale = Some(scale);
        Self {
            heading,
            id: RunId::whole(heading.order),
            previous: heading.previous.map(RunId::whole),
            may_grow,
            epoch: scale.epoch((heading.stamp >> 32) as u32),
            range: 0..events.len(),
            all_events: events,
        }
    }

    /// The run of one record of a ring.
    pub fn of_one(heading: Heading, event: Event, clock: &Clock) -> Self {
        let events = Arc::new([event]);
        Self::new(
            CopiedRun {
                heading,
                events,
                may_grow: false,
                position: 0,
            },
            clock,
        )
    }

    pub fn thread(&self) -> ThreadKey {
        thread_of(&self.heading)
    }

    pub fn events(&self) -> &[Event] {
        &self.all_events[self.range.clone()]
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn first(&self) -> &Event {
        &self.all_events[self.range.start]
    }

    /// The time of one of its events in the trace.
    pub fn time(&self, event: &Event) -> u64 {
        (self.epoch.time(event.time.load(Relaxed)) as i64).max(0) as u64
    }

    pub fn began(&self) -> u64 {
        self.time(self.first())
    }

    /// A time at which it had not been begun. A stamp of the coarse clock is a little ahead of its event.
    pub fn time_before(&self) -> u64 {
        self.began().saturating_sub(10_000)
    }

    pub fn ended(&self) -> u64 {
        self.time(&self.all_events[self.range.end - 1])
    }

    /// Some of its events, unless the range is empty.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        let start = self.range.start;
        let mut part = Self {
            range: start + range.start..start + range.end,
            ..self.clone()
        };
        if range.start > 0 {
            (part.heading.lost, part.heading.waited) = (0, 0);
        }
        let time = part.events().first()?.time.load(Relaxed);
        part.heading.stamp = self.heading.stamp >> 32 << 32 | u64::from(time);
        Some(part)
    }

    /// Has its stamps read with another scale.
    pub fn set_scale(&mut self, scale: Scale) {
        self.heading.scale = Some(scale);
        self.epoch = scale.epoch((self.heading.stamp >> 32) as u32);
    }

    /// Keeps its first `length` events, as the `part` with this number, and returns any others.
    pub fn split_off(&mut self, length: usize, part: u64) -> Option<Self> {
        let mut rest = self.slice(length.min(self.len())..self.len())?;
        (self.range.end, self.id.part, self.may_grow) = (rest.range.start, part, false);
        rest.previous = Some(self.id);
        Some(rest)
    }

    /// The index of its last event that is the same as the first of `other`.
    pub fn find(&self, other: &Self) -> Option<usize> {
        let fields = |it: &Event| {
            (
                it.time.load(Relaxed),
                it.word.load(Relaxed),
                it.place.load(Relaxed),
            )
        };
        let wanted = fields(other.first());
        let may_have_it = self.thread() == other.thread()
            && self.heading.stamp >> 32 == other.heading.stamp >> 32;
        may_have_it.then(|| {
            self.events()
                .iter()
                .rposition(|event| fields(event) == wanted)
        })?
    }

    /// Whether events may be missing between this run and `next`, the thread's next that is at hand.
    /// Nothing from `horizon` on was overwritten.
    pub fn is_cut_off_from(&self, next: &Self, horizon: u64) -> bool {
        self.ended() < horizon && (self.may_grow || next.previous != Some(self.id))
    }
}

/// Puts runs in the order of their records. Of several copies of one run, the last stays.
pub fn merge(mut runs: Vec<Run>) -> Vec<Run> {
    // The numbers wrap, so each is compared with that of the record nearest in time.
    // Across a longer pause, time alone decides.
    const PAUSE: u64 = 1_000_000_000;
    runs.reverse();
    runs.sort_by_key(Run::began);
    let (mut latest, mut highest) = (None, 0);
    let mut numbered = Vec::with_capacity(runs.len());
    for run in runs {
        let number = match latest {
            Some((time, order, number)) if run.began() - time < PAUSE => {
                number + i64::from(run.id.order.wrapping_sub(order) as i32)
            }
            _ => highest + (1 << 31),
        };
        highest = highest.max(number);
        latest = Some((run.began(), run.id.order, number));
        numbered.push(((number, run.id.part), run));
    }
    numbered.sort_by_key(|&(key, _)| key);
    numbered
        .dedup_by(|(key, run), (kept_key, kept)| key == kept_key && run.thread() == kept.thread());
    numbered.into_iter().map(|(_, run)| run).collect()
}

/// The group of value slots that its thread wrote just before event `index` of `runs[at]`. It is empty unless it is whole.
pub fn values_before(runs: &[Run], at: usize, index: usize) -> Vec<Event> {
    let earlier = (runs[..at].iter().rev()).filter(|run| run.thread() == runs[at].thread());
    let slots = (runs[at].events()[..index].iter().rev())
        .chain(earlier.flat_map(|run| run.events().iter().rev()));
    let mut group = Vec::new();
    for slot in slots.take_while(|slot| is_value_slot(slot.word.load(Relaxed))) {
        group.insert(0, copy_event(slot));
        if position_in_group(slot.word.load(Relaxed)) == 0 {
            return group;
        }
    }
    Vec::new()
}

/// How many events there are in `runs`.
pub fn count_events<'a>(runs: impl IntoIterator<Item = &'a Run>) -> u64 {
    runs.into_iter().map(|run| run.len() as u64).sum()
}
