//! The table of functions.

use crate::args::Args;
use crate::column::{self, Column};
use crate::reading::Reading;
use crate::remarks;
use crate::report::Report;
use crate::screen::{Layout, Screen};
use crate::tiny::Funcfile;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io::{self, Write};
use trtools_analysis::{Input, Profile, Row};
use trtools_format::events::one_line;
use trtools_format::trace::Thread;

/// Rows and the names that they refer to.
pub struct Table {
    pub rows: Vec<Row>,
    pub reading: Reading,
    screen: Screen,
    sort: Column,
    /// How many rows `--top` dropped.
    left_out: usize,
    /// In a table for each thread, each track's thread under its latest name.
    threads: Option<FxHashMap<usize, Thread>>,
    advice: Option<Funcfile>,
}

impl Table {
    pub fn new(input: Input, args: &Args) -> Result<Self> {
        let (profile, reading) = Reading::new(input, Profile::new(args.per_thread))?;
        let named = reading.catalog.threads.iter();
        let threads = named.map(|known| (known.track(), known.thread.clone()));
        Ok(Self {
            rows: profile.into_rows(),
            threads: args.per_thread.then(|| threads.collect()),
            screen: args.screen(&reading.catalog),
            reading,
            sort: args.sort(),
            left_out: 0,
            advice: None,
        })
    }

    /// Sorts the rows, and keeps the first `top` of each thread.
    pub fn arrange(&mut self, top: Option<usize>) {
        self.advice = self.threads.is_none().then(|| Funcfile::new(self, None));
        let mut rows = std::mem::take(&mut self.rows);
        let tid = |row: &Row| self.thread(row).map(|thread| thread.tid);
        let name = |row: &Row| self.screen.name(self.name(row));
        rows.sort_by_cached_key(|row| (tid(row), Reverse(self.sort.of(row)), name(row)));
        let (mut current, mut count, all) = (None, 0, rows.len());
        rows.retain(|row| {
            count = if current.replace(tid(row)) == Some(tid(row)) {
                count + 1
            } else {
                1
            };
            count <= top.unwrap_or(usize::MAX)
        });
        (self.left_out, self.rows) = (all - rows.len(), rows);
    }

    pub fn name(&self, row: &Row) -> &str {
        self.reading.catalog.label(row.function)
    }

    fn is_cut_short(&self, row: &Row) -> bool {
        (self.reading.totals.turned_off()).contains_key(self.name(row))
    }

    fn has_cuts(&self) -> bool {
        !self.reading.totals.turned_off().is_empty()
    }

    fn thread(&self, row: &Row) -> Option<&Thread> {
        let threads = self.threads.as_ref()?;
        threads.get(&self.reading.catalog.track(row.slowest?.thread))
    }
}

impl Report for Table {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let names = self.rows.iter().map(|row| (0, self.name(row)));
        let layout = Layout::new(&self.screen, column::headings(self.sort), names);
        if self.threads.is_none() {
            layout.write_headings(out, "function")?;
        }
        let mut current = None;
        for row in &self.rows {
            if let Some(Thread { tid, name, .. }) = self.thread(row)
                && current != Some(tid)
            {
                let gap = current.replace(tid).map_or("", |_| "\n");
                writeln!(out, "{gap}# thread {tid} {}", one_line(name))?;
                layout.write_headings(out, "function")?;
            }
            let mut marks = column::marks(row);
            marks.extend(self.is_cut_short(row).then_some("  [cut short]"));
            layout.write_row(out, &column::cells(row), (0, self.name(row)), &marks)?;
        }
        layout.write_note(out)?;
        let remarks = remarks::on_rows(self.rows.iter(), &self.reading);
        self.screen.comments(out, &remarks)?;
        (self.advice.iter()).try_for_each(|advice| advice.write_advice(out, &self.screen))
    }

    fn layout(&self) -> (&'static str, Vec<&'static str>) {
        let mut columns = [&["name"][..], &column::KEYS].concat();
        columns.extend(self.threads.iter().flat_map(|_| ["tid", "thread"]));
        columns.extend(self.has_cuts().then_some("cut_short"));
        columns.extend(self.screen.is_short().then_some("full_name"));
        ("functions", columns)
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_> {
        Box::new(self.rows.iter().map(|row| {
            let mut values = vec![json!(self.screen.name(self.name(row)))];
            values.extend(column::values(row));
            if let Some(thread) = self.thread(row) {
                values.extend([json!(thread.tid), json!(one_line(&thread.name).trim_end())]);
            }
            values.extend(self.has_cuts().then(|| json!(self.is_cut_short(row))));
            values.extend(self.screen.is_short().then(|| json!(self.name(row))));
            values
        }))
    }

    fn summary(&self) -> Value {
        let mut summary = self.reading.summary();
        if self.left_out > 0 {
            summary["left_out"] = self.left_out.into();
        }
        summary
    }
}
