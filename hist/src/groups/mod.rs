//! Tables that divide the calls of the chosen functions: by their caller, or by a value.

mod callers;
mod values;

pub use callers::by_caller;
pub use values::by_value;

use crate::args::Args;
use crate::column::{self, Column};
use crate::reading::Reading;
use crate::remarks;
use crate::report::Report;
use crate::screen::{Layout, Screen, cut_end};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io::{self, Write};
use trtools_analysis::{Frame, Row};
use trtools_format::events::{Event, Kind, one_line};

/// What divides the calls.
enum Key {
    Caller,
    /// The value with this label.
    Value(String),
}

/// The calls that have one caller or value.
struct Group {
    /// The caller's label, or the value as text has it.
    shown: String,
    /// The value without quotes. A caller has none, and nor has a row that stands for no one value.
    value: Option<String>,
    row: Row,
}

/// The finished table.
pub struct Groups {
    key: Key,
    title: String,
    groups: Vec<Group>,
    sort: Column,
    remarks: Vec<String>,
    summary: Value,
    screen: Screen,
}

/// Adds a call to a row, whose total already has `counted` of the call's time.
#[inline]
fn record<D>(row: &mut Row, frame: &Frame<D>, end: &Event, counted: u64) {
    if let Some(duration) = frame.duration(end) {
        row.total = row.total.saturating_add(duration.saturating_sub(counted));
        row.own = row.own.saturating_add(frame.own);
        row.durations.record(duration);
    } else {
        row.stalled += 1;
    }
    row.tails += u64::from(end.kind == Kind::Tail);
    row.unwinds += u64::from(end.kind == Kind::Unwind);
}

impl Groups {
    /// `calls` is how many calls the groups have between them.
    fn new(key: Key, mut groups: Vec<Group>, calls: u64, reading: &Reading, args: &Args) -> Self {
        let sort = args.sort();
        groups.retain(|group| group.row.calls() > 0);
        groups.sort_by_cached_key(|group| {
            let number = group.shown.parse::<i128>().ok();
            (
                Reverse(sort.of(&group.row)),
                number.is_none(),
                number,
                group.shown.clone(),
            )
        });
        let mut summary = reading.summary();
        summary["count"] = calls.into();
        let divider = match &key {
            Key::Caller => "caller",
            Key::Value(label) => label,
        };
        let title = format!("{}: {calls} calls, by {divider}", args.func.join(" "));
        groups.truncate(args.top.unwrap_or(usize::MAX));
        Self {
            key,
            title,
            remarks: remarks::on_rows(groups.iter().map(|it| &it.row), reading),
            groups,
            sort,
            summary,
            screen: args.screen(&reading.catalog),
        }
    }
}

impl Report for Groups {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.screen.comment(out, &one_line(&self.title))?;
        let names = self.groups.iter().map(|group| (0, &group.shown[..]));
        let layout = Layout::new(&self.screen, column::headings(self.sort), names);
        match &self.key {
            Key::Caller => layout.write_headings(out, "caller")?,
            Key::Value(label) => layout.write_headings(out, &one_line(label))?,
        }
        for Group { shown, row, .. } in &self.groups {
            let (cells, marks) = (column::cells(row), column::marks(row));
            match self.key {
                Key::Caller => layout.write_row(out, &cells, (0, shown), &marks)?,
                Key::Value(_) => layout.write_text_row(out, &cells, |room| {
                    cut_end(shown, room.saturating_sub(marks.len())) + &marks
                })?,
            }
        }
        layout.write_note(out)?;
        self.screen.comments(out, &self.remarks)
    }

    fn layout(&self) -> (&'static str, Vec<&'static str>) {
        match self.key {
            Key::Caller => ("callers", [&["name"][..], &column::KEYS].concat()),
            Key::Value(_) => (
                "groups",
                [&["value"][..], &column::KEYS, &["is_value"]].concat(),
            ),
        }
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_> {
        Box::new(self.groups.iter().map(|Group { shown, value, row }| {
            let (name, is_value) = match self.key {
                Key::Caller => (self.screen.name(shown), None),
                Key::Value(_) => (&value.as_ref().unwrap_or(shown)[..], Some(value.is_some())),
            };
            let figures = column::values(row).chain(is_value.map(Value::from));
            [json!(name)].into_iter().chain(figures).collect()
        }))
    }

    fn summary(&self) -> Value {
        self.summary.clone()
    }
}
