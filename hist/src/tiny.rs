//! The functions that cost most to trace and tell least.

use crate::table::{Column, Table};
use std::cmp::Reverse;
use std::io::{self, Write};
use trtools_analysis::{Readable, Row};
use trtools_format::events::KnownFunction;
use trtools_format::pattern::Pattern;

/// A function is tiny if its median is this many nanoseconds or less: a few times the hooks' cost.
const TINY: u64 = 200;
/// A function is hot if it has at least this many calls, and at least one in `HOT_SHARE` of all calls.
const HOT_CALLS: u64 = 1000;
const HOT_SHARE: u64 = 200;
/// How many are listed under the table.
const ADVISED: usize = 10;

/// A funcfile's lines that exclude them, the most called first, each with its share of calls.
pub struct Funcfile(Vec<(String, f64)>);

impl Funcfile {
    pub fn new(table: &Table, top: Option<usize>) -> Self {
        let calls = |row: &Row| row.calls();
        // The coarse clock reads most short calls as 0, and only their mean is right.
        let (measure, typical): (_, fn(&Row) -> Option<u64>) = match table.catalog.is_coarse {
            true => ("mean", |row| row.total.checked_div(row.durations.count())),
            false => ("median", |row| Column::Median.time_of(row)),
        };
        let all: u64 = table.rows.iter().map(calls).sum();
        let mut rows: Vec<&Row> = (table.rows.iter())
            .filter(|row| calls(row) >= HOT_CALLS.max(all / HOT_SHARE))
            .filter(|row| typical(row).is_some_and(|time| time <= TINY))
            .collect();
        rows.sort_by_key(|row| (Reverse(calls(row)), table.name(row)));
        let line = |row: &Row| {
            let name = pattern_for(&table.catalog.functions[row.function as usize]);
            let time = Readable(typical(row).unwrap_or(0));
            let text = format!("!{name:31} # {} calls, {measure} {time}", calls(row));
            (text, 100.0 * calls(row) as f64 / all as f64)
        };
        Self(
            rows.into_iter()
                .take(top.unwrap_or(usize::MAX))
                .map(line)
                .collect(),
        )
    }

    /// The first few lines, to go under the table.
    pub fn write_advice(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        write_lines(&self.0[..self.0.len().min(ADVISED)], out)
    }

    /// A whole funcfile.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "ALL")?;
        match self.0.is_empty() {
            true => writeln!(out, "# No function is both tiny and hot."),
            false => write_lines(&self.0, out),
        }
    }
}

fn write_lines(lines: &[(String, f64)], out: &mut dyn Write) -> io::Result<()> {
    let share: f64 = lines.iter().map(|(_, share)| share).sum();
    writeln!(
        out,
        "# These tiny functions make {share:.0}% of the calls. In a funcfile, this leaves them out:"
    )?;
    lines
        .iter()
        .try_for_each(|(line, _)| writeln!(out, "{line}"))
}

/// The label, unless a pattern would read it as something else.
fn pattern_for(known: &KnownFunction) -> String {
    let (name, source) = (&known.function.name, &known.function.source);
    let means_it = Pattern::parse(&known.label).is_ok_and(|pattern| pattern.matches(name, source));
    match known.label.as_str() {
        "ALL" => "/^ALL$/".to_owned(),
        _ if !means_it && name.starts_with("_Z") => trtools_format::events::one_line(name).into(),
        label => label.to_owned(),
    }
}
