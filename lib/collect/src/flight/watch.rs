//! Pairs the events of the functions that `--slower` names, and finds the calls that were slow.

use super::history::History;
use super::open_call::{Fate, OpenCall, is_traced_symbol};
use super::run::{Run, ThreadKey, kind_in, stack_pointer};
use super::threads::Threads;
use super::trails::Trails;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;
use trtools_cli::warn;
use trtools_format::demangle::demangle;
use trtools_replay::catalog::{SlotCatalog, index_in};
use trtools_runtime::layout::{ENTER, EXIT, Event, JUMP, Shared, TAIL};

/// A call that passed its limit.
pub struct SlowCall {
    /// Its function's index in the catalog.
    pub function: u32,
    /// Its entry alone.
    pub entry: Run,
    /// The value slots before its entry, if they were found while it was open.
    pub arguments: Vec<Event>,
    /// The event that ended it, unless its thread's end did.
    pub exit: Option<Run>,
    /// When it ended.
    pub ended: u64,
    /// If it did not return, it ended some time before that, and after this.
    pub last_seen: Option<u64>,
    /// Whether it may therefore have been within its limit.
    pub is_doubtful: bool,
}

impl SlowCall {
    /// Its nanoseconds.
    pub fn took(&self) -> u64 {
        self.ended - self.entry.began()
    }

    /// The nanoseconds that it is known to have taken.
    pub fn took_at_least(&self) -> u64 {
        (self.last_seen.unwrap_or(self.ended)).saturating_sub(self.entry.began())
    }

    /// The thread that it ended in.
    pub fn last_thread(&self) -> ThreadKey {
        self.exit.as_ref().unwrap_or(&self.entry).thread()
    }

    /// The thread that it began in, and the one that it ended in. A coroutine may have moved.
    pub fn threads(&self) -> impl Iterator<Item = ThreadKey> {
        [&self.entry].into_iter().chain(&self.exit).map(Run::thread)
    }
}

/// A call's image, process, frame and function. It has no thread, since a coroutine may move.
type CallKey = (u32, u32, u64, u32);

pub struct Watch {
    open: FxHashMap<CallKey, OpenCall>,
    /// Calls that have certainly ended, though no exit came, and the end of their thread if that is the reason.
    over: Vec<(OpenCall, Option<u64>)>,
    /// The functions that are known to make tail calls through pointers to traced code, or to untraced code.
    known_jumpers: FxHashSet<u32>,
    warned_of: FxHashSet<u32>,
    pub trails: Trails,
    /// The slow calls that have been found, and not yet taken.
    pub slow: Vec<SlowCall>,
    /// How many of the exits that the programs counted as slow have been paired.
    pub counted_exits: u32,
    /// How many calls may have been slow, but ended among events that were overwritten.
    pub untimed: u64,
}

impl Watch {
    pub fn new(shared: &'static Shared) -> Self {
        Self {
            open: FxHashMap::default(),
            over: Vec::new(),
            known_jumpers: FxHashSet::default(),
            warned_of: FxHashSet::default(),
            trails: Trails::new(shared),
            slow: Vec::new(),
            counted_exits: 0,
            untimed: 0,
        }
    }

    /// Takes a run of one event of a watched function, for which the catalog has this `word`.
    pub fn take(&mut self, event: Run, word: u32, catalog: &SlotCatalog) {
        let function = match (kind_in(word), index_in(word)) {
            (TAIL, jump) => catalog
                .tail_calls
                .get(jump as usize)
                .map_or(0, |it| it.function),
            (_, function) => function,
        };
        let Some(limit) = catalog
            .shapes
            .get(function as usize)
            .and_then(|it| it.limit)
        else {
            return;
        };
        let (id, time) = (event.heading.writer.id, event.began());
        let key = (id.image, id.pid, stack_pointer(event.first()), function);
        match (kind_in(word), self.open.entry(key)) {
            (ENTER, Entry::Vacant(vacant)) => {
                _ = vacant.insert(OpenCall::new(event, function, limit))
            }
            // A thread sends the entry of a slow call again, in case the first was overwritten.
            (ENTER, Entry::Occupied(known))
                if event.heading.is_slow() && known.get().entry.began() == time => {}
            (ENTER, Entry::Occupied(mut known)) => {
                let old = known.insert(OpenCall::new(event, function, limit));
                self.over
                    .extend((time > old.deadline || old.is_in_doubt).then_some((old, None)));
            }
            (EXIT, Entry::Occupied(known)) => {
                let call = known.remove();
                self.counted_exits = self
                    .counted_exits
                    .wrapping_add(event.heading.is_slow().into());
                if call.entry.heading.writer.resumes == event.heading.writer.resumes {
                    self.end(call, Some(event), time, true);
                }
            }
            (TAIL, Entry::Occupied(known)) if !is_traced_symbol(event.first(), catalog) => {
                let call = known.remove();
                self.settle(call, Fate::Jumped(event), catalog);
            }
            // The first such call is looked into, so that the user hears if it can't be timed.
            (JUMP, Entry::Occupied(mut known)) => {
                known.get_mut().is_in_doubt |= self.known_jumpers.insert(function)
            }
            _ => {}
        }
    }

    /// Forgets the open calls whose entries are chosen, because their ends may not be seen.
    pub fn forget(&mut self, is_chosen: impl Fn(&Run) -> bool) {
        self.open.retain(|_, call| !is_chosen(&call.entry));
    }

