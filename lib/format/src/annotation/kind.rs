//! The table of the kinds of annotation. The readers act on a kind's properties and
//! never on its name, so a new kind is a row here and a line in `docs/formats.md`.

use crate::trace::layout::code;

/// The coarse clock stood still.
pub static STALL: AnnotationKind = AnnotationKind {
    hides_times: true,
    ..AnnotationKind::new(code::STALL, "stall", Scope::AllThreads)
};

/// A thread waited for the recorder.
pub static WAIT: AnnotationKind = AnnotationKind {
    is_overhead: true,
    title: Some("[waiting for tracex]"),
    meaning: Some(
        "Threads waited for the recorder. That is part of the calls around it, but of no function's self time.",
    ),
    total_key: Some("waited_us"),
    ..AnnotationKind::new(code::WAIT, "wait", Scope::OneThread)
};

/// The flight recorder overwrote a stretch of a thread's events.
pub static GAP: AnnotationKind = AnnotationKind {
    is_overhead: true,
    hides_events: true,
    title: Some("[overwritten]"),
    meaning: Some(
        "The flight recorder overwrote these events. Their time is part of the calls around it, but of no function's self time. \
         Except in the trees of --worst, the rest of a call that began there counts as its caller's self time.",
    ),
    ..AnnotationKind::new(code::GAP, "gap", Scope::OneThread)
};

/// `--budget` turned a function off.
pub static OFF: AnnotationKind = AnnotationKind {
    ends_function: true,
    title: Some("[turned off]"),
    ..AnnotationKind::new(code::OFF, "off", Scope::Moment)
};

/// A thread went to another stack.
pub static SWITCH: AnnotationKind = AnnotationKind {
    changes_stack: true,
    ..AnnotationKind::new(code::SWITCH, "switch", Scope::OneThread)
};

/// A call that had been taken for abandoned returned after all.
pub static DOUBT: AnnotationKind = AnnotationKind {
    warning: Some(
        "some calls shown as `unwind` were only suspended, so their times and callers are wrong; \
         the program copies stacks, or switches them in code that trcc did not build or did not recognise",
    ),
    ..AnnotationKind::new(code::DOUBT, "doubt", Scope::OneThread)
};

/// A call's arguments, or its result and notes. [`crate::values::pairs`] takes the text apart.
pub static VALUES: AnnotationKind = AnnotationKind::new(code::VALUES, "values", Scope::Event);

/// Why a snapshot was taken. The text is the slow call's thread id and symbol, or `requested`, or `signal`.
pub static TRIGGER: AnnotationKind = AnnotationKind::new(code::TRIGGER, "trigger", Scope::Moment);

/// A note whose call has no end in the trace, or too many notes. The text is the thread's id, and then as in [`VALUES`].
pub static NOTE: AnnotationKind = AnnotationKind {
    title: Some("[note]"),
    ..AnnotationKind::new(code::NOTE, "note", Scope::Moment)
};

/// Some switches or faults are missing. The text says which.
pub static UNSEEN: AnnotationKind = AnnotationKind {
    warning: Some(
        "some context switches or page faults are missing from the trace, so time off the CPU may \
         count as a function's own; its `# unseen` comments say when",
    ),
    ..AnnotationKind::new(code::UNSEEN, "unseen", Scope::Moment)
};

/// Context switches are recorded, so a call without `sched:` calls was running all the time.
pub static SCHED: AnnotationKind = AnnotationKind::new(code::SCHED, "sched", Scope::Moment);

/// Every kind that this release knows. The readers skip any other.
pub static KINDS: &[&AnnotationKind] = &[
    &STALL,
    &WAIT,
    &GAP,
    &OFF,
    &SWITCH,
    &DOUBT,
    &VALUES,
    &TRIGGER,
    &NOTE,
    &UNSEEN,
    &SCHED,
    #[cfg(test)]
    &super::tests::NAP,
    #[cfg(test)]
    &super::tests::BELL,
];

/// What an annotation is about. This decides its fields, in a file and in text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// The events of every thread in an interval: `# WORD FROM TO`. It may be written
    /// many times, and is shown once, before the first of those events.
    AllThreads,
    /// An interval between two events of one thread: `# WORD TID FROM TO`.
    OneThread,
    /// A moment of the recording: `# WORD TIME TEXT`.
    Moment,
    /// A call's beginning or end, whose line then ends in `  # TEXT`.
    Event,
}

/// A kind of annotation: how it is stored, and what the readers do about it.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AnnotationKind {
    /// Its kind of remark in a trace file. A number is never used again for another kind.
    pub number: u64,
    /// The word that begins its comment in text.
    pub word: &'static str,
    /// What it is about.
    pub scope: Scope,
    /// Whether the events in its interval happened at unknown times within it.
    pub hides_times: bool,
    /// Whether the trace lacks the thread's events in its interval.
    pub hides_events: bool,
    /// Whether its interval is taken out of the self time of its thread's innermost call.
    pub is_overhead: bool,
    /// Whether its text names a function that has no more events, so that its open calls get no end.
    pub ends_function: bool,
    /// Whether it has a [`destination`](super::Annotation::destination), where its thread went.
    pub changes_stack: bool,
    /// What the readers warn of, once, in a trace that has any.
    pub warning: Option<&'static str>,
    /// What timelines, trees of calls and the report call it. Without a title, they leave it out.
    pub title: Option<&'static str>,
    /// What `hist` and the report say of a kind of overhead, after its title and its sum.
    pub meaning: Option<&'static str>,
    /// The key in `hist --json` for the sum of its intervals, if it has one.
    pub total_key: Option<&'static str>,
}

impl AnnotationKind {
    /// A kind that the readers carry along and print, and that changes none of their figures.
    pub const fn new(number: u64, word: &'static str, scope: Scope) -> Self {
        Self {
            number,
            word,
            scope,
            hides_times: false,
            hides_events: false,
            is_overhead: false,
            ends_function: false,
            changes_stack: false,
            warning: None,
            title: None,
            meaning: None,
            total_key: None,
        }
    }

    /// Whether it holds for all the rest of the trace, so that no filter by time drops it.
    pub fn is_lasting(&self) -> bool {
        *self == SCHED || self.ends_function
    }

    pub(crate) fn find(is_wanted: impl Fn(&Self) -> bool) -> Option<&'static Self> {
        KINDS.iter().copied().find(|kind| is_wanted(kind))
    }
}
