//! Gives each call a row under its true caller.
//!
//! Rows follow the depths that were recorded, and not just the calls that are open. So where a
//! caller is missing from the trace its row stays empty, and a call whose end is missing
//! doesn't adopt later ones.

use super::{Bar, Lane, flag, stand_in};
use crate::values::CallValues;
use std::ops::Range;
use trtools_analysis::{Frame, Observer, Step, overhead};
use trtools_format::annotation::Annotation;
use trtools_format::events::{Catalog, Event, Kind};

/// What is known of a call besides its bar.
#[derive(Clone, Copy, Default)]
pub struct Detail<'a> {
    /// Its length and its self time, if it has ended and is timed.
    pub times: Option<[u64; 2]>,
    pub values: &'a str,
}

/// Takes each bar when it is over, so callees come before their callers.
#[allow(unused_variables)]
pub trait Sink {
    /// Whether [`Self::add`] is to get the calls' values.
    const WANTS_VALUES: bool = false;

    /// A bar begins; its end is not yet known.
    fn begin(&mut self, bar: &Bar) {}

    fn add(&mut self, bar: &Bar, detail: Detail);

    /// Something has happened after which the events alone don't give the bars.
    fn upset(&mut self) {}
}

/// Turns calls into bars.
pub struct Slicer<K> {
    pub sink: K,
    /// By track.
    pub lanes: Vec<Lane>,
    /// When events may be missing, by their starts.
    holes: Vec<Range<u64>>,
    values: CallValues,
    /// By function, whether it stands for a switch or a fault.
    is_from_kernel: Vec<bool>,
    /// Whether a function was turned off, so that depths may count calls that are no longer open.
    has_stale_depths: bool,
}

impl<K: Sink> Slicer<K> {
    pub fn new(sink: K, catalog: &Catalog, holes: &[Range<u64>]) -> Self {
        Self {
            sink,
            lanes: vec![Lane::default(); catalog.threads.len()],
            holes: holes.to_vec(),
            values: CallValues::default(),
            is_from_kernel: (catalog.functions.iter())
                .map(|known| matches!(&known.function.source[..], "sched" | "mem"))
                .collect(),
            has_stale_depths: false,
        }
    }

    #[inline(always)]
    fn open(&mut self, bar: Bar) {
        let lane = &mut self.lanes[bar.track as usize];
        lane.occupy(&bar);
        lane.open.push(bar);
        self.sink.begin(&bar);
    }

    /// Closes the bars from `row` down, whose calls have not been seen to end.
    #[cold]
    fn cut(&mut self, track: usize, row: u32, time: u64) {
        let lane = &mut self.lanes[track];
        while let Some(bar) = lane.open.last_mut().filter(|bar| bar.row >= row) {
            // It may have ended in the first hole after it began.
            let hole = self.holes.iter().find(|hole| hole.end >= bar.start);
            bar.end = hole.map_or(time, |it| it.start.min(time)).max(bar.start);
            bar.flags |= flag::NO_END;
            self.sink.upset();
            let values = self.values.arguments(bar.call);
            let times = None;
            self.sink.add(bar, Detail { times, values });
            lane.retire();
        }
    }

    /// Closes what stands for unknown callers, if that is the innermost bar.
    fn cut_unknown(&mut self, track: usize, time: u64) {
        if let Some(&bar) = self.lanes[track].open.last()
            && bar.function == stand_in::UNKNOWN_CALLERS
        {
            self.cut(track, bar.row, time);
        }
    }

