//! Calls that a tracer sees from outside, such as system calls. It knows a thread
//! by its ids alone, and the thread may have had no event of its own.

use super::switch::Departure;
use super::thread::RESUMES;
use super::{Replay, STACK, Stamps, ThreadId, Writer};
use std::sync::atomic::Ordering::Relaxed;
use trtools_runtime::layout::Event;

/// The image of a thread that has written nothing itself.
pub const NO_IMAGE: u32 = 0;

/// The most stack that a function which switches stacks uses for itself.
const SWITCH_FRAME: u64 = 256;

impl Replay {
    /// Takes an event that nests in the thread's own calls. The writer's image is ignored.
    pub fn take_observed(&mut self, writer: &Writer, lost: u32, event: Event, stamps: Stamps) {
        let id @ ThreadId { image, pid, .. } = self.own_id(ThreadId {
            image: NO_IMAGE,
            ..writer.id
        });
        if image != NO_IMAGE {
            self.roster.given_names.remove(&ThreadId {
                image: NO_IMAGE,
                ..id
            });
        }
        let known = self
            .roster
            .indexes
            .get(&id)
            .and_then(|&index| self.roster.threads[index].as_ref());
        let mut resumes = known.map_or(0, |thread| thread.resumes);
        // `swapcontext` makes a system call before it switches.
        let (sp, time) = (event.place.load(Relaxed) & STACK, stamps.time(&event));
        let departure = known.and_then(|thread| thread.departure);
        let departure = departure.filter(|it| it.sp.abs_diff(sp) <= SWITCH_FRAME);
        // In a pause, calls end unseen: the gap is marked now, not at the thread's next own event.
        if (self.roster.processes.get(&(image, pid)))
            .is_some_and(|it| it.paused_after == Some(resumes))
        {
            resumes = (resumes + 1) % RESUMES;
        }
        self.take(
            &Writer {
                id,
                resumes,
                ..*writer
            },
            lost,
            &[event],
            stamps,
        );
        if let Some(departure) = departure
            && let Some(&index) = self.roster.indexes.get(&id)
            && let Some(mut replayer) = self.replayer(index)
        {
            replayer.depart(Departure { time, ..departure });
        }
    }

    /// The id under which a thread writes its own events, if `id` is as a tracer knows it.
    pub(super) fn own_id(&self, id: ThreadId) -> ThreadId {
        match self.roster.images_by_thread.get(&(id.pid, id.tid)) {
            Some(&image) if id.image == NO_IMAGE => ThreadId { image, ..id },
            _ => id,
        }
    }

    /// A thread ended at `time`.
    pub fn end_observed(&mut self, pid: u32, tid: u32, time: u64) {
        let own = self.roster.images_by_thread.get(&(pid, tid)).copied();
        for image in own.into_iter().chain([NO_IMAGE]) {
            self.end_thread(ThreadId { image, pid, tid }, time);
        }
    }
}
