//! The longest calls of a trace, for the timeline.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use trtools_analysis::{Frame, Observer, Step, overhead};
use trtools_format::annotation::Annotation;
use trtools_format::events::Catalog;

const KEPT: usize = 4000;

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
}

impl Longest {
    /// The longest first.
    pub fn into_spans(self) -> Vec<Span> {
        self.spans
            .into_sorted_vec()
            .into_iter()
            .map(|span| span.0)
            .collect()
    }

    #[inline]
    fn offer(&mut self, span: Span) {
        if self.spans.len() < KEPT {
            self.spans.push(Reverse(span));
        } else if let Some(mut shortest) = self.spans.peek_mut()
            && shortest.0 < span
        {
            shortest.0 = span;
        }
    }
}

impl Observer for Longest {
    type Data = ();
    type State = ();
    const RESUMED_CALLS: usize = 16;

    fn begin(&mut self, _: Step<()>, _: Option<&Frame<()>>) {}

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<()>) {
        let Some(length) = frame.duration(step.event) else {
            return;
        };
        self.offer(Span {
            length,
            call: Reverse(frame.call),
            start: frame.start,
            track: step.track(),
            function: frame.function,
        });
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        thread: Option<u32>,
        _: Option<&Frame<()>>,
        catalog: &Catalog,
    ) {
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
