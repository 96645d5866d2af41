//! Takes what the programs tell the flight recorder as they go.

use super::FlightRecorder;
use super::run::Run;
use crate::clock::Break;
use crate::drain::Consumer;
use crate::memory::{CopiedRun, Heading, copy_event, events_before_record};
use crate::reception::Reception;
use crate::syscalls::name_of_thread;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::pairing::Stamps;
use trtools_replay::store::Reason;
use trtools_runtime::layout::pool::{RECORD_THREAD_START, RECORD_WAIT, WATCHED};
use trtools_runtime::layout::*;

impl FlightRecorder {
    /// Takes a record of the watched ring, or `None` where some were overwritten.
    pub(super) fn hear(&mut self, record: Option<(Heading, Event)>) {
        let Some((heading, event)) = record else {
            return self.watch.forget(|_| true);
        };
        let (id, time) = (heading.writer.id, heading.time(&self.clock));
        match heading.kind {
            _ if self.recording.leaves_out(id.pid) => {}
            RECORD_THREAD_START => self.threads.begin(id, Some(time), None),
            RECORD_THREAD_NAME => {
                self.threads
                    .begin(id, Some(time), Some(name_of_thread(&heading, &event)))
            }
            RECORD_THREAD_END => {
                let same = self.threads.with_ids(id.pid, id.tid..=id.tid);
                self.end_threads(same.map(|it| (it, time)).collect());
            }
            RECORD_PAUSE => self.watch.forget(|entry| {
                entry.heading.writer.id.pid == id.pid && entry.heading.kind == RECORD_EVENT
            }),
            RECORD_WAIT if self.threads.is_running(id) => {
                if let Some(times) = heading.wait(&self.clock) {
                    self.waits
                        .for_modules
                        .add(times.end.saturating_sub(times.start));
                }
            }
            RECORD_EVENT => self.watch_for(event.word.load(Relaxed), heading, event),
            _ => {
                if let Some(word) =
                    self.syscalls
                        .word(&heading, &event, Arc::make_mut(&mut self.catalog))
                {
                    self.watch_for(word, heading, event);
                }
            }
        }
    }

    fn watch_for(&mut self, word: u32, heading: Heading, event: Event) {
        if word & WATCHED != 0 {
            self.watch_run(Run::of_one(heading, event, &self.clock), word);
        }
    }

    fn watch_run(&mut self, event: Run, word: u32) {
        // A thread may send an entry again that it stamped before the latest break.
        let trusted_from = self.history.breaks.times().next_back();
        if trusted_from
            .is_none_or(|it| (it.end..self.clock.now() + 1_000_000).contains(&event.began()))
        {
            self.watch.take(event, word, &self.catalog);
        }
    }

    fn keep_drained(&mut self, heading: &Heading, events: &[Event]) -> Run {
        let copy = CopiedRun {
            heading: *heading,
            events: events.iter().map(copy_event).collect(),
            may_grow: false,
            position: 0,
        };
        let run = Run::new(copy, &self.clock);
        if !self.threads.is_running(heading.writer.id) {
            self.threads
                .begin(heading.writer.id, Some(run.began()), None);
        }
        self.history.drained.push(run.clone());
        run
    }
}

/// The queue has the programs' requests. It and the old lanes also have all events of the runtime of release 0.1.0.
impl Consumer for FlightRecorder {
    fn take(&mut self, heading: &Heading, events: &[Event], _: Stamps) -> usize {
        let events = &events[..events_before_record(events)];
        if events.is_empty() || self.recording.leaves_out(heading.writer.id.pid) {
            return events.len();
        }
        if let Some(publisher) = &self.publisher {
            publisher.tick();
        }
        let run = self.keep_drained(heading, events);
        if heading.lost > 0 {
            self.watch.forget(|entry| entry.thread() == run.thread());
        }
        for (index, event) in run.events().iter().enumerate() {
            let word = event.word.load(Relaxed);
            if word & WATCHED != 0
                && let Some(alone) = run.slice(index..index + 1)
            {
                self.watch_run(alone, word);
            }
        }
        events.len()
    }

    fn note_break(&mut self, broken: Break) {
        self.watch.forget(|_| true);
        self.history.breaks.add(broken);
    }

    fn message(&mut self, heading: &Heading, event: &Event, stamps: Stamps) {
        self.withdraw_time();
        let (id, time) = (heading.writer.id, stamps.time(event));
        match heading.kind {
            kind if Reception::is_introduction(kind) => {
                // The threads of the program that it replaces must be known first.
                self.read_watched();
                if let Some(new) =
                    (self.reception).introduce(heading, event, Arc::make_mut(&mut self.catalog))
                {
                    let replaced = self.threads.welcome(id, &new);
                    self.ended
                        .extend(replaced.into_iter().map(|old| (old, time)));
                }
            }
            kind if Reception::is_request(kind) => {
                if let Some((id, name)) = self.reception.attend(heading, event) {
                    self.threads.rename(id, name);
                }
            }
            _ if self.recording.leaves_out(id.pid) => {}
            RECORD_SNAPSHOT => self.requests.push((Reason::Program, self.clock.now())),
            RECORD_PAUSE => {
                self.flight.messages.fetch_add(1, Relaxed);
                self.keep_drained(heading, std::slice::from_ref(event));
                self.hear(Some((*heading, copy_event(event))));
            }
            _ => {}
        }
    }
}
