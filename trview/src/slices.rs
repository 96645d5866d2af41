//! Calls as slices that nest on each thread, which is what timeline viewers need.
//!
//! A coroutine's slices close when it is suspended, and open again when it is
//! resumed. A call whose end is missing closes with the trace, or at a loss.

use crate::values::{CallValues, by_label};
use anyhow::Result;
use std::io::Write;
use trtools_analysis::{Frame, Input, Observer, Step};
use trtools_format::annotation::{Annotation, Scope};
use trtools_format::events::{Catalog, Kind};
use trtools_format::trace::Thread;
use trtools_format::values::pairs;

/// Perfetto pairs the ends of slices wrongly once 512 are open. One level is kept for instants and intervals.
const MAX_LEVELS: u32 = 511;

/// The detail that says how a call ended, unless it simply returned.
const ENDED: &str = "ended";

/// One viewer's format. Each method appends to `out`.
pub trait Encoder {
    /// A larger file is unlikely to open in the viewer.
    const VIEWER_LIMIT: u64;
    /// What the file begins with.
    const HEADER: &[u8];
    /// What it ends with.
    const FOOTER: &[u8];

    /// Names a track, before its first slice and whenever its thread is renamed.
    fn thread(&mut self, out: &mut Vec<u8>, track: usize, thread: &Thread);
    fn open(
        &mut self,
        out: &mut Vec<u8>,
        at: At,
        function: u32,
        details: &[Detail],
        catalog: &Catalog,
    );
    fn close(&mut self, out: &mut Vec<u8>, at: At, function: u32, details: &[Detail]);
    /// A whole slice that is no call, and has none inside it.
    fn interval(&mut self, out: &mut Vec<u8>, at: At, length: u64, name: &str);
    fn instant(&mut self, out: &mut Vec<u8>, at: At, text: &str);
}

/// A name and a value that the viewer shows when a slice is selected.
pub type Detail<'a> = (&'a str, &'a str);

fn details(values: &[(String, String)]) -> impl Iterator<Item = Detail<'_>> {
    values.iter().map(|(label, value)| (&**label, &**value))
}

/// A time on a track.
#[derive(Clone, Copy)]
pub struct At {
    pub time: u64,
    pub track: usize,
}

/// Writes the whole file, as the events come.
pub fn export<E: Encoder>(input: Input, encoder: E, out: &mut impl Write) -> Result<()> {
    let mut stacks = input.stacks(Slices {
        encoder,
        bytes: E::HEADER.to_vec(),
        named: Vec::new(),
        values: CallValues::default(),
        too_deep: false,
    });
    let mut size = 0;
    let catalog = input.read_annotated(|events, annotations, catalog| {
        stacks.feed_annotated(events, annotations, catalog);
        let bytes = &mut stacks.observer.bytes;
        size += bytes.len() as u64;
        out.write_all(bytes)?;
        bytes.clear();
        Ok(())
    })?;
    stacks.finish(&catalog).report();
    out.write_all(&stacks.observer.bytes)?;
    out.write_all(E::FOOTER)?;
    if stacks.observer.too_deep {
        trtools_cli::warn(format_args!(
            "calls over {MAX_LEVELS} deep are left out, since viewers cannot show them"
        ));
    }
    if size > E::VIEWER_LIMIT {
        trtools_cli::warn(format_args!(
            "at {} MB, the file may be too large for a browser; \
             cut it down with --slower, --func, --since or --until",
            size / 1_000_000
        ));
    }
    Ok(())
}

struct Slices<E> {
    encoder: E,
    bytes: Vec<u8>,
    /// For each track, the thread that it was last named after.
    named: Vec<Option<u32>>,
    values: CallValues,
    too_deep: bool,
}

impl<E: Encoder> Slices<E> {
    #[inline(always)]
    fn name_track(&mut self, thread: u32, catalog: &Catalog) {
        let track = catalog.track(thread);
        self.named.resize(catalog.threads.len(), None);
        if self.named[track].replace(thread) != Some(thread) {
            (self.encoder).thread(&mut self.bytes, track, catalog.thread(thread));
        }
    }

    /// Opens a slice of a call, with that call's arguments.
    #[inline(always)]
    fn open_call(&mut self, step: Step<u32>, function: u32, call: u64) {
        if self.values.is_empty() {
            return self.open(step, function, &[]);
        }
        let arguments = by_label(self.values.arguments(call), &[ENDED]);
        self.open(step, function, &Vec::from_iter(details(&arguments)));
    }

