//! Events as every reader sees them, whether they came from trace files or text.

use crate::annotation::Annotation;
use crate::stalls::Stalls;
use crate::trace::{Function, Thread};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::ops::Range;

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A call returned.
    Exit,
    /// A call jumped to a function that the trace doesn't follow.
    Tail,
    /// A call's frame was abandoned.
    Unwind,
    /// A call began.
    Enter,
    /// Events are missing here, and the thread's open calls will not be ended.
    Lost,
}

impl Kind {
    /// Every kind, in the order of their values.
    pub const ALL: [Self; 5] = [
        Self::Exit,
        Self::Tail,
        Self::Unwind,
        Self::Enter,
        Self::Lost,
    ];

    /// Its word in the `event` column.
    pub const fn word(self) -> &'static str {
        ["exit", "tail", "unwind", "enter", "lost"][self as usize]
    }

    /// Whether it ends a call.
    pub fn is_end(self) -> bool {
        matches!(self, Self::Exit | Self::Tail | Self::Unwind)
    }
}

/// One line of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Nanoseconds since the recording began.
    pub time: u64,
    /// The call's number, or 0 if its beginning is unknown. For [`Kind::Lost`],
    /// the number of missing events, or 0 for a pause.
    pub call: u64,
    /// An index into [`Catalog::functions`]; meaningless for [`Kind::Lost`].
    pub function: u32,
    /// An index into [`Catalog::threads`].
    pub thread: u32,
    /// How many calls enclose this one. Text doesn't carry it, and gives 0.
    pub depth: u32,
    /// The CPU that it happened on.
    pub cpu: u16,
    /// What happened.
    pub kind: Kind,
    /// Whether the coarse clock stood still, so that its time is known only to be
    /// within one of [`Catalog::stalls`].
    pub is_stalled: bool,
}

/// A function, and the name that the readers show for it.
#[derive(Clone, Debug)]
pub struct KnownFunction {
    /// What the trace says of it.
    pub function: Function,
    /// The name that is shown; it has no control characters.
    pub label: String,
    /// The index of the first function with this label. Statistics are kept under it.
    pub identity: u32,
}

/// A thread under one of its names.
#[derive(Clone, Debug)]
pub struct KnownThread {
    /// What the trace says of it.
    pub thread: Thread,
    /// The value of [`Self::track`].
    #[deprecated = "use `track()`; a lane is a CPU's buffers in the shared memory"]
    pub lane: u32,
}

impl KnownThread {
    /// The thread's *track*: a number from 0 for each thread id. A thread that is
    /// renamed gets a new entry in the catalog, but keeps its track.
    #[inline]
    #[allow(deprecated)]
    pub fn track(&self) -> usize {
        self.lane as usize
    }
}

/// The functions and threads that a reader has met so far. The lists only grow,
/// so an index into them stays valid.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// What [`Event::function`] refers to.
    pub functions: Vec<KnownFunction>,
    /// What [`Event::thread`] refers to.
    pub threads: Vec<KnownThread>,
    /// The stalls of the coarse clock that had events in them, in order.
    pub stalls: Vec<Range<u64>>,
    /// Whether times move in steps of a few microseconds.
    pub is_coarse: bool,
}

impl Catalog {
    /// The shown name of a function.
    pub fn label(&self, function: u32) -> &str {
        &self.functions[function as usize].label
    }

    /// See [`KnownFunction::identity`].
    #[inline]
    pub fn identity(&self, function: u32) -> u32 {
        self.functions[function as usize].identity
    }

    /// See [`KnownThread::track`].
    #[inline]
    pub fn track(&self, thread: u32) -> usize {
        self.threads[thread as usize].track()
    }

    /// The same as [`Self::track`].
    #[deprecated = "use `track`; a lane is a CPU's buffers in the shared memory"]
    pub fn lane(&self, thread: u32) -> usize {
        self.track(thread)
    }

    /// The thread that an event names.
    pub fn thread(&self, thread: u32) -> &Thread {
        &self.threads[thread as usize].thread
    }
}

/// Events in time order, a few thousand at a time.
pub trait Source {
    /// Appends the next events, and a warning for whatever had to be skipped.
    /// Returns whether more may follow.
    fn read(&mut self, events: &mut Vec<Event>, warnings: &mut Vec<String>)
    -> anyhow::Result<bool>;

    /// The annotations that the latest [`Self::read`] came across. Each comes no later
    /// than the events that it concerns; a [`crate::annotation::Placer`] finds its place.
    fn annotations(&self) -> &[Annotation] {
        &[]
    }

    /// Everything that the events so far refer to.
    fn catalog(&self) -> &Catalog;

    /// How many bytes of the input have been used.
    fn bytes_read(&self) -> u64;
}

/// Fills a [`Catalog`] without repeats.
#[derive(Default)]
pub(crate) struct Cataloguer {
    pub catalog: Catalog,
    /// What [`Source::annotations`] returns.
    pub annotations: Vec<Annotation>,
    stalls: Stalls,
    /// The time and label of each function that was turned off. Each CPU's file tells of it.
    turned_off: FxHashSet<(u64, String)>,
    identities: FxHashMap<String, u32>,
    threads: FxHashMap<Thread, u32>,
    tracks: FxHashMap<u32, u32>,
}

impl Cataloguer {
    /// Adds a function that the caller has not added before.
    pub fn add_function(&mut self, function: Function, label: &str) -> u32 {
        let index = self.catalog.functions.len() as u32;
        let label = tidy_label(label);
        let identity = *self.identities.entry(label.clone()).or_insert(index);
        self.catalog.functions.push(KnownFunction {
            function,
            label,
            identity,
        });
        index
    }

    pub fn annotate(&mut self, mut annotation: Annotation) {
        if annotation.kind.ends_function {
            annotation.text = tidy_label(&annotation.text);
            let key = (annotation.times.start, annotation.text.clone());
            if !self.turned_off.insert(key) {
                return;
            }
        }
        self.stalls.note_annotation(&annotation);
        self.annotations.push(annotation);
    }

    /// Sets [`Event::is_stalled`] on each event that lies in a stall, and lists that stall in the catalog.
    pub fn mark_stalled(&mut self, events: &mut [Event]) {
        let listed = &mut self.catalog.stalls;
        for event in events {
            if self.stalls.is_empty() {
                break;
            }
            if let Some(stall) = self.stalls.around(event.time) {
                event.is_stalled = true;
                if listed.last().is_none_or(|last| last.end < stall.end) {
                    listed.push(stall);
                }
            }
        }
    }

    pub fn find_thread(&self, thread: &Thread) -> Option<u32> {
        self.threads.get(thread).copied()
    }

    #[allow(deprecated)]
    pub fn thread(&mut self, thread: Thread) -> u32 {
        *self.threads.entry(thread).or_insert_with_key(|thread| {
            let next_track = self.tracks.len() as u32;
            self.catalog.threads.push(KnownThread {
                lane: *self.tracks.entry(thread.tid).or_insert(next_track),
                thread: thread.clone(),
            });
            self.catalog.threads.len() as u32 - 1
        })
    }
}

fn tidy_label(label: &str) -> String {
    match one_line(label.trim_matches(' ')) {
        label if label.is_empty() => "?".to_owned(),
        label => label.into_owned(),
    }
}

/// Escapes whatever could break a line or command a terminal.
pub fn one_line(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(
                c,
                '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_unsafe(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}