    /// Ends the open calls for whose entries `end_of` gives a time: that of their threads' end.
    pub fn end_with_threads(&mut self, end_of: impl Fn(&Run) -> Option<u64>) {
        for (_, call) in self
            .open
            .extract_if(|_, call| end_of(&call.entry).is_some())
        {
            let end = end_of(&call.entry).filter(|&end| end > call.deadline);
            self.over.extend(end.map(|end| (call, Some(end))));
        }
    }

    /// Which threads' events must be looked at, and from when: those whose calls are late at `now`,
    /// and those whose calls began before `old`, and so are on their way to being overwritten.
    pub fn threads_to_follow(&self, now: u64, old: Option<u64>) -> FxHashMap<ThreadKey, u64> {
        let open = self
            .open
            .values()
            .filter(|call| is_followed(call, now, old));
        let calls = open.chain(self.over.iter().map(|(call, _)| call));
        earliest(calls.map(|call| (call.entry.thread(), call.needs_events_from())))
    }

    /// Searches the trails, which have been brought up to date, for the ends of the calls that are followed.
    pub fn search(
        &mut self,
        now: u64,
        old: Option<u64>,
        history: &History,
        catalog: &SlotCatalog,
        threads: &Threads,
    ) {
        let trails = &self.trails.by_thread;
        let search = |call: &mut OpenCall| {
            call.searched_until = history.looked_at();
            let switches_stacks = threads.image(call.entry.heading.writer.id).switches_stacks;
            (trails.get(&call.entry.thread())).map_or(Fate::Open, |it| {
                call.search(&it.runs, it.horizon, catalog, switches_stacks)
            })
        };
        let mut fates = Vec::new();
        let ended = self.open.extract_if(|_, call| {
            if !is_followed(call, now, old) {
                return false;
            }
            call.is_in_doubt = false;
            match search(call) {
                Fate::Open | Fate::Returned(_) => return false,
                fate => fates.push((fate, None)),
            }
            true
        });
        let mut calls: Vec<_> = ended.map(|(_, call)| call).collect();
        for (mut call, thread_end) in self.over.drain(..) {
            fates.push(match (search(&mut call), call.take_jump(), thread_end) {
                (Fate::Open, Some(jump), _) => (Fate::Jumped(jump), None),
                (Fate::Open, None, None) => (Fate::Unknown, None),
                (fate, ..) => (fate, thread_end),
            });
            calls.push(call);
        }
        for (call, fate) in calls.into_iter().zip(fates) {
            match fate {
                (Fate::Open, Some(thread_end)) => self.end(call, None, thread_end, false),
                (Fate::Unknown, _) => self.untimed += u64::from(now > call.deadline),
                (fate, _) => self.settle(call, fate, catalog),
            }
        }
    }

    /// The open calls that are past their limits at `now`: each one's function, and when it began.
    pub fn overdue(&self, now: u64) -> impl Iterator<Item = (u32, u64)> {
        let late = self.open.values().filter(move |call| now > call.deadline);
        late.map(|call| (call.function, call.entry.began()))
    }

    /// Drops what no open call needs of the trails, and keeps them within `capacity` events.
    pub fn trim_trails(&mut self, capacity: u64) {
        loop {
            let needs = self.open.values().map(|call| match call.keeps_events {
                true => (call.entry.thread(), call.entry.time_before()),
                false => (call.entry.thread(), u64::MAX),
            });
            self.trails.trim(&earliest(needs));
            let Some((thread, middle)) = self.trails.longest_if_over(capacity) else {
                return;
            };
            let mut has_given_up = false;
            for call in self.open.values_mut() {
                if call.entry.thread() == thread && call.entry.began() <= middle {
                    has_given_up |= std::mem::take(&mut call.keeps_events);
                }
            }
            if !has_given_up {
                return;
            }
        }
    }

    fn settle(&mut self, call: OpenCall, fate: Fate, catalog: &SlotCatalog) {
        if matches!(fate, Fate::Jumped(_)) && self.warned_of.insert(call.function) {
            warn(format_args!(
                "{} ended in a tail call to code that is not traced, so --slower misses the time spent there; \
                 build it with -fno-optimize-sibling-calls, or enable the function that it calls",
                demangle(&catalog.functions[call.function as usize].name)
            ));
        }
        let is_exact = !matches!(fate, Fate::Unwound(_));
        if let Fate::Returned(event)
        | Fate::Passed(event)
        | Fate::Unwound(event)
        | Fate::Jumped(event) = fate
        {
            let time = event.began();
            self.end(call, Some(event), time, is_exact);
        }
    }

    fn end(&mut self, call: OpenCall, exit: Option<Run>, ended: u64, is_exact: bool) {
        if ended > call.deadline {
            self.slow.push(SlowCall {
                function: call.function,
                last_seen: (!is_exact).then_some(call.last_seen),
                is_doubtful: !is_exact && call.last_seen <= call.deadline,
                entry: call.entry,
                arguments: call.arguments,
                exit,
                ended,
            });
        }
    }
}

fn is_followed(call: &OpenCall, now: u64, old: Option<u64>) -> bool {
    call.is_in_doubt
        || now > call.deadline
        || call.keeps_events && old.is_some_and(|old| call.entry.began() < old)
}

/// The earliest of each thread's times.
pub fn earliest(times: impl Iterator<Item = (ThreadKey, u64)>) -> FxHashMap<ThreadKey, u64> {
    let mut found = FxHashMap::default();
    for (thread, time) in times {
        let earliest = found.entry(thread).or_insert(time);
        *earliest = time.min(*earliest);
    }
    found
}
