//! Whatever a trace says besides its events: facts about an interval, a moment or one event.
//!
//! [`ChunkBuilder::annotate`](crate::trace::ChunkBuilder::annotate) writes an [`Annotation`],
//! and a [`Source`](crate::events::Source) gives it back no later than the events that it
//! concerns. It then waits in a [`Placer`] while those events pass the filters, and reaches
//! a reader as [`Placed`] among them. Annotations travel beside the events and not in them,
//! so a trace that has none is read at no extra cost.

mod kind;
mod placer;
#[cfg(test)]
mod tests;

pub use kind::{
    AnnotationKind, DOUBT, GAP, KINDS, NOTE, OFF, SCHED, STALL, SWITCH, Scope, TRIGGER, UNSEEN,
    VALUES, WAIT,
};
pub use placer::{Placed, Placer};

use crate::events::{Event, Kind};
use crate::text::Micros;
use crate::trace::Function;
use crate::trace::layout::section::SHARES_NAME;
use crate::varint::{put, put_text, take, take_text};
use std::ops::Range;

/// The most calls that one annotation lists as [`Annotation::unended`], so that it fits in a chunk.
pub(crate) const MAX_UNENDED: usize = 1 << 20;

/// One fact. Its kind's [`Scope`] says which of the fields mean something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotation {
    /// What sort of fact it is.
    pub kind: &'static AnnotationKind,
    /// Nanoseconds since the recording began. For a moment or an event, both ends are its time.
    pub times: Range<u64>,
    /// The kernel's id of the thread, for [`Scope::OneThread`].
    pub tid: Option<u32>,
    /// What it says, for [`Scope::Moment`] and [`Scope::Event`].
    pub text: String,
    /// For [`Scope::OneThread`]: the numbers of the open calls that may have ended
    /// unseen in the interval, and so have no end in the trace.
    pub unended: Vec<u64>,
    /// For a kind that [changes the stack](AnnotationKind::changes_stack): where the thread went.
    pub destination: Destination,
    /// The event that a source found it with, for [`Scope::Event`].
    event: Option<EventKey>,
    /// The function whose symbol is the text, until a source replaces that with its label.
    pub(crate) function: Option<Box<Function>>,
}

/// The stack that a thread went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The thread's own.
    Own,
    /// Another, on which no call is open.
    New,
    /// Another, whose innermost open call has this number.
    Call(u64),
}

/// Identifies an event wherever the filters move it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct EventKey {
    time: u64,
    call: u64,
    thread: u32,
    begins: bool,
}

impl EventKey {
    fn of(event: &Event) -> Self {
        Self {
            time: event.time,
            call: event.call,
            thread: event.thread,
            begins: event.kind == Kind::Enter,
        }
    }
}

impl Annotation {
    /// An annotation on an interval of all threads.
    pub fn on_all_threads(kind: &'static AnnotationKind, times: Range<u64>) -> Self {
        Self {
            kind,
            times,
            tid: None,
            text: String::new(),
            unended: Vec::new(),
            destination: Destination::Own,
            event: None,
            function: None,
        }
    }

    /// An annotation on an interval of one thread.
    pub fn on_thread(kind: &'static AnnotationKind, tid: u32, times: Range<u64>) -> Self {
        Self {
            tid: Some(tid),
            ..Self::on_all_threads(kind, times)
        }
    }

    /// An annotation on a moment.
    pub fn on_moment(kind: &'static AnnotationKind, time: u64, text: &str) -> Self {
        Self {
            text: text.to_owned(),
            ..Self::on_all_threads(kind, time..time)
        }
    }

    /// An annotation on a moment, whose text the readers make the function's label.
    pub fn on_function(kind: &'static AnnotationKind, time: u64, function: &Function) -> Self {
        Self {
            function: Some(Box::new(function.clone())),
            ..Self::on_moment(kind, time, &function.name)
        }
    }

    /// An annotation on the event that is written after it.
    pub fn on_next_event(kind: &'static AnnotationKind, text: &str) -> Self {
        Self::on_moment(kind, 0, text)
    }

    /// Says that switches or faults are missing in an interval.
    pub fn unseen(times: Range<u64>, reason: &str) -> Self {
        Self::on_moment(
            &UNSEEN,
            times.start,
            &format!("{} {reason}", Micros(times.end)),
        )
    }

    /// That interval, if this is such an annotation.
    pub fn unseen_times(&self) -> Option<Range<u64>> {
        let end = self
            .text
            .split(' ')
            .next()
            .filter(|_| *self.kind == UNSEEN)?;
        Some(self.times.start..trtools_cli::parse_time(end).ok()?)
    }

    /// The length of its interval, in nanoseconds.
    pub fn length(&self) -> u64 {
        self.times.end.saturating_sub(self.times.start)
    }

    pub(crate) fn attached_to(self, event: &Event) -> Self {
        Self {
            times: event.time..event.time,
            event: Some(EventKey::of(event)),
            ..self
        }
    }

    /// The bytes of its remark in a trace file.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        match self.kind.scope {
            Scope::AllThreads => {
                put(&mut bytes, self.times.start);
                put(&mut bytes, self.times.end);
            }
            Scope::OneThread => {
                put(&mut bytes, self.tid.unwrap_or(0).into());
                put(&mut bytes, self.times.start);
                put(&mut bytes, self.times.end);
                if self.kind.hides_events {
                    let calls = &self.unended[..self.unended.len().min(MAX_UNENDED)];
                    put(&mut bytes, calls.len() as u64);
                    calls.iter().for_each(|&call| put(&mut bytes, call));
                }
                if self.kind.changes_stack {
                    let number = match self.destination {
                        Destination::Own => 0,
                        Destination::New => 1,
                        Destination::Call(call) => call.saturating_add(1),
                    };
                    put(&mut bytes, number);
                }
            }
            Scope::Moment => {
                put(&mut bytes, self.times.start);
                put_text(&mut bytes, &self.text);
                if let Some(function) = &self.function {
                    put_text(&mut bytes, &function.source);
                    put(&mut bytes, u64::from(function.shares_name) * SHARES_NAME);
                }
            }
            Scope::Event => put_text(&mut bytes, &self.text),
        }
        bytes
    }

    /// Returns `None` if the bytes are malformed. Any that follow the fields are
    /// ignored, so that a later release can add fields.
    pub(crate) fn decode(kind: &'static AnnotationKind, mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        Some(match kind.scope {
            Scope::AllThreads => Self::on_all_threads(kind, take(bytes)?..take(bytes)?),
            Scope::OneThread => {
                let tid = take(bytes)?.try_into().ok()?;
                let mut annotation = Self::on_thread(kind, tid, take(bytes)?..take(bytes)?);
                if kind.hides_events {
                    let calls = (0..take(bytes)?).map(|_| take(bytes));
                    annotation.unended = calls.collect::<Option<_>>()?;
                }
                if kind.changes_stack {
                    annotation.destination = match take(bytes)? {
                        0 => Destination::Own,
                        1 => Destination::New,
                        number => Destination::Call(number - 1),
                    };
                }
                annotation
            }
            Scope::Moment if kind.ends_function => {
                let time = take(bytes)?;
                let function = Function {
                    name: take_text(bytes)?.into(),
                    source: take_text(bytes)?.into(),
                    shares_name: take(bytes)? & SHARES_NAME != 0,
                    ..Function::default()
                };
                Self::on_function(kind, time, &function)
            }
            Scope::Moment => Self::on_moment(kind, take(bytes)?, take_text(bytes)?),
            Scope::Event => Self::on_next_event(kind, take_text(bytes)?),
        })
    }
}
