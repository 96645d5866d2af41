//! Collects calls into columns.

use crate::values::{CallValues, by_label};
use parquet::data_type::ByteArray;
use trtools_analysis::{Frame, Observer, Step};
use trtools_format::annotation::Annotation;
use trtools_format::events::{Catalog, Kind};
use trtools_format::trace::WallClock;

/// Smaller groups would save little memory, since the description of each is kept to the end.
const GROUP_ROWS: usize = 1 << 18;
const GROUP_VALUE_BYTES: usize = 16 << 20;
/// In [`Rows::ending`], in place of a [`Kind`].
pub const UNFINISHED: u32 = Kind::ALL.len() as u32;

/// A column that may have nulls, as Parquet takes it.
#[derive(Default)]
pub struct Optional<T> {
    pub present: Vec<T>,
    /// For each row, 1 if it has a value.
    pub levels: Vec<i16>,
}

impl<T> Optional<T> {
    #[inline(always)]
    fn push(&mut self, value: Option<T>) {
        self.levels.push(value.is_some().into());
        self.present.extend(value);
    }

    fn clear(&mut self) {
        self.present.clear();
        self.levels.clear();
    }
}

/// One group of rows. Threads and functions are indexes into the catalog.
#[derive(Default)]
pub struct Rows {
    pub thread: Vec<u32>,
    pub call: Vec<i64>,
    pub parent: Optional<i64>,
    pub depth: Vec<i64>,
    pub function: Vec<u32>,
    pub start: Vec<i64>,
    pub duration: Optional<i64>,
    pub own: Optional<i64>,
    pub ending: Vec<u32>,
    pub values: Optional<ByteArray>,
    value_bytes: usize,
}

impl Rows {
    pub fn is_full(&self) -> bool {
        self.call.len() >= GROUP_ROWS || self.value_bytes >= GROUP_VALUE_BYTES
    }

    /// Keeps the memory for the next group.
    pub fn clear(&mut self) {
        [&mut self.thread, &mut self.function, &mut self.ending]
            .into_iter()
            .for_each(Vec::clear);
        [&mut self.call, &mut self.depth, &mut self.start]
            .into_iter()
            .for_each(Vec::clear);
        [&mut self.parent, &mut self.duration, &mut self.own]
            .into_iter()
            .for_each(Optional::clear);
        self.values.clear();
        self.value_bytes = 0;
    }
}

/// Adds a row when a call ends, or when it is known to have no end.
pub struct Calls<'a> {
    pub rows: Rows,
    clock: &'a WallClock,
    values: CallValues,
}

/// What a call's first event said.
pub struct Beginning {
    /// 0 if it has no traced caller.
    parent: u64,
    thread: u32,
    /// Unlike a frame's, this tells namesakes in two modules apart.
    function: u32,
    depth: u32,
}

impl<'a> Calls<'a> {
    pub fn new(clock: &'a WallClock) -> Self {
        Self {
            rows: Rows::default(),
            clock,
            values: CallValues::default(),
        }
    }

    #[inline(always)]
    fn add(&mut self, frame: &Frame<Beginning>, duration: Option<u64>, ending: u32, values: &str) {
        let (rows, first) = (&mut self.rows, &frame.data);
        rows.thread.push(first.thread);
        rows.call.push(frame.call as i64);
        (rows.parent).push((first.parent != 0).then_some(first.parent as i64));
        rows.depth.push(first.depth.into());
        rows.function.push(first.function);
        rows.start.push(self.clock.unix_ns(frame.start) as i64);
        rows.duration.push(duration.map(|it| it as i64));
        rows.own.push(duration.map(|_| frame.own as i64));
        rows.ending.push(ending);
        rows.values
            .push((!values.is_empty()).then(|| as_json(values)));
        rows.value_bytes += values.len();
    }
}

#[cold]
fn as_json(values: &str) -> ByteArray {
    let object = serde_json::Value::from_iter(by_label(values, &[]));
    object.to_string().into_bytes().into()
}

impl Observer for Calls<'_> {
    type Data = Beginning;
    type State = ();
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<()>, parent: Option<&Frame<Beginning>>) -> Beginning {
        let event = step.event;
        self.values.begin(event.call);
        Beginning {
            parent: parent.map_or(0, |parent| parent.call),
            thread: event.thread,
            function: event.function,
            depth: event.depth,
        }
    }

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<Beginning>) {
        let values = self.values.end(frame.call);
        self.add(
            frame,
            frame.duration(step.event),
            step.event.kind as u32,
            &values,
        );
    }

    fn abandon(&mut self, _: u64, frame: &Frame<Beginning>) {
        let values = self.values.abandon(frame.call);
        self.add(frame, None, UNFINISHED, &values);
    }

    fn stray(&mut self, _: Step<()>, _: Option<&Frame<Beginning>>) {
        self.values.take_pending();
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        _: Option<u32>,
        _: Option<&Frame<Beginning>>,
        _: &Catalog,
    ) {
        self.values.note(annotation);
    }
}