    /// Where a step's event goes. Its track is named first, if the event is that thread's own.
    fn place(&mut self, step: &Step<u32>) -> At {
        let thread = step.event.thread;
        if step.catalog.track(thread) == step.track() {
            self.name_track(thread, step.catalog);
        }
        At {
            time: step.event.time,
            track: step.track(),
        }
    }

    fn open(&mut self, step: Step<u32>, function: u32, details: &[Detail]) {
        *step.state += 1;
        if *step.state <= MAX_LEVELS {
            let at = self.place(&step);
            self.encoder
                .open(&mut self.bytes, at, function, details, step.catalog);
        } else {
            self.too_deep = true;
        }
    }

    fn close(&mut self, step: Step<u32>, function: u32, details: &[Detail]) {
        *step.state -= 1;
        if *step.state < MAX_LEVELS {
            let at = self.place(&step);
            self.encoder.close(&mut self.bytes, at, function, details);
        }
    }
}

impl<E: Encoder> Observer for Slices<E> {
    type Data = ();
    /// How many calls are open.
    type State = u32;
    const RESUMED_CALLS: usize = MAX_LEVELS as usize + 1;

    fn begin(&mut self, step: Step<u32>, _: Option<&Frame<()>>) {
        let function = step.catalog.identity(step.event.function);
        let call = step.event.call;
        self.values.begin(call);
        self.open_call(step, function, call);
    }

    fn end(&mut self, step: Step<u32>, frame: &Frame<()>) {
        let how = match (step.event.kind, frame.duration(step.event)) {
            (_, None) => Some("untimed, as the clock had stalled"),
            (Kind::Exit, _) => None,
            (kind, _) => Some(kind.word()),
        };
        let ended = how.map(|how| (ENDED, how));
        if self.values.is_empty() {
            return self.close(step, frame.function, ended.as_slice());
        }
        // Viewers merge the details of a slice's two ends, so labels must differ across both.
        let arguments = pairs(self.values.arguments(frame.call)).count();
        let all = by_label(&self.values.end(frame.call), &[ENDED]);
        let results = ended.into_iter().chain(details(&all).skip(arguments));
        self.close(step, frame.function, &Vec::from_iter(results));
    }

    fn suspend(&mut self, step: Step<u32>, frame: &mut Frame<()>) {
        self.close(step, frame.function, &[(ENDED, "unfinished")]);
    }

    fn resume(&mut self, step: Step<u32>, frame: &mut Frame<()>) {
        self.open_call(step, frame.function, frame.call);
    }

    fn abandon(&mut self, _: u64, frame: &Frame<()>) {
        self.values.abandon(frame.call);
    }

    fn stray(&mut self, step: Step<u32>, _: Option<&Frame<()>>) {
        let (at, event) = (self.place(&step), step.event);
        let text = match (event.kind, event.call) {
            (Kind::Lost, 0) => "recording paused".to_owned(),
            (Kind::Lost, count) => format!("{count} events lost"),
            (kind, _) => format!("{} {}", kind.word(), step.catalog.label(event.function)),
        };
        let text = match self.values.take_pending() {
            values if values.is_empty() => text,
            values => format!("{text} {values}"),
        };
        self.encoder.instant(&mut self.bytes, at, &text);
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        thread: Option<u32>,
        _: Option<&Frame<()>>,
        catalog: &Catalog,
    ) {
        if self.values.note(annotation) {
            return;
        }
        // What concerns no one thread is drawn on the first.
        let first = (annotation.tid.is_none() && !catalog.threads.is_empty()).then_some(0);
        let (Some(title), Some(thread)) = (annotation.kind.title, thread.or(first)) else {
            return;
        };
        let (time, track) = (annotation.times.start, catalog.track(thread));
        if self.named.get(track).is_none_or(Option::is_none) {
            self.name_track(thread, catalog);
        }
        let (out, at) = (&mut self.bytes, At { time, track });
        if annotation.kind.scope == Scope::OneThread {
            self.encoder.interval(out, at, annotation.length(), title);
        } else {
            let text = format!("{title} {}", annotation.text);
            self.encoder.instant(out, at, text.trim_end());
        }
    }
}
