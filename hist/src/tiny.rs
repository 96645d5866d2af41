//! The functions that cost most to trace and tell least.

use crate::column::Column;
use crate::screen::{Screen, length};
use crate::table::Table;
use std::cmp::Reverse;
use std::io::{self, Write};
use trtools_analysis::{Readable, Row};
use trtools_format::demangle::short_name;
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
pub struct Funcfile(Vec<Line>);

struct Line {
    pattern: String,
    /// A shorter pattern, which leaves out the function's overloads and instances too.
    brief: String,
    comment: String,
    share: f64,
}

impl Funcfile {
    pub fn new(table: &Table, top: Option<usize>) -> Self {
        let calls = |row: &Row| row.calls();
        // The coarse clock reads most short calls as 0, and only their mean is right.
        let (measure, typical): (_, fn(&Row) -> Option<u64>) = match table.reading.catalog.is_coarse
        {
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
            let known = &table.reading.catalog.functions[row.function as usize];
            let time = Readable(typical(row).unwrap_or(0));
            let brief =
                Some(short_name(&known.label)).filter(|it| *it != known.label && means(it, known));
            Line {
                pattern: pattern_for(known),
                brief: brief.unwrap_or_else(|| pattern_for(known)),
                comment: format!("{} calls, {measure} {time}", calls(row)),
                share: 100.0 * calls(row) as f64 / all as f64,
            }
        };
        Self(
            rows.into_iter()
                .take(top.unwrap_or(usize::MAX))
                .map(line)
                .collect(),
        )
    }

    /// The first few lines, to go under the table.
    pub fn write_advice(&self, out: &mut dyn Write, screen: &Screen) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        let lines = &self.0[..self.0.len().min(ADVISED)];
        screen.comment(out, &heading(lines))?;
        let width = screen.width().unwrap_or(usize::MAX);
        for line in lines {
            let fits = length(&line.text(&line.pattern)) <= width;
            let pattern = if fits && !screen.is_short() {
                &line.pattern
            } else {
                &line.brief
            };
            writeln!(out, "{}", line.text(pattern))?;
        }
        Ok(())
    }

    /// A whole funcfile.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "ALL")?;
        match self.0.is_empty() {
            true => writeln!(out, "# No function is both tiny and hot."),
            false => writeln!(out, "# {}", heading(&self.0)),
        }?;
        (self.0.iter()).try_for_each(|line| writeln!(out, "{}", line.text(&line.pattern)))
    }
}

impl Line {
    fn text(&self, pattern: &str) -> String {
        format!("!{pattern:31} # {}", self.comment)
    }
}

fn heading(lines: &[Line]) -> String {
    let share: f64 = lines.iter().map(|line| line.share).sum();
    format!(
        "These tiny functions make {share:.0}% of the calls. In a funcfile, this leaves them out:"
    )
}

fn means(pattern: &str, known: &KnownFunction) -> bool {
    let (name, source) = (&known.function.name, &known.function.source);
    Pattern::parse(pattern).is_ok_and(|pattern| pattern.matches(name, source))
}

/// The label, unless a pattern would read it as something else.
fn pattern_for(known: &KnownFunction) -> String {
    let (name, means_it) = (&known.function.name, means(&known.label, known));
    match known.label.as_str() {
        "ALL" => "/^ALL$/".to_owned(),
        _ if !means_it && name.starts_with("_Z") => trtools_format::events::one_line(name).into(),
        label => label.to_owned(),
    }
}
