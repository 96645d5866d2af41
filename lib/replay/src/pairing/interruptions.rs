//! Stretches of a thread's time that the recorder caused: its waits, and the gaps in a ring.

use super::thread::Replayer;
use super::{Replay, STACK, ThreadId, Writer, place_of};
use rustc_hash::FxHashSet;
use std::ops::Range;
use trtools_format::annotation::{Annotation, AnnotationKind, GAP, WAIT};
use trtools_runtime::layout::Event;

impl Replay {
    /// Notes that a thread waited for the recorder, just before `event` if it has one. Returns
    /// the length of the wait, unless it came before anything that the trace has of the thread.
    pub fn note_wait(
        &mut self,
        writer: &Writer,
        event: Option<&Event>,
        times: Range<u64>,
    ) -> Option<u64> {
        let index = match event {
            Some(event) => self.thread_for(writer, place_of(event)),
            None => *self.roster.indexes.get(&self.own_id(writer.id))?,
        };
        let (mut replayer, since) = self.resume(index, writer.cpu)?;
        Some(replayer.note_wait(times, since))
    }

    /// Notes that a thread's events were overwritten, from its latest one, or else from
    /// `times.start`, up to `event`. Any open call may have ended meanwhile, and is not paired,
    /// except those whose entries had one of `open_places`, and their callers.
    pub fn note_gap(
        &mut self,
        writer: &Writer,
        event: &Event,
        times: Range<u64>,
        open_places: &[u64],
    ) {
        let id = self.own_id(writer.id);
        let index = self.thread_for(&Writer { id, ..*writer }, place_of(event));
        if let Some((mut replayer, since)) = self.resume(index, writer.cpu) {
            replayer.decide_jump(None);
            let kept = FxHashSet::from_iter(open_places.iter().map(|place| place & STACK));
            let unended = replayer.forget_calls(|sp| kept.contains(&sp));
            replayer.annotate(&GAP, times.start.max(since)..times.end, unended);
        }
    }

    /// The number of a thread's innermost open call.
    pub fn innermost_call(&self, id: ThreadId) -> Option<u64> {
        let thread = self.roster.threads[*self.roster.indexes.get(&self.own_id(id))?].as_ref()?;
        Some(thread.stack.top()?.call)
    }

    /// Puts a thread on `cpu`. Also returns the time of its latest event.
    fn resume(&mut self, index: usize, cpu: u32) -> Option<(Replayer<'_>, u64)> {
        let is_new = self.roster.latest[cpu as usize] != Some(index);
        self.put_on_cpu(index, cpu);
        let replayer = self.replayer(index)?;
        let since = replayer.latest_time(is_new);
        Some((replayer, since))
    }
}

impl Replayer<'_> {
    /// The time of the thread's latest event. It `is_new` on its CPU if it has had none there since it came.
    pub fn latest_time(&self, is_new: bool) -> u64 {
        match is_new {
            true => self.thread.not_before,
            false => self.builder.time(),
        }
    }

    /// Writes the part of a wait that came after `since`, and returns its length.
    pub fn note_wait(&mut self, times: Range<u64>, since: u64) -> u64 {
        self.annotate(&WAIT, times.start.max(since)..times.end, Vec::new())
    }

    /// Writes an annotation on an interval of the thread, and returns its length.
    pub fn annotate(
        &mut self,
        kind: &'static AnnotationKind,
        times: Range<u64>,
        unended: Vec<u64>,
    ) -> u64 {
        self.end_time_off_cpu(times.start);
        // A run that began any later would delay the end of a call whose jump is still undecided.
        let time = self.thread.undecided.unwrap_or(times.end);
        let end = self.prepare(time).max(times.end);
        let mut annotation =
            Annotation::on_thread(kind, self.thread.identity.tid, times.start.min(end)..end);
        annotation.unended = unended;
        self.builder.annotate(&annotation);
        annotation.length()
    }

    /// Writes an annotation on a moment, which may be long past.
    pub fn remark(&mut self, annotation: &Annotation) {
        self.prepare(0);
        self.builder.annotate(annotation);
    }

    /// Forgets, on each of the thread's stacks, the calls inside the innermost that `is_kept`, by its address.
    /// Returns their numbers.
    fn forget_calls(&mut self, is_kept: impl Fn(u64) -> bool) -> Vec<u64> {
        let is_watched = |function: u32| self.catalog.shapes[function as usize].limit.is_some();
        let thread = &mut *self.thread;
        thread.in_run = false;
        (thread.departure, thread.unwound) = Default::default();
        thread.values.clear();
        let mut forgotten = Vec::new();
        for stack in [&mut thread.stack].into_iter().chain(&mut thread.own_stack) {
            stack.left_at = None;
            forgotten.extend(stack.keep_outer(&is_kept, is_watched));
        }
        for mut stack in self.process.parked.take_left_by(self.index) {
            stack.left_at = None;
            forgotten.extend(stack.keep_outer(&is_kept, is_watched));
            self.process.parked.park(stack, self.index);
        }
        forgotten
    }
}
