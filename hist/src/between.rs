//! `--from` and `--to`: the time between any two events.

use anyhow::Result;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use trtools_analysis::Durations;
use trtools_format::events::{Catalog, Event, Kind};
use trtools_format::pattern::Matcher;

/// With more `--from` events waiting than this, the older half is given up.
const MAX_WAITING: usize = 1 << 21;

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
    fn new(mark: &Mark) -> Result<Self> {
        Ok(Self(
            mark.kind,
            Matcher::new(std::slice::from_ref(&mark.name))?,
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
    /// The times of unpaired `--from` events by track; with `any_thread`, all in track 0.
    waiting: FxHashMap<usize, VecDeque<Option<u64>>>,
    waiting_count: usize,
    given_up: u64,
}

impl Between {
    pub fn new(from: &Mark, to: &Mark, any_thread: bool) -> Result<Self> {
        Ok(Self {
            durations: Durations::default(),
            unpaired_to: 0,
            lost: 0,
            stalled: 0,
            from: Trigger::new(from)?,
            to: Trigger::new(to)?,
            any_thread,
            waiting: FxHashMap::default(),
            waiting_count: 0,
            given_up: 0,
        })
    }

    pub fn feed(&mut self, events: &[Event], catalog: &Catalog) {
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
            let time = (!event.is_stalled).then_some(event.time);
            // An event that is both ends one interval and begins the next.
            if self.to.fires(event, catalog) {
                self.pair(track(event), time);
            }
            if self.from.fires(event, catalog) {
                self.wait(track(event), time);
            }
        }
    }

    fn pair(&mut self, track: usize, time: Option<u64>) {
        let take = if self.any_thread {
            VecDeque::pop_front
        } else {
            VecDeque::pop_back
        };
        match self.waiting.get_mut(&track).and_then(take) {
            Some(start) => {
                self.waiting_count -= 1;
                match start.zip(time) {
                    Some((start, end)) => self.durations.record(end.saturating_sub(start)),
                    None => self.stalled += 1,
                }
            }
            None => self.unpaired_to += 1,
        }
    }

    fn wait(&mut self, track: usize, time: Option<u64>) {
        if self.waiting_count == MAX_WAITING {
            let halve = |times: &mut VecDeque<_>| {
                let dropped = times.drain(..times.len().div_ceil(2)).count();
                times.shrink_to_fit();
                dropped
            };
            let dropped = self.waiting.values_mut().map(halve).sum();
            self.give_up(dropped);
        }
        self.waiting.entry(track).or_default().push_back(time);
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
