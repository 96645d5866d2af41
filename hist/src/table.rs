//! The table of functions.

use crate::remarks;
use crate::report::{Report, micros, with_totals};
use crate::tiny::Funcfile;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io::{self, Write};
use trtools_analysis::{Gaps, Readable, Row, Totals};
use trtools_format::events::{Catalog, one_line};
use trtools_format::trace::Thread;

/// A column to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Column {
    Calls,
    Total,
    #[value(name = "self")]
    Own,
    Min,
    #[value(alias = "p50")]
    Median,
    P99,
    Max,
    #[value(alias = "function")]
    Name,
}

impl Column {
    const TIMES: [Self; 6] = [
        Self::Total,
        Self::Own,
        Self::Min,
        Self::Median,
        Self::P99,
        Self::Max,
    ];

    /// The column's number in a row; names have none.
    pub fn of(self, row: &Row) -> u64 {
        match self {
            Self::Calls => row.calls(),
            Self::Total => row.total,
            Self::Own => row.own,
            Self::Min => row.durations.min(),
            Self::Median => row.durations.median(),
            Self::P99 => row.durations.percentile(99),
            Self::Max => row.durations.max(),
            Self::Name => 0,
        }
    }

    /// A time column's value, unless no call of the row has a duration.
    pub fn time_of(self, row: &Row) -> Option<u64> {
        (row.durations.count() > 0 || row.stalled == 0).then(|| self.of(row))
    }
}

/// Rows and the names that they refer to.
pub struct Table {
    pub rows: Vec<Row>,
    pub catalog: Catalog,
    pub gaps: Gaps,
    pub totals: Totals,
    /// In a table for each thread, each track's thread under its latest name.
    threads: Option<FxHashMap<usize, Thread>>,
    advice: Option<Funcfile>,
}

impl Table {
    pub fn new(
        rows: Vec<Row>,
        catalog: Catalog,
        gaps: Gaps,
        totals: Totals,
        per_thread: bool,
    ) -> Self {
        let named = catalog.threads.iter();
        let threads = named.map(|known| (known.track(), known.thread.clone()));
        Self {
            rows,
            threads: per_thread.then(|| threads.collect()),
            catalog,
            gaps,
            totals,
            advice: None,
        }
    }

    /// Sorts the rows, and keeps the first `top` of each thread.
    pub fn arrange(&mut self, sort: Column, top: Option<usize>) {
        self.advice = self.threads.is_none().then(|| Funcfile::new(self, None));
        let mut rows = std::mem::take(&mut self.rows);
        let tid = |row: &Row| self.thread(row).map(|thread| thread.tid);
        rows.sort_by_cached_key(|row| (tid(row), Reverse(sort.of(row)), self.name(row)));
        let (mut current, mut count) = (None, 0);
        rows.retain(|row| {
            count = if current.replace(tid(row)) == Some(tid(row)) {
                count + 1
            } else {
                1
            };
            count <= top.unwrap_or(usize::MAX)
        });
        self.rows = rows;
    }

    pub fn name(&self, row: &Row) -> &str {
        self.catalog.label(row.function)
    }

    fn is_cut_short(&self, row: &Row) -> bool {
        self.totals.turned_off().contains_key(self.name(row))
    }

    fn thread(&self, row: &Row) -> Option<&Thread> {
        self.threads
            .as_ref()?
            .get(&self.catalog.track(row.slowest?.thread))
    }
}

impl Report for Table {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        const HEADINGS: &str =
            "#     calls    total     self      min   median      p99      max  function";
        if self.threads.is_none() {
            writeln!(out, "{HEADINGS}")?;
        }
        let mut current = None;
        for row in &self.rows {
            if let Some(Thread { tid, name, .. }) = self.thread(row)
                && current != Some(tid)
            {
                let gap = if current.replace(tid).is_some() {
                    "\n"
                } else {
                    ""
                };
                writeln!(out, "{gap}# thread {tid} {}\n{HEADINGS}", one_line(name))?;
            }
            write!(out, "{:11}", row.calls())?;
            for column in Column::TIMES {
                match column.time_of(row) {
                    Some(time) => write!(out, " {:>8}", Readable(time))?,
                    None => write!(out, " {:>8}", "-")?,
                }
            }
            let tail = if row.tails > 0 { "  [tail]" } else { "" };
            let unwind = if row.unwinds > 0 { "  [unwind]" } else { "" };
            let stalled = if row.stalled > 0 { "  [stalled]" } else { "" };
            let cut = if self.is_cut_short(row) {
                "  [cut short]"
            } else {
                ""
            };
            writeln!(out, "  {}{tail}{unwind}{stalled}{cut}", self.name(row))?;
        }
        let sum = |count: fn(&Row) -> u64| self.rows.iter().map(count).sum();
        let cuts = remarks::on_cuts(sum(|row| row.tails), sum(|row| row.unwinds));
        let clock = remarks::on_clock(&self.catalog, sum(|row| row.stalled), "calls");
        let off = remarks::on_turned_off(self.totals.turned_off().len());
        for remark in cuts
            .into_iter()
            .chain(clock)
            .chain(off)
            .chain(self.totals.remarks())
        {
            writeln!(out, "# {remark}")?;
        }
        self.advice
            .iter()
            .try_for_each(|advice| advice.write_advice(out))
    }

    fn layout(&self) -> (&'static str, Vec<&'static str>) {
        let mut columns = vec![
            "name", "calls", "total_us", "self_us", "min_us", "p50_us", "p99_us", "max_us", "tail",
            "unwind", "stalled",
        ];
        columns.extend(self.threads.iter().flat_map(|_| ["tid", "thread"]));
        columns.extend((!self.totals.turned_off().is_empty()).then_some("cut_short"));
        ("functions", columns)
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_> {
        Box::new(self.rows.iter().map(|row| {
            let mut values = vec![json!(self.name(row)), json!(row.calls())];
            values.extend(
                Column::TIMES.map(|column| column.time_of(row).map_or(Value::Null, micros)),
            );
            values.extend([json!(row.tails), json!(row.unwinds), json!(row.stalled)]);
            if let Some(thread) = self.thread(row) {
                values.extend([json!(thread.tid), json!(one_line(&thread.name).trim_end())]);
            }
            if !self.totals.turned_off().is_empty() {
                values.push(json!(self.is_cut_short(row)));
            }
            values
        }))
    }

    fn summary(&self) -> Value {
        let counts = json!({"unpaired": self.gaps.unpaired(), "lost": self.gaps.lost});
        with_totals(counts, &self.totals)
    }
}
