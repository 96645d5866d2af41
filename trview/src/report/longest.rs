//! The longest calls of a trace, for the timeline.

use crate::svg::shorten;
use crate::values::CallValues;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use trtools_analysis::{Frame, Observer, Step, overhead};
use trtools_format::annotation::Annotation;
use trtools_format::events::Catalog;

const KEPT: usize = 4000;
const MAX_VALUE_LETTERS: usize = 400;

/// A call, a wait or a gap on the timeline. The order is by length.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub length: u64,
    /// Of a caller and a callee that are as long, this ranks the caller higher.
    pub call: Reverse<u64>,
    pub start: u64,
    pub track: usize,
    pub function: u32,
}

/// Keeps the longest of the calls that ended, and of the waits and gaps.
#[derive(Default)]
pub struct Longest {
    spans: BinaryHeap<Reverse<Span>>,
    open: CallValues,
    /// The values of the calls in `spans`, by their numbers.
    values: FxHashMap<u64, String>,
    /// For each function, the slowest of its calls that have values.
    slowest: FxHashMap<u32, (Span, String)>,
}

impl Longest {
    /// The longest first; and by number, the values of those and of each function's slowest call.
    pub fn finish(mut self) -> (Vec<Span>, FxHashMap<u64, String>) {
        let slowest = self.slowest.into_values();
        (self.values).extend(slowest.map(|(span, values)| (span.call.0, values)));
        let spans = self.spans.into_sorted_vec().into_iter();
        (spans.map(|span| span.0).collect(), self.values)
    }

    /// Returns whether it is kept.
    #[inline]
    fn offer(&mut self, span: Span) -> bool {
        if self.spans.len() < KEPT {
            self.spans.push(Reverse(span));
        } else if let Some(mut shortest) = self.spans.peek_mut().filter(|it| it.0 < span) {
            self.values.remove(&shortest.0.call.0);
            shortest.0 = span;
        } else {
            return false;
        }
        true
    }

    #[cold]
    fn keep_values(&mut self, span: Span, is_kept: bool, values: &str) {
        let shown = || shorten(values, MAX_VALUE_LETTERS);
        if is_kept {
            self.values.insert(span.call.0, shown());
        }
        if (self.slowest.get(&span.function)).is_none_or(|(it, _)| it.length <= span.length) {
            self.slowest.insert(span.function, (span, shown()));
        }
    }
}

impl Observer for Longest {
    type Data = ();
    type State = ();
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<()>, _: Option<&Frame<()>>) {
        self.open.begin(step.event.call);
    }

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<()>) {
        let values = self.open.end(frame.call);
        let Some(length) = frame.duration(step.event) else {
            return;
        };
        let span = Span {
            length,
            call: Reverse(frame.call),
            start: frame.start,
            track: step.track(),
            function: frame.function,
        };
        let is_kept = self.offer(span);
        if !values.is_empty() {
            self.keep_values(span, is_kept, &values);
        }
    }

    fn abandon(&mut self, _: u64, frame: &Frame<()>) {
        self.open.abandon(frame.call);
    }

    fn stray(&mut self, _: Step<()>, _: Option<&Frame<()>>) {
        self.open.take_pending();
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        thread: Option<u32>,
        _: Option<&Frame<()>>,
        catalog: &Catalog,
    ) {
        self.open.note(annotation);
        if let Some(thread) = thread.filter(|_| annotation.kind.is_overhead) {
            self.offer(Span {
                length: annotation.length(),
                call: Reverse(u64::MAX),
                start: annotation.times.start,
                track: catalog.track(thread),
                function: overhead::identity(annotation.kind),
            });
        }
    }
}
