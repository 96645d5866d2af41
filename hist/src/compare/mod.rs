//! `--compare`: what changed between two runs.

mod gate;
mod pairing;
mod rule;
mod run;

pub use gate::Gate;
pub use pairing::pair;
pub use rule::Rule;
pub use run::Run;

use crate::args::Args;
use crate::column::Column;
use crate::report::{Report, micros};
use crate::screen::{Heading, Layout, Screen};
use anyhow::{Result, bail};
use run::Figures;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io::{self, Write};
use trtools_analysis::Readable;

/// A call's mean time must change by this factor to count as slower or faster.
const NOTABLE: f64 = 1.1;
/// The same for its 99th percentile, which rests on far fewer calls.
const NOTABLE_IN_TAIL: f64 = 1.5;

/// The functions of either run, the largest change first.
pub struct Comparison {
    changes: Vec<Change>,
    runs: [Run; 2],
    sort: Column,
    screen: Screen,
    verdict_width: usize,
    /// The widths of the calls before and after.
    calls_widths: [usize; 2],
}

struct Change {
    name: String,
    /// Before and after.
    figures: [Figures; 2],
    /// Whether either run turned it off, so that its counts can't be compared.
    is_cut_short: bool,
}

impl Change {
    fn both(&self, column: Column) -> [u64; 2] {
        self.figures.map(|run| run.get(column).unwrap_or(0))
    }

    fn verdict(&self) -> String {
        if self.is_cut_short {
            return "cut short".to_owned();
        }
        let (calls, total) = (self.both(Column::Calls), self.both(Column::Total));
        let mean = [0, 1].map(|run| total[run] as f64 / self.figures[run].timed as f64);
        let tail = self.both(Column::P99).map(|time| time as f64);
        let is_timed = self.figures.iter().all(|run| run.timed > 0);
        let rises = |from: usize, to: usize| mean[to] > mean[from] * NOTABLE;
        let only_tail_rises =
            |from, to| is_timed && !rises(from, to) && tail[to] > tail[from] * NOTABLE_IN_TAIL;
        let verdicts = [
            (calls[0] == 0, "new"),
            (calls[1] == 0, "gone"),
            (rises(0, 1), "slower"),
            (rises(1, 0), "faster"),
            (only_tail_rises(0, 1), "slower tail"),
            (only_tail_rises(1, 0), "faster tail"),
            (calls[1] > calls[0] && calls[0] > 0, "called more"),
            (calls[0] > calls[1] && calls[1] > 0, "called less"),
        ];
        let words = Vec::from_iter(verdicts.iter().filter(|it| it.0).map(|it| it.1));
        if words.is_empty() {
            "same".to_owned()
        } else {
            words.join(", ")
        }
    }

    /// A time before and after.
    fn pair(&self, column: Column) -> String {
        let [before, after] = self.figures.map(|run| match run.get(column) {
            Some(time) if run.timed > 0 => Readable(time).to_string(),
            _ => "-".to_owned(),
        });
        format!(" {before:>9} {after:>8}")
    }
}

impl Comparison {
    pub fn new(runs: [Run; 2], args: &Args) -> Result<Self> {
        let (mut labels, before) = runs[0].chosen(&mut runs[0].matcher(&args.func)?);
        let (mut later_labels, after) = runs[1].chosen(&mut runs[1].matcher(&args.func)?);
        // After its `;`, a complaint has the nearest names, which differ between the runs.
        let is_repeated = |new: &&String| {
            before
                .iter()
                .any(|old| old.split(';').next() == new.split(';').next())
        };
        if let Some(complaint) = after.iter().find(is_repeated) {
            bail!("{complaint}");
        }
        labels.append(&mut later_labels);
        labels.retain(|&label| runs.iter().any(|run| run.functions.contains_key(label)));
        let mut changes = Vec::from_iter(labels.into_iter().map(|label| Change {
            name: label.to_owned(),
            figures: runs.each_ref().map(|run| run.figures(label)),
            is_cut_short: runs.iter().any(|run| run.turned_off.contains(label)),
        }));
        changes.sort_by_cached_key(|change| {
            let [before, after] = change.both(args.sort());
            Reverse(before.abs_diff(after))
        });
        changes.truncate(args.top.unwrap_or(usize::MAX));
        let labels = runs.iter().flat_map(|run| run.functions.keys());
        let screen = Screen::new(labels.map(String::as_str), args.view.short);
        let verdicts = changes.iter().map(|change| change.verdict().len());
        let verdict_width = match screen.width() {
            Some(_) => verdicts.fold("verdict".len(), usize::max),
            None => "slower, called more".len(),
        };
        let most_calls = changes.iter().flat_map(|it| it.both(Column::Calls)).max();
        let calls_widths = match screen.width() {
            Some(_) => {
                [most_calls
                    .unwrap_or(0)
                    .to_string()
                    .len()
                    .max("before".len()); 2]
            }
            None => [11, 10],
        };
        Ok(Self {
            calls_widths,
            changes,
            screen,
            verdict_width,
            runs,
            sort: args.sort(),
        })
    }

