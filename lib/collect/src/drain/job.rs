//! What a worker does with one lane, while it holds no lock.

use super::Horizon;
use super::agenda::Agenda;
use crate::clock::{Clock, Scales};
use crate::memory::{Heading, LaneReader, Next};
use crate::recorder::Tally;
use trtools_replay::pairing::{Station, Tools};
use trtools_runtime::layout::Event;

/// What stays the same for all jobs of a shift.
pub struct Rules<'a> {
    pub horizon: Horizon,
    pub clock: &'a Clock,
    pub scales: &'a Scales,
    /// Sightings are for the merge.
    pub agenda: &'a Agenda,
    /// Only records that are older than this are taken.
    pub least_age: i32,
    pub wake_writers: &'a (dyn Fn() + Sync),
}

impl Rules<'_> {
    pub fn allows(&self, record: &Heading) -> bool {
        let is_earlier = |next| self.scales.of(record).time(record.stamp) <= next;
        self.horizon.age(record) > self.least_age
            && record.previous.is_some()
            && self
                .agenda
                .next_on(record.writer.cpu)
                .is_none_or(is_earlier)
    }
}

/// A lane, and all that goes with it to the worker that drains it.
pub struct Job<'a, 'memory, 'replay> {
    pub lane: &'a mut (dyn LaneReader<'memory> + 'memory),
    /// The lane's latest record.
    pub heading: &'a mut Option<Heading>,
    pub station: &'a mut Station<'replay>,
    /// Whether that record has yet to be noted in the [`Links`](super::links::Links).
    pub has_new_link: bool,
    pub waits: Tally,
    pub events: u64,
}

impl Job<'_, '_, '_> {
    /// Whether some of the events after the latest record have yet to be taken.
    pub fn is_in_mid_turn(&mut self) -> bool {
        matches!(self.lane.peek(), Next::Events(_) | Next::Garbage)
    }

    /// Moves past `record`, which comes next.
    pub fn begin_turn(&mut self, record: Heading) {
        self.lane.skip_record();
        (*self.heading, self.has_new_link) = (Some(record), true);
    }

    /// The record that comes next, if a worker may take it.
    pub fn next_record(&mut self, rules: &Rules) -> Option<Heading> {
        let Next::Record(mut record) = self.lane.peek() else {
            return None;
        };
        record.writer.cpu = self.lane.cpu();
        Some(record).filter(|record| rules.allows(record))
    }

    /// Takes events for as long as the thread stays on this CPU, and they are for a worker.
    /// The most that it takes between calls of `pace` is a `slice`.
    pub fn run(&mut self, tools: &mut Tools, rules: &Rules, slice: usize, pace: &dyn Fn()) {
        loop {
            while let Next::Events(events) = self.lane.peek() {
                pace();
                let taken = self.take(tools, rules, &events[..events.len().min(slice)]);
                if taken == 0 {
                    return;
                }
                self.events += taken as u64;
                if self.lane.advance(taken) {
                    (rules.wake_writers)();
                }
            }
            let Some(record) = self.next_record(rules) else {
                return;
            };
            if !self.station.has(record.writer.id) {
                self.station.end_turn(tools);
                return;
            }
            // Most records only begin a buffer, and the thread has been nowhere else.
            if record.previous != self.heading.map(|latest| latest.order) {
                return;
            }
            self.begin_turn(record);
        }
    }

    fn take(&mut self, tools: &mut Tools, rules: &Rules, events: &[Event]) -> usize {
        let station = &mut *self.station;
        let Some(heading) =
            (self.heading.as_mut()).filter(|it| station.can_take(&it.writer, it.lost))
        else {
            return 0;
        };
        let stamps = rules.horizon.stamps(rules.scales, heading, 0);
        let events = rules.agenda.before_next(heading.writer.cpu, events, stamps);
        if events.is_empty() {
            return 0;
        }
        if let Some(length) =
            (heading.wait(rules.clock)).and_then(|times| station.note_wait(tools, times))
        {
            self.waits.add(length);
        }
        let taken = station.take(tools, &heading.writer, heading.lost, events, stamps);
        (heading.lost, heading.waited) = (0, 0);
        taken
    }
}
