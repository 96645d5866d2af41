//! `--slower`: the calls that took long enough.
//!
//! A call's beginning is held back until the call has been open for that long, and is
//! dropped if the call ends sooner. So the queue holds little more than the open calls.

use crate::{Frame, Observer, Step};
use std::collections::VecDeque;
use trtools_format::events::{Event, Kind};

/// In place of a ticket, for a call that began in a stall of the clock.
const UNTIMED: u64 = 0;

pub(super) struct Slower {
    pub least: u64,
    /// The events that are held back, in order. Each has a rising number, its
    /// ticket, by which a call's end finds its beginning. A withdrawn one leaves a hole.
    waiting: VecDeque<(u64, Option<Event>)>,
    /// How many holes have been made since they were last swept out.
    withdrawn: usize,
    tickets: u64,
    /// Whether reading skipped the start of the trace, so that an end
    /// with no beginning belongs to a call that took long enough.
    began_late: bool,
}

impl Slower {
    pub fn new(least: u64) -> Self {
        Self {
            least,
            waiting: VecDeque::new(),
            withdrawn: 0,
            tickets: 0,
            began_late: false,
        }
    }

    /// The time to read from, for the events from `since` on. A call that began
    /// before it and ends after `since` took long enough, whenever it began.
    pub fn look_back_from(&mut self, since: u64) -> u64 {
        let start = since.saturating_sub(self.least);
        self.began_late = start > 0;
        start
    }

    /// Appends the events whose fate is known by `now`.
    pub fn release(&mut self, now: u64, is_last: bool, out: &mut Vec<Event>) {
        while let Some(&(_, event)) = self.waiting.front() {
            let is_known = |event: Event| {
                event.kind != Kind::Enter || now.saturating_sub(event.time) >= self.least
            };
            if event.is_none_or(is_known) {
                out.extend(event);
            } else if !is_last {
                break;
            }
            self.waiting.pop_front();
        }
    }

    /// The time of the first event that is being held back.
    pub fn earliest_waiting(&self) -> Option<u64> {
        (self.waiting.iter()).find_map(|(_, event)| Some(event.as_ref()?.time))
    }

    fn admit(&mut self, event: &Event) -> u64 {
        self.tickets += 1;
        self.waiting.push_back((self.tickets, Some(*event)));
        self.tickets
    }

    /// Withdraws a call that was open for too short a time, and returns whether it stays.
    fn judge(&mut self, time: u64, frame: &Frame<u64>) -> bool {
        if frame.data == UNTIMED {
            return false;
        }
        if time.saturating_sub(frame.start) >= self.least {
            return true;
        }
        // Taking it out of the middle would move all that the other open calls hold back.
        if self.waiting.back().is_some_and(|last| last.0 == frame.data) {
            self.waiting.pop_back();
        } else if let Ok(at) = (self.waiting).binary_search_by_key(&frame.data, |each| each.0) {
            self.waiting[at].1 = None;
            self.withdrawn += 1;
        }
        if self.withdrawn > self.waiting.len() / 2 {
            self.waiting.retain(|(_, event)| event.is_some());
            self.withdrawn = 0;
        }
        false
    }
}

impl Observer for Slower {
    /// The ticket of the call's beginning.
    type Data = u64;
    type State = ();
    const RESUMED_CALLS: usize = 16;

    fn begin(&mut self, step: Step<()>, _: Option<&Frame<u64>>) -> u64 {
        match step.event.is_stalled {
            true => UNTIMED,
            false => self.admit(step.event),
        }
    }

    fn end(&mut self, step: Step<()>, frame: &Frame<u64>) {
        // An end in a stall has the stall's first time, so the call took at least that long.
        if self.judge(step.event.time, frame) {
            self.admit(step.event);
        }
    }

    fn abandon(&mut self, time: u64, frame: &Frame<u64>) {
        self.judge(time, frame);
    }

    fn stray(&mut self, step: Step<()>, _: Option<&Frame<u64>>) {
        if step.event.kind == Kind::Lost || self.began_late && step.event.call != 0 {
            self.admit(step.event);
        }
    }
}
