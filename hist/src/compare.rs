//! `--compare`: what changed between two runs.

use crate::report::{Report, micros};
use crate::table::{Column, Table};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use trtools_analysis::{Gaps, Readable, Row, Totals};
use trtools_format::annotation::WAIT;

/// A call's mean time must change by this factor to count as slower or faster.
const NOTABLE: f64 = 1.1;

/// The functions of either run, the largest change first.
pub struct Comparison {
    changes: Vec<Change>,
    unpaired: [u64; 2],
    lost: [u64; 2],
    totals: [Totals; 2],
}

struct Change {
    name: String,
    /// Before and after; a row is empty where the function was not called.
    rows: [Row; 2],
    /// Whether either run turned it off, so that its counts can't be compared.
    is_cut_short: bool,
}

impl Change {
    fn both(&self, column: Column) -> [u64; 2] {
        self.rows.each_ref().map(|row| column.of(row))
    }

    fn verdict(&self) -> String {
        if self.is_cut_short {
            return "cut short".to_owned();
        }
        let (calls, total) = (self.both(Column::Calls), self.both(Column::Total));
        let [before, after] =
            [0, 1].map(|run| total[run] as f64 / self.rows[run].durations.count() as f64);
        let verdicts = [
            (calls[0] == 0, "new"),
            (calls[1] == 0, "gone"),
            (after > before * NOTABLE, "slower"),
            (before > after * NOTABLE, "faster"),
            (calls[1] > calls[0] && calls[0] > 0, "called more"),
            (calls[0] > calls[1] && calls[1] > 0, "called less"),
        ];
        let words: Vec<_> = verdicts
            .iter()
            .filter(|each| each.0)
            .map(|each| each.1)
            .collect();
        if words.is_empty() {
            "same".to_owned()
        } else {
            words.join(", ")
        }
    }
}

impl Comparison {
    pub fn new(before: Table, after: Table, sort: Column, top: Option<usize>) -> Self {
        let gaps = [before.gaps, after.gaps];
        let off = [&before, &after].map(|table| table.totals.turned_off().clone());
        let totals = [before.totals.clone(), after.totals.clone()];
        let mut by_name: BTreeMap<String, [Row; 2]> = BTreeMap::new();
        for (run, table) in [before, after].into_iter().enumerate() {
            for row in table.rows {
                let name = table.catalog.label(row.function).to_owned();
                by_name.entry(name).or_default()[run] = row;
            }
        }
        let mut changes: Vec<_> = (by_name.into_iter())
            .map(|(name, rows)| Change {
                is_cut_short: off.iter().any(|run| run.contains_key(&name)),
                name,
                rows,
            })
            .collect();
        changes.sort_by_cached_key(|change| {
            let [before, after] = change.both(sort);
            Reverse(before.abs_diff(after))
        });
        changes.truncate(top.unwrap_or(usize::MAX));
        Self {
            changes,
            unpaired: gaps.map(Gaps::unpaired),
            lost: gaps.map(|gaps| gaps.lost),
            totals,
        }
    }
}

/// The step from one time to another, with its sign.
pub fn difference([before, after]: [u64; 2]) -> String {
    let sign = if after < before { '-' } else { '+' };
    format!("{sign}{}", Readable(before.abs_diff(after)))
}

impl Report for Comparison {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "#   total      self  ------- calls -------  ---- median -----\n\
             #  change    change      before      after    before    after  verdict              function"
        )?;
        for change in &self.changes {
            let [total, own] =
                [Column::Total, Column::Own].map(|each| difference(change.both(each)));
            let calls = change.both(Column::Calls);
            let medians = change
                .rows
                .each_ref()
                .map(|row| match row.durations.count() {
                    0 => "-".to_owned(),
                    _ => Readable(row.durations.median()).to_string(),
                });
            writeln!(
                out,
                "{total:>9} {own:>9} {:11} {:10} {:>9} {:>8}  {:19}  {}",
                calls[0],
                calls[1],
                medians[0],
                medians[1],
                change.verdict(),
                change.name
            )?;
        }
        for (run, totals) in ["Before", "After"].iter().zip(&self.totals) {
            for remark in totals.remarks() {
                writeln!(out, "# {run}: {remark}")?;
            }
        }
        Ok(())
    }

    fn layout(&self) -> (&'static str, Vec<&'static str>) {
        let columns = "name verdict calls_before calls_after total_before_us total_after_us \
            self_before_us self_after_us p50_before_us p50_after_us p99_before_us p99_after_us";
        ("functions", columns.split(' ').collect())
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_> {
        Box::new(self.changes.iter().map(|change| {
            let mut values = vec![json!(change.name), json!(change.verdict())];
            values.extend(change.both(Column::Calls).map(Value::from));
            for column in [Column::Total, Column::Own, Column::Median, Column::P99] {
                let time = |row| column.time_of(row).map_or(Value::Null, micros);
                values.extend(change.rows.each_ref().map(time));
            }
            values
        }))
    }

    fn summary(&self) -> Value {
        json!({
            "unpaired_before": self.unpaired[0],
            "unpaired_after": self.unpaired[1],
            "lost_before": self.lost[0],
            "lost_after": self.lost[1],
            "waited_before_us": micros(self.totals[0].time(&WAIT)),
            "waited_after_us": micros(self.totals[1].time(&WAIT)),
        })
    }
}