    /// Makes the call that `event` ends the innermost. If it has no open bar, it gets one without a beginning.
    #[cold]
    fn bring_to_top(&mut self, track: usize, event: &Event, function: u32) {
        self.sink.upset();
        let mut row = self.lanes[track].next_row();
        if event.call != 0 {
            self.cut_unknown(track, event.time);
            let lane = &self.lanes[track];
            row = match lane.open.last() {
                Some(bar) if bar.call == event.call => bar.row,
                _ => lane.row_of(event),
            };
            self.cut(track, row.saturating_add(1), event.time);
            if (self.lanes[track].open.last()).is_some_and(|it| it.call == event.call) {
                return;
            }
            self.cut(track, row, event.time);
        }
        // If all the thread's bars so far lie deeper, they are inside this call.
        let lane = &self.lanes[track];
        let is_sound = self.holes.first().is_none_or(|it| it.start > event.time);
        let start = (lane.first_time).filter(|_| row < lane.rows.start && is_sound);
        let bar = Bar {
            start: start.unwrap_or(event.time),
            call: event.call,
            function,
            track: track as u32,
            row,
            flags: flag::NO_BEGINNING,
            ..Bar::default()
        };
        self.open(bar);
    }

    /// Ends the innermost bar. It is finished where it lies, since copying it would take longer than all the rest.
    #[inline(always)]
    fn close(&mut self, track: usize, event: &Event, detail: Detail) {
        let lane = &mut self.lanes[track];
        lane.note(event, &self.is_from_kernel);
        let Some(bar) = lane.open.last_mut() else {
            return;
        };
        if event.call != 0 {
            lane.offset = Some(i64::from(bar.row) - i64::from(event.depth));
        }
        bar.end = event.time.max(bar.start);
        bar.flags |= flags_of(event);
        self.sink.add(bar, detail);
        lane.retire();
    }

    fn unknown_callers(track: usize, row: u32, start: u64) -> Bar {
        Bar {
            start,
            function: stand_in::UNKNOWN_CALLERS,
            track: track as u32,
            row,
            flags: flag::NO_BEGINNING,
            ..Bar::default()
        }
    }
}

/// What an event says of its call.
#[inline(always)]
pub fn flags_of(event: &Event) -> u8 {
    [0, flag::TAIL, flag::UNWIND, 0, 0][event.kind as usize]
        | (u8::from(event.is_stalled) * flag::UNTIMED)
}

/// The bar that an event begins, on the row of its recorded depth.
#[inline(always)]
pub fn bar_of(event: &Event, track: usize, catalog: &Catalog) -> Bar {
    Bar {
        start: event.time,
        end: event.time,
        call: event.call,
        function: catalog.identity(event.function),
        track: track as u32,
        row: event.depth,
        height: 0,
        flags: flags_of(event),
    }
}

impl<K: Sink> Observer for Slicer<K> {
    type Data = ();
    type State = ();
    const RESUMED_CALLS: usize = 256;

    #[inline(always)]
    fn begin(&mut self, step: Step<()>, _: Option<&Frame<()>>) {
        let (track, event) = (step.track(), step.event);
        let lane = &mut self.lanes[track];
        let row = match self.has_stale_depths && !lane.open.is_empty() {
            true => lane.next_row(),
            false => lane.row_of(event),
        };
        lane.offset = Some(i64::from(row) - i64::from(event.depth));
        lane.note(event, &self.is_from_kernel);
        if row < lane.next_row() {
            self.cut(track, row, event.time);
        }
        if row != event.depth {
            self.sink.upset();
        }
        if K::WANTS_VALUES {
            self.values.begin(event.call);
        }
        let bar = bar_of(event, track, step.catalog);
        self.open(Bar { row, ..bar });
    }

    #[inline(always)]
    fn end(&mut self, step: Step<()>, frame: &Frame<()>) {
        let (track, event) = (step.track(), step.event);
        if (self.lanes[track].open.last()).is_none_or(|bar| bar.call != frame.call) {
            self.bring_to_top(track, event, frame.function);
        }
        if !K::WANTS_VALUES {
            return self.close(track, event, Detail::default());
        }
        let times = frame.duration(event).map(|length| [length, frame.own]);
        let values = &self.values.end(frame.call);
        self.close(track, event, Detail { times, values });
    }

