//! `--from` and `--to`: the time between any two events.

use anyhow::Result;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use trtools_analysis::{Durations, Input};
use trtools_format::annotation::{Annotation, Placed};
use trtools_format::events::{Catalog, Event, Kind};
use trtools_format::pattern::Matcher;

/// With more `--from` events waiting than this, the older half is given up.
const MAX_WAITING: usize = 1 << 21;

/// In place of the time of an event in a stall of the clock.
const UNTIMED: u64 = u64::MAX;

/// A `--from` event that has no partner yet.
#[derive(Clone, Copy)]
struct Start {
    time: u64,
    call: u64,
}

/// `enter:NAME`, `exit:NAME`, `tail:NAME` or `unwind:NAME`.
#[derive(Clone, Debug)]
pub struct Mark {
    kind: Kind,
    name: String,
}

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(word, name): (&str, &str)| {
            let kind = (Kind::ALL.into_iter())
                .find(|kind| *kind != Kind::Lost && kind.word().eq_ignore_ascii_case(word))?;
            let name = name.to_owned();
            Some(Self { kind, name })
        };
        (text.split_once(':').and_then(parse)).ok_or("write enter:NAME or exit:NAME")
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.kind.word(), self.name)
    }
}

struct Trigger(Kind, Matcher);

impl Trigger {
    fn new(mark: &Mark, input: &Input) -> Result<Self> {
        Ok(Self(
            mark.kind,
            input.matcher(std::slice::from_ref(&mark.name))?,
        ))
    }

    fn fires(&mut self, event: &Event, catalog: &Catalog) -> bool {
        self.1.matches(event.function, catalog)
            && (event.kind == self.0 || self.0 == Kind::Exit && event.kind.is_end())
    }
}

/// Pairs the events, and collects the times between them.
pub struct Between {
    pub durations: Durations,
    pub unpaired_to: u64,
    pub lost: u64,
    /// How many pairs have no duration, because the clock had stalled.
    pub stalled: u64,
    from: Trigger,
    to: Trigger,
    any_thread: bool,
    /// The unpaired `--from` events by track; with `any_thread`, all in track 0.
    waiting: FxHashMap<usize, VecDeque<Start>>,
    /// By call: those that came before a gap. Any other partner may have been in the gap,
    /// so they pair only with the end of their own call.
    before_gap: FxHashMap<u64, Start>,
    waiting_count: usize,
    given_up: u64,
}

impl Between {
    pub fn new(from: &Mark, to: &Mark, any_thread: bool, input: &Input) -> Result<Self> {
        Ok(Self {
            durations: Durations::default(),
            unpaired_to: 0,
            lost: 0,
            stalled: 0,
            from: Trigger::new(from, input)?,
            to: Trigger::new(to, input)?,
            any_thread,
            waiting: FxHashMap::default(),
            before_gap: FxHashMap::default(),
            waiting_count: 0,
            given_up: 0,
        })
    }

    pub fn feed_annotated(&mut self, events: &[Event], annotations: &[Placed], catalog: &Catalog) {
        let mut fed = 0;
        for Placed { index, annotation } in annotations {
            if annotation.kind.hides_events {
                self.feed(&events[fed..*index], catalog);
                fed = *index;
                self.cross_gap(annotation, catalog);
            }
        }
        self.feed(&events[fed..], catalog);
    }

    fn cross_gap(&mut self, gap: &Annotation, catalog: &Catalog) {
        let mut threads = catalog.threads.iter();
        let track = match self.any_thread {
            true => Some(0),
            false => (threads.find(|it| Some(it.thread.tid) == gap.tid)).map(|it| it.track()),
        };
        let starts = track
            .and_then(|track| self.waiting.remove(&track))
            .unwrap_or_default();
        self.give_up(starts.len());
        if self.before_gap.len() + starts.len() > MAX_WAITING {
            self.before_gap.clear();
        }
        let numbered = starts.into_iter().filter(|start| start.call != 0);
        self.before_gap
            .extend(numbered.map(|start| (start.call, start)));
    }

    fn feed(&mut self, events: &[Event], catalog: &Catalog) {
        let any_thread = self.any_thread;
        let track = |event: &Event| {
            if any_thread {
                0
            } else {
                catalog.track(event.thread)
            }
        };
        for event in events {
            if event.kind == Kind::Lost {
                // Their partners may be among the missing.
                self.lost = self.lost.saturating_add(event.call);
                let dropped = self.waiting.remove(&track(event));
                self.give_up(dropped.map_or(0, |times| times.len()));
                continue;
            }
            let (time, call) = (
                if event.is_stalled {
                    UNTIMED
                } else {
                    event.time
                },
                event.call,
            );
            // An event that is both ends one interval and begins the next.
            if self.to.fires(event, catalog) {
                self.pair(track(event), time, call);
            }
            if self.from.fires(event, catalog) {
                self.wait(track(event), Start { time, call });
            }
        }
    }

    fn pair(&mut self, track: usize, time: u64, call: u64) {
        let take = if self.any_thread {
            VecDeque::pop_front
        } else {
            VecDeque::pop_back
        };
        let start = if let Some(start) = self.before_gap.remove(&call) {
            self.given_up -= 1;
            start
        } else if let Some(start) = self.waiting.get_mut(&track).and_then(take) {
            self.waiting_count -= 1;
            start
        } else {
            self.unpaired_to += 1;
            return;
        };
        if start.time == UNTIMED || time == UNTIMED {
            self.stalled += 1;
        } else {
            self.durations.record(time.saturating_sub(start.time));
        }
    }

    fn wait(&mut self, track: usize, start: Start) {
        if self.waiting_count == MAX_WAITING {
            let halve = |times: &mut VecDeque<_>| {
                let dropped = times.drain(..times.len().div_ceil(2)).count();
                times.shrink_to_fit();
                dropped
            };
            let dropped = self.waiting.values_mut().map(halve).sum();
            self.give_up(dropped);
        }
        self.waiting.entry(track).or_default().push_back(start);
        self.waiting_count += 1;
    }

    fn give_up(&mut self, count: usize) {
        self.waiting_count -= count;
        self.given_up += count as u64;
    }

    pub fn unpaired_from(&self) -> u64 {
        self.given_up + self.waiting_count as u64
    }

    /// A complaint for each name that matches no function.
    pub fn unmatched(&self, catalog: &Catalog) -> impl Iterator<Item = String> {
        [&self.from, &self.to]
            .into_iter()
            .flat_map(|trigger| trigger.1.unmatched(catalog))
    }
}
