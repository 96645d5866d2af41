//! `--func`: the calls of some functions, and all under them.

use crate::{Frame, Observer, Step};
use trtools_format::events::{Event, Kind};
use trtools_format::pattern::Matcher;

pub(super) struct Under {
    pub matcher: Matcher,
    pub kept: Vec<Event>,
    levels: u32,
}

impl Under {
    pub fn new(matcher: Matcher, levels: Option<u32>) -> Self {
        Self {
            matcher,
            kept: Vec::new(),
            levels: levels.unwrap_or(u32::MAX),
        }
    }
}

impl Observer for Under {
    /// How many levels are kept, from this call down.
    type Data = u32;
    type State = ();
    const RESUMED_CALLS: usize = 16;

    fn begin(&mut self, step: Step<()>, parent: Option<&Frame<u32>>) -> u32 {
        let levels = match self.matcher.matches(step.event.function, step.catalog) {
            true => self.levels,
            false => parent.map_or(0, |parent| parent.data.saturating_sub(1)),
        };
        if levels > 0 {
            self.kept.push(*step.event);
        }
        levels
    }

    fn end(&mut self, step: Step<()>, frame: &Frame<u32>) {
        if frame.data > 0 {
            self.kept.push(*step.event);
        }
    }

    fn stray(&mut self, step: Step<()>, _: Option<&Frame<u32>>) {
        let event = step.event;
        if event.kind == Kind::Lost || self.matcher.matches(event.function, step.catalog) {
            self.kept.push(*event);
        }
    }
}
