//! A recording with the user's filters, which the viewer and the report read many times.

use crate::args::Args;
use anyhow::{Result, bail};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use trtools_analysis::{Filter, Input, Locator, ShortNames, ViewFlags};
use trtools_format::annotation::Placed;
use trtools_format::events::{Catalog, Event};
use trtools_format::trace::{Index, Recording, Start};

pub struct Trace {
    pub index: Index,
    pub title: String,
    pub args: Arc<Args>,
    short_names: OnceLock<ShortNames>,
    locator: Mutex<Locator>,
}

/// Work that someone else can watch, and call off.
#[derive(Default)]
pub struct Task {
    thousandths: AtomicU32,
    pub is_cancelled: AtomicBool,
}

impl Task {
    pub fn advance(&self, done: u64, of: u64) {
        let share = done.min(of) as f64 / of.max(1) as f64;
        self.thousandths.store((1000.0 * share) as u32, Relaxed);
    }

    pub fn progress(&self) -> f64 {
        f64::from(self.thousandths.load(Relaxed)) / 1000.0
    }
}

/// Some events, and the annotations among them.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub events: &'a [Event],
    pub annotations: &'a [Placed],
}

impl Batch<'_> {
    /// Calls `each` with the part before `time`, and then if it has later events, with the rest and `true`.
    pub fn split_at<E>(
        self,
        time: u64,
        mut each: impl FnMut(Batch, bool) -> Result<(), E>,
    ) -> Result<(), E> {
        let cut = self.events.partition_point(|event| event.time < time);
        if cut == self.events.len() {
            return each(self, false);
        }
        let count = self.annotations.partition_point(|it| it.index < cut);
        let (events, annotations) = (&self.events[..cut], &self.annotations[..count]);
        each(
            Batch {
                events,
                annotations,
            },
            false,
        )?;
        let mut later = self.annotations[count..].to_vec();
        later.iter_mut().for_each(|it| it.index -= cut);
        let (events, annotations) = (&self.events[cut..], &later[..]);
        each(
            Batch {
                events,
                annotations,
            },
            true,
        )
    }
}

/// Ends a pass early, and is no failure.
#[derive(Debug)]
struct Enough;

impl std::fmt::Display for Enough {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("enough has been read")
    }
}

/// What a recording is called, by the first path that named it.
pub fn title_of(paths: &[PathBuf]) -> String {
    let name = paths[0].file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

impl Trace {
    pub fn new(recording: Recording, title: String, args: Arc<Args>, task: &Task) -> Result<Self> {
        let bytes = recording.bytes();
        let index = Index::new(recording, args.mangled, |done| task.advance(done, bytes))?;
        let (origin, written) = (index.origin.clone(), index.recording().written());
        Ok(Self {
            locator: Mutex::new(Locator::new(&args.debug_dir, origin, written).quiet()),
            index,
            title,
            args,
            short_names: OnceLock::new(),
        })
    }

    pub fn catalog(&self) -> &Catalog {
        self.index.catalog()
    }

    /// A name for a label that is brief, and that no other function has.
    pub fn short_name<'a>(&'a self, label: &'a str) -> &'a str {
        let labels = self.catalog().functions.iter().map(|known| &known.label);
        (self.short_names.get_or_init(|| ShortNames::new(labels))).get(label)
    }

    /// The `file:line` at which a function is defined, if its debug information says.
    pub fn place(&self, function: u32) -> Option<String> {
        let function = &self.catalog().functions[function as usize].function;
        let mut locator = self.locator.lock().unwrap_or_else(PoisonError::into_inner);
        locator.locate(function)
    }

    /// The input for the first pass, which warns the user of what it finds.
    pub fn first_input(&self) -> Result<Input> {
        Input::indexed(&self.index, self.args.filter()?, Start::At(0))
    }

    /// The input for a later pass.
    pub fn input(&self, start: Start) -> Result<Input> {
        let view = ViewFlags {
            strict: false,
            ..self.args.view.clone()
        };
        let filter = Filter::with_view(&self.args.scope, &view, &self.args.calls)?;
        Ok(Input::indexed(&self.index, filter, start)?.again())
    }

    /// Gives `sink` batches until it breaks. The work is expected to go on from `start` to the time `until`.
    pub fn read(
        mut input: Input,
        (start, until): (Start, u64),
        task: &Task,
        mut sink: impl FnMut(Batch, &Catalog) -> ControlFlow<()>,
    ) -> Result<()> {
        let since = if let Start::At(time) = start { time } else { 0 };
        input.progress.hide();
        let outcome = input.read_annotated(|events, annotations, catalog| {
            if task.is_cancelled.load(Relaxed) {
                bail!("it was called off");
            }
            if let Some(last) = events.last() {
                task.advance(last.time.saturating_sub(since), until.saturating_sub(since));
            }
            match sink(
                Batch {
                    events,
                    annotations,
                },
                catalog,
            ) {
                ControlFlow::Continue(()) => Ok(()),
                ControlFlow::Break(()) => bail!(Enough),
            }
        });
        match outcome {
            Err(error) if !error.is::<Enough>() => Err(error),
            _ => Ok(()),
        }
    }
}
