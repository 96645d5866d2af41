//! The longest calls of a trace, for the timeline.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use trtools_analysis::{Frame, Observer, Step};

const KEPT: usize = 4000;

/// A call on the timeline. The order is by length.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub length: u64,
    /// Of a caller and a callee that are as long, this ranks the caller higher.
    pub call: Reverse<u64>,
    pub start: u64,
    pub track: usize,
    pub function: u32,
}

/// Keeps the longest calls that ended.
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
}

impl Observer for Longest {
    type Data = ();
    type State = ();

    fn begin(&mut self, _: Step<()>, _: Option<&Frame<()>>) {}

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<()>) {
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
        if self.spans.len() < KEPT {
            self.spans.push(Reverse(span));
        } else if let Some(mut shortest) = self.spans.peek_mut()
            && shortest.0 < span
        {
            shortest.0 = span;
        }
    }
}