    fn suspend(&mut self, step: Step<()>, frame: &mut Frame<()>) {
        let (track, time) = (step.track(), step.event.time);
        self.cut_unknown(track, time);
        let lane = &mut self.lanes[track];
        (lane.offset, lane.resumed) = (None, 0);
        if let Some(&bar) = lane.open.last().filter(|bar| bar.call == frame.call) {
            self.cut(track, bar.row, time);
        }
    }

    fn resume(&mut self, step: Step<()>, frame: &mut Frame<()>) {
        let lane = &mut self.lanes[step.track()];
        (lane.offset, lane.resumed) = (None, lane.resumed + 1);
        let bar = Bar {
            start: step.event.time,
            call: frame.call,
            function: frame.function,
            track: step.track() as u32,
            row: lane.next_row(),
            flags: flag::NO_BEGINNING,
            ..Bar::default()
        };
        self.sink.upset();
        self.open(bar);
    }

    fn abandon(&mut self, _: u64, frame: &Frame<()>) {
        self.values.abandon(frame.call);
    }

    fn stray(&mut self, step: Step<()>, _: Option<&Frame<()>>) {
        let (track, event) = (step.track(), step.event);
        let values = &self.values.take_pending();
        if event.kind != Kind::Lost {
            self.bring_to_top(track, event, step.catalog.identity(event.function));
            return self.close(
                track,
                event,
                Detail {
                    times: None,
                    values,
                },
            );
        }
        self.cut(track, 0, event.time);
        let lane = &mut self.lanes[track];
        let start = (lane.first_time).map_or(event.time, |first| lane.latest_own_time.max(first));
        (lane.offset, lane.latest_time, lane.latest_own_time) = (Some(0), event.time, event.time);
        let bar = Bar {
            start: start.min(event.time),
            end: event.time,
            call: event.call,
            function: [stand_in::LOST, stand_in::PAUSED][usize::from(event.call == 0)],
            track: track as u32,
            ..Bar::default()
        };
        lane.thread = Some(event.thread);
        lane.occupy(&bar);
        self.sink.upset();
        self.sink.add(&bar, Detail::default());
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        thread: Option<u32>,
        _: Option<&Frame<()>>,
        catalog: &Catalog,
    ) {
        if K::WANTS_VALUES {
            self.values.note(annotation);
        }
        let (kind, Range { start, end }) = (annotation.kind, annotation.times.clone());
        self.has_stale_depths |= kind.ends_function;
        let Some(track) = thread.map(|thread| catalog.track(thread)) else {
            return;
        };
        self.lanes[track].thread = self.lanes[track].thread.or(thread);
        if kind.changes_stack {
            let lane = &mut self.lanes[track];
            lane.offset = None;
            // A deep coroutine has come back without its outer calls.
            if std::mem::take(&mut lane.resumed) == Self::RESUMED_CALLS
                && let Some(first) = lane.open.len().checked_sub(Self::RESUMED_CALLS)
            {
                let resumed = lane.open.split_off(first);
                self.open(Self::unknown_callers(
                    track,
                    resumed[0].row,
                    resumed[0].start,
                ));
                for bar in resumed {
                    let row = bar.row.saturating_add(1);
                    self.open(Bar { row, ..bar });
                }
            }
        } else if kind.is_overhead {
            if kind.hides_events {
                self.cut_unknown(track, start);
            }
            let bar = Bar {
                start,
                end: end.max(start),
                function: overhead::identity(kind),
                track: track as u32,
                row: self.lanes[track].next_row(),
                ..Bar::default()
            };
            self.lanes[track].occupy(&bar);
            self.sink.add(&bar, Detail::default());
            // Calls that began in a gap may lie between those that span it and those that follow.
            if kind.hides_events && !self.lanes[track].open.is_empty() {
                self.lanes[track].offset = None;
                self.open(Self::unknown_callers(track, bar.row, bar.end));
            }
        }
    }
}