    /// The column that it is sorted by, unless every comparison shows that.
    fn added_column(&self) -> Option<Column> {
        Some(self.sort).filter(|it| matches!(it, Column::Min | Column::P99 | Column::Max))
    }

    fn headings(&self) -> Vec<Heading> {
        let spare = |heading: Heading, column: Column, turn: u8| {
            heading.spare(column.word(), (column != self.sort).then_some(turn))
        };
        let pair = |column: Column| {
            let above = format!("  {:-^17}", format!(" {} ", column.word()));
            spare(Heading::under(&above, "    before    after"), column, 0)
        };
        let [first, second] = self.calls_widths;
        let calls = Heading::under(
            &format!("  {:-^1$}", " calls ", first + second),
            &format!(" {:>first$} {:>second$}", "before", "after"),
        );
        let total = Heading::under("    total", "   change");
        // A verdict on calls needs their numbers beside it.
        let (total, calls) = match self
            .changes
            .iter()
            .any(|it| it.verdict().contains("called"))
        {
            true => (spare(total, Column::Total, 2), calls),
            false => (total, spare(calls, Column::Calls, 2)),
        };
        let mut headings = vec![
            total,
            spare(Heading::under("      self", "    change"), Column::Own, 1),
            calls,
            pair(Column::Median),
        ];
        headings.extend(self.added_column().map(pair));
        headings.push(Heading::under("", &self.verdict_cell("verdict")));
        headings
    }

    fn verdict_cell(&self, text: &str) -> String {
        format!("  {text:width$}", width = self.verdict_width)
    }
}

/// The step from one time to another, with its sign.
fn difference([before, after]: [u64; 2]) -> String {
    let sign = if after < before { '-' } else { '+' };
    format!("{sign}{}", Readable(before.abs_diff(after)))
}

impl Report for Comparison {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let names = self.changes.iter().map(|change| (0, &change.name[..]));
        let layout = Layout::new(&self.screen, self.headings(), names);
        layout.write_headings(out, "function")?;
        let (mut has_tail, [first, second]) = (false, self.calls_widths);
        for change in &self.changes {
            let ([before, after], verdict) = (change.both(Column::Calls), change.verdict());
            let mut cells = vec![
                format!("{:>9}", difference(change.both(Column::Total))),
                format!(" {:>9}", difference(change.both(Column::Own))),
                format!(" {before:first$} {after:second$}"),
                change.pair(Column::Median),
            ];
            cells.extend(self.added_column().map(|column| change.pair(column)));
            cells.push(self.verdict_cell(&verdict));
            layout.write_row(out, &cells, (0, &change.name), "")?;
            has_tail |= verdict.contains("tail");
        }
        layout.write_note(out)?;
        if has_tail && self.sort != Column::P99 {
            (self.screen).comment(
                out,
                "A tail is the 99th percentile, which --sort p99 shows.",
            )?;
        }
        for (side, run) in ["Before", "After"].iter().zip(&self.runs) {
            for remark in &run.remarks {
                self.screen.comment(out, &format!("{side}: {remark}"))?;
            }
        }
        Ok(())
    }

    fn layout(&self) -> (&'static str, Vec<&'static str>) {
        let columns = "name verdict calls_before calls_after total_before_us total_after_us \
            self_before_us self_after_us p50_before_us p50_after_us p99_before_us p99_after_us";
        let added: &[&str] = match self.sort {
            Column::Min => &["min_before_us", "min_after_us"],
            Column::Max => &["max_before_us", "max_after_us"],
            _ => &[],
        };
        (
            "functions",
            columns.split(' ').chain(added.iter().copied()).collect(),
        )
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_> {
        Box::new(self.changes.iter().map(|change| {
            let mut values = vec![
                json!(self.screen.name(&change.name)),
                json!(change.verdict()),
            ];
            values.extend(change.both(Column::Calls).map(Value::from));
            let added = self.added_column().filter(|&it| it != Column::P99);
            for column in [Column::Total, Column::Own, Column::Median, Column::P99]
                .into_iter()
                .chain(added)
            {
                values.extend(
                    (change.figures).map(|run| run.get(column).map_or(Value::Null, micros)),
                );
            }
            values
        }))
    }

    fn summary(&self) -> Value {
        let [before, after] = &self.runs;
        json!({
            "unpaired_before": before.unpaired,
            "unpaired_after": after.unpaired,
            "damaged_before": before.is_damaged,
            "damaged_after": after.is_damaged,
            "lost_before": before.lost,
            "lost_after": after.lost,
            "waited_before_us": micros(before.waited),
            "waited_after_us": micros(after.waited),
        })
    }
}
