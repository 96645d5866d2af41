//! `--hide`: drops some functions' calls, and keeps the calls under them.

use crate::{Frame, Observer, Step};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use trtools_format::annotation::{Annotation, Destination};
use trtools_format::events::{Catalog, Event, Kind};
use trtools_format::pattern::Matcher;
use trtools_format::trace::Origin;

pub(super) struct Hide {
    pub matcher: Matcher,
    pub kept: Vec<Event>,
    /// The switches of stacks, each changed so that it leads to a call that is kept.
    pub switches: Vec<Annotation>,
    /// The tracks that are in a coroutine.
    switched: FxHashSet<usize>,
}

/// What is kept with each call.
#[derive(Clone, Copy, Default)]
pub(super) struct Cover {
    is_hidden: bool,
    is_in_coroutine: bool,
    depth: u32,
    /// How many of the calls that its depth counts are hidden.
    hidden_callers: u32,
    /// The number of the innermost kept call on its stack, itself included; or 0.
    shown: u64,
}

impl Cover {
    /// How many levels an event at `depth` inside this call moves up.
    fn lift(self, depth: u32) -> u32 {
        match depth > self.depth {
            true => self.hidden_callers + u32::from(self.is_hidden),
            false => 0,
        }
    }
}

impl Hide {
    pub fn new(matcher: Matcher) -> Self {
        Self {
            matcher,
            kept: Vec::new(),
            switches: Vec::new(),
            switched: FxHashSet::default(),
        }
    }

    /// Warns of each pattern of `--func` whose functions are all hidden.
    pub fn warn_if_hidden(&mut self, patterns: &[String], catalog: &Catalog, origin: &Arc<Origin>) {
        for pattern in patterns
            .iter()
            .filter(|it| !it.trim_start().starts_with('!'))
        {
            let Ok(mut wanted) = Matcher::with_origin(std::slice::from_ref(pattern), origin) else {
                continue;
            };
            let functions = 0..catalog.functions.len() as u32;
            let mut chosen = functions
                .filter(|&it| wanted.matches(it, catalog))
                .peekable();
            if chosen.peek().is_some() && chosen.all(|it| self.matcher.matches(it, catalog)) {
                trtools_cli::warn(format_args!(
                    "--hide drops `{pattern}` itself; add --hide '!{pattern}' to keep it"
                ));
            }
        }
    }

    fn keep(&mut self, event: &Event, lift: u32) {
        let depth = event.depth.saturating_sub(lift);
        self.kept.push(Event { depth, ..*event });
    }
}

impl Observer for Hide {
    type Data = Cover;
    type State = ();
    const RESUMED_CALLS: usize = 16;

    fn begin(&mut self, step: Step<()>, parent: Option<&Frame<Cover>>) -> Cover {
        let (event, outer) = (step.event, parent.map_or(Cover::default(), |it| it.data));
        let is_base = !outer.is_in_coroutine && self.switched.contains(&step.track());
        let mut cover = Cover {
            is_hidden: self.matcher.matches(event.function, step.catalog),
            is_in_coroutine: is_base || outer.is_in_coroutine,
            depth: event.depth,
            hidden_callers: outer.lift(event.depth),
            shown: if is_base { 0 } else { outer.shown },
        };
        if !cover.is_hidden {
            cover.shown = event.call;
            self.keep(event, cover.hidden_callers);
        }
        cover
    }

    fn end(&mut self, step: Step<()>, frame: &Frame<Cover>) {
        if !frame.data.is_hidden {
            self.keep(step.event, frame.data.hidden_callers);
        }
    }

    fn stray(&mut self, step: Step<()>, parent: Option<&Frame<Cover>>) {
        let event = step.event;
        if event.kind == Kind::Lost {
            self.switched.remove(&step.track());
            self.keep(event, 0);
        } else if !self.matcher.matches(event.function, step.catalog) {
            self.keep(event, parent.map_or(0, |it| it.data.lift(event.depth)));
        }
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        thread: Option<u32>,
        innermost: Option<&Frame<Cover>>,
        catalog: &Catalog,
    ) {
        if !annotation.kind.changes_stack {
            return;
        }
        let mut switch = annotation.clone();
        if let Some(track) = thread.map(|thread| catalog.track(thread)) {
            match switch.destination {
                Destination::Own => self.switched.remove(&track),
                _ => self.switched.insert(track),
            };
        }
        if let Some(frame) = innermost.filter(|it| switch.destination == Destination::Call(it.call))
        {
            switch.destination = match frame.data.shown {
                0 => Destination::New,
                call => Destination::Call(call),
            };
        }
        self.switches.push(switch);
    }
}

/// Points to `--hide` if an exclusion among the patterns of `--func` seems meant to drop callees.
pub fn advise_hiding(patterns: &[String], catalog: &Catalog, origin: &Arc<Origin>) {
    let exclusion = |pattern: &String| Some(pattern.trim_start().strip_prefix('!')?.to_owned());
    let inclusions = Vec::from_iter(
        patterns
            .iter()
            .filter(|it| exclusion(it).is_none())
            .cloned(),
    );
    let Ok(mut included) = Matcher::with_origin(&inclusions, origin) else {
        return;
    };
    for pattern in patterns.iter().filter_map(exclusion) {
        let Ok(mut excluded) = Matcher::with_origin(std::slice::from_ref(&pattern), origin) else {
            continue;
        };
        let is_in_vain = |function| {
            excluded.matches(function, catalog)
                && (inclusions.is_empty() || !included.matches(function, catalog))
        };
        if (0..catalog.functions.len() as u32).any(is_in_vain) {
            trtools_cli::note(format_args!(
                "--func '!{pattern}' drops nothing under the chosen calls; --hide '{pattern}' does"
            ));
        }
    }
}
